import pytest
import torch
from torch.nn.functional import linear
from torch.overrides import has_torch_function
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.checkpoint import checkpoint

from medcap.models import AttentionDecoder, EncoderSpec, Features, cpu_kernels
from medcap.models.cpu_kernels import fast_products, inferring

pytestmark = pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="this PyTorch has no oneDNN")
LAYOUTS = {
    "plain": lambda x: x,
    "transposed": lambda x: x.T.contiguous().T,
    "sliced": lambda x: x.repeat(1, 2)[:, : x.shape[1]],
}


@pytest.fixture(autouse=True)
def amd(monkeypatch):
    monkeypatch.setattr(cpu_kernels, "_is_amd_with_mkl", lambda: True)
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: "AVX512")
    monkeypatch.delenv("MEDCAP_ONEDNN", raising=False)
    monkeypatch.setattr(cpu_kernels, "ROWS_AT_ONCE", 130)
    torch.manual_seed(0)


class Kernels(TorchDispatchMode):
    """Counts the multiplications that each library is given."""

    onednn = stock = 0

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        result, name = func(*args, **(kwargs or {})), func.overloadpacket.__name__
        if name == "mkldnn_linear":
            self.onednn += result.numel() * args[0].shape[-1]
        elif name in ("mm", "addmm"):
            self.stock += result.numel() * args[-1].shape[0]
        return result


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("rows", [0, 4, 200, 400])
def test_products_and_their_gradients_equal_double_precision(layout, rows):
    singles = [torch.randn(shape, requires_grad=True) for shape in ((rows, 96), (96, 160), (160,))]
    doubles = [tensor.detach().double().requires_grad_() for tensor in singles]
    results = []
    for left, right, bias in (singles, doubles):
        left, right = LAYOUTS[layout](left), LAYOUTS[layout](right)
        with fast_products():
            total = left @ right + torch.addmm(bias, left, right) + torch.addmm(bias, left, right, beta=2)
            results.append(total + linear(left.unflatten(0, (2, rows // 2)), right.T, bias).flatten(0, 1))
        results[-1].backward(torch.linspace(-1, 1, 160).expand(rows, 160).to(left.dtype))
    for single, double in zip(
        [results[0], *(t.grad for t in singles)], [results[1], *(t.grad for t in doubles)], strict=True
    ):
        torch.testing.assert_close(single.double(), double, rtol=1e-4, atol=1e-3)


def test_a_decoder_trains_and_searches_on_onednn():
    decoder = AttentionDecoder(EncoderSpec({"grid": 256}, (2, 2)), 256, 256, 256, 256, True, 0.0, False)
    features, inputs = Features(64, {"grid": torch.randn(64, 4, 256)}), torch.randint(256, (64, 3))
    with Kernels() as training:
        with fast_products():
            decoded = decoder(features, inputs, torch.full((64,), 3))
        decoded.logits.sum().backward()
    with Kernels() as searching, inferring(decoder):
        decoder.step(decoder.start(features), inputs[:, 0])
    assert training.onednn > 100 * training.stock
    assert searching.onednn > 100 * searching.stock


def test_it_holds_only_inside_its_block_and_only_where_it_helps(monkeypatch):
    square = torch.randn(128, 128)

    def on_onednn():
        with Kernels() as kernels:
            square @ square
        return kernels.onednn > 0

    with fast_products():
        with fast_products():
            assert on_onednn()
        assert on_onednn()
        with torch.autocast("cpu"):
            assert not on_onednn()
    assert not on_onednn()
    with fast_products(torch.device("cuda")):
        assert not has_torch_function((square,))
    with monkeypatch.context() as other_maker:
        other_maker.setattr(cpu_kernels, "_is_amd_with_mkl", lambda: False)
        with fast_products():
            assert not has_torch_function((square,))
    monkeypatch.setenv("MEDCAP_ONEDNN", "0")
    with fast_products():
        assert not has_torch_function((square,))


@pytest.mark.filterwarnings("ignore:There is a performance drop")
def test_activation_checkpointing_and_function_transforms_work_inside_it():
    network = torch.nn.Sequential(
        torch.nn.Linear(256, 512), torch.nn.GELU(), torch.nn.Linear(512, 128, False)
    )
    inputs, weight = torch.randn(2, 100, 256), network[0].weight
    wanted = torch.autograd.grad(network(inputs).sum(), weight)
    with fast_products():
        outputs, mapped = checkpoint(network, inputs, use_reentrant=False), torch.func.vmap(network)(inputs)
    for result in (outputs, mapped):
        torch.testing.assert_close(torch.autograd.grad(result.sum(), weight), wanted, rtol=1e-4, atol=1e-4)
    with torch.inference_mode(), fast_products():
        for run in (network, torch.func.vmap(network)):
            torch.testing.assert_close(run(inputs), outputs)
