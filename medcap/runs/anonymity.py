"""Takes paths and ids out of a trained model, and says what it still keeps of its training data."""

import os
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path, PurePath
from typing import Any

from huggingface_hub import try_to_load_from_cache

from medcap.cli.overrides import is_path_key
from medcap.components import is_built_in
from medcap.config.hydra_calls import CONFIG_DIR
from medcap.config.privacy import WITHHELD, without_private_text
from medcap.contracts import VIEW_KEYS, Identifier
from medcap.errors import MedcapError, listing
from medcap.formats.hub_names import is_hub_name
from medcap.inference import Predictor, PriorPredictor
from medcap.inference.builder import PARTS
from medcap.inference.caption_stack import CaptionStack
from medcap.inference.checkpoint import CheckpointMeta
from medcap.inference.memory import Memory
from medcap.inference.provenance import Provenance
from medcap.scoring import ScoreRules
from medcap.scoring.blind import WORD_LISTS
from medcap.text import SubwordCodec, WordCodec

SHORTEST_ID = 6
"""A shorter id, or one with no digit, cannot be told from a word or a number in a caption."""
_LEARNT = ("tokens", "tokenizer", "columns", "members")


@dataclass(frozen=True)
class Kept:
    """What a model keeps of its training data, in sentences for the card and the terminal."""

    features: list[str]
    captions: list[str]

    @classmethod
    def by(cls, predictor: Predictor) -> "Kept":
        features, captions = [], []
        for part in predictor.modules():
            if isinstance(part, Memory):
                cases = f"{len(part):,} training cases, numbered in place of their ids"
                if not part.target.is_labels:
                    captions.append(
                        f"It keeps the captions, word for word, and the image features of {cases}."
                    )
                else:
                    features.append(f"It keeps the image features and the labels of {cases}.")
            elif isinstance(part, CaptionStack) and len(part):
                features.append(
                    f"It keeps the text features, and not the words, of {len(part):,} training captions."
                )
            elif isinstance(part, PriorPredictor) and isinstance(part.answer, str):
                captions.append("Its one answer may be a training caption, word for word.")
            elif isinstance(part, Predictor) and part.holds_training_data and not is_built_in(type(part)):
                notes = features if part.targets.main.is_labels else captions
                notes.append(
                    f"A part from outside medcap keeps training data, which may include {part.task}."
                )
        if predictor.familiarity:
            features.append(
                f"It keeps the image features of {len(predictor.familiarity.vectors):,} training cases, "
                "with no labels, to flag unfamiliar images."
            )
        return cls(list(dict.fromkeys(features)), list(dict.fromkeys(captions)))


def rare_words_kept(predictor: Predictor, provenance: Provenance) -> list[str]:
    """A sentence for `Kept.captions`, if its vocabulary may hold a word of one patient's."""
    codecs = (getattr(part, "codec", None) for part in predictor.modules())
    if provenance.common_words or not any(isinstance(codec, WordCodec | SubwordCodec) for codec in codecs):
        return []
    return [
        "Its words were not counted by patient, so its vocabulary may hold a word of one patient's, such as a name. "
        "A new run with a patient for every row, and the default codec.min_count, has none."
    ]


def forget_ids(predictor: Predictor) -> set[str]:
    """Call each part's `forget_ids`, and return the ids that the model held."""
    ids = {name for part in predictor.modules() if isinstance(part, Memory) for name in part.ids}
    for part in predictor.modules():
        if getattr(part, "holds_training_data", False) and not any(
            hasattr(module, "forget_ids") for module in part.modules()
        ):
            raise MedcapError(
                f"{type(part).__name__} holds training data, and medcap cannot tell which of it are ids. "
                "Give the class a forget_ids() method that drops them."
            )
        if callable(forget := getattr(part, "forget_ids", None)):
            forget()
    return ids


def anonymous_meta(about: CheckpointMeta, *, captions: bool) -> CheckpointMeta:
    """A copy of a checkpoint's metadata that is fit to share.

    It lacks the data's settings, and the digests by which a guessed image or patient could be confirmed.
    """
    is_public = about.bertscore_model == ScoreRules.bertscore_model or is_public_name(about.bertscore_model)
    return replace(
        about,
        data={key: about.data.get(key) for key in VIEW_KEYS},
        provenance=about.provenance.anonymous(),
        seen_validation=[],
        is_export=True,
        blind={
            score: answer
            for score, answer in about.blind.items()
            if captions
            or not answer
            or (score in WORD_LISTS and about.provenance.common_words)
            or about.columns
            or not isinstance(answer, str)
        },
        scores=[score for score in about.scores if is_public or score != "bertscore"],
        bertscore_model=about.bertscore_model if is_public else ScoreRules.bertscore_model,
    )


def is_public_name(name: str) -> bool:
    """Whether a preset or the hub's cache has a model of this name. A relative path can look just like one."""
    name = name.removeprefix("hf-hub:").removeprefix("hf_hub:")
    if not is_hub_name(name) or os.path.lexists(name.partition("/")[0]):
        return False
    preset = re.compile(rf"name: (hf-hub:)?{re.escape(name)}\s")
    return any(preset.search(path.read_text(encoding="utf-8")) for path in CONFIG_DIR.rglob("*.yaml")) or any(
        isinstance(try_to_load_from_cache(name, file), str)
        for file in ("config.json", "open_clip_config.json")
    )


def anonymous_recipe(recipe: Mapping[str, Any]) -> dict[str, Any]:
    parts = {group: _anonymous_part(group, recipe[group]) for group in ("model", *PARTS) if recipe.get(group)}
    return {**recipe, **parts}


def _anonymous_part(group: str, settings: Mapping[str, Any]) -> dict[str, Any]:
    part, is_own = dict(settings), settings["_target_"].startswith("medcap.")
    if is_own and "members" in part:
        part["members"] = list(map(anonymous_recipe, part["members"]))
    if str(part.get("revision")).startswith("sha256:"):  # A base model in a folder, known by its digest.
        part["name"] = PurePath(f"base-{part['revision'].partition(':')[2][:8]}")
    elif "name" in part and (part.get("config") or part.get("tokenizer")):  # These make `name` idle.
        part["name"] = part["name"] if is_public_name(part["name"]) else WITHHELD
        part |= {"config": without_private_text(part["config"])} if "config" in part else {}
    for key, value in part.items():
        if value and key not in _LEARNT and _has_path(value, f"{group}.{key}"):
            raise MedcapError(
                f"{group}.{key} holds a path, which an export must not. Train without it, or give that part a "
                "saved_settings() method that returns what it read in place of the path."
            )
    return part


def _has_path(value: Any, key: str) -> bool:
    """Whether a setting holds a file path. A relative one is known only by its key, and a token like "." is none."""
    is_named = isinstance(value, str) and is_path_key(key)
    return is_named or any(
        re.search(r"[\\/]\w", text) and without_private_text(text) != text for text in _texts(value)
    )


def refuse_leaks(content: Any, places: Collection[Path], ids: Collection[str], about: CheckpointMeta) -> None:
    """The last guard, for what captions, labels and outside parts spell out. `about` knows the training patients."""
    text = "\n".join(set(_texts(content)))
    for place in map(str, places):
        if len(Path(place).parts) > 1 and re.search(rf"(?<![\w.]){re.escape(place)}(?!\w)", text):
            raise MedcapError(
                f"This model's text or settings hold the path {place}, which an export must not. "
                "Take it out of the data or the settings, and train again."
            )
    words = {word for pattern in (r"[^\W_]+", r"\w+", r"\w[\w.-]*\w") for word in re.findall(pattern, text)}
    words = {word for word in words if len(word) >= SHORTEST_ID and re.search(r"\d", word)}
    known = set(map(str.casefold, ids))
    cases = about.provenance.trained | about.provenance.tuned
    patients = {
        identifier.name
        for identifier in cases.known(Identifier(kind, w) for w in words for kind in ("table", "study"))
    }
    if found := patients | {word for word in words if word.casefold() in known}:
        raise MedcapError(
            f"This model's captions, labels or settings spell out ids of its images or patients: "
            f"{listing(sorted(found), 5)}. Take them out of the data, and train again."
        )


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str | bytes):
        yield os.fsdecode(value)
    elif isinstance(value, Mapping):
        # A pretrained tokenizer is full of numbers, and has learnt nothing from the data.
        yield from _texts([pair for pair in value.items() if pair[0] != "tokenizer"])
    elif isinstance(value, list | tuple | set):
        for item in value:
            yield from _texts(item)
