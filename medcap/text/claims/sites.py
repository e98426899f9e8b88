"""Tells whether a finding is said to be in the lungs or elsewhere, as "bone marrow oedema" and "LIVER: mass" are."""

from collections.abc import Iterator
from typing import Literal, TypeAlias

from medcap.text.claims.matching import Match
from medcap.text.claims.parsed import SENTENCE_ENDS, Parsed
from medcap.text.claims.vocabulary import Vocabulary

Site: TypeAlias = Literal["lungs", "elsewhere", ""]
_REACH = 8
_FURTHEST_HEADING = 60


def named_sites(parsed: Parsed, vocabulary: Vocabulary) -> dict[int, Site]:
    """The site that the word at each place names. The chest and the spine name none."""
    named: dict[int, Site] = {}
    for match in (*parsed.of("region"), *parsed.of("sites")):
        value = match.meanings[0][0]
        within = vocabulary.lineage("region", value) if match.group == "region" else {value}
        if not within.isdisjoint(("lung", "in_lungs")):
            named |= dict.fromkeys(range(match.first, match.after), "lungs")
        elif within.isdisjoint(("chest", "spine")):
            named |= dict.fromkeys(range(match.first, match.after), "elsewhere")
    return named


def site_of(parsed: Parsed, finding: Match, named: dict[int, Site]) -> Site:
    """The site of the nearest words that name one. The lungs win in "hepatic and pulmonary nodules"."""
    if "elsewhere" not in named.values():  # The usual chest report, which needs no search.
        return "lungs" if named else ""
    for places in _phrases(parsed, finding):
        if sites := {named[place] for place in places if place in named}:
            return "lungs" if "lungs" in sites else "elsewhere"
    return ""


def _phrases(parsed: Parsed, finding: Match) -> Iterator[list[int]]:
    """Where to look, in order: the finding with the words before it, those after it, its subject, its heading."""

    def run(start: int, step: int, stops: tuple[str, ...] = ()) -> list[int]:
        places: list[int] = []
        for place in range(start, start + step * _REACH, step):
            word = parsed.word(place)
            if word in SENTENCE_ENDS or word in (",", *stops) or ("finding", place) in parsed.covering:
                break
            if "stop" in parsed.cues(place) or ("overlying", place) in parsed.covering:
                break
            if step > 0 and ("modality", place) in parsed.covering:  # "A nodule seen on CT of the abdomen".
                break
            places.append(place)
        return places

    before = run(finding.first - 1, -1)
    near = next((n for n, p in enumerate(before) if parsed.cues(p) or ("verb", p) in parsed.covering), _REACH)
    own, after = [*range(finding.first, finding.after), *before[:near]], run(finding.after, 1, ("and", "or"))
    yield own
    yield after
    yield before
    opening = finding.first - 1 - len(before)
    if "stop" in parsed.cues(opening) and parsed.word(opening) != "with":  # "The liver shows a mass".
        yield run(opening - 1, -1)
    if ":" not in parsed.words[max(finding.first - _FURTHEST_HEADING, 0) : finding.first]:
        return
    for place in range(finding.first - 1, max(finding.first - _FURTHEST_HEADING, -1), -1):
        if parsed.word(place) == ":":
            heading = run(place - 1, -1)
            regions = (
                parsed.covering.get(("region", p)) for p in heading if ("sites", p) not in parsed.covering
            )
            if not any(
                region and region.meanings[0][0] == "chest" for region in regions
            ):  # "Chest and abdomen:".
                yield heading
            return
        if parsed.breaks_before(place + 1) and parsed.word(place - parsed.is_line_break(place)) != ":":
            return
