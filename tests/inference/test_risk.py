"""The guarantee of conformal risk control, by hand and by simulation."""

import math

import pytest
import torch

from medcap.inference.risk import risk_threshold

CONFIDENCES = torch.arange(39, 0, -1.0)[:, None]
ALL_WRONG = torch.ones(39, 1, dtype=torch.bool)


@pytest.mark.parametrize(("risk", "mistakes"), [(0.025, 0), (0.049, 0), (0.05, 1), (0.25, 9)])
def test_it_allows_as_many_mistakes_as_the_bound_does(risk, mistakes):
    threshold = risk_threshold(CONFIDENCES, ALL_WRONG, [None] * 39, risk)
    assert (threshold < CONFIDENCES).sum() == mistakes


def test_tied_mistakes_are_all_held_back():
    assert risk_threshold(torch.ones(39, 1), ALL_WRONG, [None] * 39, 0.5) == 1


def test_with_no_mistake_everything_is_stated():
    assert risk_threshold(CONFIDENCES, ~ALL_WRONG, [None] * 39, 0.05) == -math.inf


def test_too_few_patients_abstain_and_say_why(caplog):
    patients = [f"p{row % 18}" for row in range(39)]
    assert risk_threshold(CONFIDENCES, ~ALL_WRONG, patients, 0.05) == math.inf
    assert "at least 19 held-out patients or articles, and there are 18" in caplog.text


@pytest.mark.parametrize(("patients", "risk"), [(19, 0.05), (30, 0.1), (100, 0.2)])
def test_a_new_patient_meets_the_risk_and_little_is_given_away(patients, risk):
    """A patient's records are near copies, so counting records in place of patients would break the bound."""
    generator = torch.Generator().manual_seed(0)

    def draw(count):
        sizes = torch.randint(1, 12, (count,), generator=generator)
        owners = torch.arange(count).repeat_interleave(sizes)
        confidences = torch.rand(count, 3, generator=generator)
        wrong = torch.rand(count, 3, generator=generator) < 0.6 - 0.3 * confidences
        noise = 1e-3 * torch.rand(len(owners), 3, generator=generator)
        return confidences[owners] + noise, wrong[owners], owners, sizes

    losses = []
    for _ in range(600):
        confidences, wrong, owners, _ = draw(patients)
        threshold = risk_threshold(confidences, wrong, list(map(str, owners.tolist())), risk)
        confidences, wrong, owners, sizes = draw(200)
        losses.append((((confidences > threshold) & wrong).any(1) / sizes[owners]).sum() / 200)
    mean, error = torch.stack(losses).mean(), torch.stack(losses).std() / len(losses) ** 0.5
    assert risk - 1 / (patients + 1) - 3 * error < mean < risk + 3 * error
