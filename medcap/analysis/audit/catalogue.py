"""What the page's script needs to list every target's values, and to show each value's records.

Every record's id is in it, which takes a few bytes each. Pictures take far more, so their number is capped.
"""

import itertools
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from typing import Any

from medcap.analysis.audit.result import Audit
from medcap.analysis.audit.values import Row, TargetCounts, find_values, rows_of, targets_of
from medcap.analysis.pages import thumbnail
from medcap.contracts import Corpus, ImageRef
from medcap.data.images import decoding_pool
from medcap.progress import Progress

MOST_PICTURES = 2000
PICTURES_OF_A_VALUE = 6
_SIDE = 112
_LEADING = 15
"""So many of each target's first values get their pictures before the others."""
_CANDIDATES = 30


def catalogue(audit: Audit, corpus: Corpus) -> dict[str, Any]:
    """Without `audit.patient_data`, it has only the values and their counts."""
    targets = [_listed(audit, target) for target in audit.targets]
    found = {"splits": {name: split.records for name, split in audit.splits.items()}, "targets": targets}
    if not audit.patient_data:
        return found
    rows = rows_of(corpus)
    places = [list(find_values(target, rows).places.values()) for target in targets_of(corpus)]
    for listed, of_target in zip(targets, places, strict=True):
        for value, held in zip(listed["values"], of_target, strict=True):
            # The steps from one place to the next have fewer digits than the places.
            value["steps"] = [after - before for before, after in itertools.pairwise([0, *sorted(held)])]
    chosen = choose_pictures(places, covers := readable_covers(audit, rows))
    with decoding_pool() as pool, Progress("Making thumbnails", len(chosen)) as progress:
        pictures = {}
        made = pool.map(lambda place: thumbnail(covers[place], _SIDE), chosen)
        for place, picture in zip(chosen, made, strict=True):
            pictures[place] = picture
            progress.advance()
    return found | {"ids": [record.id for _, record in rows], "pictures": pictures}


def readable_covers(audit: Audit, rows: Sequence[Row]) -> dict[int, ImageRef]:
    """The image that stands for each record, by its place, if that image can be read."""
    bad = {fault.image for fault in audit.faults if fault.kind == "unreadable"}
    covers = ((place, record.cover) for place, (_, record) in enumerate(rows) if record.images)
    return {place: cover for place, cover in covers if str(cover) not in bad}


def choose_pictures(targets: Sequence[Sequence[Sequence[int]]], readable: Collection[int]) -> list[int]:
    """Choose at most `MOST_PICTURES` records, so that as many values as possible have a picture.

    Args:
        targets: For each target, the places of each value's records.
        readable: The places of the records that can be shown.
    """
    values = [[place for place in places if place in readable] for target in targets for places in target]
    starts = itertools.accumulate(map(len, targets), initial=0)
    leading = [
        start + at
        for start, target in zip(starts, targets, strict=False)
        for at in range(len(target[:_LEADING]))
    ]
    rarest_first = sorted(range(len(values)), key=lambda value: len(values[value]))
    held = defaultdict(list)
    for value, places in enumerate(values):
        for place in places:
            held[place].append(value)

    chosen, shown = dict[int, None](), Counter[int]()
    turns = [(1, leading), (PICTURES_OF_A_VALUE, leading)]
    turns += [(wanted, rarest_first) for wanted in range(1, PICTURES_OF_A_VALUE + 1)]
    for wanted, order in turns:
        for value in order:
            while shown[value] < min(wanted, len(values[value])) and len(chosen) < MOST_PICTURES:
                free = [place for place in values[value] if place not in chosen]
                candidates = free[:: len(free) // _CANDIDATES + 1]
                best = max(candidates, key=lambda place: sum(not shown[other] for other in held[place]))
                chosen[best] = None
                shown.update(held[best])
    return list(chosen)


def _listed(audit: Audit, target: TargetCounts) -> dict[str, Any]:
    """A target's values. A key that would be empty is left out, since there can be thousands."""
    names, cues = (audit.names, audit.cues) if target.is_labels else ({}, {})
    values = []
    for found in target.values:
        cue, name = cues.get(found.value), names.get(found.value)
        extras = {
            "name": name != found.value and name,
            "marks": [*filter(None, [found.mark]), *["suspect"] * bool(cue and cue.suspect)],
            "unknown": found.unknown,
            "cue": cue
            and [cue.words[:3], *(round(x, 2) for x in (cue.f1, cue.precision, cue.recall)), cue.example],
        }
        values.append(
            {"value": found.value, "counts": list(found.records.values())}
            | {key: extra for key, extra in extras.items() if extra}
        )
    return {"name": target.name, "noun": target.noun, "values": values}
