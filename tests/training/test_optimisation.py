import pytest
import torch

from medcap.models import cpu_kernels
from medcap.training import optimisation
from medcap.training.optimisation import Optimisation
from tests.quick import QUICK, rows, same, weights


@pytest.mark.parametrize("kind", ["Adam", "AdamW"])
@pytest.mark.parametrize(
    ("own", "fused"), [({}, True), ({"foreach": False}, None), ({"amsgrad": True}, True)]
)
def test_fused_adam_takes_the_usual_steps(monkeypatch, kind, own, fused):
    monkeypatch.setattr(optimisation, "FEWEST_FUSED", 50)
    torch.manual_seed(0)
    first = [torch.randn(37, 5), torch.randn(2, 3, 4, 4).contiguous(memory_format=torch.channels_last)]
    ours, theirs = ([torch.nn.Parameter(weight.clone()) for weight in first] for _ in range(2))
    settings = {"lr": 0.1, "weight_decay": 0.05, **own}
    built = Optimisation({"_target_": f"torch.optim.{kind}", **settings}).build(
        {"a": ours[:1], "b": ours[1:]}
    )
    assert [group["fused"] for group in built.param_groups] == [fused, fused]
    for optimiser, group in ((built, ours), (getattr(torch.optim, kind)(theirs, **settings), theirs)):
        for _ in range(5):
            optimiser.zero_grad()
            sum(weight.sin().sum() for weight in group).backward()
            optimiser.step()
    torch.testing.assert_close(ours, theirs)


def test_a_fused_run_clips_in_bf16_and_resumes_exactly(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(optimisation, "FEWEST_FUSED", 1)
    monkeypatch.setattr(cpu_kernels, "SMALLEST_REPEATED", 1)
    common = ("train", *QUICK, "data.limit=16", "optim.clip_norm=1", "trainer=cpu", "search.max_length=2")
    whole, part = tmp_path / "whole", tmp_path / "part"
    cli(*common, f"out={whole}")
    cli(*(word.replace("max_epochs=2", "max_epochs=1") for word in common), f"out={part}")
    cli("train", f"resume={part}", "trainer.max_epochs=2")
    assert same(weights(whole, "last", "decoder."), weights(part, "last", "decoder."))
    cli("train", f"resume={part}", "trainer.max_epochs=3", "trainer.precision=bf16-mixed")
    saved = torch.load(part / "checkpoints/last.ckpt", weights_only=True)
    assert saved["optimizer_states"][0]["param_groups"][0]["fused"] and len(rows(part / "history.csv")) == 3
