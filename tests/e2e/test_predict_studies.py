"""`predict` for folders, series and studies, and its flags, on a synthetic export."""

import shutil

import numpy as np
import pytest
import torch
from PIL import Image

import medcap
from medcap import api
from medcap.features import examples
from medcap.features.examples import BATCH_SIZE, MOST_IMAGES, Need
from medcap.models import Features
from tests.data.dicom_files import write_dicom
from tests.data.scans import X, Y, Z, body, nifti, write_series, write_slice
from tests.quick import rows

CASES = range(30)
IDS = {"study": "1.{}", "series": "1.{}.1", "folder": "case{}"}


def voxels(case):
    return body(case, (16, 16, 6)) // 4 - 700 + 300 * (case % 2) + 150 * (case % 3)


def write_case(root, case, across=X, down=Y, seed=0):
    uids = {"StudyInstanceUID": f"1.{case}", "PatientID": f"p{case}", "AccessionNumber": f"A{case}"}
    write_series(
        root / f"case{case}" / "axial",
        voxels(case),
        across,
        down,
        seed,
        SeriesInstanceUID=f"1.{case}.1",
        **uids,
    )
    scout = {"SeriesInstanceUID": f"1.{case}.2", "ImageType": ["ORIGINAL", "PRIMARY", "LOCALIZER"]}
    write_slice(root / f"case{case}" / "scout" / "1", body(seed)[0], **scout, **uids)


@pytest.fixture(scope="module")
def export(tmp_path_factory):
    root = tmp_path_factory.mktemp("export")
    for case in CASES:
        write_case(root, case)
    return root


def train(export, folder, per, *options):
    table = ["id,labels,size,split"]
    table += [
        f"{IDS[per].format(c)},{'AB'[c % 2]},{'SML'[c % 3]},{'val' if c >= 24 else 'train'}" for c in CASES
    ]
    (folder / "labels.csv").write_text("\n".join(table), encoding="utf-8")
    data = (
        "data=table",
        f"data.labels={folder / 'labels.csv'}",
        f"data.images={export}",
        "data.label_columns=labels",
    )
    settings = ("model=kernel", "encoder=tiny", "data.slices=3", "data.window=lung", f"out={folder / 'run'}")
    return api.train(*data, *settings, *options)


@pytest.fixture(scope="module")
def run(export, tmp_path_factory):
    return train(export, tmp_path_factory.mktemp("study"), "study", "data.choice_columns=[size]")


def confidences(predictions):
    return {
        p.id: [*p.confidences.values(), *p.choice_confidences.get("size", {}).values()] for p in predictions
    }


def assert_same(first, second):
    assert first.keys() == second.keys()
    for name, own in first.items():
        assert own == pytest.approx(second[name], abs=1e-4) and own


@pytest.mark.parametrize("per", IDS)
def test_predict_answers_as_training_did(cli, export, tmp_path, per):
    from medcap.commands.trained import open_split

    own = train(export, tmp_path, per)
    err = cli("predict", f"run={own.path}", f"input={export}", f"per={per}", f"out={tmp_path / 'p.csv'}").err
    found = {row["ID"]: row for row in rows(tmp_path / "p.csv")}
    assert len(found) == len(CASES) * (2 if per == "series" else 1) and "was trained on" not in err
    assert all(found[row["ID"]] == row for row in rows(own.path / "predictions" / "val.csv"))
    val = open_split(own.model, "val", (), trust=False, cache_dir=None, cache=True).examples
    assert {len(record.images) for record in val.records} == {3}
    expected, given = (
        confidences(own.model.predictor.predict_all(val)),
        confidences(own.model.predict(export, per=per)),
    )
    assert_same(expected, {name: given[name] for name in expected})


def test_renamed_turned_zipped_and_nifti_copies_get_the_same_answer(run, export, tmp_path):
    write_case(tmp_path / "again", 25, -Y, X, seed=7)
    nifti(voxels(25)).to_filename(tmp_path / "1.25.nii.gz")
    expected = confidences(run.model.predict(export / "case25", per="study"))
    zipped = shutil.make_archive(tmp_path / "again", "zip", tmp_path / "again")
    assert_same(expected, confidences(run.model.predict(zipped, per="study")))
    assert_same(expected, confidences(run.model.predict(tmp_path / "1.25.nii.gz")))
    write_case(tmp_path / "coronal", 25, X, Z)
    with pytest.raises(AssertionError):
        assert_same(expected, confidences(run.model.predict(tmp_path / "coronal", per="study")))


def test_a_model_of_studies_says_when_it_answers_for_files(cli, run, export):
    outcome = cli("predict", f"run={run.path}", f"input={export / 'case3'}", "per=file")
    assert "trained on whole studies, and answers here for each file" in outcome.err
    assert len(outcome.out.splitlines()) == 7 and "1 record(s) are only a localiser" in outcome.err


def test_choice_columns_reach_every_output(cli, run, export, tmp_path):
    predict = (
        "predict",
        f"run={run.path}",
        f"input={export / 'case3'}",
        "per=study",
        "id_field=AccessionNumber",
    )
    concepts = run.model.predict(export / "case3", per="study")[0].concepts
    assert concepts[0] == "B" and cli(*predict).out == f"A3: {'; '.join(concepts)}; size: S\n"
    for _ in range(2):  # The second replaces the first.
        cli(*predict, f"out={tmp_path / 'p.csv'}", f"confidences={tmp_path / 'c.csv'}")
    assert rows(tmp_path / "p.csv") == [{"ID": "A3", "CUIs": ";".join(concepts), "size": "S"}]
    sizes = {
        row["Label"]: float(row["Confidence"]) for row in rows(tmp_path / "c.csv") if "size" in row["Label"]
    }
    assert max(sizes, key=sizes.get) == "size: S" and sum(sizes.values()) == pytest.approx(1, abs=1e-4)
    (tmp_path / "mine.csv").write_text("ID,CUIs,age\nA3,B,40\n", encoding="utf-8")
    assert "would destroy" in cli(*predict, f"out={tmp_path / 'mine.csv'}", code=2).err
    assert "no place for size" in cli(*predict, f"out={tmp_path / 's.txt'}", "edition=2019", code=None).err


def test_a_submission_of_choices_alone_is_refused(cli, export, tmp_path):
    own = train(export, tmp_path, "study", "data.choice_columns=[size]", "data.label_columns=none")
    predict = ("predict", f"run={own.path}", f"input={export / 'case3'}", "per=study")
    assert "predicts only size" in cli(*predict, f"out={tmp_path / 's.txt'}", "edition=2019", code=2).err
    cli(*predict, f"out={tmp_path / 'p.csv'}")
    assert rows(tmp_path / "p.csv") == [{"ID": "1.3", "size": "S"}]


def test_a_bad_slice_is_named_or_skipped(cli, run, tmp_path):
    write_case(tmp_path / "in", 3)
    for path in sorted((tmp_path / "in" / "case3" / "axial").iterdir())[:4]:
        path.write_bytes(path.read_bytes()[:-100])
    predict = (
        "predict",
        f"run={run.path}",
        f"input={tmp_path / 'in'}",
        "per=study",
        f"out={tmp_path / 'p.csv'}",
    )
    assert "cut short" in cli(*predict, code=2).err
    cli(*predict, "skip_bad=true")
    assert {row["ID"] for name in ("p.csv", "p.skipped.csv") for row in rows(tmp_path / name)} == {"1.3"}


def test_flags(cli, run, tmp_path):
    root = tmp_path / "in"
    usual = voxels(3)
    write_series(root / "usual", usual, StudyInstanceUID="1.3")
    write_series(root / "air", usual * 0 - 1000, StudyInstanceUID="1.4")
    usual[:, :, 4] = -1000
    write_series(root / "partly", usual, StudyInstanceUID="1.5")
    missed = {"WindowCenter": 30000, "WindowWidth": 100, "Modality": "MR"}
    write_series(root / "missed", usual, StudyInstanceUID="1.6", **missed)
    Image.fromarray(np.eye(32, dtype=np.uint8)[..., None] * np.uint8([255, 0, 9])).save(root / "line.png")
    err = cli("predict", f"run={run.path}", f"input={root}", "per=study", f"flags={tmp_path / 'f.csv'}").err
    flags = {row["ID"]: row["Flag"].split("; ") for row in rows(tmp_path / "f.csv")}
    assert "1.3" not in flags and "blank picture" not in flags.get("1.5", ())
    assert flags["line"] == ["unlike the training images"] and "blank picture" in flags["1.4"]
    assert "DICOM fallback: the window misses the pixel values" in flags["1.6"]
    assert f"{len(flags)} of 5 inputs are flagged" in err
    assert {p.id: list(p.flags) for p in run.model.predict(root, per="study") if p.flags} == flags


def test_a_model_with_no_sample_says_so_and_flags_the_rest(cli, tmp_path):
    api.train("model=prior", "data.size=12", f"out={tmp_path / 'run'}")
    write_dicom(tmp_path / "in" / "odd.dcm", np.eye(8, dtype=np.uint8) * 200, PresentationLUTShape="INVERSE")
    Image.new("RGB", (9, 9), "navy").save(tmp_path / "in" / "flat.jpg")
    predict = ("predict", f"run={tmp_path / 'run'}", f"input={tmp_path / 'in'}")
    assert "flags no image as unfamiliar" in cli(*predict, f"flags={tmp_path / 'f.csv'}").err
    assert rows(tmp_path / "f.csv") == [
        {"ID": "flat", "Flag": "blank picture"},
        {"ID": "odd", "Flag": "DICOM fallback: the picture may be a negative"},
    ]
    assert "2 of 2 inputs are flagged" in cli(*predict).err
    assert medcap.load(tmp_path / "run").predict(Image.new("L", (9, 9)))[0].flags == ("blank picture",)


def test_10000_studies_stream_in_bounded_batches(run, monkeypatch):
    taken, sizes, picture = [], [], Image.new("L", (4, 4))

    def encode(need, images, flag):
        sizes.append(len(images))
        return Features(
            len(images),
            {
                kind: torch.ones(len(images), need.encoder.spec.width(kind.replace("peak", "grid")))
                for kind in need.kinds
            },
        )

    def studies():
        for study in range(10_000):
            taken.append(study)
            yield str(study), [picture] * (2000 if study == 5 else 16)

    monkeypatch.setattr(Need, "encode", encode)
    ahead = [len(taken) - int(found.id) for found in run.model.stream(studies())]
    assert len(ahead) == 10_000 and max(ahead) == BATCH_SIZE
    assert max(sizes) <= MOST_IMAGES and sum(sizes) == 9999 * 16 + 2000


def test_the_mean_is_the_same_in_parts(monkeypatch):
    values = torch.randn(40, 3, 2, generator=torch.Generator().manual_seed(0))
    records = [range(0, 1), range(1, 24), range(24, 27), range(27, 29), range(29, 40)]
    monkeypatch.setattr(examples, "MOST_IMAGES", 5)
    found = examples.mean_features(lambda own: Features(len(own), {"grid": values[list(own)]}), records)
    torch.testing.assert_close(found["grid"], torch.stack([values[list(own)].mean(0) for own in records]))


def test_the_window_stays_with_the_model(cli, run, export, tmp_path):
    from medcap.commands.scored_data import data_settings

    other = ("data=table", "data.labels=other.csv", "data.images=other")
    for arguments, expected in ((other, (3, "lung")), ((*other, "data.slices=5"), (5, "lung"))):
        settings, _ = data_settings(run.model.about, arguments)
        assert (settings["slices"], settings["window"]) == expected
    bone = train(export, tmp_path, "study", "data.choice_columns=[size]", "data.window=bone")
    assert "(bone, lung)" in cli("ensemble", f"runs=[{run.path},{bone.path}]", code=2).err
