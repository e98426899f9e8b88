"""No score counts what a model has seen. The labels are random, so only a leak can beat chance. All is synthetic."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.e2e.defaults.clinic import Clinic, scores, text, uid, with_splits
from tests.quick import rows

NEAREST = "model.k=1"


def ids(folder, split):
    return {row["ID"] for row in rows(f"{folder}/predictions/{split}.csv")}


def random_rows(clinic, count, prefix="r"):
    found = [(f"{prefix}{number:03}", clinic.labels()) for number in range(count)]
    for name, _ in found:
        clinic.png(name, clinic.pattern())
    return found


def test_training_leaves_out_its_copies_of_held_out_images_and_says_so_everywhere(cli, clinic, train):
    table = with_splits(random_rows(clinic, 100))
    held_out = [row for row in table if row[2] != "train"]
    for name, labels, _ in held_out:
        shutil.copy(clinic.images / f"{name}.png", clinic.images / f"copy_{name}.png")
        table.append((f"copy_{name}", labels, "train"))
    train("run", "knn", NEAREST, *clinic.table("id,labels,split", table))
    assert {row["ID"] for row in rows("run/left_out.csv")} == {f"copy_{row[0]}" for row in held_out}
    cli("evaluate", "run=run", "out=test")
    for found in (scores("run"), scores("test")):
        assert (found["images"], found["shared_images"], found["training_copies"]) == (20, 0, 40)
        assert found["f1"] < 0.8
    cli("export", "run=run", "out=shared", "evaluations=[test]", "cases=true")
    cli("report", "runs=run", "out=report.html")
    for page in ("shared/README.md", "report.html", "test/statistics/test_scores.md"):
        assert "copies of held-out images: 40" in text(page).replace("\\", "")


def test_a_score_leaves_out_seen_images_and_has_the_score_of_all_beside_it(cli, clinic, train):
    own = with_splits(random_rows(clinic, 50))
    train("run", "knn", NEAREST, *clinic.table("id,labels,split", own))
    seen, new = [row[:2] for row in own if row[2] == "train"], random_rows(clinic, 15, "new")
    said = cli(
        "evaluate", "run=run", "split=all", *clinic.table("id,labels", seen + new, "mixed"), "out=mixed"
    )
    cli("evaluate", "run=run", "split=all", *clinic.table("id,labels", new, "new"), "out=new")
    mixed, alone = scores("mixed"), scores("new")
    assert (mixed["f1"], mixed["images"], mixed["shared_images"]) == (alone["f1"], 15, 30)
    assert mixed["with_seen"]["f1"] == pytest.approx((30 + 15 * alone["f1"]) / 45)
    assert "leave out the 30 records" in said.out and len(ids("mixed", "all")) == 45
    refused = cli(
        "evaluate", "run=run", "split=all", *clinic.table("id,labels", seen, "seen"), "out=no", code=2
    )
    assert "none is left" in refused.err and not Path("no").exists()


@pytest.mark.parametrize("options", [(), ("data.group_column=none",), ("data.fold=1",)])
def test_copies_of_a_picture_fall_on_one_side_of_a_drawn_split_whatever_their_bytes(
    cli, clinic, train, options
):
    table = []
    for number in range(20):
        pixels, labels = clinic.pattern(), clinic.labels()
        for copy in range(5):
            clinic.png(name := f"p{number:02}_{copy}", pixels, compress_level=2 * copy)
            table.append((name, labels, name.upper()))
    train("run", "knn", NEAREST, *clinic.table("id,labels,patient_id", table), *options)
    cli("evaluate", "run=run", "out=test")
    for folder, split in (("run", "val"), ("test", "test")):
        assert len(found := ids(folder, split)) == 5 * len({name[:3] for name in found})
        assert scores(folder)["groups"] == len(found) / 5 and scores(folder)["left_out"] == 0
    assert not Path("run/left_out.csv").exists()


@pytest.mark.parametrize("frame", ["blank", "logo"])
def test_a_frame_that_every_study_has_links_none_of_them(cli, clinic, train, frame):
    shared = np.zeros((32, 32, 3)) if frame == "blank" else clinic.pattern()
    for number in range(50):
        clinic.png(f"s{number:02}/own", clinic.pattern())
        clinic.png(f"s{number:02}/frame", shared)
    train("run", "knn", *clinic.table("id,labels", [(f"s{n:02}", clinic.labels()) for n in range(50)]))
    cli("evaluate", "run=run", "out=test")
    assert [(scores(own)["groups"], scores(own)["shared_images"]) for own in ("run", "test")] == [(5, 0)] * 2


def slices(clinic, fields):
    """Twenty studies of five alike slices: each slice's id and labels."""
    table = []
    for number in range(20):
        pixels, labels = clinic.pattern(), clinic.labels()
        for place in range(5):
            clinic.dicom(name := f"p{number:02}_{place}", clinic.again(pixels), **fields(number))
            table.append((name, labels))
    return table


@pytest.mark.parametrize("field", ["StudyInstanceUID", "SeriesInstanceUID", "AccessionNumber"])
def test_a_study_with_no_patient_stays_on_one_side(clinic, train, field):
    table = slices(clinic, lambda n: {"PatientID": "", field: f"A{n}" if field[0] == "A" else uid(n)})
    train("run", "knn", NEAREST, *clinic.table("id,labels", table))
    assert len(ids("run", "val")) == 10 and len({name[:3] for name in ids("run", "val")}) == 2
    assert scores("run")["groups"] == 2


def test_a_split_that_shares_patients_is_refused_unless_it_is_meant(cli, clinic, train):
    data = clinic.table("id,labels,split", with_splits(slices(clinic, lambda n: {"PatientID": f"P{n}"})))
    refused = train("run", "knn", *data, code=2).err
    assert "data.split_column=none" in refused and "data.allow_shared_patients=true" in refused
    train("run", "knn", *data, "data.allow_shared_patients=true")
    assert (scores("run")["images"], scores("run")["shared_patients"]) == (20, 20)
    cli("export", "run=run", "out=shared", "cases=true")
    assert "20 of these patients" in text("shared/README.md")
    train("drawn", "knn", *data, "data.split_column=none")
    assert scores("drawn")["shared_patients"] == 0


def test_every_name_of_a_patient_is_remembered(cli, clinic, train):
    first, later = [], []
    for number in range(40):
        pixels, labels, record = clinic.pattern(), clinic.labels(), f"MRN{880000 + number}"
        clinic.dicom(f"old{number}", pixels, PatientID=f"PSEUDO{number}")
        for visit in "ab":
            clinic.png(f"new{number}{visit}", clinic.again(pixels))
            later.append((f"new{number}{visit}", labels, record))
        first.append((f"old{number}", labels, f"No change in {record}.", record))
    data = clinic.table("id,labels,caption,patient_id,split", with_splits(first))
    train("run", "knn", NEAREST, *data)
    other = ("run=run", "split=all", *clinic.table("id,labels,patient_id", later, "later"))
    cli("evaluate", *other, "out=later")
    assert (scores("later")["shared_patients"], scores("later")["images"]) == (32, 16)
    assert scores("later")["with_seen"]["images"] == 80
    cli("evaluate", *other, "data.allow_shared_patients=true", "out=site")
    assert (scores("site")["images"], scores("site")["without_shared_patients"]["f1"]) == (
        80,
        scores("later")["f1"],
    )
    train("words", "knn", "task=captions", *data)
    assert "MRN8800" in cli("export", "run=words", "out=shared", "captions=true", code=2).err


@pytest.fixture
def two_tables(clinic):
    """A function from the range of rows that validates to a table of the same 120 images."""
    table = random_rows(clinic, 120)

    def validating(held_out):
        splits = ["test" if n >= 100 else "val" if n in held_out else "train" for n in range(120)]
        own = [(*row, split) for row, split in zip(table, splits, strict=True)]
        return clinic.table("id,labels,split", own, f"from{held_out.start}")

    return validating


@pytest.mark.parametrize("start", ["first", "shared"])
def test_what_an_earlier_model_trained_on_chooses_nothing(cli, train, two_tables, start):
    train("first", "tagger", *two_tables(range(60, 100)))
    cli("export", "run=first", "out=shared")
    assert "too few" in train("run", "tagger", *two_tables(range(30)), f"init.model={start}", code=2).err
    train("run", "tagger", *two_tables(range(40, 80)), f"init.model={start}")
    cli("train", "resume=run", "trainer.max_epochs=2")
    found = scores("run")
    assert (found["images"], found["shared_images"], found["left_out"]) == (20, 20, 20)
    assert found["f1"] == pytest.approx(max(float(row["val/f1"]) for row in rows("run/history.csv")))


def test_an_encoder_passes_on_what_it_learnt_through_a_run_that_kept_it_frozen(train, two_tables):
    train("first", "tagger", *two_tables(range(60, 100)), "schedule=end_to_end")
    train("second", "knn", *two_tables(range(60, 100)), "init.encoder=first")
    assert "too few" in train("run", "knn", *two_tables(range(30)), "init.encoder=second", code=2).err


def test_an_ensemble_sets_no_risk_and_has_no_score_on_what_a_member_trained_on(cli, train, two_tables):
    train("first", "knn", NEAREST, *two_tables(range(60, 100)))
    train("second", "knn", NEAREST, *two_tables(range(30)))
    assert "too few" in cli("ensemble", "runs=[second,first]", "risk=0.1", "out=both", code=2).err
    assert "no validation score" in cli("ensemble", "runs=[second,first]", "out=both").out
    assert "f1" not in scores("both")


def test_an_ensemble_of_folds_is_scored_only_on_new_images(cli, clinic):
    data = clinic.table("id,labels,split", with_splits(random_rows(clinic, 60)))
    sweep = (
        "-m",
        "model=knn",
        NEAREST,
        "encoder=tiny",
        "data=table",
        *data,
        "data.folds=3",
        "data.fold=0,1,2",
    )
    cli("train", *sweep, "out=folds")
    cli("ensemble", "runs=[folds]", "out=all")
    for command in (("evaluate", "run=all", "split=val"), ("report", "runs=all")):
        assert "none is left" in cli(*command, code=2).err
    cli("evaluate", "run=all", "out=test")
    cli("export", "run=all", "out=shared", "cases=true")
    assert scores("test")["images"] == 12 and "No score is recorded" in text("shared/README.md")


def test_a_refit_saves_no_validation_score(cli, train, two_tables):
    train("run", "tagger", *two_tables(range(30)))
    cli("train", "refit=run", "out=refit")
    assert not [name for name in rows("refit/history.csv")[0] if name.startswith("val/")]
    assert "none is left" in cli("evaluate", "run=refit", "split=val", code=2).err


def test_a_card_takes_only_the_scores_of_its_own_model_and_search(cli, good, train):
    train("run", "tagger", *good)
    cli("evaluate", "run=good", "out=other")
    cli("evaluate", "run=run", "search=expected_f1", "out=searched")
    cli("evaluate", "run=run", "out=own")
    shutil.copytree("own", "swapped")
    shutil.copy("other/metrics.json", "swapped")
    shutil.copytree("own", "unrecorded")
    Path("unrecorded/evaluation.json").unlink(missing_ok=True)
    for folder in ("other", "searched", "swapped", "unrecorded"):
        assert (
            "medcap.evaluate" in cli("export", "run=run", "out=shared", f"evaluations=[{folder}]", code=2).err
        )
    cli("export", "run=run", "out=shared", "evaluations=[own]")
    cli("train", "resume=run", "trainer.max_epochs=6")
    assert "another model" in cli("export", "run=run", "out=later", "evaluations=[own]", code=2).err


def leaky_table(clinic, name, cases):
    """Some of the cases, split at random by row or by patient, or with no split or no patients given."""
    random = clinic.random
    chosen = [case for case in cases if random.random() < 0.9]
    by_patient = {patient: random.choice(["train", "train", "val", "test"]) for _, _, patient in chosen}
    kind = random.choice(["drawn", "by patient", "by patient", "by row"])
    if kind == "drawn":
        return clinic.table("id,labels,patient_id", chosen, name)
    splits = [
        by_patient[c[2]] if kind == "by patient" else random.choice(list(by_patient.values())) for c in chosen
    ]
    return clinic.table(
        "id,labels,patient_id,split", [(*c, s) for c, s in zip(chosen, splits, strict=True)], name
    )


@pytest.mark.parametrize("seed", range(10))
def test_whatever_is_shared_a_saved_score_of_random_labels_is_that_of_chance(
    cli, tmp_path, monkeypatch, train, seed
):
    monkeypatch.chdir(tmp_path)
    clinic, cases = Clinic("clinic", seed), []
    random = clinic.random
    for number in range(120):
        anatomy, label = clinic.pattern(), f"L{random.integers(8)}"
        for visit in range(random.integers(1, 3)):
            pixels = clinic.again(anatomy)
            # An odd patient has one picture, whose copies are filed under other names.
            for copy in range(random.integers(1, 4)):
                clinic.png(name := f"c{number}_{visit}_{copy}", pixels)
                is_misfiled = number % 2 and copy
                cases.append((name, label, f"P{number}" + f"_{copy}" * is_misfiled))
            if number % 2:
                break
    first, second = (leaky_table(clinic, name, cases) for name in ("first", "second"))
    fold = [f"data.fold={random.integers(5)}"] * random.integers(2)
    outcomes = [
        train("a", "knn", NEAREST, *first, code=None),
        train("b", "knn", NEAREST, *second, *fold, code=None),
        cli("ensemble", "runs=[a,b]", "out=both", code=None),
        train("c", "tagger", *first, "optim.lr=0.1", code=None),
        train("warm", "tagger", *second, "init.model=c", code=None),
    ]
    for run in ("a", "b", "both", "warm"):
        other = [first, second][random.integers(2)]
        outcomes.append(cli("evaluate", f"run={run}", code=None))
        outcomes.append(
            cli("evaluate", f"run={run}", f"split={random.choice(['val', 'test', 'all'])}", *other, code=None)
        )
    assert {outcome.code for outcome in outcomes} <= {0, 2}
    for path in Path().rglob("metrics.json"):
        if "f1" in (found := scores(path.parent)):
            # Saying every label scores 2/9, and no blind answer does better. A record's score has a spread of 1/3.
            assert found["f1"] < 2 / 9 + 3 * 0.33 / found["groups"] ** 0.5, path


def visits(clinic, patients=20, each=5):
    """Each image's id, labels and patient's number. A patient's images are alike."""
    table = []
    for number in range(patients):
        pixels, labels = clinic.pattern(), clinic.labels()
        for visit in range(each):
            clinic.png(name := f"p{number:02}_{visit}", clinic.again(pixels))
            table.append((name, labels, number))
    return table


def is_whole(run):
    """Whether the validation split has all five images of each of its patients."""
    return len(found := ids(run, "val")) == 5 * len({name[:3] for name in found})


def test_a_copy_shows_that_two_ids_are_one_patient(cli, clinic, train):
    table, later = [(name, labels, f"P{n}", "train") for name, labels, n in visits(clinic, 30, 3)], []
    for name, labels, patient, _ in table[:60:3]:
        shutil.copy(clinic.images / f"{name}.png", clinic.images / f"z{name}.png")
        clinic.png(f"y{name}", clinic.again(np.asarray(Image.open(clinic.images / f"{name}.png"))))
        later += [(f"{mark}{name}", labels, f"Z{patient}", "val") for mark in "zy"]
    train("run", "knn", NEAREST, *clinic.table("id,labels,patient_id,split", table + later))
    assert scores("run")["training_copies"] == 60 and scores("run")["f1"] < 0.8
    train("first", "knn", *clinic.table("id,labels,patient_id", [row[:3] for row in table], "first"))
    other = clinic.table("id,labels,patient_id", [row[:3] for row in later], "later")
    cli("evaluate", "run=first", *other, "out=later")
    assert scores("later")["left_out"] == 2 * scores("later")["shared_images"] > 20


def test_a_picture_that_many_studies_with_one_finding_share_is_no_logo(clinic, train):
    table = []
    for number in range(20):
        pixels, labels = clinic.pattern(), clinic.labels()
        for study in range(7):
            clinic.png(f"p{number:02}_{study}/same", pixels)
            clinic.png(f"p{number:02}_{study}/alike", clinic.again(pixels))
            table.append((f"p{number:02}_{study}", labels))
    train("run", "knn", NEAREST, *clinic.table("id,labels", table))
    assert len(found := ids("run", "val")) == 7 * len({name[:3] for name in found})


@pytest.mark.parametrize("header", ["patient_name", "NHS number", "participant_id", "patient_id,MRN"])
def test_any_patient_column_keeps_a_patient_whole(clinic, train, header):
    table = [(name, labels, *[name] * header.count(","), f"H{n}") for name, labels, n in visits(clinic)]
    train("run", "knn", *clinic.table(f"id,labels,{header}", table))
    assert is_whole("run")


def test_a_name_with_a_date_of_birth_keeps_a_patient_whole(clinic, train):
    table = slices(clinic, lambda n: {"PatientName": f"Name^{n}", "PatientBirthDate": "19700101"})
    train("run", "knn", *clinic.table("id,labels", table))
    assert is_whole("run")


def test_a_patient_who_is_named_on_their_first_row_alone_is_refused(clinic, train):
    table = [(name, labels, f"P{n}" * name.endswith("0")) for name, labels, n in visits(clinic)]
    assert "Fill it in" in train("run", "knn", *clinic.table("id,labels,patient_id", table), code=2).err


def test_leave_to_share_patients_is_for_the_runs_own_table(cli, clinic, train):
    table = with_splits(visits(clinic))
    train("run", "knn", *clinic.table("id,labels,patient_id,split", table), "data.allow_shared_patients=true")
    later = clinic.table("id,labels,patient_id", [row[:3] for row in table if row[3] == "test"], "later")
    assert "none is left" in cli("evaluate", "run=run", *later, code=2).err


def test_no_risk_is_set_beside_an_export_that_cannot_be_checked(cli, good, monkeypatch, tmp_path):
    cli("export", "run=good", "out=shared", "cases=true")
    monkeypatch.setenv("MEDCAP_CACHE", str(tmp_path / "another machine"))
    arguments = "ensemble", "runs=[good,shared]", "risk=0.2", "out=both"
    assert "does not record its training images" in cli(*arguments, code=2).err
    cli(*arguments, "data.allow_shared_patients=true")


def test_a_card_takes_no_score_that_was_copied_into_the_run(cli, good):
    Path("good/evaluation.json").unlink()
    cli("export", "run=good", "out=shared", "cases=true")
    assert "No score is recorded" in text("shared/README.md")


def test_words_that_could_not_be_counted_by_patient_are_not_shared_unasked(cli, clinic, train):
    table = [(name, f"No change for Mr Name{chr(97 + n)}.") for name, _, n in visits(clinic)]
    train("run", "nic", "task=captions", *clinic.table("id,caption", table))
    assert "captions=true" in cli("export", "run=run", "out=shared", code=2).err
    assert "captions=true" in cli("serve", "runs=[run]", code=2).err
