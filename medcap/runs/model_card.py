"""An export's README.md and its licences. All that a user wrote stands in tables, whose cells are escaped."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import yaml

from medcap.data.grouping import PLURALS
from medcap.formats.typesetting import MARKDOWN_START, markdown_table
from medcap.inference import Predictor
from medcap.inference.checkpoint import CheckpointMeta
from medcap.runs.anonymity import Kept
from medcap.runs.origin import CardScores, Origin
from medcap.runs.results import split_title
from medcap.version import __version__

LICENCE_FILE = "LICENSE"
_HUB_IDENTIFIERS = re.compile(
    r"mit|isc|zlib|unlicense|apache-2\.0|bsd-[23]-clause|mpl-2\.0|epl-[12]\.0|agpl-3\.0|gpl-[23]\.0|lgpl-(2\.1|3\.0)|"
    r"cc0-1\.0|cc-by(-nc)?(-sa|-nd)?-4\.0|cc-by(-nc)?(-sa)?-3\.0|odc-by|odbl|"
    r"((bigscience|creativeml|bigcode)-openrail-m|openrail)|gemma|llama2"
)
_SOURCES = {
    "medcap.data.Demo": "medcap's synthetic demo set",
    "medcap.data.LabelTable": "a table and images that the model's maker supplied",
    "medcap.data.Roco": "in the layout of ROCO",
    "medcap.data.Rocov2": "in the layout of ROCOv2",
    "medcap.data.ImageClef": "in the layout of ImageCLEF",
    "medcap.data.IuXray": "in the layout of IU X-ray",
    "medcap.data.Coco": "in the layout of COCO",
}
_READ_BY_RULES = (
    "**Its training labels were read from reports by rules, which make mistakes.** It learnt what the reports say, "
    "and they leave out some of what the images show."
)


class Licences(NamedTuple):
    """The licences of a model, its training data and its pretrained models, as the model's maker states them."""

    model: str | None
    data: str | None
    base: str | None

    def hub_fields(self) -> dict[str, str]:
        """The card's metadata. A licence that the hub does not list needs a name of a-z, 0-9, - and ., and a link."""
        if not self.model:
            return {}
        name = re.sub(r"[^a-z0-9.]+", "-", self.model.lower()).strip("-.")
        # A "+" changes a licence's terms, and is lost from the name.
        if _HUB_IDENTIFIERS.fullmatch(name) and self.model.isascii() and "+" not in self.model:
            return {"license": name}
        return {"license": "other", "license_name": name or "custom", "license_link": LICENCE_FILE}

    def files(self) -> dict[str, bytes]:
        """The file that the card links to, if it does."""
        text = f"The maker of this model states its licence as:\n\n{self.model}\n"
        return {LICENCE_FILE: text.encode(errors="replace")} if "license_link" in self.hub_fields() else {}


def model_card(
    predictor: Predictor,
    about: CheckpointMeta,
    origin: Origin,
    kept: Kept,
    licences: Licences,
    base_folders: Sequence[str],
) -> str:
    """An export's model card, as Markdown. `about` is the run's own metadata, which gives the data's size."""
    stated = zip(("This model", "Its training data", "Its pretrained models"), licences, strict=True)
    sections = {
        "Use": _use(origin, base_folders),
        "Model and data": _model(predictor, about, origin),
        "Scores": _scores(origin.scores, about),
        "Labels": _labels(predictor, about),
        "What it keeps of the training data": _kept(kept, predictor),
        "Licences": [
            _table(
                "As the model's maker states them",
                ("Of", "Licence"),
                [(a, b or "not stated") for a, b in stated],
            )
        ],
        "Limits": ["\n".join(f"- {limit}" for limit in _limits(predictor, about))],
    }
    blocks = [
        f"---\n{yaml.safe_dump(_front_matter(predictor, about, origin, licences), sort_keys=False)}---",
        f"# A medcap model for {predictor.targets.title}",
        "**This is research software. It is not a medical device and must not be used for diagnosis.**",
        *["**It was trained on synthetic images, and says nothing about real patients.**"] * about.synthetic,
        *[_READ_BY_RULES] * about.left_out.get("training_read_by_rules", False),
    ]
    for title, section in sections.items():
        if section_blocks := list(section):
            blocks += [f"## {title}", *section_blocks]
    return "\n\n".join(blocks) + "\n"


def _front_matter(
    predictor: Predictor, about: CheckpointMeta, origin: Origin, licences: Licences
) -> dict[str, object]:
    matter = {
        "library_name": "medcap",
        "pipeline_tag": predictor.targets.main.hub_tag,
        "tags": ["medical", "not-for-diagnosis", *["synthetic"] * about.synthetic],
        **licences.hub_fields(),
        "base_model": sorted({base.hub_name for base in origin.bases if base.hub_name}),
    }
    return {key: value for key, value in matter.items() if value}


def _table(
    caption: str, header: Sequence[str], rows: Sequence[Sequence[str]], numeric: Sequence[bool] = ()
) -> str:
    table = markdown_table(caption, header, rows, numeric or [False] * len(header))
    return table.removeprefix(MARKDOWN_START).strip().removeprefix("Table: ")


def predict_options(origin: Origin) -> dict[str, str]:
    """What `predict` needs to open the export."""
    return {"trust": "true"} if origin.outside_classes else {}


def _use(origin: Origin, base_folders: Sequence[str]) -> Iterator[str]:
    needs = "".join(f" {key}={value}" for key, value in predict_options(origin).items())
    yield f"With medcap {__version__} or later. `DIR` is this folder, or `hf:OWNER/NAME` for its copy on the hub."
    yield f"```sh\npython -m medcap.predict run=DIR input=IMAGES out=predictions.csv{needs}\n```"
    if origin.outside_classes:
        rows = [(name,) for name in origin.outside_classes]
        yield _table("It runs code from outside medcap, which is not in this folder", ("Class",), rows)
    for name in base_folders:
        yield f"Its base model is not public by name. Get it from the model's maker, and put it here as `{name}`."


def _model(predictor: Predictor, about: CheckpointMeta, origin: Origin) -> Iterator[str]:
    seen = about.provenance
    images, least = f"{seen.images:,}" if seen.images else "not recorded", "at least " * (seen.runs > 1)
    rows = [
        ("Model", type(predictor).__name__),
        ("Data", _SOURCES.get(about.data.get("_target_", ""), "the model's maker's own")),
        ("Training images", least * bool(seen.images) + images),
    ]
    if seen.patients:
        rows.append(("Training patients or articles", f"{least}{seen.patients:,}"))
    rows += [("It answers for", PLURALS[about.unit])]
    rows += [("DICOM window", str(window))] if (window := about.data.get("window")) else []
    yield _table("From the run", ("Fact", "Value"), rows)
    if origin.bases:
        yield _table(
            "What it builds on", ("Part", "Model", "First weights"), [base[:3] for base in origin.bases]
        )


def _scores(scores: Sequence[CardScores], about: CheckpointMeta) -> Iterator[str]:
    if not scores:
        yield "No score is recorded for this checkpoint."
        return
    yield (
        "*Image-blind* is the score of the best answer that ignores the image. *Image gain* is what the score "
        "loses when the predictions are shuffled among the images."
    )
    for split, table, is_own, is_synthetic, _ in scores:
        data = "the run's own data" if is_own else "data that was named to medcap.evaluate"
        title = split_title(split, data + " (synthetic)" * is_synthetic)
        if is_own and split == "train":
            title += ". The model was trained on these images, so the scores are too good"
        elif is_own and split == "val":
            title += (
                ". Any choice of epoch or threshold was made on it, so the scores may be a little too good"
            )
        counted = PLURALS[about.unit].title() if is_own else "Images"
        header = [counted if name == "Images" else name for name in table.header]
        yield _table(f"{title}. {table.note}", header, table.cells(), table.numeric)


def _labels(predictor: Predictor, about: CheckpointMeta) -> Iterator[str]:
    targets = replace(about, labels=about.labels or predictor.known_labels()).targets()
    tables: dict[tuple[str, tuple[str, ...]], list[Sequence[str]]] = {}
    for card in filter(None, (target.card() for target in targets)):
        tables.setdefault((card.caption, tuple(card.header)), []).extend(card.rows)
    for (caption, header), rows in tables.items():
        yield _table(caption, header, rows) if rows else caption


def _kept(kept: Kept, predictor: Predictor) -> Iterator[str]:
    facts = [*(f"**{sentence}**" for sentence in kept.captions), *kept.features]
    if facts:
        facts.append("Whoever has a training image can tell from stored features that it was one.")
    if not predictor.targets.main.is_labels:
        facts.append("It keeps words of the training captions, and a trained decoder can recite a caption.")
    facts.append("It has no list of training images or patients, so medcap cannot check other data for them.")
    yield "\n".join(f"- {fact}" for fact in facts)


def _limits(predictor: Predictor, about: CheckpointMeta) -> Iterator[str]:
    yield "The scores hold for the data above. Another scanner, site or population can give much lower ones."
    yield predictor.targets.main.caveat
    if not predictor.needs():
        yield "It never looks at the image: every input gets the same answer."
    elif predictor.familiarity:
        yield "It flags images that are unlike its training images. An answer with no flag can still be wrong."
    else:
        yield "It cannot flag images that are unlike its training images."
    if about.unit != "file":
        yield f"It was trained on whole {PLURALS[about.unit]}, and answers for those unless `per=` says otherwise."
