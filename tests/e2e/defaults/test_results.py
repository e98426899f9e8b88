"""What cannot be read or scored rightly is refused, with the remedy. All is synthetic."""

import io
import json
import shutil
import zipfile
from pathlib import Path

import pytest

import medcap
from tests.e2e.defaults.clinic import LABELS, Clinic, scores, text, uid, with_splits
from tests.quick import SMALL_DECODER, rows


def test_a_model_of_studies_answers_for_studies(cli, clinic, train):
    table = []
    for number in range(20):
        for place in range(3):
            pixels = clinic.showing(label := LABELS[number % 3])
            clinic.dicom(
                f"s{number}_{place}", pixels, StudyInstanceUID=uid(number), AccessionNumber=f"A{number}"
            )
        table.append((f"A{number}", label))
    train("run", "kernel", *clinic.table("accession number,labels", table))
    for given, count in (((), 20), (("per=file",), 60)):
        cli("predict", "run=run", f"input={clinic.images}", "out=answers.csv", *given)
        assert len(rows("answers.csv")) == count
    assert cli("predict", "run=run", f"input={clinic.images / 's0_0.dcm'}").out == "s0_0: Cyst\n"
    assert len(medcap.load("run").predict(sorted(clinic.images.iterdir()))) == 20


def flag_table(clinic, mark):
    """A column for each label. Half of the training cysts have this mark in place of their 1."""
    table = [
        [name, *(int(own in labels) for own in LABELS), split]
        for name, labels, split in with_splits(clinic.easy(60))
    ]
    for row in table[::2]:
        row[1] = mark if row[1] and row[-1] == "train" else row[1]
    return clinic.table(f"id,{','.join(LABELS)},split", table)


@pytest.mark.parametrize(("mark", "options"), [("", ["data.blank=unknown"]), ("NA", [])])
def test_a_sequence_model_is_refused_unknown_labels(clinic, train, mark, options):
    data = flag_table(clinic, mark)
    assert "model=tagger, kernel or knn" in train("run", "nic", *SMALL_DECODER, *data, *options, code=2).err
    train("run", "kernel", *data, *options)
    assert scores("run")["f1"] == 1


def test_minus_one_is_refused_until_its_meaning_is_given(cli, clinic, train):
    data = flag_table(clinic, -1)
    assert "data.uncertain=" in train("run", "kernel", *data, code=2).err
    train("run", "kernel", *data, "data.uncertain=unknown")
    cli("predict", "run=run", f"input={clinic.images}", "out=answers.csv")
    files = f"truth={clinic.folder / 'labels.csv'}", "predictions=answers.csv", "json=true"
    assert "uncertain=" in cli("score", *files, code=2).err
    assert json.loads(cli("score", *files, "uncertain=present").out)["f1"] == 1


def test_rows_that_differ_cannot_share_a_patients_studies(clinic, train):
    table = []
    for number in range(12):
        for year, label in ((2010, ""), (2014, "Stone")):
            name = f"{number}_{year}"
            clinic.dicom(
                f"x{name}", clinic.showing(label), PatientID=f"P{number}", StudyInstanceUID=uid(name)
            )
            table.append((f"P{number}", label))
    assert (
        "accession numbers" in train("run", "kernel", *clinic.table("patient_id,labels", table), code=2).err
    )
    train("run", "kernel", *clinic.table("patient_id,labels", table[1::2]))


@pytest.mark.parametrize(
    ("header", "first"), [("S/N,id,labels", 0), ("id,labels,No.", 1), ("id,labels,image no", 1)]
)
def test_the_numbers_of_the_rows_are_never_taken_for_the_ids(clinic, train, header, first):
    table = [(f"CASE-{900 + 7 * n}", labels) for n, (_, labels) in enumerate(clinic.easy(30, "IM"))]
    table = [
        (*row, n + first) if header.startswith("id") else (n + first, *row) for n, row in enumerate(table)
    ]
    assert "data.id_column" in train("run", "kernel", *clinic.table(header, table), code=2).err


def test_an_ensemble_keeps_its_members_strictest_risk(cli, clinic, train):
    table = [(f"r{number}", clinic.labels()) for number in range(200)]
    for name, _ in table:
        clinic.png(name, clinic.pattern())
    data = clinic.table("id,labels,split", with_splits(table))
    train("a", "kernel", *data, "model.risk=0.1")
    train("b", "knn", *data, "model.risk=0.3")
    cli("ensemble", "runs=[a,b]", "out=both")
    assert medcap.load("both").predictor.abstention.risk == 0.1
    cli("evaluate", "run=both", "out=test")
    truth = dict(table)
    said = rows("test/predictions/test.csv")
    assert (
        sum(bool(set(filter(None, r["CUIs"].split(";"))) - set(truth[r["ID"]].split(";"))) for r in said) < 10
    )
    cli("ensemble", "runs=[a,b]", "drop_risk=true", "out=bold")
    assert medcap.load("bold").predictor.abstention is None


def test_a_validation_split_with_no_label_is_refused(clinic, train):
    table = [(name, labels * (split != "val"), split) for name, labels, split in with_splits(clinic.easy(30))]
    assert (
        "Fill in their labels" in train("run", "tagger", *clinic.table("id,labels,split", table), code=2).err
    )
    assert not Path("run").exists()


def test_a_comma_between_labels_is_refused_and_one_within_a_label_is_not(clinic, train):
    table = with_splits(clinic.easy(30))
    data = clinic.table("id,labels,split", [(table[0][0], "Cyst, Stone", "train"), *table[1:]])
    assert "line 2" in train("run", "knn", *data, code=2).err
    train("chosen", "kernel", *data, "data.label_separator=;")
    train(
        "run", "kernel", *clinic.table("id,labels,split", [(table[0][0], "Cyst, renal", "train"), *table[1:]])
    )
    assert (
        "Cyst, Stone" in medcap.load("chosen").about.labels
        and "Cyst, renal" in medcap.load("run").about.labels
    )


@pytest.mark.parametrize(
    ("mark", "scored"), [("NA", 10), ("N/A", 10), ("nan", 10), ("None", 20), ("No Finding", 20)]
)
def test_na_is_not_known_and_none_is_normal(cli, clinic, train, mark, scored):
    table = [
        (name, labels if n % 2 else mark, split)
        for n, (name, labels, split) in enumerate(with_splits(clinic.easy(100)))
    ]
    said = train("run", "kernel", *clinic.table("id,labels,split", table))
    assert scores("run")["images"] == scored
    assert (scores("run")["f1"] == 1 and "50 row(s) are not known" in said.err) == (scored == 10)
    cli("predict", "run=run", f"input={clinic.images}", "out=answers.csv")
    found = cli("score", f"truth={clinic.folder / 'labels.csv'}", "predictions=answers.csv", "json=true")
    assert json.loads(found.out)["images"] == 5 * scored


def test_another_table_is_scored_whole_and_the_runs_own_keeps_its_split_when_it_moves(cli, clinic, good):
    site = Clinic("site", 1)
    cli("evaluate", "run=good", *site.table("id,labels", site.easy(30)), "out=other")
    assert scores("other")["images"] == 30
    cli("evaluate", "run=good", "out=before")
    shutil.move(clinic.folder, "moved")
    cli("evaluate", "run=good", "data.labels=moved/labels.csv", "data.images=moved/images", "out=after")
    assert text("after/predictions/test.csv") == text("before/predictions/test.csv")
    assert scores("after")["images"] == 10


def test_runs_that_were_scored_on_other_images_are_not_ranked(cli, good, train):
    site = Clinic("site", 1)
    data = site.table("id,labels", site.easy(60, "x"))
    train("other", "knn", *data)
    said = cli("report", "runs=[good,other]", "out=page.html", "tables=tables")
    assert "no ranks and no gaps" in said.out and "Gap to the first" not in text("page.html")
    assert [(row["rank"], row["gap"]) for row in rows("tables/comparison.csv")] == [("", "")] * 2
    cli("train", "-m", "model=prior", "data=table", *good, "data.split_seed=0,1", "out=sweep")
    assert [row["rank"] for row in rows("sweep/ranking.csv")] == ["", ""]


@pytest.mark.parametrize("outer", ["zip", "folder"])
def test_a_zip_among_the_images_is_not_passed_over(cli, clinic, good, outer):
    files = sorted(clinic.images.iterdir())
    with zipfile.ZipFile(content := io.BytesIO(), "w") as inner:
        inner.write(files[0], files[0].name)
    Path("scans").mkdir()
    shutil.copy(files[1], "scans")
    Path("scans/more.zip").write_bytes(content.getvalue())
    given = shutil.make_archive("scans", "zip", "scans") if outer == "zip" else "scans"
    assert "more.zip" in cli("predict", "run=good", f"input={given}", "out=answers.csv", code=2).err
    cli("predict", "run=good", f"input={given}", "out=answers.csv", "skip_bad=true")
    assert len(rows("answers.csv")) == 1 and "more.zip" in text("answers.skipped.csv")
    shutil.copy(files[0], "scans")
    cli("predict", "run=good", "input=scans", "out=answers.csv")
    assert len(rows("answers.csv")) == 2


def test_a_split_that_lacks_shards_is_refused_where_it_is_used(cli, clinic):
    import pyarrow
    from pyarrow import parquet

    table = clinic.easy(30)
    for number, shard in enumerate(
        ("train-00000-of-00001", "validation-00000-of-00001", "test-00000-of-00002")
    ):
        own = [
            {
                "image": {"bytes": (clinic.images / f"{name}.png").read_bytes()},
                "image_id": name,
                "cui": labels.split(";"),
            }
            for name, labels in table[number::3]
        ]
        Path("shards").mkdir(exist_ok=True)
        parquet.write_table(pyarrow.Table.from_pylist(own), f"shards/{shard}.parquet")
    cli("train", "model=knn", "encoder=tiny", "data=rocov2", "data.root=shards", "out=run")
    assert "1 of the 2 test shards" in cli("evaluate", "run=run", code=2).err
    cli("evaluate", "run=run", "data.skip_bad=true", "out=test")
    assert scores("test")["partial"] is True and "partial" not in scores("run")


@pytest.mark.parametrize("option", ["data.choice_columns", "data.label_columns"])
def test_measurements_are_not_classes_but_grades_are(clinic, train, option):
    table = [(name, round(3.7 * n % 41, 1), n % 5) for n, (name, _) in enumerate(clinic.easy(60))]
    data = clinic.table("id,crp,grade", table)
    assert "named ranges" in train("run", "kernel", *data, f"{option}=[crp]", code=2).err
    train("run", "kernel", *data, f"{option}=[grade]")


def test_the_image_blind_score_is_the_better_constant_answers(cli, clinic, train):
    table = [
        (name, "AP" if (n % 4 == 0) == (split != "train") else "PA", split)
        for n, (name, _, split) in enumerate(with_splits(clinic.easy(100)))
    ]
    data = clinic.table("id,view,split", table)
    train("run", "tagger", *data, "data.choice_columns=[view]")
    cli("evaluate", "run=run", "out=test")
    assert scores("run")["accuracy_view_baseline"] == scores("test")["accuracy_view_baseline"] == 0.75
    assert float(rows("run/history.csv")[0]["val/accuracy_view_baseline"]) == 0.75


def test_the_image_blind_f1_of_another_site_is_that_sites_own_if_that_is_better(cli, good):
    site = Clinic("site", 1)
    cli(
        "evaluate",
        "run=good",
        *site.table("id,labels", [(name, "Cyst") for name, _ in site.easy(20)]),
        "split=all",
        "out=site/out",
    )
    assert scores("site/out")["f1_baseline"] == 1


def test_an_unfinished_run_is_refused_and_its_checkpoint_is_not(cli, clinic, good, train):
    train("run", "tagger", *good)
    Path("run/metrics.json").unlink()  # As a kill during a later epoch leaves it.
    for verb, *others in (("predict", f"input={clinic.images}"), ("evaluate",), ("export", "out=shared")):
        assert "resume=run" in cli(verb, "run=run", *others, code=2).err
        cli(verb, "run=run/checkpoints/best.ckpt", *others)
    cli("train", "resume=run")
    cli("predict", "run=run", f"input={clinic.images}")
