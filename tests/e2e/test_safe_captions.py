"""`experiment=safe_captions` through the commands, on synthetic images."""

import csv
import runpy
from pathlib import Path

import pytest
import torch
from PIL import Image

import medcap
from tests.quick import rows

CAPTIONS = ("Mrs Quince's chest X-ray shows a left pneumothorax.", "T2 axial MR: the brain has no mass.")
EXPECTED = [
    "Radiograph of the chest showing a pneumothorax on the left.",
    "Axial MRI image of the brain showing no mass.",
]


def table(folder, captions):
    """Dark images have the first caption, and bright ones the second."""
    with (folder / "labels.csv").open("w", encoding="utf-8", newline="") as file:
        sheet = csv.writer(file)
        sheet.writerow(("image", "caption", "split"))
        for row in range(60):
            Image.new("L", (16, 16), row % 2 * 180 + row).save(folder / f"scan{row}.png")
            sheet.writerow((f"scan{row}", captions[row % 2], "train" if row < 40 else "val"))
    data = ("data=table", f"data.labels={folder}/labels.csv", f"data.images={folder}")
    return "experiment=safe_captions", "encoder=tiny", *data


def said(run, folder):
    return [
        found.caption for found in medcap.load(run).predict([folder / "scan40.png", folder / "scan41.png"])
    ]


def test_it_restates_the_claims_and_a_refit_keeps_its_threshold(cli, tmp_path):
    run, refit = tmp_path / "run", tmp_path / "refit"
    cli("train", *table(tmp_path, CAPTIONS), f"out={run}")
    assert [row["Caption"] for row in rows(run / "predictions/val.csv")] == EXPECTED * 10
    assert said(run, tmp_path) == EXPECTED
    saved = repr(torch.load(run / "checkpoints/best.ckpt", weights_only=True)["state"]).lower()
    assert "quince" not in saved and "scan1" not in saved
    cli("train", f"refit={run}", f"out={refit}")
    assert said(refit, tmp_path) == EXPECTED
    other = cli("train", f"refit={run}", "model.risk=0.2", f"out={tmp_path / 'other'}", code=2)
    assert "Train with it first" in other.err


def test_a_risk_that_validation_is_too_small_for_gives_silence_and_a_warning(cli, tmp_path):
    outcome = cli("train", *table(tmp_path, CAPTIONS), "model.risk=0.01", f"out={tmp_path / 'run'}")
    assert "at least 99" in outcome.err and said(tmp_path / "run", tmp_path) == ["Medical image."] * 2


@pytest.mark.parametrize("wrong", ["model.risk=5", "model.risk=null", "task=concepts"])
def test_what_cannot_work_is_refused_before_any_data_is_read(cli, tmp_path, wrong):
    outcome = cli(
        "train", "experiment=safe_captions", "encoder=tiny", wrong, f"out={tmp_path / 'run'}", code=2
    )
    assert wrong.partition("=")[0] in outcome.err and not (tmp_path / "run").exists()


def test_the_script_that_judges_by_vqa_meds_labels(tmp_path, capsys):
    (tmp_path / "labels.csv").write_text(
        "image,modality,plane,organ\na,CT,axial,gastrointestinal\nb,X-ray,pa,breast\nc,,ap,vascular and lymphatic\n"
        "d,MRI,sagittal,skull and contents\nunjudged,CT,axial,breast\n",
        encoding="utf-8",
    )
    (tmp_path / "captions.csv").write_text(
        "ID,Caption\na,Axial CT of the liver.\nb,Lateral radiograph.\n"
        "c,MRI of the knee.\nd,CT of the brain and lung.\n",
        encoding="utf-8",
    )
    main = runpy.run_path(str(Path(__file__).parents[2] / "scripts/judge_vqa_med.py"))["main"]
    assert main([f"truth={tmp_path}/labels.csv", f"predictions={tmp_path}/captions.csv"]) == 0
    assert capsys.readouterr().out.splitlines()[2:] == [
        "| modality | 3 | 100.0% | 33.3% |",
        "| plane | 4 | 50.0% | 25.0% |",
        "| region | 3 | 66.7% | 33.3% |",
        "| any | 4 | 100.0% | 50.0% |",
    ]


def test_an_ensemble_loses_the_risk_only_on_request(cli, tmp_path):
    arguments, runs = table(tmp_path, CAPTIONS), [tmp_path / "a", tmp_path / "b"]
    for run, risk in zip(runs, (0.05, 0.3), strict=True):
        cli("train", *arguments, f"model.risk={risk}", f"out={run}")
    both = "ensemble", f"runs=[{runs[0]},{runs[1]}]", f"out={tmp_path / 'both'}"
    assert "drop_risk=true" in cli(*both, code=2).err
    cli(*both, "drop_risk=true")
