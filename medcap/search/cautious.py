"""Captions that state only what the model is sure of, or else describe the picture and name no finding."""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import islice, product
from typing import NamedTuple

from medcap.contracts import Truth
from medcap.search.composing import CHOICES, WITNESSES, Composer
from medcap.search.drafts import Draft, DraftScorer
from medcap.text.phrases import ARTICLES, SIDES, VERB, VERBS, Phrase, PhraseBook, Role, as_sentence
from medcap.text.statements import StatementReader, sentences, words_of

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


class CautiousWriter:
    """Writes the sure statements in a composed sentence or a stock caption. With none, it describes the picture.

    Args:
        truths: Each training record's captions. Their order does not affect the result.
        reader: Finds the statements that a text makes.
        width: The number of sentences in a beam.
        fluency: As in `Composer`.
        accents: Whether ROUGE keeps a word with an accent whole.
    """

    def __init__(
        self, truths: Sequence[Truth], reader: StatementReader, width: int, fluency: float, *, accents: bool
    ) -> None:
        self._truths, self._reader = sorted(map(tuple, truths)), reader
        book = PhraseBook(self._truths, accents=accents)
        findings = {
            kind.head
            for kind in book.wordings
            if kind.role is Role.FINDING and reader.affirmed(kind.head, "finding")
        }
        self._composer = Composer(book, width, fluency, endings=findings)
        self._describer = Describer(book, reader, width)

    def __call__(
        self,
        scorer: DraftScorer,
        neighbours: Sequence[Truth],
        sure: frozenset[str],
        likely: Callable[[str], bool],
    ) -> str | None:
        """Write one image's caption.

        Args:
            scorer: The image's scorer.
            neighbours: The captions of its nearest training records.
            sure: The statements that the caption may make.
            likely: A further test that each phrase must pass.

        Returns:
            The caption, or None if nothing can be said.
        """
        rows = [bisect_left(self._truths, tuple(truth)) for truth in neighbours]
        reader = self._reader

        def is_sure(text: str) -> bool:
            return reader.read(text) <= sure and likely(text)

        def is_usable(phrase: str) -> bool:
            return (
                phrase.lower() in VERBS
                or reader.is_neutral(phrase)
                or reader.read(f"{VERB} {phrase}") <= sure
            ) and likely(phrase)

        def best(options: Sequence[str]) -> str | None:
            stating = sorted(text for text in options if reader.read(text) and is_sure(text))
            return max(stating, key=lambda text: scorer.score(Draft(tail=text)), default=None)

        if sure:
            quoted = Counter(_only(text, is_sure) for truth in neighbours for text in truth)
            stock = [text for text, count in quoted.items() if count >= WITNESSES]
            sentence = self._composer(scorer, rows, is_usable, is_sure)
            if stated := best([*stock, sentence] if sentence else stock) or best(list(quoted)):
                return stated
        return self._describer(scorer, rows, likely)


def _only(caption: str, allowed: Callable[[str], bool]) -> str:
    """The caption without its sentences that are not allowed."""
    parts = sentences(caption)
    kept = list(filter(allowed, parts))
    return caption if kept == parts else " ".join(kept)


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
    """Writes a sentence that names only the kind of picture and its anatomy, by filling a few fixed templates.

    Args:
        book: The training captions' phrases, of which the neutral ones fill the templates.
        reader: Finds the statements that a text makes.
        width: The number of sentences in the beam.
    """

    def __init__(self, book: PhraseBook, reader: StatementReader, width: int) -> None:
        self.book, self.reader, self.width = book, reader, width
        uses = {use for phrases in book.wordings.values() for phrase in phrases for use in self._uses(phrase)}
        uses |= {("contrast", "contrast"), *(("plane", text) for text in _PLANES)}
        fillers = (self._filler(*use) for use in sorted(uses) if not reader.affirmed(use[1], "finding"))
        # Anatomy that the claim vocabulary cannot place, such as "the joint", could not be checked.
        self._fillers = [
            filler for filler in fillers if filler.regions or filler.slot not in ("area", "part")
        ]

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
            is_limb = any(
                "limb" in ancestor for region in filler.regions for ancestor in lineage("region", region)
            )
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

    def __call__(
        self, scorer: DraftScorer, neighbours: Sequence[int], allowed: Callable[[str], bool]
    ) -> str | None:
        """Describe one image.

        Args:
            scorer: The image's scorer.
            neighbours: The rows in the book of the records that must support each word.
            allowed: Whether a phrase may be used.

        Returns:
            The sentence with the best expected ROUGE-1, or None if the neighbours name no kind of picture.
        """
        said = Counter(word for row in neighbours for word in self.book.words[row])

        def heuristic(words: Sequence[str]) -> float:
            return scorer.heuristic(scorer.add(Draft(), words))

        cost = -heuristic([""])

        def is_supported(filler: _Filler) -> bool:
            if filler.slot in ("contrast", "plane"):
                # The word must earn its own place, or "with" and "in the" would carry it into every sentence.
                return heuristic(filler.words[:1]) > 0
            if filler.slot == "part" and heuristic(filler.words[-1:]) + cost < LEAST_PART_VALUE * cost:
                return False
            return all(said[word] >= WITNESSES for word in filler.words if word not in ARTICLES)

        pool = [filler for filler in self._fillers if is_supported(filler) and allowed(filler.text)]
        pool.sort(key=lambda filler: -heuristic(filler.words))
        for forms in (_FORMS, _FORMS_WITHOUT_ANATOMY):
            if finished := [sentence for form in forms for sentence in self._fill(form, pool, scorer)]:
                best = max(finished, key=lambda sentence: scorer.score(sentence.draft))
                return as_sentence(best.pieces).replace(" ,", ",")
        return None

    def _fill(self, form: str, pool: Sequence[_Filler], scorer: DraftScorer) -> list[_Sentence]:
        beam = [_Sentence()]
        for piece in form.split("|"):
            grown = [
                sentence
                for short in beam
                for sentence in islice(self._grow(short, piece, pool, scorer), CHOICES)
            ]
            options = [*beam, *grown] if piece.endswith("?") else grown
            beam = sorted(options, key=lambda sentence: -scorer.heuristic(sentence.draft))[: self.width]
        return beam

    def _grow(
        self, sentence: _Sentence, piece: str, pool: Sequence[_Filler], scorer: DraftScorer
    ) -> Iterator[_Sentence]:
        slot = next(iter(_SLOT.findall(piece)), "")
        if "view" in piece and "view" in sentence.draft.words:
            return
        for filler in pool if slot else [_Filler("", "", ())]:
            if filler.slot == slot and all(self._may_follow(earlier, filler) for earlier in sentence.fillers):
                text = piece.removesuffix("?").format_map({slot: filler.text})
                draft = scorer.add(sentence.draft, self.book.split(text))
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
