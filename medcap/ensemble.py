"""Combine trained runs into one run, which then evaluates and predicts like any other.

  python -m medcap.ensemble runs=[RUN,RUN] out=RUN
  python -m medcap.ensemble runs=[SWEEP] out=RUN        # every finished job of a sweep

The runs' weights are chosen on the images of the first run's validation split that none of them was trained on.
If too few are left, as with the folds of a cross-validation, the weights are equal and there is no validation score.
"""

import logging
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from medcap.cli.command import command_line, run_command
from medcap.cli.options import option, overrides
from medcap.errors import MedcapError, listing
from medcap.formats.hub_names import is_on_hub

log = logging.getLogger("medcap.ensemble")


@dataclass(frozen=True)
class Options:
    runs: tuple[Path, ...] = option("run folders, checkpoint files, exports or sweep folders")
    out: Path | None = option("the new run folder; by default one under outputs/", None)
    data: tuple[str, ...] = overrides("other data, or changes to the first run's, as in training", "data")
    cache_dir: Path | None = option("where features are kept", None)
    trust: bool = option("let the checkpoints build classes from outside medcap", False)
    risk: float | None = option("abstain as model.risk does; otherwise at the runs' strictest risk", None)
    drop_risk: bool = option("combine runs that abstain into one that does not", False)


def ensemble(options: Options) -> None:
    from medcap.cli.overrides import protect
    from medcap.commands.scored_data import data_settings
    from medcap.commands.trained import expand_runs, with_trusted_scores
    from medcap.config.compose import compose_config
    from medcap.data.corpus import open_source
    from medcap.inference.checkpoint import Checkpoint
    from medcap.inference.predictors.ensemble import kept_risk
    from medcap.jobs.job import train
    from medcap.runs.folder import guard_run_folder

    runs = expand_runs(options.runs)
    guard_run_folder(options.out, options.cache_dir)
    loaded = [(saved.predictor(trust=options.trust), saved.about) for saved in map(Checkpoint.open, runs)]
    (first, about), abouts = loaded[0], [about for _, about in loaded]
    if len(windows := {str(other.data.get("window")).replace("None", "null") for other in abouts}) > 1:
        raise MedcapError(
            f"These runs differ in data.window ({listing(sorted(windows))}), and an ensemble shows all its "
            "members the same pictures. Combine runs that share a window."
        )
    data, trusted = data_settings(about, options.data)
    open_source(data, trusted=trusted or options.trust)
    data = _with_shared_stacks(
        data, [other.data for other in abouts], options, trusted=trusted or options.trust
    )
    if data.get("fold_as") == "test" and len({other.data.get("fold") for other in abouts}) > 1:
        data["fold"] = None  # One run's held-out fold is the others' training data.
    risk = _risk(
        options,
        first.targets.main.is_labels,
        [member_risk for member, _ in loaded if (member_risk := kept_risk(member)) is not None],
    )
    paths = [f"{key}={value}" for key in ("out", "cache_dir") if (value := getattr(options, key)) is not None]
    config = compose_config(protect(["model=prior", f"task={first.task}", "name=ensemble", *paths]))
    del loaded, first
    about = with_trusted_scores(about, trust=options.trust)
    select = about.scores[0] if about.scores else config["select"]
    if select == "bertscore":
        config["bertscore_model"] = about.bertscore_model
    members = [str(run if is_on_hub(run) else run.absolute()) for run in runs]
    model = {"_target_": "medcap.inference.EnsemblePredictor", "runs": members}
    model_settings = {**model, "trust": options.trust, "tune": True, "score": select, "risk": risk}
    given = [
        f"runs=[{','.join(map(str, options.runs))}]",
        *paths,
        *options.data,
        *["trust=true"] * options.trust,
        *[f"risk={options.risk}"] * (options.risk is not None),
        *["drop_risk=true"] * options.drop_risk,
    ]
    config |= {"data": data, "select": select, "model": model_settings}
    train({**config, "provenance": {"command": command_line("ensemble", *given)}})


def _with_shared_stacks(
    data: dict[str, Any], members: Sequence[Mapping[str, Any]], options: Options, *, trusted: bool
) -> dict[str, Any]:
    """The ensemble's data settings. It takes every slice if any member does, and refuses to cut scans otherwise."""
    from medcap.data.cache_home import cache_home
    from medcap.data.corpus import read_corpus

    is_given = any(argument.startswith("data.slices=") for argument in options.data)
    if not is_given and any(member.get("slices") == "all" for member in members):
        data = data | {"slices": "all"}
    if len(cuts := {(member.get("plane"), bool(member.get("split_series"))) for member in members}) > 1:
        corpora = (
            read_corpus(
                data | {"plane": plane, "split_series": split}, cache_home(options.cache_dir), trusted=trusted
            )
            for plane, split in cuts
        )
        seen = {
            frozenset(record.images for rows in one.splits.values() for record in rows) for one in corpora
        }
        if len(seen) > 1:
            raise MedcapError(
                "These runs differ in data.plane or data.split_series, and so saw other slices of these scans. An "
                "ensemble shows all its members the same pictures. Combine runs that share both settings."
            )
    return data


def _risk(options: Options, can_abstain: bool, risks: Sequence[float]) -> float | None:
    """The ensemble's risk, given those of the runs that have one."""
    if options.drop_risk and (options.risk is not None or not risks):
        raise MedcapError("drop_risk=true is for runs that keep a risk, and takes no risk=. Leave one out.")
    if options.drop_risk or options.risk is not None or not risks:
        return options.risk
    if not can_abstain:
        raise MedcapError(
            "These runs state only what they are sure of, and a vote among captions would not. "
            "Use one run alone, or add drop_risk=true."
        )
    log.info("The ensemble keeps its runs' strictest risk, %g.", min(risks))
    return min(risks)


def main(argv: Sequence[str] | None = None) -> int:
    return run_command(Options, ensemble, argv, __doc__)


if __name__ == "__main__":
    sys.exit(main())
