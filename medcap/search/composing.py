"""A beam search over phrases, for the sentence with the highest expected ROUGE-1."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from medcap.search.drafts import Draft, DraftScorer
from medcap.text.phrases import (
    ARTICLES,
    END,
    PREPOSITIONS,
    SIDES,
    VERB,
    Kind,
    Phrase,
    PhraseBook,
    Role,
    as_sentence,
)

CHOICES = 16
PER_HEAD = 3
WITNESSES = 2
# A joint is the word that links two phrases. Rare ones are mostly parsing errors, and a wrong
# ending ("showing the presence.") reads worst.
LEAST_JOINT_SHARE, LEAST_END_SHARE = 0.1, 0.2
_REPEATABLE = ARTICLES | PREPOSITIONS | {"and"}

Pool = list[tuple[Phrase, float]]


class _Slot(NamedTuple):
    role: Role
    optional: bool = True
    after_and: bool = False


_FORM = (
    _Slot(Role.OPENING, optional=False),
    _Slot(Role.SUBJECT),
    _Slot(Role.SETTING),
    _Slot(Role.VERB, optional=False),
    _Slot(Role.FINDING, optional=False),
    _Slot(Role.DETAIL),
    _Slot(Role.DETAIL),
    _Slot(Role.FINDING, after_and=True),
    _Slot(Role.DETAIL),
    _Slot(Role.MARK),
)


class _Sentence(NamedTuple):
    phrases: tuple[Phrase, ...] = ()
    draft: Draft = Draft()
    log_prior: float = 0.0
    """The log-probability of each joint, plus the log of the number of neighbours that use each phrase."""


class Composer:
    """Joins phrases of the training captions into the sentence with the best expected ROUGE-1 and fluency.

    Args:
        book: The training captions' phrases.
        width: The number of sentences in the beam.
        fluency: The ROUGE-1 that one nat of a sentence's log-prior is worth. The prior favours common links
            between phrases, and phrases that many neighbours use.
        endings: Head nouns on which a sentence may end, besides those that often end one in the book.
    """

    def __init__(self, book: PhraseBook, width: int, fluency: float, endings: Iterable[str] = ()) -> None:
        self.book, self.width, self.fluency = book, width, fluency
        self._joints: defaultdict[str | Kind, dict[str, float]] = defaultdict(dict)
        for before, counts in book.joints.items():
            for joint, count in counts.items():
                share = count / (counts.total() + 1)
                if share > (LEAST_END_SHARE if joint == END else LEAST_JOINT_SHARE):
                    self._joints[before][joint] = math.log(share)
        for head in endings:
            self._joints[head].setdefault(END, math.log(LEAST_END_SHARE))

    def __call__(
        self,
        scorer: DraftScorer,
        neighbours: Sequence[int],
        allowed: Callable[[str], bool] = bool,
        accepted: Callable[[str], bool] = bool,
    ) -> str | None:
        """Compose a sentence for one image.

        Args:
            scorer: The image's scorer.
            neighbours: The rows in the book of the records whose phrases may be used.
            allowed: Whether a phrase may be used.
            accepted: Whether a whole sentence may be the answer.

        Returns:
            The best accepted sentence, or None if the phrases make none.
        """
        pools, beam, finished = self._pools(scorer, neighbours, allowed), [_Sentence()], list[_Sentence]()
        for slot in _FORM:
            grown = [
                longer
                for sentence in beam
                for longer in islice(self._grow(sentence, slot, pools[slot.role], scorer), CHOICES)
            ]
            if slot.role in (Role.FINDING, Role.DETAIL, Role.MARK):
                finished += grown
            options = [*beam, *grown] if slot.optional else grown
            if slot.role is Role.SETTING:
                options = [sentence for sentence in options if self._log_prior(sentence, VERB) is not None]
            beam = self._prune(options, scorer)
        merits = [
            (scorer.score(sentence.draft) + self.fluency * (sentence.log_prior + log_prior), sentence)
            for sentence in finished
            if (log_prior := self._log_prior(sentence, END)) is not None
        ]
        merits.sort(key=lambda pair: -pair[0])
        texts = (as_sentence(phrase.text for phrase in sentence.phrases) for _, sentence in merits)
        return next(filter(accepted, texts), None)

    def _pools(
        self, scorer: DraftScorer, neighbours: Sequence[int], allowed: Callable[[str], bool]
    ) -> dict[Role, Pool]:
        """Best first, the wordings of the kinds that the neighbours use, in words that several of them use."""
        votes = Counter(kind for row in neighbours for kind in self.book.kinds[row])
        said = Counter(word for row in neighbours for word in self.book.words[row])
        pools: dict[Role, Pool] = {role: [] for role in Role}
        for kind, count in votes.items():
            for phrase in self.book.wordings[kind]:
                if all(said[word] >= WITNESSES for word in phrase.words) and allowed(phrase.text):
                    pools[kind.role].append((phrase, math.log(count)))

        def rank(entry: tuple[Phrase, float]) -> tuple[float, str]:
            phrase, log_prior = entry
            return -scorer.heuristic(
                scorer.add(Draft(), phrase.words)
            ) - self.fluency * log_prior, phrase.text

        return {role: sorted(pool, key=rank) for role, pool in pools.items()}

    def _log_prior(self, sentence: _Sentence, joint: str) -> float | None:
        """The joint's log-probability after `sentence`, or None if it may not follow."""
        last = sentence.phrases[-1].kind
        if last.role is Role.MARK:
            return 0.0
        # A setting is looked up whole, because its head ("with the patient") says too little.
        return self._joints[last if last.role is Role.SETTING else last.head].get(joint)

    def _grow(self, sentence: _Sentence, slot: _Slot, pool: Pool, scorer: DraftScorer) -> Iterator[_Sentence]:
        used = set(sentence.draft.words) - _REPEATABLE
        if used & SIDES:  # Naming both would raise the score, and contradict itself.
            used |= SIDES
        taken = {phrase.kind.preposition for phrase in sentence.phrases if phrase.kind.role is Role.DETAIL}
        free = slot.role is Role.OPENING or (slot.role is Role.FINDING and not slot.after_and)
        for phrase, support in pool:
            kind = phrase.kind
            log_prior = 0.0 if free else self._log_prior(sentence, kind.joint)
            if log_prior is None or kind.preposition in taken or not used.isdisjoint(phrase.words):
                continue
            if (
                kind.preposition == "of"
                and (sentence.phrases[-1].kind.head, kind.head) not in self.book.pairs
            ):
                continue
            if slot.after_and and "and" in phrase.words:
                continue
            added = Phrase(f"and {phrase.text}", ("and", *phrase.words), kind) if slot.after_and else phrase
            draft = scorer.add(sentence.draft, added.words)
            yield _Sentence((*sentence.phrases, added), draft, sentence.log_prior + log_prior + support)

    def _prune(self, sentences: list[_Sentence], scorer: DraftScorer) -> list[_Sentence]:
        """The best sentences, at most `PER_HEAD` with the same last noun, since it decides what may follow."""
        kept: dict[tuple[Phrase, ...], _Sentence] = {}
        heads: Counter[str] = Counter()
        for sentence in sorted(
            sentences,
            key=lambda candidate: -scorer.heuristic(candidate.draft) - self.fluency * candidate.log_prior,
        ):
            last = sentence.phrases[-1].kind
            if sentence.phrases not in kept and (last.role is Role.VERB or heads[last.head] < PER_HEAD):
                heads[last.head] += 1
                kept[sentence.phrases] = sentence
                if len(kept) == self.width:
                    break
        return list(kept.values())
