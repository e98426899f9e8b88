"""Writes a run's model as a folder to share, for `api.export`."""

import logging
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from medcap.cli.command import command_line
from medcap.cli.options import option
from medcap.errors import MedcapError
from medcap.formats.hub_names import is_hub_name
from medcap.outputs import Outputs

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Options:
    run: Path = option("a run folder or a checkpoint file")
    out: Path = option("a new or empty folder")
    captions: bool = option("allow training captions to be kept word for word", False)
    evaluations: tuple[Path, ...] = option("folders from medcap.evaluate, whose scores go on the card", ())
    licence: str | None = option("the model's licence, such as cc-by-4.0", None)
    data_licence: str | None = option("the training data's licence", None)
    base_licence: str | None = option("the licence of the pretrained models that it builds on", None)
    trust: bool = option("let the checkpoint build classes from outside medcap", False)


def export(options: Options, *, show: bool = True) -> Path:
    out = options.out
    Outputs(()).folder(out)
    if out.resolve().is_dir() and any(out.resolve().iterdir()):
        raise MedcapError(f"{out} is not empty, and an export replaces nothing. Choose a new folder.")
    from medcap.inference.checkpoint import checkpoint_content, find_checkpoint, load_checkpoint
    from medcap.inference.exported import CARD, export_files
    from medcap.runs.anonymity import Kept, anonymous_meta, anonymous_recipe, forget_ids, refuse_leaks
    from medcap.runs.licences import LICENCE_FILE, Licences
    from medcap.runs.model_card import model_card, predict_options
    from medcap.runs.origin import Origin, base_folders
    from medcap.runs.search_advice import advising_predict

    if is_hub_name(options.run) or (checkpoint := find_checkpoint(options.run)).is_dir():
        raise MedcapError(
            f"{options.run} is not a run folder or a checkpoint file. Check the path. An export can be copied as it is."
        )
    with advising_predict(str(options.run)):
        predictor, about = load_checkpoint(checkpoint, trust=options.trust)
    kept = Kept.by(predictor)
    if kept.captions and not options.captions:
        raise MedcapError(
            f"This model carries training text. {' '.join(kept.captions)} If you may share that text, add "
            "captions=true. A model from experiment=safe_captions keeps no caption."
        )
    if options.captions and predictor.task != "captions":
        raise MedcapError("This model predicts concepts, and keeps no captions. Leave captions= out.")
    shared = anonymous_meta(about, captions=options.captions)
    if shared.blind != anonymous_meta(about, captions=False).blind:
        kept.captions.append("Its image-blind answers may be training captions, word for word.")
    origin = Origin.read(checkpoint, predictor.recipe, options.evaluations)
    ids = forget_ids(predictor) | origin.ids
    needed = base_folders(predictor.recipe, recipe := anonymous_recipe(predictor.recipe))
    predictor.recipe = recipe
    content = checkpoint_content(predictor, shared)
    licences = Licences(options.licence, options.data_licence, options.base_licence)
    refuse_leaks([content, licences], set(_places(checkpoint, about.data)), ids, about)
    card = model_card(predictor, about, origin, kept, licences, list(needed))
    _write_folder(
        out, {CARD: card.encode(errors="replace"), **(files := export_files(content) | licences.files())}
    )

    for sentence in (*kept.captions, *kept.features):
        log.warning("%s", sentence.replace("It keeps", "The export keeps"))
    for name, folder in needed.items():
        log.warning("The export lacks its base model. To open it, copy or link %s to %s.", folder, out / name)
    if show:
        print(
            f"Wrote {out} ({sum(map(len, files.values())) / 1e6:.1f} MB). Read its {CARD} before you share it."
        )
        if LICENCE_FILE in files:
            print(f"The hub does not list this licence, so add its full text to {out / LICENCE_FILE}.")
        needs = predict_options(about, origin)
        print(f"  {command_line('predict', run=out, input='IMAGES', out='predictions.csv', **needs)}")
    return out


def _places(checkpoint: Path, data: Mapping[str, Any]) -> Iterator[Path]:
    """The folders that would give the model's maker away."""
    yield from (Path.home(), Path.cwd(), checkpoint.absolute().parent.parent)
    for value in data.values():
        paths = (Path(own) for own in (value if isinstance(value, list) else [value]) if isinstance(own, str))
        yield from (path.parent for path in paths if path.is_absolute())


def _write_folder(out: Path, files: Mapping[str, bytes]) -> None:
    """Write the files elsewhere on the same disk, and move them into place once all are whole."""
    real = out.resolve()
    nearest = next(folder for folder in (real, *real.parents) if folder.is_dir())
    try:
        with tempfile.TemporaryDirectory(".partial", ".", nearest) as temporary:
            (partial := Path(temporary, "export")).mkdir()
            for name, content in files.items():
                (partial / name).write_bytes(content)
            if nearest == real:  # The folder itself stays, since it may be a mount or the working folder.
                for name in files:
                    (partial / name).rename(real / name)
            else:
                real.parent.mkdir(parents=True, exist_ok=True)
                partial.rename(real)
    except OSError as error:
        raise MedcapError(
            f"Cannot write {out}: {error.strerror}. Free some space, or choose another place."
        ) from error
