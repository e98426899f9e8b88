"""Which spellings are one label, or one value of a column."""

import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable


def label_key(label: str) -> str:
    """`Effusion`, `effusion`, `Effusion.` and full-width letters agree."""
    return unicodedata.normalize("NFKC", label).upper().rstrip(".。")


def value_key(value: str) -> str:
    """As `label_key`, and without spaces or underscores, so that `T1 FS`, `T1_FS` and `t1fs` agree."""
    return "".join(label_key(value).replace("_", " ").split()) or value


def commonest_spellings(words: Iterable[str], key: Callable[[str], str]) -> dict[str, str]:
    """Map each spelling that has a commoner one to the commonest."""
    counts = Counter(words)
    best: dict[str, str] = {}
    ranked = sorted(counts, key=lambda word: (-counts[word], word))
    return {word: usual for word in ranked if (usual := best.setdefault(key(word), word)) != word}


class Speller:
    """Spells a name as one of the `known` names does, if they have the same `key`."""

    def __init__(self, known: Iterable[str], key: Callable[[str], str]) -> None:
        self._known, self._key = set(known), key
        self._by_key = {key(name): name for name in sorted(self._known)}

    def __call__(self, name: str) -> str:
        return name if name in self._known else self._by_key.get(self._key(name), name)
