import os

import pytest

from tests.e2e.cluster.rig import ROOT
from tests.e2e.cluster.wandb_rig import Server


@pytest.fixture(autouse=True)
def alone(tmp_path, monkeypatch):
    """Each test works in its own folder, outside any real Slurm job, with gloo on the loopback interface."""
    for name in [name for name in os.environ if name.startswith("SLURM_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo" if os.path.isdir("/sys/class/net/lo") else "lo0")  # noqa: PTH112
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def server(tmp_path_factory, monkeypatch):
    """W&B sees an empty home folder, and no address but the mock's."""
    home, mock = tmp_path_factory.mktemp("home"), Server()
    for name in [name for name in os.environ if name.startswith("WANDB_")]:
        monkeypatch.delenv(name)
    settings = {"WANDB_BASE_URL": mock.url, "WANDB_ERROR_REPORTING": "false", "WANDB_MODE": "offline"}
    settings |= {f"WANDB_{kind}_DIR": str(home) for kind in ("CONFIG", "CACHE", "DATA")}
    for name, value in {**settings, "HOME": str(home), "NETRC": str(home / "netrc"), "NO_PROXY": "*"}.items():
        monkeypatch.setenv(name, value)
    yield mock
    mock.shutdown()
    mock.server_close()
