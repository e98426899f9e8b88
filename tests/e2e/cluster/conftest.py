import os

import pytest

from tests.e2e.cluster.rig import ROOT


@pytest.fixture(autouse=True)
def alone(tmp_path, monkeypatch):
    """Each test works in its own folder, outside any real Slurm job, with gloo on the loopback interface."""
    for name in [name for name in os.environ if name.startswith("SLURM_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo" if os.path.isdir("/sys/class/net/lo") else "lo0")  # noqa: PTH112
    monkeypatch.chdir(tmp_path)
