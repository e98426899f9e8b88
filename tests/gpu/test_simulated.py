"""The simulated GPU must object to what a real one would, or the tests that use it show nothing."""

import pytest
import torch

from tests.gpu.simulated import simulated_gpu


@pytest.mark.parametrize(
    "fault",
    [
        lambda x: x + torch.ones(3),
        lambda x: torch.cat([x, torch.zeros(1)]),
        lambda x: torch.nn.Linear(3, 1)(x),
        lambda x: (2 * x)[1:].numpy(),
        lambda x: torch.arange(3)[x.long()],
        lambda x: x.index_select(0, torch.tensor([0])),
        lambda x: x.normal_(generator=torch.Generator()),
        lambda x: x.to("cpu", non_blocking=True),
    ],
)
def test_what_a_gpu_refuses_or_gets_wrong(fault):
    fault(torch.ones(3))
    with simulated_gpu(), pytest.raises((RuntimeError, TypeError), match=r"cuda|device|host"):
        fault(torch.ones(3, device="cuda"))


@pytest.mark.parametrize(
    ("work", "waits"),
    [
        (lambda x: x.tolist(), 1),
        (lambda x: float(x[0]) + int(x[1]), 2),
        (lambda x: bool(x.any()), 1),
        (lambda x: x[x > 0], 1),
        (lambda x: x[[0, 1]], 1),
        (lambda x: x.nonzero(), 1),
        (lambda x: x.cpu().numpy(), 1),
        (lambda x: torch.tensor([1], device=x.device), 1),
        (lambda x: torch.ones(1).to(x), 1),
        (lambda x: torch.ones(3).to(x.device, non_blocking=True) + x, 0),
        (lambda x: x[x.long()].float().bool() * torch.tensor(2.0), 0),
    ],
)
def test_what_makes_the_host_wait(work, waits):
    with simulated_gpu() as gpu:
        work(torch.ones(3, device="cuda"))
    assert gpu.waits.total() == waits
