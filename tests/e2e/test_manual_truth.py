"""Secondary F1 is scored against a release's manual concepts, on a synthetic release."""

import json

import pytest

from medcap.data.corpus import check_images
from tests.data.layouts import image_bytes, put, put_csv, source
from tests.quick import metrics, rows

CT, CHEST, MRI = "C0040405", "C0817096", "C0024485"
SECONDARY = ("encoder=tiny", "select=secondary_f1")


@pytest.fixture
def root(tmp_path):
    """Every image is labelled CT. By the manual truth, one of four is an MRI and one has no concept."""
    for split, count in (("train", 8), ("valid", 4)):
        for number in range(count):
            put(tmp_path / f"data/{split}/{split}{number}.jpg", image_bytes(20 * number + count))
        labels = [(f"{split}{number}", CT) for number in range(count)]
        put_csv(tmp_path / f"data/{split}_concepts.csv", ("ID", "CUIs"), labels)
    manual = [("valid0", CT), ("valid1", f"{CT};{CHEST}"), ("valid2", MRI)]
    put_csv(tmp_path / "data/valid_concepts_manual.csv", ("ID", "CUIs"), manual)
    return tmp_path / "data"


EXPECTED = pytest.approx((1 + 2 / 3 + 0) / 3)


@pytest.mark.parametrize("data", ["imageclef", "rocov2"])
def test_train_evaluate_and_score_agree_on_the_manual_truth(cli, tmp_path, root, data):
    run = tmp_path / "run"
    cli("train", "model=knn", *SECONDARY, f"data={data}", f"data.root={root}", f"out={run}")
    cli("evaluate", f"run={run}", "split=val", f"out={tmp_path}/again")
    files = f"truth={run}/truth/val.csv", f"predictions={run}/predictions/val.csv"
    scored = json.loads(cli("score", *files, f"manual_truth={run}/truth/val_manual.csv", "json=true").out)
    for found in (metrics(run), metrics(tmp_path / "again"), scored):
        assert (found["f1"], found["secondary_f1"], found["secondary_images"]) == (1, EXPECTED, 3)


def test_a_comparison_uses_it_with_or_without_the_saved_table(cli, tmp_path, root):
    runs = [tmp_path / name for name in "ab"]
    for run in runs:
        cli("train", "model=knn", *SECONDARY, "data=rocov2", f"data.root={root}", f"out={run}")
    for page in (tmp_path / "saved.html", tmp_path / "anew.html"):
        cli("report", f"runs=[{runs[0]},{runs[1]}]", f"out={page}")
        assert "0.556" in page.read_text(encoding="utf-8")
        (runs[0] / "truth/val_manual.csv").unlink(missing_ok=True)


def test_retrieval_tunes_itself_on_it(cli, tmp_path, root):
    """One neighbour says what the automatic truth does, and all eight what the manual one does."""
    for number in range(4):
        put(root / f"valid/valid{number}.jpg", image_bytes(8 + number % 2))
    put_csv(root / "train_concepts.csv", ("ID", "CUIs"), [(f"train{n}", MRI if n else CT) for n in range(8)])
    put_csv(root / "valid_concepts_manual.csv", ("ID", "CUIs"), [(f"valid{n}", MRI) for n in range(4)])
    knn = ("train", "model=knn", "model.k=[1,8]", "encoder=tiny", "data=rocov2", f"data.root={root}")
    for score, answer in (("f1", CT), ("secondary_f1", MRI)):
        cli(*knn, f"select={score}", f"out={tmp_path / score}")
        assert {row["CUIs"] for row in rows(tmp_path / score / "predictions/val.csv")} == {answer}


def test_without_a_readable_file_the_fingerprint_is_the_same_and_training_warns(cli, tmp_path, root):
    def fingerprint():
        corpus = source("rocov2", root=root).load(tmp_path)
        return check_images(corpus, ("train", "val"), tmp_path, skip_bad=False).fingerprint("concepts")

    before = fingerprint()
    put_csv(root / "valid_concepts_manual.csv", ("ID", "CUIs"), [("valid0", CT), ("valid0", MRI)])
    assert fingerprint() == before
    trained = cli("train", "model=knn", *SECONDARY, "data=rocov2", f"data.root={root}", f"out={tmp_path}/run")
    assert "listed again" in trained.err and "4 images have no manual concepts" in trained.err


def test_each_epoch_is_scored_against_it(cli, tmp_path, root):
    data = ("data=rocov2", f"data.root={root}")
    cli("train", "model=tagger", *SECONDARY, *data, "trainer.max_epochs=1", f"out={tmp_path}/run")
    assert float(rows(tmp_path / "run/history.csv")[0]["val/secondary_f1"]) == EXPECTED
