"""RankDevices on GPUs are made up here: no GPU is needed to judge them."""

import pytest

from medcap.errors import MedcapError
from medcap.jobs.devices import RankDevice, check_launcher, check_rank_devices
from medcap.training.settings import TrainerSettings


def settings(nodes=1):
    return TrainerSettings("auto", "auto", nodes, "auto", 1, 1, 15, 50)


def ranks(**nodes):
    return [RankDevice(host, rank, gpu) for host, gpus in nodes.items() for rank, gpu in enumerate(gpus)]


@pytest.mark.parametrize("nodes", [1, 2])
@pytest.mark.parametrize(
    "given", [ranks(a="pq", b="rs"), ranks(a="pqr", b="s"), ranks(a=[None] * 2, b=[None])]
)
def test_a_device_for_each_task_is_accepted_however_they_are_spread(given, nodes):
    assert check_rank_devices(settings(nodes), given) is None


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (ranks(a="pq", b="rsrs"), r"4 processes on b share 2 GPU\(s\)"),
        (ranks(a="pq", b=[None, None]), "2 of the 4 processes find no GPU, on b"),
        (ranks(a="p", b="q", c="r"), "trainer.num_nodes=2, and the launcher used 3"),
    ],
)
def test_tasks_that_do_not_fit_the_devices_are_refused(given, message):
    with pytest.raises(MedcapError, match=message):
        check_rank_devices(settings(2), given)


def test_a_batch_script_that_forgets_srun_is_told_of_its_idle_nodes(monkeypatch, caplog):
    monkeypatch.setenv("SLURM_JOB_NUM_NODES", "2")
    monkeypatch.setenv("SLURM_STEP_NUM_TASKS", "1")
    check_launcher(settings(), None)
    assert not caplog.text
    monkeypatch.delenv("SLURM_STEP_NUM_TASKS")
    check_launcher(settings(), None)
    assert "has 2 nodes, and the run uses one" in caplog.text
