import pytest

from tests.e2e.defaults.clinic import Clinic


@pytest.fixture
def clinic(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Clinic(tmp_path / "clinic")


@pytest.fixture
def train(cli):
    """Train on a table with the tiny encoder. A tagger or a decoder gets one epoch."""

    def run(out, model, *arguments, code=0):
        epochs = ["trainer.max_epochs=1"] * (model in ("tagger", "nic", "attn_lstm"))
        return cli(
            "train",
            f"model={model}",
            "encoder=tiny",
            "data=table",
            *epochs,
            *arguments,
            f"out={out}",
            code=code,
        )

    return run


@pytest.fixture
def good(clinic, train):
    """The data of `good`, a run that has learnt its labels."""
    data = clinic.table("id,labels,patient_id", [(*row, f"P{n}") for n, row in enumerate(clinic.easy(100))])
    train("good", "kernel", *data)
    return data
