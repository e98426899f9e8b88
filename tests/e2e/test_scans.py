"""What the commands make of scans: masks, units, second patients, shared end slices, windows and stored runs."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import medcap
from tests.data.scans import at, body, nifti, write_files
from tests.quick import metrics, rows

RELEASED = Path(__file__).parent / "released"
TABLE = ("data=table", "data.labels=labels.csv", "data.images=cases")
TRAIN = ("train", "model=kernel", "encoder=tiny", *TABLE)


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_cases(volumes, count=12):
    """`volumes` gives a case's voxels by their files' names. Every other case has the finding."""
    table = ["id,labels,split"]
    for case in range(count):
        Path(f"cases/c{case}").mkdir(parents=True, exist_ok=True)
        for name, voxels in volumes(case).items():
            nifti(voxels).to_filename(f"cases/c{case}/{name}.nii.gz")
        table.append(f"c{case},{'tumour' * (case % 2)},{'train' if case < 2 * count // 3 else 'val'}")
    Path("labels.csv").write_text("\n".join(table), encoding="utf-8")


def confidences(model, images):
    """Of one record of files, or of arrays."""
    if isinstance(images, str):
        return model.predict(images, per="folder", depth=0)[0].confidences
    return next(
        model.stream([("", [Image.fromarray(pixels.astype(np.uint8)) for pixels in images])])
    ).confidences


def test_masks_are_neither_learnt_from_nor_answered_for(cli):
    write_cases(
        lambda case: {"t1": abs(body(case)), "t1_seg": (body() > 0).astype(np.uint8) * (case % 2)}, 30
    )
    assert "each a segmentation mask" in cli(*TRAIN, "out=run").err
    unused = rows("run/unused_images.csv")
    assert len(unused) == 30 and all(row["File"].endswith("t1_seg.nii.gz") for row in unused)
    cli("predict", "run=run", "input=cases", "out=with.csv", "confidences=with_rated.csv")
    cli("predict", "run=run", "input=cases", "per=study", "out=files.csv")
    assert len(rows("files.csv")) == 30
    for mask in Path("cases").rglob("*_seg.nii.gz"):
        mask.unlink()
    cli("predict", "run=run", "input=cases", "out=without.csv", "confidences=without_rated.csv")
    assert rows("with_rated.csv") == rows("without_rated.csv")
    cli(*TRAIN, "out=bare")
    assert metrics("run")["f1"] == metrics("bare")["f1"] < 0.9


def test_named_windows_need_hounsfield_units_and_stay_with_an_export(cli):
    def chest(case):
        return np.where(body() > 0, 40, -1000).astype(np.int16) + body(case) // 50

    write_cases(lambda case: {"ct": chest(case)})
    assert "Hounsfield" not in cli(*TRAIN, "data.window=[lung,soft_tissue,[400,1800]]", "out=run").err
    cli("export", "run=run", "out=shared", "cases=true")
    units = chest(0).T[::-1]
    channels = [((units - c + 0.5) / (w - 1) + 0.5) * 255 for c, w in ((-600, 1500), (40, 400), (400, 1800))]
    for model in map(medcap.load, ("run", "shared")):
        expected = confidences(model, np.stack(channels, -1).clip(0, 255).round())
        assert expected and confidences(model, "cases/c0") == pytest.approx(expected, abs=1e-3)

    write_cases(lambda case: {"ct": chest(case) + 1024 * (case == 3)})
    refusal = cli(*TRAIN, "data.window=lung", "out=again", code=2).err
    assert "1 scan(s) are not" in refusal and "c3" in refusal and "scl_inter" in refusal
    cli("predict", "run=shared", "input=cases", "out=answers.csv", "flags=flags.csv")
    assert [row["ID"] for row in rows("flags.csv") if "Hounsfield" in row["Flag"]] == ["c3"]


def test_a_study_of_two_patients_is_refused_or_skipped(cli):
    people = [(z, at(z) | {"PatientID": "", "PatientName": ("Ash", "Elm")[z % 2]}) for z in range(4)]
    write_cases(lambda case: {"t1": body(case)})
    write_files(Path("cases/c0"), people)
    assert "c0 has images of 2 patients" in cli(*TRAIN, "out=run", code=2).err
    predict = ("predict", f"run={RELEASED / 'format2/kernel'}", "input=cases", "per=study", "out=answers.csv")
    assert "1.1 has images of 2 patients" in cli(*predict, code=2).err
    cli(*predict, "skip_bad=true")
    assert len(rows("answers.csv")) == 12 and [row["ID"] for row in rows("answers.skipped.csv")] == ["1.1"]


def test_shared_and_blank_end_slices_make_no_copies_but_a_copied_scan_does(cli):
    def scan(case):
        voxels = body(0 if case == 11 else case, (12, 10, 16))
        voxels[..., 0], voxels[..., 13:] = -1000, body(100 + case % 4)[..., :1]
        return {"ct": voxels}

    write_cases(scan)
    cli(*TRAIN, "out=run")
    assert [row["ID"] for row in rows("run/left_out.csv")] == ["c0"]
    cli("predict", "run=run", "input=cases", "out=answers.csv", "flags=flags.csv")
    assert not [row for row in rows("flags.csv") if "blank" in row["Flag"]]
    cli("audit", *TABLE, "out=audit")
    audit = json.loads(Path("audit/audit.json").read_bytes())
    assert [[copy["id"] for copy in found["copies"]] for found in audit["duplicates"]] == [["c0", "c11"]]
    assert not audit["faults"]


def test_the_audit_shows_stacks_within_bounds_and_keeps_secrets(cli):
    write_cases(lambda case: {f"Quixote{n}": body(4 * case + n) for n in range(4)}, 30)
    echoes = [
        (10 * e + z, at(z) | {"EchoTime": e, "SeriesDescription": "Quixote"})
        for e in (5, 9)
        for z in range(4)
    ]
    write_files(Path("cases/c29"), [*echoes, (1, {"ImageType": ["ORIGINAL", "PRIMARY", "LOCALIZER"]})])
    for private in (True, False):
        cli("audit", *TABLE, "data.slices=6", "out=audit", f"patient_data={private}")
        page, figures = (Path(f"audit/audit.{kind}").read_text(encoding="utf-8") for kind in ("html", "json"))
        for words in (
            "MR, axial, TE 9 ms: 4 images",
            "NIfTI, axial: 6 of 8 images",
            "1 left out</span> a localiser",
        ):
            assert words in page
        assert len(json.loads(figures)["scans"]) == 30
        assert ("Quixote" in page + figures) == ("c29" in page + figures) == private
        assert 300 < page.count("data:image/jpeg") <= 400 if private else "data:image/jpeg" not in page


def test_a_stored_run_reads_scans_as_it_was_trained_to(cli):
    """It gets sagittal cuts, b=0 alone and 16 frames of all a series' clips. A new run gets the whole of each."""
    voxels = (body(shape=(20, 20, 20)) % 256).astype(np.uint8)
    voxels[:, 0, 0], voxels[0, 0] = 0, 0
    voxels[:, 5, 5], voxels[5, 5] = 255, 255  # So that every cut spans the whole range.
    Path("volume").mkdir()
    nifti(voxels, (1, 1, 1)).as_reoriented([[2, 1], [0, 1], [1, 1]]).to_filename("volume/a.nii.gz")
    slices = voxels.T
    write_files(
        Path("diffusion"), [(slices[n], at(n % 4) | {"DiffusionBValue": n // 4 * 1e3}) for n in range(8)]
    )
    write_files(Path("clips"), [(slices[:10], {"Modality": "US"}), (slices[10:], {"Modality": "US"})])
    sixteen = [(2 * part + 1) * 20 // 32 for part in range(16)]
    shutil.copytree(RELEASED / "format2", ".", dirs_exist_ok=True)
    cli("export", "run=kernel", "out=shared", "cases=true")
    cli("train", "refit=kernel", "out=refit")
    cli("train", "model=kernel", "encoder=tiny", "data.size=48", "out=new")
    stored = {
        "volume": voxels[:, :, ::-1].transpose(0, 2, 1)[sixteen],
        "diffusion": slices[:4],
        "clips": slices[sixteen],
    }
    whole = {"volume": slices, "diffusion": slices[:8], "clips": slices}
    for run, expected in (("kernel", stored), ("shared", stored), ("refit", stored), ("new", whole)):
        model = medcap.load(run)
        for name, pictures in expected.items():
            assert confidences(model, name) == pytest.approx(confidences(model, pictures), abs=1e-5)
            other = (whole if expected is stored else stored)[name]
            assert confidences(model, name) != pytest.approx(confidences(model, other), abs=1e-5)
