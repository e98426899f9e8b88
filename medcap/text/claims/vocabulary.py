"""The claim vocabulary: each facet's values, their words and relations, and the cues of negation and doubt."""

import copy
import math
from collections.abc import Mapping
from functools import cache
from graphlib import CycleError, TopologicalSorter
from importlib import resources
from pathlib import Path
from typing import Any

import yaml

from medcap.errors import MedcapError, suggest
from medcap.text.claims.matching import ANY_WORD, alternatives, spellings

VERSION = 1
MAX_BYTES = 1 << 20
MAX_ALTERNATIVES = 1_000
FACETS = ("modality", "plane", "region", "side", "contrast", "finding")
CUES = {
    **dict.fromkeys(
        ("negation", "negation_after", "negation_next", "doubt", "doubt_after", "doubt_next"), "cues"
    ),
    **dict.fromkeys(
        ("resolution", "hint", "aside", "aside_after", "request", "relative", "stop", "stop_forward"), "cues"
    ),
    **dict.fromkeys(("answer_yes", "answer_no", "answer_doubt", "answer_unknown"), "answers"),
    **dict.fromkeys(("findings_heading", "heading", "skipped_heading"), "headings"),
    **dict.fromkeys(("negation_list", "doubt_list", "aside_list"), "leads"),
    **dict.fromkeys(("in_lungs", "outside_lungs"), "sites"),
    **dict.fromkeys(("degree", "deniable_degree"), "degrees"),
    **{kind: kind for kind in ("skipped_word", "doubt_opening", "line_tag", "tick", "overlying")},
    **{kind: kind for kind in ("filler", "place", "panels", "verb", "alternative", "all_clear")},
}
"""Each kind of cue, with its group. Within a group, only the longest phrase at a place counts."""
_LISTS = ("terms", "denials", "is", "overlaps")
_FINDING_LISTS = (*_LISTS, "parts", "abnormal", "normal")


class Vocabulary:
    """A checked vocabulary. `content` is the mapping that a vocabulary file holds, and `source` names it in errors."""

    def __init__(self, content: Mapping[str, Any], source: str = "The claim vocabulary") -> None:
        self._source = source
        content = self._mapping(content, "the file", ("version", "extends", *FACETS, "cues", "ignore"))
        if str(content.get("version")) != str(VERSION):
            raise self._error(f"its version is {content.get('version')}", f"Write `version: {VERSION}`.")
        if content.get("extends", "default") != "default":
            raise self._error("only the built-in vocabulary can be extended", "Write `extends: default`.")
        self._content: dict[str, Any] = (
            load_vocabulary().to_dict()
            if "extends" in content
            else {"version": VERSION, **{section: {} for section in (*FACETS, "cues", "ignore")}}
        )
        for facet in FACETS:
            added = self._mapping(content.get(facet), facet).items()
            self._stop_ignoring(
                facet, [term for value, entry in added for term in self._add(facet, value, entry)]
            )
        for section, keys in (("cues", tuple(CUES)), ("ignore", (*FACETS, "cues"))):
            for key, phrases in self._mapping(content.get(section), section, keys).items():
                self._content[section].setdefault(key, []).extend(self._phrases(phrases, f"{section}.{key}"))
        if not any(self._content[facet] for facet in FACETS):
            raise self._error("it has no values", "Add some, or write `extends: default`.")
        self._lineages: dict[tuple[str, str], frozenset[str]] = {}
        for facet in FACETS:
            self._relate(facet)

    def _error(self, fault: str, remedy: str) -> MedcapError:
        return MedcapError(f"{self._source}: {fault}. {remedy}")

    def _mapping(self, given: Any, where: str, keys: tuple[str, ...] | None = None) -> Mapping[str, Any]:
        if not isinstance(given := given or {}, Mapping):
            raise self._error(f"{where} is not a mapping", "Write it as lines of `name: value`.")
        for key in given:
            if keys and key not in keys:
                raise self._error(f"{where} has the unknown key '{key}'", suggest(str(key), keys))
        return given

    def _phrases(self, given: Any, where: str) -> list[str]:
        items = given.split(",") if isinstance(given, str) else given
        if not isinstance(items, list) or not all(isinstance(item, str) for item in items):
            raise self._error(f"{where} is not a list of phrases", "Separate them by commas.")
        phrases = [item.strip() for item in items if item.strip()]
        for phrase in phrases:
            if math.prod(part.count("|") + 1 for part in phrase.split()) > MAX_ALTERNATIVES:
                raise self._error(f"'{phrase}' stands for over {MAX_ALTERNATIVES:,} phrases", "Split it.")
            if not all(words and words[0] != ANY_WORD for words in spellings(phrase)):
                raise self._error(
                    f"'{phrase}' in {where} does not start with a word", "Correct or remove it."
                )
        return phrases

    def _add(self, facet: str, value: str, entry: Any) -> list[str]:
        """Add a value, or add to it. Returns its new terms."""
        where, known = f"{facet}.{value}", self.terms(facet, value) if value in self._content[facet] else []
        entry = {"terms": entry} if isinstance(entry, str | list) else entry
        stored_entry = self._content[facet].setdefault(value, {})
        lists = _FINDING_LISTS if facet == "finding" else _LISTS
        for key, given in self._mapping(entry, where, (*lists, "say", "vague")).items():
            if key in lists:
                stored_entry.setdefault(key, []).extend(self._phrases(given, f"{where}.{key}"))
            elif key == "say" and isinstance(given, str) and given.strip():
                stored_entry[key] = given
            elif key == "vague" and str(given).lower() in ("true", "false"):
                stored_entry[key] = str(given).lower() == "true"
            else:
                raise self._error(
                    f"{where}.{key} is {given!r}", "`say` takes words, and `vague` true or false."
                )
        return self._phrases([term for term in self.terms(facet, value) if term not in known], where)

    def _stop_ignoring(self, facet: str, terms: list[str]) -> None:
        """A file's own term counts, even where the vocabulary that it extends ignores those words."""
        if terms and (ignored := self._content["ignore"].get(facet)):
            term_words = {words for term in terms for words in spellings(term)}
            ignored[:] = [
                one
                for phrase in ignored
                for one in alternatives(phrase)
                if term_words.isdisjoint(spellings(one))
            ]

    def _relate(self, facet: str) -> None:
        entries = self._content[facet]
        for value, entry in entries.items():
            for other in (*entry.get("is", ()), *entry.get("overlaps", ())):
                if other not in entries:
                    fault = f"{facet}.{value} names '{other}', which is no {facet}"
                    raise self._error(fault, suggest(other, entries))
        parents = {value: entry.get("is", ()) for value, entry in entries.items()}
        try:
            for value in TopologicalSorter(parents).static_order():
                broader = (self._lineages[facet, parent] for parent in parents[value])
                self._lineages[facet, value] = frozenset([value]).union(*broader)
        except CycleError as error:
            fault = f"{facet}.{error.args[1][0]} is a kind of itself"
            raise self._error(fault, "Remove one `is` of the circle.") from None

    def to_dict(self) -> dict[str, Any]:
        """The whole vocabulary as plain values, from which `Vocabulary` builds it again."""
        return copy.deepcopy(self._content)

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, Vocabulary) and self._content == other._content)

    def __hash__(self) -> int:
        return len(self._lineages)

    def values(self, facet: str) -> list[str]:
        return list(self._content[facet])

    def has(self, facet: str, value: str) -> bool:
        return (facet, value) in self._lineages

    def say(self, facet: str, value: str) -> str:
        """The words for this value in a sentence."""
        return str(self._content[facet][value].get("say", value))

    def terms(self, facet: str, value: str) -> list[str]:
        """The phrases that affirm it, among them what is said for it."""
        said = self.say(facet, value).removeprefix("a ").removeprefix("an ")
        return [said, *self._content[facet][value].get("terms", ())]

    def vague(self, facet: str, value: str) -> bool:
        """Whether the value says too little to earn credit when a narrower one implies it."""
        return bool(self._content[facet][value].get("vague"))

    def lineage(self, facet: str, value: str) -> frozenset[str]:
        """The value and all that it is a kind or a part of."""
        return self._lineages[facet, value]

    def compatible(self, facet: str, first: str, second: str) -> bool:
        """Whether both can be true of one picture: they share a broader value, or are listed as overlapping."""
        one, other = self.lineage(facet, first), self.lineage(facet, second)
        return not one.isdisjoint(other) or any(
            not theirs.isdisjoint(self._content[facet][value].get("overlaps", ()))
            for ours, theirs in ((one, other), (other, one))
            for value in ours
        )


class _Loader(yaml.BaseLoader):
    """Keeps every scalar as text, since `no` is a word here, and refuses a key that would replace another."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        mapping, seen = super().construct_mapping(node, deep), set()
        for key, _ in node.value:
            if key.value in seen:
                raise yaml.YAMLError(f"line {key.start_mark.line + 1} repeats '{key.value}'. Join the two.")
            seen.add(key.value)
        return mapping


def _parse(text: str, source: str) -> Vocabulary:
    try:
        return Vocabulary(yaml.load(text, _Loader), source)
    except (yaml.YAMLError, RecursionError) as error:
        raise MedcapError(f"{source} is not valid YAML: {' '.join(str(error).split())}") from error


@cache
def _built_in() -> Vocabulary:
    text = resources.files(__package__).joinpath("vocabulary.yaml").read_text(encoding="utf-8")
    return _parse(text, "The built-in claim vocabulary")


def load_vocabulary(path: str | Path | None = None) -> Vocabulary:
    """The vocabulary in a YAML file, or the built-in one."""
    if path is None:
        return _built_in()
    try:
        with Path(path).expanduser().open("rb") as file:
            if len(content := file.read(MAX_BYTES + 1)) > MAX_BYTES:
                raise MedcapError(f"The claim vocabulary {path} is over 1 MiB. Give a shorter YAML file.")
        return _parse(content.decode("utf-8-sig"), str(path))
    except (OSError, UnicodeError) as error:
        raise MedcapError(
            f"Cannot read the claim vocabulary {path}: {error}. Give a YAML file in UTF-8 as claim_vocabulary=."
        ) from error
