import csv
import json

import pytest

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
    return folder / "labels.xlsx", 14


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
