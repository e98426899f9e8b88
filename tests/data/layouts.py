"""Small synthetic data sets, written as their publishers write them, and what a reader should find."""

import csv
import io
import json
import shutil
import zipfile
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np
from hydra.utils import instantiate
from omegaconf import OmegaConf
from PIL import Image

CONF = Path(__file__).resolve().parents[2] / "conf" / "data"
SIZES = {"train": 10, "val": 3, "test": 3}
NAMES = {"C0040405": "X-Ray Computed Tomography", "C0817096": "Chest", "C0032227": "Effusion, pleural"}
CAPTIONS = ['Axial CT, with a "halo" sign.', "Chest radiograph; 5 µm – no effusion", "NA", "Left effusion."]
CONCEPTS = [("C0040405", "C0817096"), ("C0817096",), (), ("C0032227", "C0040405", "C0817096")]


@dataclass(frozen=True)
class Figure:
    id: str
    shades: tuple[int, ...]
    """Each image is one flat grey of its own, which shows whether a row was joined to the right file."""
    concepts: tuple[str, ...] | None
    captions: tuple[str, ...]


@dataclass
class Layout:
    data: str
    splits: dict[str, list[Figure]]
    """Under the key "any" where the reader draws the splits."""
    skip_empty: bool = False
    names: dict[str, str] = field(default_factory=dict)


def source(name, **overrides):
    """The source as its config file builds it."""
    overrides = {key: str(value) if isinstance(value, Path) else value for key, value in overrides.items()}
    return instantiate(OmegaConf.merge(OmegaConf.load(CONF / f"{name}.yaml"), overrides))


def figures(pattern, valid="valid"):
    splits, number = {}, 0
    for split, size in SIZES.items():
        splits[split] = [
            Figure(
                pattern.format(split=valid if split == "val" else split, n=n + 1),
                (10 + 12 * n,),
                CONCEPTS[n % 4],
                (CAPTIONS[n % 4],),
            )
            for n in range(number, number + size)
        ]
        number += size
    return splits


def image_bytes(shade, kind="JPEG"):
    stream = io.BytesIO()
    Image.fromarray(np.full((24, 32), shade, np.uint8)).save(stream, kind, quality=100)
    return stream.getvalue()


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def put_images(folder, rows):
    for row in rows:
        put(folder / f"{row.id}.jpg", image_bytes(row.shades[0]))


def put_csv(path, header, rows, **dialect):
    stream = io.StringIO()
    csv.writer(stream, **{"lineterminator": "\n", **dialect}).writerows([header, *rows] if header else rows)
    return put(path, stream.getvalue())


def zip_up(folder, archive):
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as out:
        for path in sorted(folder.rglob("*")):
            out.write(path, path.relative_to(folder.parent).as_posix())
    shutil.rmtree(folder)


def roco(root):
    splits = figures("ROCO_{n:05}")
    for split, rows in splits.items():
        folder = root / "data" / ("validation" if split == "val" else split) / "radiology"
        put_images(folder / "images", rows)
        put(folder / "captions.txt", "".join(f"{row.id}\t {row.captions[0]}\n" for row in rows))
        cuis = ("".join(f"\t{cui}" for cui in row.concepts) for row in rows)
        put(folder / "cuis.txt", "".join(f"{row.id}\t{text}\n" for row, text in zip(rows, cuis, strict=True)))
        licences = [
            (row.id, f"PMC{rows[n // 2 * 2].id[-5:]}_figure-{n}.jpg", "CC BY") for n, row in enumerate(rows)
        ]
        put_csv(folder / "licences.txt", ("ROCO_ID", "PMC_ID", "CC"), licences)
    return Layout("roco", splits, skip_empty=True)


def _tabbed(path, rows, joiner=None):
    """Up to 2020: no header and no quoting."""
    cells = (row.captions[0] if joiner is None else joiner.join(row.concepts) for row in rows)
    put(path, "".join(f"{row.id}\t{cell}\n" for row, cell in zip(rows, cells, strict=True)))


def _headed(concepts_path, captions_path, rows, header, **dialect):
    concepts, captions = (header and ("ID", name) for name in header or (None, None))
    put_csv(concepts_path, concepts, [(row.id, ";".join(row.concepts)) for row in rows], **dialect)
    put_csv(captions_path, captions, [(row.id, row.captions[0]) for row in rows], **dialect)


def _challenge(splits, year, names=None):
    splits["test"] = [replace(row, concepts=None, captions=()) for row in splits["test"]]
    return Layout("imageclef", splits, skip_empty=year <= 2021, names=names or {})


def imageclef_2017(root):
    """Each task has its own copy of the images."""
    splits = figures("1471-2334-{n}-2")
    for split, word in {"train": "Training", "val": "Validation", "test": "Testing"}.items():
        for task, kind, joiner in (
            ("ConceptDetection", "Concepts", ","),
            ("CaptionPrediction", "Captions", None),
        ):
            put_images(root / f"{task}{word}2017", splits[split])
            put(root / f"{task}{word}2017-List.txt", "".join(f"{row.id}\n" for row in splits[split]))
            if split != "test":
                _tabbed(root / f"{task}{word}2017-{kind}.txt", splits[split], joiner)
    return _challenge(splits, 2017)


def imageclef_2018(root):
    """No validation split, and dots in the ids."""
    splits = figures("GRP2013-974762.{n:03}")
    rows = splits.pop("train") + splits.pop("val")
    put_images(root / "CaptionTraining2018", rows)
    put_images(root / "CaptionTesting2018", splits["test"])
    _tabbed(root / "ConceptDetectionTraining2018-Concepts.csv", rows, ";")
    _tabbed(root / "CaptionPredictionTraining2018-Captions.csv", rows)
    return _challenge({"any": rows, **splits}, 2018)


def _concepts_only(pattern):
    return {split: [replace(row, captions=()) for row in rows] for split, rows in figures(pattern).items()}


def imageclef_2019(root):
    """One zip to a split, with the labels inside it."""
    splits = _concepts_only("ROCO_CLEF_{n:05}")
    for split, word in {"train": "Training", "val": "Validation", "test": "Test"}.items():
        folder = root / f"{word.lower()}-set"
        put_images(folder, splits[split])
        if split != "test":
            _tabbed(folder / f"ImageCLEFmedCaption2019_{word}-Concepts.txt", splits[split], ";")
        zip_up(folder, folder.with_suffix(".zip"))
    return _challenge(splits, 2019)


def imageclef_2020(root):
    splits = _concepts_only("ROCO2_CLEF_{n:05}")
    for split, word in {"train": "Training", "val": "Validation", "test": "Test"}.items():
        for start, modality in enumerate(("DRCT", "DRXR")):
            put_images(root / f"{word}-Images" / modality, splits[split][start::2])
        if split != "test":
            _tabbed(root / f"ImageCLEF2020_{word}-Concepts.txt", splits[split], ";")
    return _challenge(splits, 2020)


def imageclef_2021(root):
    """Nothing names the year."""
    splits = figures("synpic{n}")
    for split, word in {"train": "Training", "val": "Validation", "test": "Test"}.items():
        put_images(root / f"{word}-Images", splits[split])
        if split != "test":
            _headed(root / f"{word}_Set_Concepts.csv", root / f"{word}_Set_Caption.csv", splits[split], None)
    return _challenge(splits, 2021)


def imageclef_tabs(root, year):
    splits = figures(f"ImageCLEFmedical_Caption_{year}_{{split}}_{{n:06}}")
    start, end = ("", "") if year == 2022 else ("ImageCLEFmedical_Caption_2023_", "_labels")
    for split, word in {"train": "train", "val": "valid", "test": "test"}.items():
        put_images(root / word, splits[split])
        if split != "test":
            paths = (
                root / f"{start}{task}_{word}{end}.csv"
                for task in ("concept_detection", "caption_prediction")
            )
            _headed(*paths, splits[split], ("cuis", "caption"), delimiter="\t", lineterminator="\r\n")
    mapping = root / ("concepts.csv" if year == 2022 else f"{start}cui_mapping.csv")
    put_csv(mapping, ("concept", "concept_name") if year == 2022 else None, NAMES.items(), delimiter="\t")
    return _challenge(splits, year, NAMES)


def _comma_release(root, splits, *, zipped, labelled):
    for split, word in {"train": "train", "val": "valid", "test": "test"}.items():
        put_images(root / word, splits[split])
        if zipped:
            zip_up(root / word, root / f"{word}_images.zip")
        if split in labelled:
            _headed(
                root / f"{word}_concepts.csv",
                root / f"{word}_captions.csv",
                splits[split],
                ("CUIs", "Caption"),
            )
            manual = [(row.id, "C1306645") for row in splits[split]]
            put_csv(root / f"{word}_concepts_manual.csv", ("ID", "CUIs"), manual)
    put_csv(root / "cui_mapping.csv", ("CUI", "Canonical name"), NAMES.items())


def imageclef_commas(root, year):
    number = "{n:06}" if year == 2024 else "{n}"
    splits = figures(f"ImageCLEFmedical_Caption_{year}_{{split}}_{number}")
    _comma_release(root, splits, zipped=year == 2025, labelled=("train", "val"))
    return _challenge(splits, year, NAMES)


def rocov2(root, zipped):
    splits = figures("ROCOv2_2023_{split}_{n:06}")
    _comma_release(root, splits, zipped=zipped, labelled=SIZES)
    licences = [
        (row.id, f"PMC{row.shades[0]}", "A. Author, CC BY") for rows in splits.values() for row in rows
    ]
    put_csv(root / "license_information.csv", ("ID", "PMCID", "Attribution"), licences)
    return Layout("rocov2", splits, names=NAMES)


def put_shard(path, rows, group_size=2):
    import pyarrow
    from pyarrow import parquet

    table = {
        "image": [{"bytes": image_bytes(row.shades[0]), "path": f"{row.id}.jpg"} for row in rows],
        "image_id": [row.id for row in rows],
        "caption": [row.captions[0] for row in rows],
        "cui": pyarrow.array([list(row.concepts) for row in rows], pyarrow.list_(pyarrow.string())),
    }
    stream = io.BytesIO()
    parquet.write_table(pyarrow.table(table), stream, row_group_size=group_size)
    return put(path, stream.getvalue())


def rocov2_parquet(root):
    splits = figures("ROCOv2_2023_{split}_{n:06}")
    put_shard(root / "data" / "train-00000-of-00002.parquet", splits["train"][:5])
    put_shard(root / "data" / "train-00001-of-00002.parquet", splits["train"][5:])
    put_shard(root / "data" / "validation-00000-of-00001.parquet", splits["val"])
    put_shard(root / "data" / "test-00000-of-00001.parquet", splits["test"])
    return Layout("rocov2", splits)


def _two_views(row, **changes):
    return replace(row, shades=(row.shades[0], row.shades[0] + 6), **changes)


def iu_xray_r2gen(root):
    splits = {
        split: [_two_views(row, concepts=None) for row in rows]
        for split, rows in figures("CXR{n}_IM-{n:04}").items()
    }
    annotation = {split: [] for split in splits}
    for split, rows in splits.items():
        for row in rows:
            paths = [f"{row.id}/{view}.png" for view in (0, 1)]
            for path, shade in zip(paths, row.shades, strict=True):
                put(root / "images" / path, image_bytes(shade, "PNG"))
            annotation[split].append(
                {"id": row.id, "report": row.captions[0], "image_path": paths, "split": split}
            )
    put(root / "annotation.json", json.dumps(annotation))
    return Layout("iu_xray", splits)


def iu_xray_kaggle(root):
    tags = {
        "normal": (),
        "Cardiomegaly;Pulmonary Disease, Chronic Obstructive": (
            "Cardiomegaly",
            "Pulmonary Disease, Chronic Obstructive",
        ),
    }
    tags |= {"Opacity;Opacity": ("Opacity",), "Fractures, Bone": ("Fractures, Bone",)}
    rows, reports, projections = [], [], []
    for n, row in enumerate(row for rows in figures("{n}").values() for row in rows):
        problems, findings = list(tags)[n % 4], "" if n % 3 == 0 else "Heart size, normal."
        rows.append(_two_views(row, concepts=tags[problems], captions=(f"{findings} No XXXX.".strip(),)))
        mesh = "normal" if problems == "normal" else f"{problems}/mild"
        reports.append(
            (row.id, mesh, problems, "Xray Chest PA and Lateral", "Cough", "None.", findings, "No XXXX.")
        )
        for view, (projection, shade) in enumerate(zip(("Frontal", "Lateral"), rows[-1].shades, strict=True)):
            projections.append((row.id, f"{row.id}_IM-{n:04}-{view + 1}001.dcm.png", projection))
            put(root / "images" / "images_normalized" / projections[-1][1], image_bytes(shade, "PNG"))
    header = ("uid", "MeSH", "Problems", "image", "indication", "comparison", "findings", "impression")
    put_csv(root / "indiana_reports.csv", header, reports)
    put_csv(root / "indiana_projections.csv", ("uid", "filename", "projection"), projections)
    return Layout("iu_xray", {"any": rows})


def coco(root):
    splits = {}
    for split, rows in figures("{n:012}").items():
        rows = splits[split] = [
            replace(
                row, concepts=None, captions=() if split == "test" else (*row.captions, "A second opinion.")
            )
            for row in rows
        ]
        put_images(root / f"{split}2017", rows)
        content = {"images": [{"id": int(row.id), "file_name": f"{row.id}.jpg"} for row in rows]}
        if split != "test":
            put(root / "annotations" / f"instances_{split}2017.json", json.dumps(content))
            notes = [(row, view) for view in (0, 1) for row in rows]
            content["annotations"] = [
                {"image_id": int(r.id), "caption": f"{r.captions[v]}\n"} for r, v in notes
            ]
        name = "image_info_test2017.json" if split == "test" else f"captions_{split}2017.json"
        put(root / "annotations" / name, json.dumps(content))
    return Layout("coco", splits)


LAYOUTS = {
    "roco": roco,
    "imageclef_2017": imageclef_2017,
    "imageclef_2018": imageclef_2018,
    "imageclef_2019": imageclef_2019,
    "imageclef_2020": imageclef_2020,
    "imageclef_2021": imageclef_2021,
    **{f"imageclef_{year}": partial(imageclef_tabs, year=year) for year in (2022, 2023)},
    **{f"imageclef_{year}": partial(imageclef_commas, year=year) for year in (2024, 2025, 2026)},
    "rocov2_zipped": partial(rocov2, zipped=True),
    "rocov2_unpacked": partial(rocov2, zipped=False),
    "rocov2_parquet": rocov2_parquet,
    "iu_xray_r2gen": iu_xray_r2gen,
    "iu_xray_kaggle": iu_xray_kaggle,
    "coco": coco,
}
