"""Combine trained runs into one run, which then evaluates and predicts like any other.

  python -m medcap.ensemble runs=[RUN,RUN] out=RUN
  python -m medcap.ensemble runs=[SWEEP] out=RUN        # every finished job of a sweep

The runs' weights are chosen on the first run's validation split. Runs that were trained on some of those
images, as the folds of a cross-validation are, get equal weights.
"""

import logging
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from medcap.cli.command import command_line, run_command
from medcap.cli.options import option, overrides
from medcap.errors import MedcapError, listing
from medcap.formats.hub_names import is_hub_name
from medcap.outputs import guard_run_folder

log = logging.getLogger("medcap.ensemble")


@dataclass(frozen=True)
class Options:
    runs: tuple[Path, ...] = option("run folders, checkpoint files, exports or sweep folders")
    out: Path | None = option("the new run folder; by default one under outputs/", None)
    data: tuple[str, ...] = overrides("other data, or changes to the first run's, as in training", "data")
    cache_dir: Path | None = option("where features are kept", None)
    trust: bool = option("let the checkpoints build classes from outside medcap", False)
    risk: float | None = option("abstain from concepts and choices as model.risk does", None)


def ensemble(options: Options) -> int:
    from medcap.cli.overrides import protect
    from medcap.data.corpus import open_source
    from medcap.inference.checkpoint import load_checkpoint
    from medcap.runs.config import compose_config
    from medcap.runs.launch import launch
    from medcap.runs.leakage import may_have_seen, tests_on_a_fold
    from medcap.runs.scored_data import data_settings
    from medcap.runs.trained import expand_runs, with_trusted_scores

    runs = expand_runs(options.runs)
    guard_run_folder(options.out, options.cache_dir)
    loaded = [load_checkpoint(run, trust=options.trust) for run in runs]
    (first, about), abouts = loaded[0], [about for _, about in loaded]
    if len(windows := {str(other.data.get("window")).replace("None", "null") for other in abouts}) > 1:
        raise MedcapError(
            f"These runs differ in data.window ({listing(sorted(windows))}), and an ensemble shows all its "
            "members the same pictures. Combine runs that share a window."
        )
    data, trusted = data_settings(about, options.data)
    open_source(data, trusted=trusted or options.trust)

    def seen(split: str) -> bool:
        return any(may_have_seen(other, data, split) for other in abouts)

    if tests_on_a_fold(data) and seen("test"):  # One run's held-out fold is the others' training data.
        data["fold"] = None
    if not (tune := not seen("val")):
        log.warning(
            "Some of these runs were trained on the validation images. They get equal weights, and the "
            "validation score below is too high: judge this ensemble on %s.",
            "other data, because their test splits differ too" if seen("test") else "a test split",
        )
    paths = [f"{key}={value}" for key in ("out", "cache_dir") if (value := getattr(options, key)) is not None]
    config = compose_config(protect(["model=prior", f"task={first.task}", "name=ensemble", *paths]))
    del loaded, first
    about = with_trusted_scores(about, trust=options.trust)
    select = about.scores[0] if about.scores else config["select"]
    if select == "bertscore":
        config["bertscore_model"] = about.bertscore_model
    members = [str(run if is_hub_name(run) else run.absolute()) for run in runs]
    model = {"_target_": "medcap.inference.EnsemblePredictor", "runs": members}
    model_settings = {**model, "trust": options.trust, "tune": tune, "score": select, "risk": options.risk}
    given = [
        f"runs=[{','.join(map(str, options.runs))}]",
        *paths,
        *options.data,
        *["trust=true"] * options.trust,
        *[f"risk={options.risk}"] * (options.risk is not None),
    ]
    config |= {"data": data, "select": select, "model": model_settings}
    return launch({**config, "provenance": {"command": command_line("ensemble", *given)}})[1]


def main(argv: Sequence[str] | None = None) -> int:
    return run_command(Options, ensemble, argv, __doc__)


if __name__ == "__main__":
    sys.exit(main())
