"""The audit as one self-contained page."""

import itertools
import re
from collections import Counter
from collections.abc import Iterable

from markupsafe import Markup

from medcap.analysis.audit import bundles, cues, incidence, pictures
from medcap.analysis.audit.findings import counted, findings, unit
from medcap.analysis.audit.result import Audit
from medcap.analysis.audit.stacks import Scan, unused_by_reason
from medcap.analysis.pages import Series, histogram, line_chart, render, thumbnail
from medcap.contracts import for_page

MOST_ROWS = 1000
MOST_CARDS = 60
MOST_COPIES = 4
MOST_STACKS = 12
"""Of one record."""
MOST_THUMBNAILS = 400


def audit_page(audit: Audit) -> str:
    noun = unit(audit)
    return render(
        "audit/page.html",
        title=f"Audit of {audit.name}",
        patient_data=audit.patient_data,
        audit=audit,
        noun=noun,
        findings=findings(audit),
        charts=_charts(audit, f"{noun}s"),
        most={"rows": MOST_ROWS, "cards": MOST_CARDS, "stacks": MOST_STACKS},
        least={
            "records": incidence.LEAST_RECORDS,
            "overlap": bundles.LEAST_OVERLAP,
            "f1": cues.STRONG,
            "similarity": pictures.LEAST_SIMILARITY,
        },
        counted=counted,
        highlight=_highlight,
        samples=_samples,
        scans=_shown_scans(audit.scans),
        unused_by_reason=unused_by_reason,
        for_page=for_page,
        thumbnail=thumbnail,
    )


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


def _samples(found: pictures.Duplicates) -> list[pictures.Copy]:
    """A few of the copies, with one from each split among them."""
    firsts = [next(copy for copy in found.copies if copy.split == split) for split in found.splits]
    others = [copy for copy in found.copies if all(copy is not first for first in firsts)]
    return [*firsts, *others][:MOST_COPIES]


def _shown_scans(scans: list[Scan]) -> list[Scan]:
    """As many as a page of bounded size holds. Each kind of record gets a turn before any gets a second."""
    turns: Counter[object] = Counter()

    def turn(scan: Scan) -> int:
        kind = (*(stack.title for stack in scan.stacks), *unused_by_reason(scan), scan.lacks_hounsfield)
        turns[kind] += 1
        return turns[kind]

    ranked = sorted(scans, key=turn)[:MOST_CARDS]
    sizes = (sum(len(stack.samples) for stack in scan.stacks[:MOST_STACKS]) for scan in ranked)
    return [
        scan
        for scan, total in zip(ranked, itertools.accumulate(sizes), strict=True)
        if total <= MOST_THUMBNAILS
    ]


def _highlight(cue: cues.Cue) -> Markup:
    parts = re.split(f"({cues.WORD.pattern})", cue.example)
    return Markup().join(Markup("<mark>{}</mark>").format(p) if p.lower() in cue.words else p for p in parts)
