"""The words that so few patients' captions have that one could be a name, a date or a number of theirs."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence

from medcap.contracts import Record, Truth
from medcap.text.codecs import any_word

FEWEST_PATIENTS = 3


def private_words(records: Sequence[Record], fewest: int) -> frozenset[str]:
    """The words of fewer than `fewest` patients, and such parts of compound words, in lower case."""
    captions: defaultdict[str | int, set[str]] = defaultdict(set)
    for place, record in enumerate(records):
        captions[place if record.group is None else record.group].update(record.captions)
    counts = Counter[str]()
    for group_captions in captions.values():
        text = " ".join(group_captions).lower()
        counts.update({*any_word(text).findall(text), *re.findall(r"[^\W_]+", text)})
    return frozenset(word for word, count in counts.items() if count < fewest and any(map(str.isalnum, word)))


def without_words(truths: Sequence[Truth], words: Collection[str]) -> Sequence[Truth]:
    if not words:
        return truths

    def kept(found: re.Match[str]) -> str:
        return "" if found[0].lower() in words else found[0]

    return [tuple(any_word(text).sub(kept, text) for text in truth) for truth in truths]
