import pytest
import torch

from medcap.training.optimisation import Optimisation


@pytest.mark.parametrize("kind", ["Adam", "AdamW"])
@pytest.mark.parametrize(
    ("own", "fused"), [({}, True), ({"foreach": False}, None), ({"amsgrad": True}, True)]
)
def test_fused_adam_takes_the_usual_steps(kind, own, fused):
    torch.manual_seed(0)
    first = [torch.randn(37, 5), torch.randn(2, 3, 4, 4).contiguous(memory_format=torch.channels_last)]
    ours, theirs = ([torch.nn.Parameter(weight.clone()) for weight in first] for _ in range(2))
    settings = {"lr": 0.1, "weight_decay": 0.05, **own}
    built = Optimisation({"_target_": f"torch.optim.{kind}", **settings}).build(
        {"a": ours[:1], "b": ours[1:]}
    )
    assert [group["fused"] for group in built.param_groups] == [fused, None]
    for optimiser, weights in ((built, ours), (getattr(torch.optim, kind)(theirs, **settings), theirs)):
        for _ in range(5):
            optimiser.zero_grad()
            sum(weight.sin().sum() for weight in weights).backward()
            optimiser.step()
    torch.testing.assert_close(ours, theirs)
