"""Takes a run's first weights from the checkpoint that `init` names."""

import logging
from collections.abc import Collection, Mapping
from typing import Any

from torch import nn

from medcap.config.compose import leaves
from medcap.config.privacy import WITHHELD
from medcap.errors import MedcapError, listing
from medcap.inference import Predictor
from medcap.inference.checkpoint import Checkpoint
from medcap.models.hub import with_current_names

log = logging.getLogger(__name__)
_HARMLESS = {
    *("pretrained", "weights", "tag", "mean", "std", "quantize"),
    *("dropout", "channel_dropout", "prior_bias", "set_loss", "risk", "pooling", "generation_batch"),
}
"""Settings that leave the weights' meaning alone, or have a check of their own."""
_FITTED_AFRESH = ("abstention.", "pooling.")
"""The thresholds for a risk, and the slice pooling. Each run fits its own, and either run may lack them."""


def take_model(predictor: Predictor, checkpoint: Checkpoint, *, warn: bool) -> None:
    state = {k: v for k, v in checkpoint.state.items() if not k.startswith(_FITTED_AFRESH)}
    state |= {k: v for k, v in predictor.state_dict().items() if k.startswith(_FITTED_AFRESH)}
    changed = _changed(predictor, checkpoint, ("model", "encoder", "decoder"))
    _take(predictor, state, "init.model", "model, encoder and decoder", changed, warn)


def take_encoder(predictor: Predictor, checkpoint: Checkpoint, *, warn: bool) -> None:
    assert predictor.encoder is not None
    saved = checkpoint.state.items()
    state = {k.removeprefix("encoder."): v for k, v in saved if k.startswith("encoder.")}
    _take(
        predictor.encoder,
        state,
        "init.encoder",
        "encoder",
        _changed(predictor, checkpoint, ("encoder",)),
        warn,
    )


def _changed(predictor: Predictor, checkpoint: Checkpoint, groups: Collection[str]) -> list[str]:
    """The checkpoint's settings that this predictor has otherwise, each as `KEY=VALUE`."""
    found = []
    for group in groups:
        ours, theirs = (recipe.get(group) or {} for recipe in (predictor.recipe, checkpoint.recipe))
        if ours.get("_target_") != theirs.get("_target_"):
            found.append(f"{group}._target_={theirs.get('_target_')}")
            continue
        if group == "encoder":
            theirs = {"stretch": True, **theirs}  # Before this key, every image was stretched.
        # A key that the checkpoint lacks altogether is one that a later release added.
        kept = (ours.keys() & theirs.keys()) - _HARMLESS
        now, then = (dict(leaves({key: part[key] for key in part if key in kept})) for part in (ours, theirs))
        keys = sorted(now.keys() | then.keys(), key=lambda key: (key.count("."), key))
        found += [
            f"{group}.{key}={'null' if then.get(key) is None else then[key]}"
            for key in keys
            if then.get(key) not in (now.get(key), WITHHELD)
        ]
    return found


def _take(
    target: nn.Module, state: Mapping[str, Any], option: str, parts: str, changed: list[str], warn: bool
) -> None:
    wanted, state = target.state_dict(), with_current_names(target, state)
    shapes = [{key: getattr(value, "shape", None) for key, value in part.items()} for part in (wanted, state)]
    if differing := sorted(
        key for key in {*wanted, *state} if shapes[0].get(key, ...) != shapes[1].get(key, ...)
    ):
        had = f": it had {listing(changed, 8)}" if changed else ""
        raise MedcapError(
            f"The weights of {option} do not fit: they differ in {listing(differing, 3)}. "
            f"Choose that run's {parts}{had}."
        )
    target.load_state_dict(state)
    if changed and warn:
        log.warning(
            "%s was trained with %s, and this run is not, so its weights may act differently. "
            "Give the same settings unless you mean to change them.",
            option,
            listing(changed, 8),
        )
