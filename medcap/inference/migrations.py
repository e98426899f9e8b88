"""Brings a checkpoint's header from the format of an earlier release to today's."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from medcap.data import PUBLIC_SOURCES
from medcap.inference.provenance import Cases, Provenance


def upgraded(header: Mapping[str, Any]) -> dict[str, Any]:
    """The header with today's keys. Its `format` stays, because resuming needs to know it."""
    about, recipe = dict(header["about"]), header["recipe"]
    if "provenance" not in about:
        about = _with_provenance(about)
    if "columns" not in about:
        about["columns"], about["task"] = _columns(about.pop("choices", {})), recipe["task"]
    return {**header, "about": about, "recipe": _with_columns(recipe)}


def _columns(choices: Mapping[str, list[str]]) -> list[dict[str, Any]]:
    """Convert the columns of formats 1 and 2, which had only choice columns, stored as their values by name."""
    return [{"kind": "choice", "name": name, "values": values} for name, values in choices.items()]


def _with_columns(recipe: Mapping[str, Any]) -> dict[str, Any]:
    model = dict(recipe["model"])
    if "choice_values" in model:
        model["columns"] = _columns(model.pop("choice_values") or {})
    if model["_target_"].startswith("medcap.") and "members" in model:
        model["members"] = list(map(_with_columns, model["members"]))
    return {**recipe, "model": model}


def _with_provenance(about: Mapping[str, Any]) -> dict[str, Any]:
    """Convert an old checkpoint's record of its training data into a `provenance`.

    Formats 1 and 2 kept digests of the training files in `seen`, and of each patient's one name in `groups`.
    """
    rest = dict(about)
    images, lines, source = (
        rest.pop("seen", ""),
        rest.pop("groups", "").splitlines(),
        rest["data"].get("_target_"),
    )
    named = [line for line in lines if line.startswith("v1 ")]
    public = source in PUBLIC_SOURCES or rest["synthetic"]
    provenance = Provenance(
        Cases(images, "\n".join(named)),
        images=len(images.split()),
        patients=max((line.count(" ") - 1 for line in named), default=0),
        runs=max(len(lines), 1),
        complete="unrecorded" not in lines,
        public=public,
        common_words=public,
    )
    return rest | {"provenance": asdict(provenance), "is_export": not (provenance.complete or source)}
