import threading

import numpy as np
import pytest
import torch
from PIL import Image

from medcap.errors import MedcapError
from medcap.features.examples import Need
from medcap.models import TimmEncoder, TinyEncoder

PIXELS = np.random.default_rng(0).integers(256, size=(37, 32, 32, 3), dtype=np.uint8)
PICTURES = [Image.fromarray(pixels) for pixels in PIXELS]


@pytest.fixture(params=[1, 3, 12])
def cores(request):
    before = torch.get_num_threads()
    torch.set_num_threads(request.param)
    yield request.param
    torch.set_num_threads(before)


@pytest.mark.parametrize("count", [1, 2, 37])
def test_the_workers_give_one_plain_pass_in_order_and_hand_the_cores_back(cores, count):
    encoder = TinyEncoder(32, 8)
    found = Need(encoder, ("grid",)).encode(PICTURES[:count])["grid"]
    assert torch.get_num_threads() == cores and encoder.training and not found.requires_grad
    wanted = encoder.eval()(torch.from_numpy(PIXELS[:count]).permute(0, 3, 1, 2), ["grid"])["grid"]
    torch.testing.assert_close(found, wanted, rtol=2e-3, atol=1e-5)


def test_an_int8_image_alone_is_the_same_to_the_last_bit_as_among_others(cores):
    encoder = TimmEncoder(
        "vit_tiny_patch16_224", False, image_size=32, arguments={"depth": 2}, quantize="int8"
    )
    need = Need(encoder, ("grid",))
    assert torch.equal(need.encode(PICTURES[5:6])["grid"][0], need.encode(PICTURES[:9])["grid"][5])


def test_a_workers_error_reaches_the_caller(cores):
    encoder = TinyEncoder(32, 8)
    torch.nn.init.constant_(encoder.classifier.bias, 1e9)
    with pytest.raises(MedcapError, match="half precision"):
        Need(encoder, ("logits",)).encode(PICTURES)
    assert torch.get_num_threads() == cores


def test_an_outside_encoder_is_called_from_one_thread_unless_it_says_otherwise(cores):
    class Own(TinyEncoder):
        def extract(self, pixels):
            callers.add(threading.current_thread())
            return super().extract(pixels)

    callers = set()
    Need(Own(32, 8), ("pooled",)).encode(PICTURES)
    assert callers == {threading.current_thread()}
    Own.is_thread_safe = True
    Need(Own(32, 8), ("pooled",)).encode(PICTURES)
    assert len(callers) > 1
