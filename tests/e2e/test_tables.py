import csv
import json

import pytest

from medcap.commands.trained import load_model
from medcap.inference.checkpoint import Checkpoint
from tests.data.table_sets import workbook, write_dicom, write_images

FINDINGS = ["Pleural effusion;Cardiomegaly", "Œdème", ""]


def rows_in(path):
    with path.open(encoding="utf-8", newline="") as stream:
        return dict(list(csv.reader(stream))[1:])


def spreadsheet_and_pictures(folder):
    write_images(folder / "images", [f"{number:03d}.png" for number in range(12)])
    rows = [f'{n};"{FINDINGS[n % 3]}";{"train" if n < 9 else "Validation"}' for n in range(12)]
    (folder / "labels.csv").write_bytes("\r\n".join(["Image;Labels;Split", *rows]).encode("cp1252"))
    return folder / "labels.csv", 12


def workbook_and_export(folder):
    for n, image in [*((n, 0) for n in range(12)), (0, 1), (11, 1)]:
        path = folder / "images" / f"PA{n}" / "ST0" / f"IM{image}"
        write_dicom(path, n * 20 + image, AccessionNumber=f"{n:03d}", PatientID=f"P{n}")
    write_dicom(folder / "images" / "PA0" / "SR0", None, AccessionNumber="000")
    rows = [[n, FINDINGS[n % 3], "train" if n < 9 else "val"] for n in range(12)]
    workbook(Studies=[["Audit 2024"], ["Accession No.", "Findings", "Set"], *rows]).save(
        folder / "labels.xlsx"
    )
    return folder / "labels.xlsx", 12


@pytest.mark.parametrize("write", [spreadsheet_and_pictures, workbook_and_export])
def test_a_table_trains_and_predicts(cli, tmp_path, write):
    folder, run = tmp_path / "audit, 2024 (é)", tmp_path / "run"
    labels, images = write(folder)
    cli(
        *("train", "model=attn_lstm", "encoder=tiny", "decoder=attention_small", "trainer.max_epochs=1"),
        *("data=table", f"data.labels={labels}", f"data.images={folder / 'images'}", f"out={run}"),
    )
    # The third validation study is normal, and counts.
    assert json.loads((run / "metrics.json").read_text(encoding="utf-8"))["val"]["images"] == 3
    assert sorted(rows_in(run / "predictions" / "val.csv")) == ["009", "010", "011"]

    cli("predict", f"run={run}", f"input={folder / 'images'}", f"out={tmp_path / 'out.csv'}")
    predicted = rows_in(tmp_path / "out.csv")
    assert len(predicted) == images
    assert set(";".join(predicted.values()).split(";")) <= set(";".join(FINDINGS).split(";"))


@pytest.mark.parametrize(
    ("file", "types"),
    [
        ("MRSTY.RRF", "C0000001|T047|B2.2|Disease|AT1||\nC0000001|T033|A2.2|Finding|AT2||\n"),
        ("types.csv", "CUI;Semantic type\nc0000001;Disease\n"),
    ],
)
def test_names_and_types_reach_the_checkpoint_and_the_output(cli, tmp_path, file, types):
    images, run = write_images(tmp_path / "images", [f"{n}.png" for n in range(10)]), tmp_path / "run"
    files = {
        "labels.csv": "id,cuis\n" + "".join(f"{n},C0000001\n" for n in range(10)),
        "cui_mapping.csv": "CUI,Canonical name\nC0000001,Replaced\n",
        "names.tsv": "C0000001\tEffusion, pleural\n",
        file: types,
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text, encoding="utf-8")
    cli(
        *("train", "model=prior", "data=table", f"data.labels={tmp_path / 'labels.csv'}", f"out={run}"),
        *(f"data.images={images}", f"data.names={tmp_path / 'names.tsv'}", f"data.types={tmp_path / file}"),
    )
    assert load_model(Checkpoint.open(run), (), trust=False, device="cpu").about.concept_types == {
        "C0000001": "Disease"
    }
    assert (
        cli("predict", f"run={run}", f"input={images / '3.png'}").out == "3: C0000001 (Effusion, pleural)\n"
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("ids=ids.csv", "out=./ids.csv"), "would destroy it"),
        (("ids=ids.csv", "confidences=ids.csv"), "would destroy it"),
        (("out=new.csv", "confidences=new.csv"), "a file of its own"),
    ],
)
def test_predict_overwrites_none_of_its_files(cli, tmp_path, monkeypatch, options, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "ids.csv").write_text("a\n", encoding="utf-8")
    assert message in cli("predict", "run=.", "input=.", *options, code=2).err
