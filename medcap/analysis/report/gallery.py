"""The gallery's data: the text of every record, and pictures for as many as the page has room for."""

import json
import math
from collections.abc import Sequence
from itertools import islice

import numpy as np

from medcap.analysis.overlays import heat_colours
from medcap.analysis.report.cards import Cards, Entry
from medcap.analysis.report.study import Study
from medcap.data.images import decoding_pool
from medcap.progress import Progress

LEAST_SIDE, MOST_SIDE = 256, 640
_BYTES_PER_PIXEL = 0.15
"""Of a square picture in the page, with its maps and neighbours."""
_BATCH = 32


def packed(value: object) -> str:
    """JSON that can sit in a script element, because it holds no `<`."""
    text = json.dumps(value, separators=(",", ":"), ensure_ascii=False, allow_nan=False)
    return text.replace("<", "\\u003c")


def packed_size(value: object) -> int:
    return len(packed(value).encode("utf-8", "backslashreplace"))


def gallery_data(
    study: Study, room: int, selections: Sequence[Entry] = (), first: Sequence[int] = ()
) -> Entry:
    """The gallery's entries, from the best score to the worst, in at most `room` bytes unless the text needs more.

    The pictures are as large as leaves room for all. If even small ones do not fit, the records at `first` get
    theirs, and the rest are spread evenly over the ranking. `selections` are those of `Links`.
    """
    cards, order = Cards(study), study.ranking
    entries = {place: cards.text(place) for place in order}
    names = {concept.upper(): name for concept, name in study.about.concept_names.items()}
    data = {
        "scores": [
            {"name": score.name, "title": score.title, "lower_is_better": score.lower_is_better}
            for score in map(study.targets.score, study.record_scores)
        ],
        "concepts": [(spelling, names.get(spelling.upper(), "")) for spelling in cards.spellings],
        "owners": cards.owners,
        "lacking": ["missed" if target is study.targets.main else "truth" for target in study.targets],
        "colours": heat_colours().ravel().tolist(),
        "selections": selections,
        "entries": list(entries.values()),
    }
    room -= packed_size(data)
    side = int(np.clip(math.sqrt(max(room, 0) / len(order) / _BYTES_PER_PIXEL), LEAST_SIDE, MOST_SIDE))
    places = iter(
        dict.fromkeys([order[0], order[-1], *first, *(order[rank] for rank in _spread(len(order)))])
    )
    with decoding_pool() as pool, Progress("Adding pictures", None) as progress:
        while room > 0 and (batch := list(islice(places, _BATCH))):
            for place, extra in zip(batch, pool.map(cards.pictures, batch, [side] * len(batch)), strict=True):
                if (room := room - packed_size(extra)) >= 0:
                    entries[place] |= extra
            progress.advance(len(batch))
    return data


def _spread(count: int) -> list[int]:
    """Every index in golden-ratio steps, so that any prefix covers the whole range."""
    shares = np.arange(count) * (5**0.5 - 1) / 2 % 1
    return list(shares.argsort().argsort().tolist())
