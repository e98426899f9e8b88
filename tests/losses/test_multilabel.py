import pytest
import torch
from timm.loss import AsymmetricLossMultiLabel

from medcap.losses import MultiLabelLoss

RANDOM = torch.Generator().manual_seed(0)
LOGITS, PRESENT = 3 * torch.randn(9, 20, generator=RANDOM), torch.rand(9, 20, generator=RANDOM) < 0.3


def test_zero_settings_give_binary_cross_entropy():
    chances = LOGITS.double().sigmoid()
    wanted = -torch.where(PRESENT, chances, 1 - chances).log().sum().float()
    torch.testing.assert_close(MultiLabelLoss(0, 0, 0)(LOGITS, PRESENT), wanted)


@pytest.mark.parametrize("settings", [(0, 4, 0.05), (1, 2, 0.0), (2, 0.5, 0.2)])
def test_the_asymmetric_loss_matches_timms(settings):
    positive, negative, margin = settings
    reference = AsymmetricLossMultiLabel(negative, positive, margin)
    # One image at a time, because timm's versions differ in whether they sum or average over images.
    wanted = sum(reference(*row) for row in zip(LOGITS.split(1), PRESENT.float().split(1), strict=True))
    torch.testing.assert_close(MultiLabelLoss(*settings)(LOGITS, PRESENT), wanted, rtol=1e-4, atol=0)


@pytest.mark.parametrize("settings", [(0, 0, 0), (0, 4, 0.05), (0.5, 0.5, 0.05), (0.5, 0.5, 0)])
def test_extreme_half_precision_logits_keep_the_gradient_finite(settings):
    logits = torch.tensor([[-200.0, 200.0, -200.0, 200.0]], dtype=torch.float16, requires_grad=True)
    loss = MultiLabelLoss(*settings)(logits, torch.tensor([[True, True, False, False]]))
    loss.backward()
    assert loss.isfinite() and logits.grad.isfinite().all() and logits.grad[0, 0] < 0
