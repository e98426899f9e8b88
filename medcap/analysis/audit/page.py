"""The audit as one self-contained page, whose size is bounded."""

import itertools
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from jinja2.utils import htmlsafe_json_dumps
from markupsafe import Markup

from medcap.analysis.audit import bundles, incidence, pictures
from medcap.analysis.audit.catalogue import catalogue, readable_covers
from medcap.analysis.audit.findings import by_split, counted, list_findings, unit, verdict
from medcap.analysis.audit.result import Audit
from medcap.analysis.audit.stacks import Scan, unused_by_reason
from medcap.analysis.audit.values import rows_of, targets_of
from medcap.analysis.pages import Series, histogram, line_chart, render, thumbnail
from medcap.contracts import Corpus, ImageRef, for_page
from medcap.errors import listing
from medcap.targets import score_called

MOST_ROWS = 1000
"""Of each list of evidence."""
MOST_CARDS = 60
"""So many of a list's rows have pictures."""
MOST_SHOWN = 6
"""Pictures on the card of a patient or of a set of copies."""
MOST_IDS = 50
"""Of one split, on such a card."""
MOST_STACKS = 12
"""Of one record."""
MOST_THUMBNAILS = 380
"""Of stacks."""


class Member(NamedTuple):
    """A record on a card."""

    split: str
    id: str
    image: ImageRef | None
    remark: str = ""


class Card(NamedTuple):
    """A patient in several splits, or a set of copies."""

    title: str
    counts: Mapping[str, int]
    shown: Sequence[Member]
    """Those that get a picture."""
    others: Mapping[str, Sequence[str]]
    """The ids of the rest, by split."""


def audit_page(audit: Audit, corpus: Corpus) -> str:
    """The page of `corpus`'s audit. Without `audit.patient_data`, nothing of the corpus's records is in it."""
    noun, findings = unit(audit), list_findings(audit)
    return render(
        "audit/page.html",
        title=f"Audit of {audit.name}",
        patient_data=audit.patient_data,
        audit=audit,
        noun=noun,
        verdict=verdict(audit, findings),
        findings=findings,
        catalogue=htmlsafe_json_dumps(catalogue(audit, corpus) | {"noun": noun}, separators=(",", ":")),
        cards=_cards(audit, corpus),
        charts=_charts(audit, f"{noun}s"),
        scans=_listed_scans(audit.scans),
        most={"rows": MOST_ROWS, "ids": MOST_IDS, "stacks": MOST_STACKS},
        least={
            "records": incidence.LEAST_RECORDS,
            "overlap": bundles.LEAST_OVERLAP,
            "similarity": pictures.LEAST_SIMILARITY,
        },
        by_split=by_split,
        counted=counted,
        listing=listing,
        named=lambda labels: [audit.names.get(label, label) for label in labels],
        score_called=score_called,
        unused_by_reason=unused_by_reason,
        thumbnail=thumbnail,
    )


def _cards(audit: Audit, corpus: Corpus) -> dict[str, list[Card]]:
    """The evidence of each kind of leak or copy, by the id of its section."""
    rows, targets = rows_of(corpus), [target for target in targets_of(corpus) if target.has_classes]
    records = {(split, record.id): record for split, record in rows}
    covers = {
        (rows[at].split, rows[at].record.id): cover for at, cover in readable_covers(audit, rows).items()
    }

    def of_copy(found: pictures.Duplicates, copy: pictures.Copy) -> Member:
        remark = "" if found.identical or copy is found.copies[0] else f"{copy.similarity:.3f} alike"
        if found.conflicting and copy.id is not None:
            record = records[copy.split, copy.id]
            remark = "; ".join(
                target.describe_truth(record, 8) for target in targets if target.is_known(record)
            )
        return Member(copy.split, copy.id or "", copy.image and for_page(copy.image), remark)

    def copies(sets: Iterable[pictures.Duplicates]) -> list[Card]:
        return [
            _card(
                f"{len(found.copies):,} {'identical files' if found.identical else 'near copies'}",
                Counter(copy.split for copy in found.copies),
                [of_copy(found, copy) for copy in found.copies if copy.id is not None],
                place,
            )
            for place, found in enumerate(sets)
        ]

    return {
        "patients": [
            _card(
                shared.group or "A patient or article",
                shared.records,
                [
                    Member(split, name, covers.get((split, name)))
                    for split, ids in shared.ids.items()
                    for name in ids
                ],
                place,
            )
            for place, shared in enumerate(audit.shared_groups)
        ],
        "leaks": copies(found for found in audit.duplicates if len(found.splits) > 1),
        "conflicts": copies(found for found in audit.duplicates if found.conflicting),
        "repeats": copies(found for found in audit.duplicates if len(found.splits) == 1),
    }


def _card(title: str, counts: Mapping[str, int], members: Sequence[Member], place: int) -> Card:
    """The splits take turns at the pictures. A card far down its list has none."""
    turns: Counter[str] = Counter()

    def turn(at: int) -> int:
        turns[members[at].split] += 1
        return turns[members[at].split]

    pictured = [at for at, member in enumerate(members) if member.image and place < MOST_CARDS]
    shown = sorted(sorted(pictured, key=turn)[:MOST_SHOWN])
    others: dict[str, list[str]] = {}
    for at, member in enumerate(members):
        if at not in shown:
            others.setdefault(member.split, []).append(member.id)
    return Card(title, counts, [members[at] for at in shown], others)


def _charts(audit: Audit, nouns: str) -> dict[str, Markup]:
    if audit.studied_split is None:
        return {}
    split, charts = audit.splits[audit.studied_split], {}
    if audit.concepts and split.concepts_per_record:
        tail = Series("concepts", _corners(audit.concepts.values()))
        charts["tail"] = line_chart([tail], x_label="concept's rank", y_label=nouns, log=True)
        cap = {f"cap of {split.cap.limit}": split.cap.limit + 0.5}
        charts["sizes"] = histogram(
            split.concepts_per_record.counts, x_label="concepts", y_label=nouns, marks=cap
        )
    if split.words_per_caption:
        charts["words"] = histogram(split.words_per_caption.counts, x_label="words", y_label="captions")
    return charts


def _corners(frequencies: Iterable[int]) -> list[tuple[float, float]]:
    """The first and last rank of each frequency, which draw the same line as all the ranks."""
    points: list[tuple[float, float]] = []
    for count, run in itertools.groupby(enumerate(frequencies, 1), key=lambda ranked: ranked[1]):
        ranks = [rank for rank, _ in run]
        points += dict.fromkeys([(ranks[0], count), (ranks[-1], count)])
    return points


def _listed_scans(scans: list[Scan]) -> list[tuple[Scan, bool]]:
    """Each record, and whether it gets pictures. Refused ones lead, and each kind gets a turn before any gets two."""
    turns: Counter[object] = Counter()

    def turn(scan: Scan) -> tuple[bool, int]:
        kind = (*(stack.title for stack in scan.stacks), *unused_by_reason(scan), scan.lacks_hounsfield)
        turns[kind] += 1
        return not scan.lacks_hounsfield, turns[kind]

    ranked = sorted(scans, key=turn)
    sizes = (sum(len(stack.samples) for stack in scan.stacks[:MOST_STACKS]) for scan in ranked)
    totals = itertools.accumulate(sizes)
    return [(scan, total <= MOST_THUMBNAILS) for scan, total in zip(ranked, totals, strict=True)]
