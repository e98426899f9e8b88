"""A model's folder is a path like any other, although its key also takes a name on the hub."""

import pytest

from medcap.commands.reporting import Reader
from medcap.jobs.sweeps.running import _job_name


@pytest.fixture(params=["relative", "absolute"])
def folder(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "ward" / "model").mkdir(parents=True)
    return "ward/model" if request.param == "relative" else str(tmp_path / "ward" / "model")


def test_it_stays_out_of_a_jobs_name(folder):
    settings = {"encoder.name": folder, "decoder.name": "owner/lm", "data.fold": "2", "data.root": "7"}
    assert _job_name(3, settings) == "03_name-owner_lm_fold-2"


def test_it_stays_out_of_a_report_without_patient_data(folder):
    reader = Reader("val", None, (), False, "cpu", cache=False, cache_dir=None, trust=False)
    shown = reader._settings([{"encoder": {"name": folder}, "decoder": {"name": "owner/lm"}}])
    assert shown == [{"encoder.name": "(left out, 1)", "decoder.name": "owner/lm"}]
