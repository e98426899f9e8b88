"""The audit's summary on standard output."""

import itertools
from collections.abc import Iterable, Sequence

from rich.console import Console
from rich.table import Table
from rich.text import Text

from medcap.analysis.audit.findings import findings, unit
from medcap.analysis.audit.result import Audit
from medcap.analysis.pages.rendering import number


def print_audit(audit: Audit) -> None:
    console = Console(markup=False, highlight=False, emoji=False)
    noun = unit(audit)
    console.print(_plain(f"Audit of {audit.name}{' (synthetic)' if audit.synthetic else ''}"), style="bold")
    sizes = [
        (
            name,
            number(split.records),
            number(split.groups or None),
            number(split.distinct_concepts if split.labelled else None),
            number(split.concepts_per_record.mean if split.concepts_per_record else None, 1),
            number(split.words_per_caption.mean if split.words_per_caption else None, 1),
        )
        for name, split in audit.splits.items()
    ]
    header = ["split", f"{noun}s", "patients/articles", "concepts", f"per {noun}", "caption words"]
    _table(console, header, "<>>>>>", sizes)

    commonest = [
        (
            f"{concept} {audit.names.get(concept, '')}".strip(),
            number(count),
            f"{cue.words[0]} ({cue.f1:.2f})" if (cue := audit.cues.get(concept)) else "",
        )
        for concept, count in itertools.islice(audit.concepts.items(), 10)
    ]
    cue_title = "best caption word (F1)" if audit.cues else ""
    _table(console, (f"commonest in {audit.studied_split}", f"{noun}s", cue_title), "<><", commonest)

    further = [
        (column.name, column.kind, number(sum(column.known.values())), column.overview)
        for column in audit.columns
    ]
    _table(console, ("column", "kind", "known", "values"), "<<><", further)

    scores = [
        (f"{b.task}, {b.score}", number(b.value, 3), f"{number(b.low, 3)} to {number(b.high, 3)}")
        for b in audit.baselines
    ]
    interval = "95% interval" + "".join(f", by {baseline.resampled}" for baseline in audit.baselines[:1])
    _table(console, ("image-blind baseline", "on val", interval), "<><", scores)
    _table(console, ("found", ""), "<<", [(finding.level, finding.text) for finding in findings(audit)])


def _table(console: Console, header: Sequence[str], aligns: str, rows: Iterable[Sequence[str]]) -> None:
    table = Table(box=None, pad_edge=False)
    for title, align in zip(header, aligns, strict=True):
        table.add_column(title, justify="right" if align == ">" else "left", overflow="fold")
    for row in rows:
        table.add_row(*map(_plain, row))
    if table.row_count:
        console.print()
        console.print(table)


def _plain(text: str) -> Text:
    """Blank out control characters, so that a label cannot send escape codes to the terminal."""
    return Text("".join(char if char.isprintable() else " " for char in text))
