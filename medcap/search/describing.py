"""A beam search for the best sentence that names no finding: only the picture, and the anatomy that it shows."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import islice, product
from typing import NamedTuple

from medcap.search.composing import CHOICES, WITNESSES
from medcap.search.drafts import Draft, Judge
from medcap.text.phrases import ARTICLES, SIDES, Phrase, PhraseBook, Role, as_sentence
from medcap.text.statements import StatementReader, words_of

# Bars separate a form's pieces. Each has at most one slot, and is optional if it ends in "?". No form puts one part
# in another, since that can describe a finding: "the stomach in the chest".
_FORMS = (
    "{picture}|of the {area}|with {contrast}?|in the {plane}?",
    "{picture}|of the {area}?|with {contrast}?|{verb}|the {part}|and {part}?|in the {plane}?",
    "{picture}|of the {area}|with {contrast}?|{verb}|the anatomy in and around the {part}",
    "{picture}|in the {plane}?|{verb}|a view of the {area}|with the {part}|and {part}",
    "{picture}|with {contrast}?|{verb}|a view of the anatomy in and around the {area}",
    "{picture}|of the patient|with {contrast}?|{verb}|the anatomy in and around the {area}",
    "{picture}|of the patient|with {contrast}?|{verb}|the anatomy in and around the {part}",
)
_FORMS_WITHOUT_ANATOMY = (
    "{picture}|with {contrast}?|in the {plane}?",
    "{picture}|of the patient|with {contrast}?|{verb}|the anatomy in the {plane}",
    "{picture}|with {contrast}?|{verb}|the anatomy in the region of interest",
)
_PLANES = (
    *(f"{name} plane" for name in ("axial", "transverse", "coronal", "sagittal")),
    *(f"{name} view" for name in ("frontal", "anteroposterior", "lateral")),
)
LEAST_PART_VALUE = 0.2
"""The least that a part's noun must earn, as a share of what one more word costs. It keeps out far-fetched parts."""
_SLOT = re.compile(r"\{(\w+)\}")
# A vowel, or a letter that is spelt out with one: "an MRI scan", "an x-ray".
_VOWEL_SOUND = re.compile(r"[AEFHILMNORSX](?:[A-Z]{0,2}|[B-DF-HJ-NP-TV-Z]+)\b|x\b|(?!U[A-Z])(?i:[aeiou])")


class _Filler(NamedTuple):
    """What can stand in a slot."""

    slot: str
    text: str
    words: tuple[str, ...]
    """As ROUGE counts them."""
    stems: frozenset[str] = frozenset()
    """The words that the rest of its sentence may not repeat."""
    regions: frozenset[str] = frozenset()
    is_whole: bool = False
    """Whether it is all of its region, as the heart is and the mitral valve is not."""


class _Sentence(NamedTuple):
    pieces: tuple[str, ...] = ()
    fillers: tuple[_Filler, ...] = ()
    draft: Draft = Draft()


class Describer:
    """Fills a few fixed forms with a book's neutral phrases, for the best expected ROUGE-1."""

    def __init__(self, book: PhraseBook, reader: StatementReader, width: int) -> None:
        self.book, self.reader, self.width = book, reader, width
        uses = {use for own in book.wordings.values() for phrase in own for use in self._uses(phrase)}
        uses |= {("contrast", "contrast"), *(("plane", text) for text in _PLANES)}
        fillers = (self._filler(*use) for use in sorted(uses) if not reader.affirmed(use[1], "finding"))
        # Anatomy that the claim vocabulary cannot place, such as "the joint", could not be checked.
        self._fillers = [own for own in fillers if own.regions or own.slot not in ("area", "part")]

    def _uses(self, phrase: Phrase) -> Iterator[tuple[str, str]]:
        """The slots that a phrase can fill, each with its wording there."""
        neutral, role = self.reader.neutral, phrase.kind.role
        spelt = phrase.text.split()[bool(phrase.kind.preposition) :]
        noun = " ".join(spelt[spelt[0].lower() in ARTICLES :])
        *before, last = words_of(noun) or [""]
        anatomy, imaging = neutral.area | neutral.part, neutral.picture | neutral.method
        if role is Role.VERB:
            yield "verb", noun
        elif last in anatomy and (anatomy | neutral.position).issuperset(before):
            filler, lineage = self._filler("area", noun), self.reader.vocabulary.lineage
            is_limb = any("limb" in own for region in filler.regions for own in lineage("region", region))
            if (last in neutral.area or filler.is_whole) and (is_limb or SIDES.isdisjoint(before)):
                yield "area", noun
            if last in neutral.part:
                yield "part", noun
        elif role is Role.OPENING and last in imaging and neutral.grammar.isdisjoint(before):
            names_modality = noun == "image" or self.reader.affirmed(noun, "modality")
            if names_modality and self.reader.is_neutral(noun):
                is_one = last in neutral.picture and not noun.endswith("s")
                yield "picture", f"{'an' if _VOWEL_SOUND.match(noun) else 'a'} {noun}" if is_one else noun

    def _filler(self, slot: str, text: str) -> _Filler:
        words, regions = words_of(text), frozenset(self.reader.affirmed(text, "region"))
        stems = set(words) - ARTICLES | (SIDES if SIDES.intersection(words) else set())
        stems |= {"plane"} if self.reader.affirmed(text, "plane") else set()
        is_whole = any(words_of(region)[-1] in words[-1:] for region in regions)
        return _Filler(slot, text, tuple(self.book.split(text)), frozenset(stems), regions, is_whole)

    def __call__(self, judge: Judge, neighbours: Sequence[int], allowed: Callable[[str], bool]) -> str | None:
        """A sentence of `allowed` phrases that these records of the book support, or None if they name no picture."""
        said = Counter(word for row in neighbours for word in self.book.words[row])

        def promise(words: Sequence[str]) -> float:
            return judge.promise(judge.add(Draft(), words))

        cost = -promise([""])

        def is_supported(filler: _Filler) -> bool:
            if filler.slot in ("contrast", "plane"):
                # The word must earn its own place, or "with" and "in the" would carry it into every sentence.
                return promise(filler.words[:1]) > 0
            if filler.slot == "part" and promise(filler.words[-1:]) + cost < LEAST_PART_VALUE * cost:
                return False
            return all(said[word] >= WITNESSES for word in filler.words if word not in ARTICLES)

        pool = [filler for filler in self._fillers if is_supported(filler) and allowed(filler.text)]
        pool.sort(key=lambda filler: -promise(filler.words))
        for forms in (_FORMS, _FORMS_WITHOUT_ANATOMY):
            if finished := [sentence for form in forms for sentence in self._fill(form, pool, judge)]:
                best = max(finished, key=lambda own: judge.score(own.draft))
                return as_sentence(best.pieces).replace(" ,", ",")
        return None

    def _fill(self, form: str, pool: Sequence[_Filler], judge: Judge) -> list[_Sentence]:
        beam = [_Sentence()]
        for piece in form.split("|"):
            grown = [own for short in beam for own in islice(self._grow(short, piece, pool, judge), CHOICES)]
            options = [*beam, *grown] if piece.endswith("?") else grown
            beam = sorted(options, key=lambda own: -judge.promise(own.draft))[: self.width]
        return beam

    def _grow(
        self, sentence: _Sentence, piece: str, pool: Sequence[_Filler], judge: Judge
    ) -> Iterator[_Sentence]:
        slot = next(iter(_SLOT.findall(piece)), "")
        if "view" in piece and "view" in sentence.draft.words:
            return
        for filler in pool if slot else [_Filler("", "", ())]:
            if filler.slot == slot and all(self._may_follow(own, filler) for own in sentence.fillers):
                text = piece.removesuffix("?").format_map({slot: filler.text})
                draft = judge.add(sentence.draft, self.book.split(text))
                yield _Sentence((*sentence.pieces, text), (*sentence.fillers, filler), draft)

    def _may_follow(self, earlier: _Filler, later: _Filler) -> bool:
        """Whether the later one says something new, and its anatomy lies within the earlier one's or beside it."""
        if earlier.stems & later.stems:
            return False
        if (earlier.slot, later.slot) == ("picture", "contrast"):
            return not self.reader.affirmed(earlier.text, "modality").isdisjoint(("CT", "MRI"))
        if (earlier.slot, later.slot) == ("picture", "area"):
            return not earlier.regions
        vocabulary = self.reader.vocabulary
        for first, second in product(earlier.regions, later.regions):
            if first == second:
                fits = later.slot == "part" and not later.is_whole
                fits &= not (earlier.slot == "part" and earlier.is_whole)
            elif earlier.slot == "part":
                fits = vocabulary.compatible("region", first, second)
            else:
                fits = first in vocabulary.lineage("region", second)
            if not fits:
                return False
        return True
