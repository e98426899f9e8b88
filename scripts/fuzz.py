"""Fuzz the parsers that medcap wrote. Every input must give a result or a `MedcapError`.

    pip install atheris
    python scripts/fuzz.py tables WORK -max_total_time=600

The targets are tables, submissions and datasets. WORK keeps the inputs between runs, and any that fails.
Further arguments go to libFuzzer. An input's first byte picks the options, and the rest is the file.
"""

import gzip
import io
import logging
import sys
import tempfile
import zipfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import atheris
import openpyxl

with atheris.instrument_imports(include=["medcap"]):
    from medcap.data import Coco, IuXray, LabelTable, Roco
    from medcap.errors import MedcapError
    from medcap.formats import answers, by_id, concept_names, ids
    from medcap.formats.submissions.editions import EDITIONS
    from medcap.formats.submissions.faults import find_faults
    from medcap.formats.tables import workbook, write_table  # noqa: F401 (instrumented)

TASKS = ("concepts", "captions")
NAMES = ["a1", "a2", "007", "s12/b"]
TABLES = [
    b'id,labels,caption,split,patient\na1,"x;y","One, ""two"".",train,1\na2,[\'z\'],NA,val,2\n7.0,,b,test,3\n',
    b"Title\n\nImage;Findings;\n;Mass;Edema\na1.png;1;0\na2;-1;yes\n12;x;\n",
    b"```\n| ID | Label | Confidence |\n|---|---|---|\n| a1 | C0000001 | 50% |\n```\n",
    b'{"id": "a1", "labels": [0, 1], "r": {"caption": "\\u00e9"}}\n{"id": 7, "labels": null}\n',
    b'{"id": {"0": "a1"}, "labels": {"0": ["x"]}}',
    b"sep=\t\r\na1\tC0000001\tC0000002\r\na2\t\xe9\r\n",
    b"C0000001|T047|B2|Disease|AT1||\n",
    "id,labels\na1,气胸；积液\n".encode("utf-16"),
]
DATASETS = [
    b'{"images": [{"id": 1, "file_name": "a1.png"}, {"id": 2.0, "file_name": "s12\\\\b.png"}], '
    b'"annotations": [{"image_id": 1, "caption": "x"}]}',
    b'{"train": [{"id": "a", "report": "x", "image_path": ["a1.png"], "subject_id": 1}], '
    b'"val": [{"id": 2, "report": null, "image_path": "a2.png"}]}',
    b"uid,Problems,findings,impression,filename\n1,normal,a,b,a1.png\n2,x;y,,NA,a2.png\n3,,,,007.png\n",
    *TABLES[:4],
]
SUBMISSIONS = [b'ID,Caption\na1,"x, y"\na2,"x\ny"\n', b"a1|C1;C2\r\na2|\r\n", b"a1\tC1,C2\n007\t\n"]


def zipped(members: dict[str, bytes]) -> bytes:
    with zipfile.ZipFile(stream := io.BytesIO(), "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return stream.getvalue()


def workbook_parts() -> dict[str, bytes]:
    book = openpyxl.Workbook()
    for row in (["id", "labels", "patient"], [7, "x;y", "p"], ["a1", True]):
        book.active.append(row)
    book.active.merge_cells("C2:C3")
    book.save(stream := io.BytesIO())
    with zipfile.ZipFile(stream) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


PARTS, SHEET = workbook_parts(), "xl/worksheets/sheet1.xml"


def tables(folder: Path, choice: int, data: bytes) -> None:
    path = folder / ("table.rrf" if choice % 8 == 7 else "table.csv")
    # A sheet is mutated unpacked, since the zip's checksum would stop nearly every change.
    path.write_bytes(zipped(PARTS | {SHEET: data}) if data.startswith(b"<worksheet") else data)
    if choice % 8 < 4:
        rows = answers.read_answers(path, TASKS[choice % 2], predicted=choice % 4 > 1, ids=NAMES)
        ids.respellings([row.id for row in rows], NAMES)
        write_table(folder / "again.csv", ("ID", "Answer"), [(row.id, row.answer) for row in rows])
    else:
        readers = (answers.read_ids, by_id.read_confidences, concept_names.read_concept_names)
        (*readers, concept_names.read_semantic_types)[choice % 4](path)


def submissions(folder: Path, choice: int, data: bytes) -> None:
    path = folder / "run"
    path.write_bytes(zipped({"submission.csv": data}) if choice > 127 else data)
    find_faults(path, TASKS[choice % 2], EDITIONS[2017 + choice // 2 % 10], NAMES if choice % 3 else None)


def datasets(folder: Path, choice: int, data: bytes) -> None:
    root, shares = folder / str(choice % 5), {"val_share": 0.3, "split_seed": 0}
    inner = root / "train" / "radiology"
    unset = ["sheet", "id_column", "join", "label_separator", "uncertain"]
    unset += [f"{role}_column" for role in ("split", "group")] + ["label_columns", "caption_columns"]
    table = dict.fromkeys(unset) | {"labels": str(inner / "labels.csv"), "images": str(root)}
    xray = {"root": str(root), "images": None, "tags": "Problems", "sections": ["findings", "impression"]}
    files, source = [
        (["train.json"], Coco(root=str(root), train_file=None, val_file=None, test_file=None, **shares)),
        (["annotation.json"], IuXray(**xray, test_share=0.3, **shares)),
        (["indiana_reports.csv", "indiana_projections.csv"], IuXray(**xray, test_share=0.3, **shares)),
        (["cuis.txt", "captions.txt", "licences.txt"], Roco(root=str(root), subset="radiology", **shares)),
        (["labels.csv"], LabelTable(**table, test_share=0.3, **shares)),
    ][choice % 5]
    if not root.exists():
        (inner / "s12").mkdir(parents=True)
        for name in NAMES:
            (inner / f"{name}.png").touch()
    for name in files:
        (inner / name).write_bytes(data)
    source.load(folder)


TARGETS: dict[str, tuple[Callable[[Path, int, bytes], None], list[bytes]]] = {
    "tables": (tables, [*TABLES, PARTS[SHEET], gzip.compress(TABLES[0]), zipped({"a.csv": TABLES[0]})]),
    "submissions": (submissions, [*SUBMISSIONS, zipped({"submission.csv": SUBMISSIONS[0]})]),
    "datasets": (datasets, DATASETS),
}


def main() -> None:
    if len(sys.argv) < 3 or sys.argv[1] not in TARGETS:
        sys.exit(__doc__)
    (target, seeds), corpus = TARGETS[sys.argv[1]], Path(sys.argv[2], sys.argv[1])
    corpus.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(seeds):
        for choice in range(20):
            (corpus / f"seed-{number}-{choice}").write_bytes(bytes([choice]) + seed)
    logging.disable()
    with tempfile.TemporaryDirectory() as folder:

        def run(data: bytes) -> None:
            with suppress(MedcapError):
                target(Path(folder), data[0] if data else 0, data[1:])

        flags = [f"-artifact_prefix={corpus}-", "-timeout=10", "-rss_limit_mb=1000", *sys.argv[3:]]
        atheris.Setup([sys.argv[0], str(corpus), *flags], run)
        atheris.Fuzz()


if __name__ == "__main__":
    main()
