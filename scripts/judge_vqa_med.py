"""Judge captions of VQA-Med 2019's images by that set's own modality, plane and organ labels.

  python scripts/judge_vqa_med.py truth=labels.csv predictions=captions.csv

The table has the columns image, modality, plane and organ. Only the images in `predictions` are judged. A caption
is wrong about a facet if it affirms a value that is no kind or part of one that the label allows.
"""

import sys
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from medcap.cli.command import run_command
from medcap.cli.options import option
from medcap.errors import MedcapError, listing
from medcap.formats.answers import read_answers
from medcap.formats.tables import read_table
from medcap.text.claims import Reader

COLUMNS = {"modality": "modality", "plane": "plane", "region": "organ"}
ALLOWED = {
    "modality": {
        **{name: {name} for name in ("CT", "MRI", "ultrasound")},
        **{name: {"X-ray"} for name in ("X-ray", "fluoroscopy", "mammography")},
        "angiography": {"angiography", "CT angiography", "MR angiography", "fluoroscopy"},
        **{name: {"nuclear medicine"} for name in ("PET", "nuclear medicine")},
    },
    "plane": {
        **{name: {"axial"} for name in ("axial", "transverse")},
        **{name: {"frontal", "coronal"} for name in ("ap", "pa", "frontal", "coronal")},
        **{name: {"lateral", "sagittal"} for name in ("lateral", "sagittal", "longitudinal")},
        **{name: {"oblique"} for name in ("oblique", "mammo - mlo")},
    },
    # The labels are organ systems. "Vascular and lymphatic" can be anywhere, so it is not judged.
    "region": {
        "skull and contents": {"head"},
        "face, sinuses, and neck": {"head", "neck"},
        "spine and contents": {"spine", "neck"},
        **{name: {"chest"} for name in ("lung, mediastinum, pleura", "heart and great vessels", "breast")},
        **{name: {"abdomen", "pelvis"} for name in ("gastrointestinal", "genitourinary")},
        "musculoskeletal": {"upper limb", "lower limb", "pelvis", "spine"},
    },
}


@dataclass(frozen=True)
class Options:
    truth: Path = option("the table of labels")
    predictions: Path = option("the captions, as medcap.predict writes them")


def judge(options: Options) -> None:
    table, reader = read_table(options.truth, header=True), Reader()
    if absent := [name for name in ("image", *COLUMNS.values()) if name not in table.keys]:
        raise MedcapError(f"{options.truth} has no column {listing(absent)}. Add it.")
    images = table.column(table.keys.index("image"))
    labels = {
        facet: dict(zip(images, table.column(table.keys.index(name)), strict=True))
        for facet, name in COLUMNS.items()
    }
    rows = read_answers(options.predictions, "captions", predicted=True)
    if unknown := sorted({row.id for row in rows} - set(images)):
        raise MedcapError(f"{options.truth} has no row for {listing(unknown, 3)}. Give those images' table.")
    judged, named, wrong = Counter[str](), Counter[str](), Counter[str]()
    for row in rows:
        reading, faults = reader.read(str(row.answer)), set()
        for facet in COLUMNS:
            if allowed := ALLOWED[facet].get(labels[facet][row.id]):
                said = reading.affirmed(facet)
                judged[facet] += 1
                named[facet] += bool(said)
                if any(allowed.isdisjoint(reader.vocabulary.lineage(facet, value)) for value in said):
                    faults |= {facet, "any"}
        judged["any"] += 1
        named["any"] += any(map(reading.affirmed, COLUMNS))
        wrong.update(faults)
    print("| Facet | Images | Named | Wrong |\n|---|---|---|---|")
    for facet in filter(judged.get, (*COLUMNS, "any")):
        count = judged[facet]
        print(f"| {facet} | {count} | {named[facet] / count:.1%} | {wrong[facet] / count:.1%} |")


def main(argv: Sequence[str] | None = None) -> int:
    return run_command(Options, judge, argv, __doc__)


if __name__ == "__main__":
    sys.exit(main())
