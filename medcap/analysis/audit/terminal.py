"""The audit on standard output: its problems first, and never wider than 80 columns."""

from collections.abc import Iterable, Sequence

from rich.console import Console
from rich.table import Table
from rich.text import Text

from medcap.analysis.audit.findings import counted, list_findings, unit, verdict
from medcap.analysis.audit.result import Audit
from medcap.analysis.audit.values import TargetCounts
from medcap.analysis.pages.rendering import number
from medcap.errors import listing

WIDTH = 80
_LONGEST_VALUE = 30


def print_audit(audit: Audit) -> None:
    console = Console(markup=False, highlight=False, emoji=False)
    console.width = min(console.width, WIDTH)
    findings = list_findings(audit)
    title = f"Audit of {audit.name}{' (synthetic)' if audit.synthetic else ''}"
    console.print(_plain(f"{title}: {verdict(audit, findings).lower()}."), style="bold")

    problems = [finding for finding in findings if finding.level == "problem"]
    for place, problem in enumerate(problems, 1):
        _list(console, f"Problem {place}", "", [problem.text, problem.advice.replace("`", "")])
    _list(console, "Worth knowing", "-", [finding.text for finding in findings if finding.level == "note"])
    _list(console, "Checked", "-", [finding.text for finding in findings if finding.level == "ok"])

    splits = audit.splits.values()
    sizes = [(f"{unit(audit)}s", *(number(split.records) for split in splits))]
    if any(split.groups for split in splits):
        sizes.append(("patients or articles", *(number(split.groups or None) for split in splits)))
    sizes += [(f"with {target.name}", *map(number, target.known.values())) for target in audit.targets]
    _table(console, ("Split", *audit.splits), "<" + ">" * len(splits), sizes)
    _table(console, ("Target", "Values"), "<<", [(t.name, _values(audit, t)) for t in audit.targets])

    scores = [(b.score, b.shown_value, b.shown_interval or "-") for b in audit.baselines]
    interval = "95% interval" + "".join(f", by {baseline.resampled}" for baseline in audit.baselines[:1])
    _table(console, ("Image-blind baseline", "on val", interval), "<><", scores)


def _values(audit: Audit, target: TargetCounts) -> str:
    if target.form != "class":
        return target.overview
    commonest = (
        f"{audit.names.get(found.value, found.value)[:_LONGEST_VALUE]} ({sum(found.records.values()):,})"
        for found in target.values
    )
    return f"{counted(len(target.values), target.noun)}: {listing(commonest, 4, '; ')}"


def _list(console: Console, title: str, bullet: str, texts: Sequence[str]) -> None:
    """Sentences that wrap beside their bullets."""
    if texts:
        console.print(f"\n{title}", style="bold")
    for text in texts:
        for place, line in enumerate(_plain(text).wrap(console, console.width - 2)):
            console.print(f"{'' if place else bullet:<2}{line.plain}".rstrip())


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
