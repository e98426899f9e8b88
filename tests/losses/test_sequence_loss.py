"""Every expected value is worked by hand from the 2019 paper's equations."""

import math

import pytest
import torch

from medcap.losses import AttentionRegulariser, SequenceLoss
from medcap.losses.sequence import coverage, saliency, time_diversity

# Two images over three regions. The second has one real step, and rubbish in its padding.
ATTENTION = torch.tensor([[[0.5, 0.25, 0.25], [0.1, 0.7, 0.2]], [[0.2, 0.2, 0.6], [9.0, 1.0, 5.0]]])
REAL = torch.tensor([[True, True], [True, False]])
COVERAGE = [0.4**2 + 0.05**2 + 0.55**2, 0.8**2 + 0.8**2 + 0.4**2]
SALIENCY = [(0.5 + 1.1) / 2, 0.8]  # (max - 1/3) / (1/3) at each step
DIVERSITY = [(0.2 / 0.3 + 0.225 / 0.475 + 0.025 / 0.225) / 3, 0.0]


@pytest.mark.parametrize(
    ("equation", "expected"), [(coverage, COVERAGE), (saliency, SALIENCY), (time_diversity, DIVERSITY)]
)
def test_equations_1_to_3(equation, expected):
    assert equation(ATTENTION, REAL).tolist() == pytest.approx(expected, abs=1e-6)


def test_equation_4_floors_its_denominators_at_delta():
    terms = AttentionRegulariser(2.0, 3.0, 5.0, delta=0.25)(ATTENTION, REAL)
    expected = [2 * 0.465 + 3 / 0.8 + 5 / DIVERSITY[0], 2 * 1.44 + 3 / 0.8 + 5 / 0.25]
    assert sum(terms.values()).tolist() == pytest.approx(expected, rel=1e-6)


def loss_terms(attention=None, **settings):
    """Targets of two concepts, one and none, each followed by END, with known probabilities."""
    chances = torch.tensor([0.5, 0.25, 0.125, 0.5, 0.1, 0.2])
    logits = torch.stack([chances, 1 - chances], dim=1).log()
    real = torch.tensor([[True, True, True], [True, True, False], [True, False, False]])
    settings = {"per": "image", "weighted": False, "lambda1": 0, "lambda2": 0, "lambda3": 0, **settings}
    targets = torch.zeros(3, 3, dtype=torch.long)
    return SequenceLoss(delta=0.1, **settings)(
        logits, attention, targets, real, longest=19, images=3, tokens=6
    )


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, (math.log(64) + math.log(20) + math.log(5)) / 3),
        ({"per": "token"}, (math.log(64) + math.log(20) + math.log(5)) / 6),
        ({"weighted": True}, (19 / 2 * math.log(64) + 19 * math.log(20) + 19 * math.log(5)) / 3),
    ],
)
def test_cross_entropy(settings, expected):
    assert loss_terms(**settings) == {"cross_entropy": pytest.approx(expected, rel=1e-6)}


def test_the_regulariser_is_averaged_over_images_and_a_zero_weight_is_zero():
    terms = loss_terms(torch.full((3, 3, 4), 0.25), lambda1=2.0)
    assert terms["coverage"] == pytest.approx(2 * 4 * (0.25**2 + 0.5**2 + 0.75**2) / 3)
    assert terms["saliency"] == terms["time_diversity"] == 0


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
@pytest.mark.parametrize("steps", [1, 3])
@pytest.mark.parametrize("peak", [0.0, 1e4], ids=["uniform", "one-hot"])
def test_degenerate_attention_has_finite_loss_and_gradients(dtype, steps, peak):
    energies = torch.zeros(2, steps, 196, dtype=dtype)
    energies[..., 0] = peak
    energies.requires_grad_()
    terms = AttentionRegulariser(1, 1, 1, 0.1)(energies.softmax(-1), torch.ones(2, steps, dtype=torch.bool))
    total = sum(terms.values()).sum()
    total.backward()
    assert total.dtype == torch.float32
    assert total.isfinite() and energies.grad.isfinite().all()
