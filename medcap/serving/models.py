"""The models that a server holds, under names that show no path."""

import logging
import os
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from PIL import Image

from medcap.commands.trained import expand_runs
from medcap.errors import MedcapError
from medcap.inference.checkpoint import Checkpoint
from medcap.inference.exported import CONFIG, WEIGHTS
from medcap.inference.model import Model
from medcap.runs.anonymity import Kept, rare_words_kept
from medcap.serving.scores import Measured, measured

log = logging.getLogger(__name__)


@dataclass(frozen=True, repr=False)
class ServedModel(Model):
    """A model, with what its run's folder says of it.

    Attributes:
        digest: The start of `Checkpoint.digest`.
        scores: Its scores on held-out images, if it has any.
    """

    digest: str = ""
    scores: Measured | None = None

    @classmethod
    def open(cls, run: Path, *, trust: bool, device: str) -> "ServedModel":
        checkpoint = Checkpoint.open(run)
        model = Model.of(checkpoint, trust=trust, device=device)
        digest = checkpoint.digest(model.predictor)
        return cls(model.predictor, model.about, digest[:8], measured(checkpoint, digest))


def load_models(
    runs: Sequence[Path], *, trust: bool, device: str, captions: bool = False
) -> dict[str, ServedModel]:
    """Each predicts once, so that a fault shows at the start and the first request is not slow."""
    models: dict[str, ServedModel] = {}
    runs = expand_runs(runs)
    names = list(map(_name, runs))
    for run, plain in zip(runs, names, strict=True):
        name = plain
        if name in models:
            numbered = (f"{plain} ({number})" for number in count(2))
            name = next(
                candidate for candidate in numbered if candidate not in models and candidate not in names
            )
        if names.count(plain) > 1:
            log.info("%s is shown as '%s'.", run, name)
        models[name] = model = ServedModel.open(run, trust=trust, device=device)
        said = [*Kept.by(model.predictor).captions, *rare_words_kept(model.predictor, model.about.provenance)]
        if said and not (captions or model.about.provenance.public):
            raise MedcapError(
                f"{run} can answer with the text of your own training data. {' '.join(said)} If all who get the token "
                "may read that text, add captions=true. A model from experiment=safe_captions keeps no caption."
            )
        list(model.stream([("", Image.new("RGB", (224, 224)))]))
    return models


def _name(run: Path) -> str:
    """The folder's name as the user knows it, so a link is not followed."""
    path = Path(os.path.normpath(run.absolute()))
    if path.name in (CONFIG, WEIGHTS):
        return path.parent.name
    return path.parents[1].name if path.parent.name == "checkpoints" and path.is_file() else path.name
