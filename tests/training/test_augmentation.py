import numpy as np
import pytest
import torch

from medcap.training import Augmentation

RANDOM = np.random.default_rng


def test_crops_cover_every_offset_and_flip_only_on_request():
    pixels = torch.arange(36, dtype=torch.uint8).view(1, 6, 6).expand(3, 6, 6)
    for flip in (False, True):
        crops = [Augmentation(flip, 0, 0, 0, 0)(pixels, 4, RANDOM(seed))[0] for seed in range(100)]
        assert {int(crop.min()) for crop in crops} == {0, 1, 2, 6, 7, 8, 12, 13, 14}
        assert any(crop[0, 0] > crop[0, 1] for crop in crops) == flip


def test_brightness_is_a_shift_of_up_to_32_levels():
    grey = torch.full((3, 2, 2), 128, dtype=torch.uint8)
    levels = [
        int(Augmentation(False, 32 / 255, 0, 0, 0)(grey, 2, RANDOM(seed))[0, 0, 0]) for seed in range(400)
    ]
    assert (min(levels), max(levels)) == pytest.approx((96, 160), abs=1)
