"""Reads the claims of a caption or a report. Every rule acts only through the cues that its vocabulary lists."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, cast

from medcap.text.claims.layout import Layout
from medcap.text.claims.matching import Match, Matcher
from medcap.text.claims.parsed import SENTENCE_ENDS, Mention, Parsed, Status
from medcap.text.claims.predicates import with_predicates
from medcap.text.claims.scope import REACH, Scopes
from medcap.text.claims.sections import skipped_places
from medcap.text.claims.sites import Site, named_sites, site_of
from medcap.text.claims.vocabulary import CUES, FACETS, Vocabulary, load_vocabulary

PHRASE = "phrase"
"""The facet of a claim about one of a reader's own `phrases`."""
_OF_THE_EXAMINATION = ("modality", "plane", "region", "contrast", "panels")
"""The groups of phrases that count in any section."""
_PREDICATES = {
    "parts": ("parts", ""),
    "abnormal": ("states", "affirmed"),
    "normal": ("states", "negated"),
}


class Claim(NamedTuple):
    facet: str
    value: str
    status: Status = "affirmed"
    about: str = ""
    """For a side, the finding or region that it belongs to."""
    partial: bool = False
    """A denial of one kind or place only, such as "no other mass". It contradicts nothing."""
    start: int = 0
    end: int = 0
    """Where its words are in the text."""

    @property
    def unplaced(self) -> "Claim":
        """The same claim from any text."""
        return Claim(*self[:5])

    @property
    def label(self) -> str:
        """A few words for it, such as "no effusion" or "left (cyst)"."""
        status = {"affirmed": "", "negated": "no ", "uncertain": "possible "}[self.status]
        return status + self.value + (f" ({self.about})" if self.about else "")


class Reading(NamedTuple):
    claims: tuple[Claim, ...]
    panels: bool = False
    """Whether the text describes several pictures or times, so that claims which exclude each other can all hold."""
    all_clear: bool = False
    """Whether it calls anything normal, as "Unremarkable study" does, which makes no claim."""
    sites: tuple[tuple[Claim, Site], ...] = ()
    """If they were asked for, each mention of a finding or a phrase, with where it is said to be."""

    def affirmed(self, facet: str) -> set[str]:
        return {claim.value for claim in self.claims if claim.facet == facet and claim.status == "affirmed"}


class Reader:
    """Reads texts by one vocabulary.

    Args:
        vocabulary: None means the built-in one.
        phrases: Further words to read as a finding is read. They hide none of the vocabulary's terms.
    """

    def __init__(self, vocabulary: Vocabulary | None = None, phrases: Sequence[str] = ()) -> None:
        self.vocabulary = vocabulary or load_vocabulary()
        content, self._matcher = self.vocabulary.to_dict(), Matcher()
        for facet in FACETS:
            for value, entry in content[facet].items():
                for term in self.vocabulary.terms(facet, value):
                    self._matcher.add(term, facet, (value, "affirmed"))
                for term in entry.get("denials", ()):
                    self._matcher.add(term, facet, (value, "negated"))
                for key, (group, status) in _PREDICATES.items():
                    for term in entry.get(key, ()):
                        self._matcher.add(term, group, (value, status))
        for kind, cues in content["cues"].items():
            for cue in cues:
                self._matcher.add(cue, CUES[kind], (kind, ""))
        for group, ignored in content["ignore"].items():
            for phrase in ignored:
                self._matcher.add(phrase, group, None)
        self._kinds = {kind for kind, cues in content["cues"].items() if cues}
        self.layout = Layout(content["cues"])
        for phrase in phrases:
            self._matcher.add(phrase, f"{PHRASE} {phrase}", (phrase, "affirmed"))

    def read(self, text: str, *, sites: bool = False) -> Reading:
        """Each distinct claim, in the order of its first mention."""
        text, empty_boxes = self.layout.without_boxes(self.layout.without_markup(text))
        parsed = Parsed(text, self._matcher)
        unticked = {p for r in empty_boxes for p in range(parsed.place_at(r.start), parsed.place_at(r.stop))}
        if skipped := skipped_places(parsed, any_heading="skipped_word" in self._kinds):
            parsed.keep(m for m in parsed.matches if m.first not in skipped or m.group in _OF_THE_EXAMINATION)
        if parsed.of("parts"):
            parsed.keep(with_predicates(parsed))
        claims: dict[Claim, Claim] = {}
        mentions: list[tuple[Claim, Site]] = []
        named = named_sites(parsed, self.vocabulary) if sites and self.knows_sites else {}
        for match, claim in self._claims(parsed, unticked):
            start, end = parsed.span(match)
            claims.setdefault(claim, placed := claim._replace(start=start, end=end))
            if sites and claim.facet in ("finding", PHRASE):
                mentions.append((placed, site_of(parsed, match, named)))
        all_clear = any(match.first not in unticked for match in parsed.of("all_clear"))
        return Reading(tuple(claims.values()), _has_panels(parsed), all_clear, tuple(mentions))

    @property
    def knows_sites(self) -> bool:
        """Whether the vocabulary can tell a finding in the lungs from one elsewhere."""
        return "outside_lungs" in self._kinds

    def is_skipped_heading(self, name: str) -> bool:
        """Whether a section of this name says nothing of the images, as "Clinical history" does."""
        parsed = Parsed(name, self._matcher)
        whole = (
            match for match in parsed.of("headings") if match.after - match.first == len(parsed.words) - 1
        )
        return any(("skipped_heading", "") in match.meanings for match in whole)

    def implied(self, reading: Reading) -> frozenset[tuple[str, str, str]]:
        """Each claim as (facet, value, status), and the broader values that follow: lung gives chest too."""
        vocabulary = self.vocabulary
        return frozenset(
            (claim.facet, value, claim.status)
            for claim in reading.claims
            for value in vocabulary.lineage(claim.facet, claim.value)
            if value == claim.value or not (claim.status == "negated" or vocabulary.vague(claim.facet, value))
        )

    def _claims(self, parsed: Parsed, unticked: set[int]) -> Iterator[tuple[Match, Claim]]:
        scopes = Scopes(
            parsed,
            knows_lists="alternative" in self._kinds,
            knows_layout="line_tag" in self._kinds,
            knows_degrees="degree" in self._kinds,
        )

        def of_finding(match: Match, term_status: str) -> Mention:
            if (
                match.after - 1 in unticked
            ):  # An empty box denies a finding, and does not affirm a denied one.
                return "negated" if term_status == scopes.of_finding(match) == "affirmed" else "aside"
            if term_status != "affirmed":
                return cast(Status, term_status)
            return "aside" if self._is_label(parsed, match) else scopes.of_finding(match)

        for match in parsed.matches:
            facet = match.group.partition(" ")[0]
            for value, term_status in match.meanings if facet in (*FACETS, PHRASE) else ():
                status, about = cast(Mention, term_status), ""
                if facet in ("finding", PHRASE):
                    status = of_finding(match, term_status)
                elif facet == "side" and (owner := _owner(parsed, match)):
                    about, term_status = owner.meanings[0]
                    status = of_finding(owner, term_status) if owner.group == "finding" else status
                elif status == "affirmed":
                    status = scopes.of_other(match)
                if status != "aside":
                    partial = (
                        facet == "finding" and status == "negated" and scopes.is_partial(match, term_status)
                    )
                    yield match, Claim(facet, value, status, about, partial)

    def _is_label(self, parsed: Parsed, match: Match) -> bool:
        """Whether a finding only heads its own denial, as in "Pleural effusion: no effusion is seen"."""
        answer = parsed.covering.get(("answers", match.after + 1))
        if parsed.word(match.after) != ":" or answer is None or answer.meanings[0][0] != "answer_no":
            return False
        for place in range(answer.after, answer.after + REACH):
            if not parsed.word(place).isalnum() or parsed.breaks_before(place):
                break
            if (other := parsed.covering.get((match.group, place))) and parsed.word(other.after) != ":":
                (one, _), (two, _), lineage = match.meanings[0], other.meanings[0], self.vocabulary.lineage
                return one == two or one in lineage("finding", two) or two in lineage("finding", one)
        return False


def _owner(parsed: Parsed, side: Match) -> Match | None:
    """The finding that follows a side in its phrase, or else the one before it, or else the region after it."""
    region = None
    for place in range(side.after, side.after + 4):
        if not parsed.word(place).isalnum() or parsed.word(place) == "and" or parsed.cues(place):
            break
        if finding := parsed.covering.get(("finding", place)):
            return finding
        region = region or parsed.covering.get(("region", place))
    for place in range(side.first - 1, side.first - 2 - REACH, -1):
        if parsed.word(place) in SENTENCE_ENDS or "stop" in parsed.cues(place):
            break
        if finding := parsed.covering.get(("finding", place)):
            return finding
    return region


def _has_panels(parsed: Parsed) -> bool:
    """A panel cue, or two modalities or planes in a list, as in "axial and coronal"."""
    return any(
        match.group == "panels"
        or (
            match.group in ("modality", "plane", "contrast")
            and parsed.word(match.after) in ("and", ",")
            and (match.group, match.after + 1) in parsed.covering
        )
        or (match.group in ("plane", "contrast") and len(match.meanings) > 1)
        for match in parsed.matches
    )
