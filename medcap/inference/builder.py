"""From plain settings to objects.

Hydra's `instantiate` calls any function and resolves `${oc.env:...}`, so it must not see a checkpoint's
settings. This builder resolves nothing, and builds only classes of the expected kind.
"""

import inspect
import os
from collections.abc import Collection, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any, TypeVar

from torch import nn

from medcap.components import build_component, find_class, is_built_in
from medcap.contracts import Truth
from medcap.errors import MedcapError, listing
from medcap.inference.predictor import Predictor
from medcap.models import Encoder
from medcap.models.encoders.base import WithoutRandomWeights
from medcap.search import Search
from medcap.text import Codec
from medcap.text.private_words import without_words

T = TypeVar("T")
PARTS = ("encoder", "codec", "decoder", "search")
_OPTIONAL = {"quantize": None, "mean": None, "std": None, "stretch": True}
"""Encoder settings, each with the value at which it does nothing."""


@dataclass(frozen=True)
class Builder:
    """A constructor that names a `builder` argument gets this one, to build parts of its own.

    A part's optional `saved_settings()` gives what it learnt or looked up, to be built again from.
    Its class's optional `looked_up` names those of them that it would otherwise fetch from a folder or a hub.
    A codec or a decoder whose class sets `shares_encoder` is given the `encoder`.
    """

    trusted: bool
    restoring: bool = False
    """The weights will come from a checkpoint, so no part may download or read any."""

    def component(self, settings: Mapping[str, Any], kind: type[T], group: str, **given: Any) -> T:
        found = find_class(settings, kind, group, trusted=self.trusted)
        takes = inspect.signature(found).parameters
        # An outside class that borrows encoder=timm or hf need not take every option of theirs.
        if kind is Encoder:
            settings = {k: v for k, v in settings.items() if k in takes or v is not _OPTIONAL.get(k, ...)}
        if self.restoring:
            settings = {**settings, **_offline(settings, found)}
        lacking = [key for key in getattr(found, "looked_up", ()) if not settings.get(key)]
        if lacking and self.restoring and not self.trusted:
            raise MedcapError(
                f"The checkpoint's {group} lacks its {listing(lacking)}, so building it would read a folder or "
                "the network. If you trust the file's author, pass trust=true (trust=True in Python)."
            )
        if "builder" in takes:
            given["builder"] = self
        is_replaced = self.restoring and kind is Encoder and is_built_in(found)
        with WithoutRandomWeights() if is_replaced else nullcontext():
            return build_component(settings, kind, group, trusted=self.trusted, **given)

    def predictor(
        self,
        recipe: Mapping[str, Any],
        truths: Sequence[Truth] | None = None,
        encoder: Encoder | None = None,
        *,
        keep_vocabulary: bool = False,
        private_words: Collection[str] = (),
    ) -> Predictor:
        """Build from `task`, `model` and the `PARTS`. `encoder` saves building it again.

        `truths` fit the codec, whose vocabulary then has none of the `private_words`.
        """
        task = recipe["task"]
        model = {key: value for key, value in recipe["model"].items() if key != "module"}
        wanted = inspect.signature(find_class(model, Predictor, "model", trusted=self.trusted)).parameters
        for group in PARTS:
            if recipe.get(group) and group not in wanted:
                raise MedcapError(f"This model has no {group}. Leave {group}= out, or choose another model.")
            if not recipe.get(group) and group in wanted and wanted[group].default is inspect.Parameter.empty:
                raise MedcapError(f"This model needs a choice of {group}=. See --help for the choices.")
        parts: dict[str, Any] = {}
        if recipe.get("encoder"):
            parts["encoder"] = encoder or self.component(recipe["encoder"], Encoder, "encoder")
        if recipe.get("codec"):
            shares = hasattr(
                find_class(recipe["codec"], Codec, "codec", trusted=self.trusted), "shares_encoder"
            )
            shared = {"encoder": parts.get("encoder")} if shares else {}
            parts["codec"] = codec = self.component(recipe["codec"], Codec, "codec", **shared)
            if codec.task != task:
                raise MedcapError(f"This codec is for task={codec.task}. Set that task, or leave codec= out.")
            if truths is not None and not keep_vocabulary:
                codec.fit(without_words(truths, private_words))
            if truths is not None and (keep_vocabulary or private_words):
                codec.measure(truths)
        if recipe.get("decoder"):
            # A decoder takes the vocabulary's size, or else the codec itself.
            decoder = find_class(recipe["decoder"], nn.Module, "decoder", trusted=self.trusted)
            reads_codec = "codec" in inspect.signature(decoder).parameters
            sizes = {"codec": parts["codec"]} if reads_codec else {"vocabulary": len(parts["codec"])}
            shares = hasattr(decoder, "shares_encoder")
            sizes |= {"encoder": parts["encoder"]} if shares else {"spec": parts["encoder"].spec}
            parts["decoder"] = self.component(recipe["decoder"], nn.Module, "decoder", **sizes)
        if recipe.get("search"):
            parts["search"] = self.component(recipe["search"], Search, "search")
        predictor = self.component(model, Predictor, "model", task=task, **parts)
        predictor.recipe = {"task": task, "model": saved(model, predictor)}
        predictor.recipe |= {group: saved(recipe[group], part) for group, part in parts.items()}
        return predictor


def saved(settings: Mapping[str, Any], part: object) -> dict[str, Any]:
    """The settings that rebuild `part`, which was built from `settings`."""
    learnt = part.saved_settings() if hasattr(part, "saved_settings") else {}
    return {**settings, **learnt, **_offline(settings, type(part))}


def _offline(settings: Mapping[str, Any], kind: type) -> dict[str, Any]:
    """The changes that keep a part from fetching weights. A user's own `weights` stays, unless it names a file."""
    changes = {"pretrained": False} if "pretrained" in settings else {}
    weights = settings.get("weights")
    is_file = is_built_in(kind) or (isinstance(weights, str) and os.path.exists(weights))  # noqa: PTH110
    return {**changes, "weights": None} if weights is not None and is_file else changes
