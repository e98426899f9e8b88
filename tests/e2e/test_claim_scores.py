"""The claim scores and a user's vocabulary, through the real commands."""

import json

import pytest

from medcap.scoring.registry import CLAIM_SCORES
from tests.quick import DATA, metrics, rows

KNN = (*DATA, "model=knn", "task=captions", "encoder=tiny")


def test_a_run_keeps_its_own_vocabulary_when_the_file_is_gone(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    words, run = tmp_path / "words.yaml", tmp_path / "run"
    words.write_text("version: 1\nfinding:\n  history: patient\n", encoding="utf-8")
    shown = cli("train", *KNN, "claim_vocabulary=words.yaml", "out=run").out
    assert all(title in shown for title in ("ROUGE-1", "Claim F1", "Consistency", "Unsupported"))
    true, said = (
        {row["ID"] for row in rows(run / folder / "val.csv") if "patient" in row["Caption"]}
        for folder in ("truth", "predictions")
    )
    found = metrics(run)
    assert (found["claim_f1"], found["claim_f1_baseline"]) == (pytest.approx(len(true & said) / len(true)), 1)
    assert 0 < found["unsupported_findings"] == pytest.approx(len(said - true) / found["images"])
    files = (
        "truth=run/truth/val.csv",
        "predictions=run/predictions/val.csv",
        "baseline_from=run/truth/val.csv",
    )
    options = f"scores=[{','.join(CLAIM_SCORES)}]", "claim_vocabulary=words.yaml", "json=true"
    scored = json.loads(cli("score", "task=captions", *files, *options).out)
    assert scored == {key: found[key] for key in scored}
    words.unlink()
    cli("evaluate", "run=run", "split=val", "out=again")
    assert metrics(tmp_path / "again") == found
    cli("report", "runs=run", "out=page.html")
    assert '"unsupported":["history"]' in (tmp_path / "page.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("select=unsupported_findings", "better when lower"),
        ("select=similarity", "images=DIR"),
        ("claim_vocabulary=absent.yaml", "Cannot read the claim vocabulary"),
    ],
)
def test_what_cannot_work_is_refused_before_training(cli, tmp_path, option, message):
    assert message in cli("train", *KNN, option, f"out={tmp_path / 'run'}", code=2).err
    assert not (tmp_path / "run").exists()
