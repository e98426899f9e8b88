"""Every kind of target goes through every command. The pictures are synthetic, and show their truth."""

import json
import re
import statistics
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import pytest
from fastapi.testclient import TestClient
from rouge_score.rouge_scorer import RougeScorer

from medcap import api
from medcap.serving.access import Access
from medcap.serving.app import create_app
from medcap.serving.limits import Limits
from medcap.serving.models import load_models
from medcap.targets import COLUMN_KINDS, TASKS
from tests.e2e.defaults.clinic import Clinic, text, with_splits
from tests.quick import metrics, rows

KERNEL, KNN = ("model=kernel",), ("model=knn",)
TAGGER = ("model=tagger", "trainer.max_epochs=4", "optim.lr=0.05", "model.penalty=1")
ALONE = "data.label_columns=none"


@dataclass(frozen=True)
class Case:
    column: str
    """Its name in the label table."""
    header: str
    """Its name in a file of predictions."""
    truth: Callable
    """From a picture's labels to its cell."""
    options: tuple
    models: tuple
    score: str
    title: str
    measure: Callable
    """The score of a true and a predicted cell, worked out without medcap."""
    sign: int = 1
    task: str = "concepts"


def overlap(true, said):
    true, said = set(true.split(";")), set(said.split(";"))
    return 2 * len(true & said) / (len(true) + len(said))


def rouge(true, said):
    return RougeScorer(["rouge1"]).score(true, said)["rouge1"].fmeasure


CASES = {
    "concepts": Case("labels", "CUIs", str, (), (KERNEL, TAGGER), "f1", "F1", overlap),
    "captions": Case(
        "caption",
        "Caption",
        lambda labels: f"scan showing {labels.replace(';', ' and ').lower()}",
        ("task=captions",),
        (KNN, (*KNN, "model.k=1")),
        "rouge1",
        "ROUGE-1",
        rouge,
        task="captions",
    ),
    "choice": Case(
        "tint",
        "tint",
        lambda labels: "red" if "Cyst" in labels else "green" if "Stone" in labels else "blue",
        ("data.choice_columns=[tint]", ALONE),
        (KERNEL, TAGGER),
        "accuracy_tint",
        "Accuracy, tint",
        lambda true, said: float(true == said),
    ),
    "number": Case(
        "size",
        "size",
        lambda labels: str(25.5 * ("Cyst" in labels) + 8 * ("Stone" in labels) - 12),
        ("data.number_columns=[size]", ALONE),
        (KERNEL, TAGGER),
        "mae_size",
        "MAE, size",
        lambda true, said: abs(float(true) - float(said)),
        sign=-1,
    ),
}


def test_every_kind_of_target_has_a_case():
    assert CASES.keys() == {*TASKS, *COLUMN_KINDS}


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_a_target_goes_through_every_command(cli, tmp_path, monkeypatch, case):
    monkeypatch.chdir(tmp_path)
    clinic = Clinic("clinic")
    table = with_splits([(name, case.truth(labels), f"P{name}") for name, labels in clinic.easy(120)])
    data = ("data=table", *clinic.table(f"id,{case.column},patient_id,split", table))
    truth = {name: cell for name, cell, *_ in table}
    test = [name for name, *_, split in table if split == "test"]

    def answers(path):
        return {row["ID"]: row[case.header] for row in rows(path)}

    def check(folder, split):
        """The saved score is that of the saved answers, and clearly beats the image-blind one."""
        found, said = metrics(folder, split), answers(f"{folder}/predictions/{split}.csv")
        value, blind = found[case.score], found[f"{case.score}_baseline"]
        assert value == pytest.approx(statistics.fmean(case.measure(truth[at], said[at]) for at in said))
        assert found[f"{case.score}_low"] <= value <= found[f"{case.score}_high"]
        assert case.sign * (value - blind) > 0.1 * blind and case.sign * found[f"{case.score}_gain"] > 0
        return found

    # train and ensemble
    for name, model in zip("AB", case.models, strict=True):
        printed = cli("train", "encoder=tiny", *model, *data, *case.options, f"out={name}").out
        assert f"{check(name, 'val')[case.score]:.4f}" in printed
    cli("ensemble", "runs=[A,B]", "out=both")
    check("both", "val")

    # evaluate
    cli("evaluate", "run=A", "out=test")
    evaluated, said = check("test", "test"), answers("test/predictions/test.csv")
    assert list(said) == test

    # predict, and score
    Path("ids.txt").write_text("\n".join(test), encoding="utf-8")
    cli("predict", "run=A", f"input={clinic.images}", "ids=ids.txt", "out=said.csv")
    assert answers("said.csv") == said
    assert (
        said[test[0]].replace(";", "; ")
        in cli("predict", "run=A", f"input={clinic.images}/{test[0]}.png").out
    )
    for source in ("test/truth/test.csv", "clinic/labels.csv"):
        scored = api.score(f"task={case.task}", f"truth={source}", "predictions=said.csv", "ids=ids.txt")
        assert scored[case.score] == pytest.approx(evaluated[case.score])

    # audit
    audited = cli(
        "audit", *data, *(option for option in case.options if option.startswith("data.")), "out=audit"
    )
    baselines = {row["score"]: row["value"] for row in json.loads(text("audit/audit.json"))["baselines"]}
    assert baselines[case.score] == pytest.approx(metrics("A")[f"{case.score}_baseline"])
    assert case.score in audited.out and case.score in text("audit/audit.html")

    # report
    cli("report", "runs=A", "split=test", "out=report.html")
    page = text("report.html")
    assert f"<td>{case.title}</td>" in page and f"<b>{evaluated[case.score]:.3f}</b>" in page
    gallery = json.loads(re.search(r'id="gallery-data">(.*?)</script>', page, re.DOTALL)[1])
    for entry in gallery["entries"]:
        shown = entry.get("caption") or ";".join(gallery["concepts"][at][0] for at in entry["said"])
        assert shown.removeprefix(f"{case.header}: ") == said[entry["id"]]
        assert entry["score"] == pytest.approx(case.measure(truth[entry["id"]], said[entry["id"]]), abs=1e-3)
    merits = [case.sign * entry["score"] for entry in gallery["entries"]]
    assert len(merits) == len(test) and merits == sorted(merits, reverse=True)
    ranked = cli("report", "runs=[A,B]", f"score={case.score}", "out=comparison.html").out
    best = case.sign * max(case.sign * metrics(name)[case.score] for name in "AB")
    assert ranked.startswith(f"  1. {case.title} {best:.4f}")

    # export
    leave = "captions=true" if case.task == "captions" else "cases=true"
    cli("export", "run=A", "out=shared", "evaluations=[test]", *{leave, "cases=true"})
    assert re.search(
        rf"{re.escape(case.title)} *\| *{evaluated[case.score]:.3f}",
        text("shared/README.md").replace("\\", ""),
    )
    cli("predict", "run=shared", f"input={clinic.images}", "ids=ids.txt", "out=again.csv")
    assert answers("again.csv") == said

    # serve
    access = Access.read("127.0.0.1", None)
    app = create_app(
        load_models([Path("shared")], trust=False, device="cpu", captions=True), Limits(), access
    )
    with TestClient(app, "http://127.0.0.1", headers={"Authorization": f"Bearer {access.token}"}) as client:
        picture = clinic.images / f"{test[0]}.png"
        served = client.post(
            "/predict?explain=true", files={"files": (picture.name, picture.read_bytes())}
        ).json()
    Path("served.csv").write_text(served["csv_header"] + served["results"][0]["csv_row"], encoding="utf-8")
    assert answers("served.csv") == {test[0]: said[test[0]]}
