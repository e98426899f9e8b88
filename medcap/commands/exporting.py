"""Writes a run's model as a folder to share, for `api.export`."""

import logging
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from medcap.cli.command import command_line
from medcap.cli.options import option
from medcap.errors import MedcapError
from medcap.formats.hub_names import is_on_hub
from medcap.outputs import STAGING, Outputs

if TYPE_CHECKING:
    from medcap.inference import Predictor
    from medcap.inference.checkpoint import CheckpointMeta
    from medcap.runs.anonymity import Kept

log = logging.getLogger(__name__)
_FILES = ("README.md", "LICENSE", "model.safetensors")


@dataclass(frozen=True)
class Options:
    run: Path = option("a run folder or a checkpoint file")
    out: Path = option("a new or empty folder")
    captions: bool = option("allow training captions to be kept word for word", False)
    cases: bool = option("allow your own data's training cases to be kept, as features and labels", False)
    evaluations: tuple[Path, ...] = option("folders from medcap.evaluate, whose scores go on the card", ())
    licence: str | None = option("the model's licence, such as cc-by-4.0", None)
    data_licence: str | None = option("the training data's licence", None)
    base_licence: str | None = option("the licence of the pretrained models that it builds on", None)
    trust: bool = option("let the checkpoint build classes from outside medcap", False)


def export(options: Options, *, show: bool = True) -> Path:
    from medcap.data.cache_home import cache_home

    out = options.out
    with Outputs((), cache_home(), "export") as outputs:
        outputs.private = False
        _name_files(outputs, out)
        summary = _export(options, outputs)
    if show:
        print(summary)
    return out


def _name_files(outputs: Outputs, out: Path) -> None:
    """Declare the files that an export will write.

    The folder may hold only what an interrupted export left. `config.json` arrives last.
    """
    outputs.folder(out)
    left = [path for path in out.resolve().glob("*") if not path.match(STAGING)]
    if any(path.name == "config.json" or not outputs.wrote(path) or path.name not in _FILES for path in left):
        raise MedcapError(f"{out} is not empty, and an export replaces nothing. Choose a new folder.")
    outputs.file(out / "config.json")
    for path in left:
        outputs.supersede(path)


def _export(options: Options, outputs: Outputs) -> str:
    """Write the files, and return what to tell the user."""
    from medcap.formats.atomic import atomic_write
    from medcap.inference.checkpoint import Checkpoint
    from medcap.inference.exported import CARD, CONFIG, export_files, remember_provenance
    from medcap.inference.memory import shuffle_cases
    from medcap.runs.anonymity import (
        anonymous_meta,
        anonymous_recipe,
        forget_ids,
        refuse_leaks,
    )
    from medcap.runs.model_card import LICENCE_FILE, Licences, model_card, predict_options
    from medcap.runs.origin import Origin, base_folders

    if is_on_hub(options.run) or (checkpoint := Checkpoint.open(options.run)).path.is_dir():
        raise MedcapError(
            f"{options.run} is not a run folder or a checkpoint file. Check the path. An export can be copied as it is."
        )
    predictor, about = checkpoint.predictor(trust=options.trust), checkpoint.about
    origin = Origin.read(checkpoint, checkpoint.digest(predictor), predictor.recipe, options.evaluations)
    kept = _allowed(options, predictor, about)
    shared = anonymous_meta(about, captions=options.captions)
    if shared.blind != anonymous_meta(about, captions=False).blind:
        kept.captions.append("Its image-blind answers may be training captions, word for word.")
    if not about.provenance.public:
        shuffle_cases(predictor)
    ids = forget_ids(predictor) | origin.ids
    needed = base_folders(predictor.recipe, recipe := anonymous_recipe(predictor.recipe))
    predictor.recipe = recipe
    content = Checkpoint.of(predictor, shared).with_scores(origin.held_out).content
    licences = Licences(options.licence, options.data_licence, options.base_licence)
    refuse_leaks([content, licences], set(_places(checkpoint.path, about.data)), ids, about)
    card = model_card(predictor, about, origin, kept, licences, list(needed))
    out, files = options.out, export_files(content) | licences.files()
    for name, data in {CARD: card.encode(errors="replace"), **files}.items():
        with atomic_write(outputs.staged(out) / name) as partial:
            partial.write_bytes(data)
    remember_provenance(files[CONFIG], asdict(about.provenance))

    for sentence in (*kept.captions, *kept.features):
        log.info("%s", sentence.replace("It keeps", "The export keeps"))
    for name, folder in needed.items():
        log.warning("The export lacks its base model. To open it, copy or link %s to %s.", folder, out / name)
    lines = [
        f"Wrote {out} ({sum(map(len, files.values())) / 1e6:.1f} MB). Read its {CARD} before you share it."
    ]
    if LICENCE_FILE in files:
        lines.append(f"medcap does not know this licence, so add its full text to {out / LICENCE_FILE}.")
    needs = predict_options(origin)
    return "\n".join(
        [*lines, f"  {command_line('predict', run=out, input='IMAGES', out='predictions.csv', **needs)}"]
    )


def _allowed(options: Options, predictor: "Predictor", about: "CheckpointMeta") -> "Kept":
    """What the export will keep of its training data. Anything that the options do not allow is refused or dropped."""
    from medcap.runs.anonymity import Kept, rare_words_kept

    keeps_cases = options.cases or about.provenance.public
    if loses_flags := not keeps_cases and predictor.familiarity is not None:
        predictor.familiarity = None
    kept = Kept.by(predictor)
    kept.captions.extend(rare_words_kept(predictor, about.provenance))
    if kept.captions and not options.captions:
        raise MedcapError(
            f"This model carries training text. {' '.join(kept.captions)} If you may share that text, add "
            "captions=true. A model from experiment=safe_captions keeps no caption."
        )
    if options.captions and "captions" in predictor.targets.main.foreign_options:
        raise MedcapError("This model predicts concepts, and keeps no captions. Leave captions= out.")
    if kept.features and not keeps_cases:
        raise MedcapError(
            f"This model carries cases of your own data. {' '.join(kept.features)} If you may share them, add "
            "cases=true, and they are stored in a random order. model=tagger keeps none."
        )
    if loses_flags:
        log.info(
            "The export has no sample of training features, so it flags no unfamiliar image. cases=true keeps it."
        )
    return kept


def _places(checkpoint: Path, data: Mapping[str, Any]) -> Iterator[Path]:
    """The local folders whose paths would reveal who made the model."""
    yield from (Path.home(), Path.cwd(), checkpoint.absolute().parent.parent)
    for value in data.values():
        paths = (
            Path(entry) for entry in (value if isinstance(value, list) else [value]) if isinstance(entry, str)
        )
        yield from (path.parent for path in paths if path.is_absolute())
