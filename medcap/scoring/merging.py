"""Rules that turn several systems' answers for one image into one."""

from collections import Counter
from collections.abc import Iterable, Sequence

from medcap.text.codecs import UNKNOWN
from medcap.text.scripts import spaced


def vote(answers: Sequence[Iterable[str]], least: int) -> tuple[str, ...]:
    """The concepts in at least `least` answers, the most agreed first. Case is ignored."""
    spelling: dict[str, str] = {}
    votes = Counter(
        concept
        for answer in answers
        for concept in dict.fromkeys(spelling.setdefault(name.upper(), name) for name in answer)
    )
    return tuple(concept for concept, count in votes.most_common() if count >= least)


def most_known(captions: Sequence[str]) -> str:
    """The caption with the most words that are not unknown. The first wins a tie."""
    return max(captions, key=lambda text: sum(UNKNOWN not in word for word in spaced(text).lower().split()))
