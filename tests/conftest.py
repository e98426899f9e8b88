import os
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from medcap.__main__ import main

# Two test processes share two cores, and W&B never leaves the machine.
os.environ.update(OMP_NUM_THREADS="1", WANDB_MODE="offline", WANDB_ERROR_REPORTING="false")
settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@dataclass
class Outcome:
    code: int
    out: str
    err: str


@pytest.fixture(scope="session", autouse=True)
def cache_home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cache")
    os.environ["MEDCAP_CACHE"] = str(folder)
    return folder


@pytest.fixture
def cli(capfd):
    """Run `medcap VERB ...` in this process, and check its exit code unless `code=None`."""

    def run(*arguments, code=0):
        capfd.readouterr()
        outcome = Outcome(main([str(argument) for argument in arguments]), *capfd.readouterr())
        assert code is None or outcome.code == code, outcome.err
        return outcome

    return run


@pytest.fixture(scope="session")
def shared():
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not folder.is_dir():
        pytest.skip("the reference data is not beside this checkout")
    return folder


@pytest.fixture(autouse=True)
def absl_leaves_the_captured_stream_open():
    """rouge-score and TensorBoard import absl, whose handler closes an old `sys.stderr` when Hydra resets logging."""
    if (absl := sys.modules.get("absl.logging")) is not None:
        absl.get_absl_handler().python_handler.stream = sys.__stderr__
