"""The models that a server holds, under names that show no path."""

from collections.abc import Sequence
from pathlib import Path

from PIL import Image

from medcap.inference.model import Model
from medcap.runs.trained import expand_runs


def load_models(runs: Sequence[Path], *, trust: bool, device: str) -> dict[str, Model]:
    """Each predicts once, so that a fault shows at the start and the first request is not slow."""
    models: dict[str, Model] = {}
    for run in expand_runs(runs):
        name = _name(run)
        while name in models:
            name = f"{name} ({len(models) + 1})"
        models[name] = model = Model.load(run, trust=trust, device=device)
        list(model.stream([("", Image.new("RGB", (224, 224)))]))
    return models


def _name(run: Path) -> str:
    path = run.resolve()
    return path.parents[1].name if path.parent.name == "checkpoints" and path.is_file() else path.name
