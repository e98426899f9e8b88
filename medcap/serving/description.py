"""What `/info` and the page say of a model: its purpose, its training and its scores. It names no case or path."""

from medcap.data.grouping import PLURALS
from medcap.errors import listing
from medcap.serving.models import ServedModel
from medcap.serving.schema import Run
from medcap.serving.scores import Measured
from medcap.serving.table import run_columns

_MOST_LABELS = 8


def describe(name: str, model: ServedModel) -> Run:
    where = " An export's scores are on its model card." * model.about.is_export
    scores = model.scores or Measured([], [f"No score on held-out images is recorded here.{where}"])
    return Run(
        name=name,
        task=model.task,
        unit=model.about.unit,
        synthetic=model.about.synthetic,
        sees_image=bool(model.predictor.needs()),
        digest=model.digest,
        purpose=_purpose(model),
        training=_training(model),
        scores=scores.scores,
        caveats=scores.caveats,
        flags_unfamiliar=model.predictor.familiarity is not None,
        columns=run_columns(model),
    )


def _purpose(model: ServedModel) -> str:
    targets, about = model.predictor.targets, model.about
    main: str = targets.main.task
    if len(about.labels) > _MOST_LABELS:
        main += f" (out of {len(about.labels):,})"
    elif about.labels:
        main += f" ({'; '.join(about.concept_names.get(label, label) for label in about.labels)})"
    parts = [*[main] * targets.has_labels, *targets.names]
    unit = "single images" if about.unit == "file" else f"whole {PLURALS[about.unit]}"
    return f"Predicts {listing(parts, len(parts))} for {unit}."


def _training(model: ServedModel) -> str:
    seen, members = model.about.provenance, model.predictor.recipe["model"].get("members", ())
    start = f"Combines {len(members)} models. " * bool(members)
    if not seen.images:
        return f"{start}The number of its training images is not recorded."
    least = "at least " * (seen.runs > 1)
    patients = f" of {least}{seen.patients:,} patients or articles" * bool(seen.patients)
    return f"{start}Trained on {least}{seen.images:,} {'synthetic ' * model.about.synthetic}images{patients}."
