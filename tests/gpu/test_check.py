"""`make gpu-check`, rehearsed. Nothing here asserts a time."""

import re

import pytest
import torch

from benchmarks import gpu_check
from medcap.cli.command import run_command
from medcap.models import TaggerHead
from tests.gpu.simulated import simulated_gpu


@pytest.fixture
def check(capfd):
    def run(*arguments):
        code = run_command(gpu_check.Options, gpu_check.check_machine, arguments, None)
        return code, *capfd.readouterr()

    return run


def test_without_a_gpu_it_fails(check, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    code, out, err = check("only=[]")
    assert (code, out) == (2, "") and "finds no GPU" in err


def test_a_rehearsal_runs_every_part(check):
    code, out, err = check("rehearse=true", "models=[tagger,knn]")
    assert code == 0, out + err
    assert "REHEARSAL" in out and "6 passed, 0 failed, 1 not run" in out
    assert len(re.findall(r"\| [1-9][\d,]* \| no GPU \|", out)) == 6


def test_a_gpu_that_computes_something_else_fails(check, monkeypatch):
    classify = TaggerHead.classify
    monkeypatch.setattr(TaggerHead, "classify", lambda head, x: classify(head, x) * (-1 if x.is_cuda else 1))
    with simulated_gpu():
        code, out, _ = check("only=[cpu,devices]", "models=[tagger,knn]")
    assert code == 1 and "1 passed, 2 failed, 1 not run" in out and "an error" not in out


def test_a_resume_that_loses_the_optimisers_state_fails(check, monkeypatch):
    monkeypatch.setattr(torch.optim.Adam, "load_state_dict", lambda *unused: None)
    code, out, _ = check("rehearse=true", "only=[resume]")
    assert code == 1 and "1 failed" in out and "an error" not in out
