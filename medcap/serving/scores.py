"""A served model's scores on held-out images, from its run's folder or its export."""

import statistics
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from medcap.data.grouping import PLURALS
from medcap.errors import MedcapError
from medcap.inference.checkpoint import BEST, Checkpoint, CheckpointMeta
from medcap.runs.folder import RunFolder
from medcap.runs.results import SPLIT_NAMES, Evaluation
from medcap.serving.schema import RunScore
from medcap.targets import score_called
from medcap.targets.notes import blind_gap, images_scored, notices, score_names

_TUNED = "Training made its choices on the validation split, so these scores may be a little too good."
_MEMBERS = "The ensemble itself has no held-out score. These are the means of its members' own."


class Measured(NamedTuple):
    scores: list[RunScore]
    caveats: list[str]
    """Sentences that name no patient, image or path."""


def measured(checkpoint: Checkpoint, digest: str) -> Measured | None:
    """The scores that are recorded for this very model. A checkpoint on its own has none."""
    with suppress(MedcapError, OSError, ValueError, LookupError, TypeError):  # A model serves without them.
        if (run := _run_of(checkpoint)) is not None:
            return _recorded(run, checkpoint, digest) or _of_members(run, checkpoint.about)
        exported = (
            _of_split(checkpoint.scores.get(split, {}), split, checkpoint.about) for split in ("test", "val")
        )
        return next(filter(None, exported), None)
    return None


def _run_of(checkpoint: Checkpoint) -> Path | None:
    path = checkpoint.path.resolve()
    return path.parents[1] if path.match(BEST.as_posix()) else None


def _recorded(run: Path, checkpoint: Checkpoint, digest: str) -> Measured | None:
    """The test split's if `evaluate` has scored it, and else the validation split's."""
    about = checkpoint.about
    tested = [(folder, "test") for folder in sorted(run.glob("evaluations/test*"))]
    for folder, split in (*tested, (run, "val")):
        if found := Evaluation.read(folder):
            is_own = found.model == digest and found.own_data
        else:  # An earlier release did not record which model it had scored.
            is_own = folder == run and checkpoint.format < 3 and not about.refitted
        metrics = RunFolder(folder).read_metrics().get(split, {}) if is_own else {}
        if scored := _of_split(metrics, split, about):
            return scored
    return None


def _of_split(metrics: Mapping[str, Any], split: str, about: CheckpointMeta) -> Measured | None:
    if metrics.get("per") or not (scores := _scores(metrics, split, about)):
        return None
    return Measured(scores, [*[_TUNED] * (split == "val"), *notices(metrics)])


def _scores(metrics: Mapping[str, Any], split: str, about: CheckpointMeta) -> list[RunScore]:
    """The main target's first score, and each further column's."""
    targets = about.targets()
    known = [name for name in score_names(metrics) if metrics[name] is not None]
    main = [name for name in (*about.scores, *known) if name in known and name not in targets.column_scores]
    names = [*main[: targets.has_labels], *(c.score.name for c in targets.columns if c.score.name in known)]
    return [
        RunScore(
            title=score_called(name).title,
            value=metrics[name],
            interval=_interval(metrics, name),
            blind=metrics.get(f"{name}_baseline"),
            is_gap_clear=gap.clear if (gap := blind_gap(metrics, name)) else None,
            lower_is_better=score_called(name).lower_is_better,
            measured_on=f"{images_scored(metrics, name):,} {SPLIT_NAMES[split].lower()} {PLURALS[about.unit]}",
        )
        for name in names
    ]


def _interval(metrics: Mapping[str, Any], name: str) -> tuple[float, float] | None:
    """Releases that did not count the seen images had intervals that were too narrow with few patients."""
    low, high = metrics[f"{name}_low"], metrics[f"{name}_high"]
    return None if low is None or "left_out" not in metrics else (low, high)


def _of_members(run: Path, about: CheckpointMeta) -> Measured | None:
    """For an ensemble of folds, which has seen all of its data, the mean of what each fold's run scored."""
    each, seen = [], set(about.provenance.trained.images.split())
    for folder in map(Path, RunFolder(run).read_config()["model"].get("runs", ())):
        if not (folder / BEST).is_file():
            return None
        member = Checkpoint.peek(folder)
        scores = _scores(RunFolder(folder).read_metrics()["val"], "val", member.about)
        if not seen.issuperset(member.about.provenance.trained.images.split()):
            return None  # Another run has taken that folder's name.
        each.append(scores)
    if not each or len({tuple(score.title for score in scores) for scores in each}) > 1:
        return None
    return Measured([_mean(scores) for scores in zip(*each, strict=True)], [_MEMBERS, _TUNED])


def _mean(scores: Sequence[RunScore]) -> RunScore:
    blinds = [score.blind for score in scores if score.blind is not None]
    return scores[0].model_copy(
        update={
            "value": statistics.fmean(score.value for score in scores),
            "interval": None,
            "is_gap_clear": None,
            "blind": statistics.fmean(blinds) if len(blinds) == len(scores) else None,
            "measured_on": f"the validation splits of its {len(scores)} members",
        }
    )
