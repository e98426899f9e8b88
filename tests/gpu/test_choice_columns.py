"""Choice columns, unknown labels and abstention on the simulated GPU."""

import pytest

import medcap
from tests.e2e.test_choice_columns import COLUMNS, LABELS, MODELS, write_study
from tests.gpu.simulated import simulated_gpu
from tests.gpu.test_models import IMAGES


def test_each_model_and_their_ensemble_predict_as_on_a_cpu(cli, tmp_path):
    data = [*write_study(tmp_path), COLUMNS, *LABELS, "data.workers=0", "data.limit=24", "trainer=gpu"]
    runs = [tmp_path / name for name in MODELS]
    with simulated_gpu():
        for run, model in zip(runs, MODELS.values(), strict=True):
            cli("train", *data, *model, *["model.risk=0.2"] * (run.name != "prior"), f"out={run}")
        cli("ensemble", f"runs=[{','.join(map(str, runs))}]", "risk=0.2", f"out={tmp_path / 'all'}")
    for run in (*runs, tmp_path / "all"):
        wanted = medcap.load(run, device="cpu").predict(IMAGES, explain=True)
        with simulated_gpu():
            found = medcap.load(run, device="gpu").predict(IMAGES, explain=True)
        for ours, theirs in zip(found, wanted, strict=True):
            assert (ours.concepts, ours.choices) == (theirs.concepts, theirs.choices)
            assert ours.choice_confidences["tint"] == pytest.approx(
                theirs.choice_confidences["tint"], abs=1e-3
            )
