"""Labels a table of reports, a block at a time."""

import json
import tempfile
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from medcap.cli.options import option
from medcap.errors import MedcapError
from medcap.formats.tables import Table, columns, read_blocks, table_writer
from medcap.formats.tables.headers import KEY_NAMES, name_key
from medcap.formats.tables.reports import USUAL_NAMES, OtherLanguages, ReportTables
from medcap.outputs import Outputs
from medcap.progress import Progress
from medcap.text.claims import load_vocabulary
from medcap.text.reports import ABSENT, PRESENT, UNCERTAIN


@dataclass(frozen=True)
class Options:
    input: Path = option("the table of reports: CSV, TSV, JSON Lines or xlsx")
    out: Path = option("the CSV file of labels to write; the sentences go beside it, as NAME.sentences.csv")
    id_column: str | None = option("the column of ids, by name or number; otherwise a usual one", None)
    columns: tuple[str, ...] = option(
        "the columns of text, as [findings,impression]; otherwise the usual ones", ()
    )
    findings: tuple[str, ...] = option(
        "what to label, as [edema,pleural effusion] or chexpert; otherwise all that enough reports mention",
        (),
    )
    claim_vocabulary: Path | None = option("a YAML file with further findings and synonyms", None)
    other_languages: OtherLanguages = option(
        "for a report that is not in English: skip leaves it blank, and read needs claim_vocabulary=",
        "refuse",
    )
    sheet: str | None = option("the workbook's sheet, by name or number", None)
    encoding: str | None = option("of a file that is not Unicode, such as cp1252", None)


class Labelled(NamedTuple):
    """What `label` wrote.

    Attributes:
        labels: The table of labels.
        sentences: The table of the sentence behind each label.
        reports: The number of rows.
        unlabelled: How many of them are empty, skipped, or say nothing that the reader knows.
        counts: For each finding, the number of reports with each label: 1, 0 or -1.
    """

    labels: Path
    sentences: Path
    reports: int
    unlabelled: int
    counts: Mapping[str, Mapping[int, int]]


def label(options: Options) -> Labelled:
    """Write the labels and their sentences.

    Raises:
        MedcapError: If the options or the table cannot be used. Nothing is written then.
    """
    from medcap.data.cache_home import cache_home

    if options.out.suffix.lower() != ".csv":
        raise MedcapError(f"The labels are written as CSV, so give {options.out} a name that ends in .csv.")
    sentences = options.out.with_suffix(".sentences.csv")
    vocabulary = load_vocabulary(options.claim_vocabulary)
    tables = ReportTables(vocabulary, options.findings or None, options.other_languages)
    with Outputs([options.input, options.claim_vocabulary], cache_home()) as outputs:
        outputs.file(options.out)
        outputs.file(sentences)
        names = [*filter(None, [options.id_column]), *(options.columns or USUAL_NAMES)]
        blocks = read_blocks(options.input, sheet=options.sheet, names=names, encoding=options.encoding)
        first = next(blocks)
        key = _id_column(first, options)
        texts, id_name = (
            tables.columns(first, options.columns, key),
            first.name(key) if first.header else "ID",
        )
        blocks = chain([first], blocks)
        staged = outputs.staged(options.out), outputs.staged(sentences)
        # The findings are known only after the last report, so the rows wait on the disk.
        with (
            tempfile.TemporaryFile("w+", encoding="ascii", dir=staged[1].parent) as waiting,
            Progress("Reading reports", None) as progress,
        ):
            for table in blocks:
                rows = zip(columns.ids_in(table, key), tables.read(table, texts), strict=True)
                waiting.writelines(f"{json.dumps([name, report.labels])}\n" for name, report in rows)
                progress.advance(len(table.rows))
            tables.finish(options.input)
            tables.refuse_unmatched()
            findings = tables.labeller.findings if options.findings else tables.common()
            waiting.seek(0)
            counts = _write(*staged, id_name, findings, map(json.loads, waiting))
    return Labelled(options.out, sentences, tables.reports, tables.unlabelled.total(), counts)


def show_counts(result: Labelled, *, is_kept: bool = True) -> None:
    """Print each finding's counts, and where the files are if they are kept."""
    from medcap.cli.tables import print_table

    rows = []
    for finding, counts in result.counts.items():
        found = [counts.get(value, 0) for value in (PRESENT, UNCERTAIN, ABSENT)]
        rows.append([finding, *(f"{count:,}" for count in (*found, result.reports - sum(found)))])
    header = ("Finding", "Present (1)", "Uncertain (-1)", "Absent (0)", "Blank")
    print_table(f"{result.reports:,} reports, read by rules", header, rows, [False, *[True] * 4])
    if is_kept:
        print(f"\nWrote {result.labels}. Check a sample of its labels in {result.sentences}.")


def _id_column(table: Table, options: Options) -> int:
    if not table.rows:
        raise MedcapError(f"{table.path} has a header but no rows. Check that it is the right file or sheet.")
    key = (
        columns.id_columns(table)[0] if options.id_column is None else columns.named(table, options.id_column)
    )
    if name_key(table.name(key)) in map(name_key, options.findings):
        raise MedcapError(
            f"{table.path}: the ids and a finding are both called '{table.name(key)}'. Rename one."
        )
    if options.id_column is None and table.header and table.keys[key] not in KEY_NAMES:
        raise MedcapError(
            f"{table.path}: cannot tell which column holds the ids. Name it with id_column=NAME."
        )
    return key


def _write(
    labels: Path,
    sentences: Path,
    id_name: str,
    findings: Sequence[str],
    rows: Iterable[tuple[str, Mapping[str, tuple[int, str]]]],
) -> dict[str, Counter[int]]:
    """Write both tables from each report's id and labels, and count each finding's labels."""
    counts = {finding: Counter[int]() for finding in findings}
    with (
        table_writer(labels, [id_name, *findings]) as write_labels,
        table_writer(sentences, [id_name, "Finding", "Label", "Sentence"]) as write_sentence,
    ):
        for name, found in rows:
            write_labels([name, *(found[finding][0] if finding in found else None for finding in findings)])
            for finding in filter(found.__contains__, findings):
                write_sentence([name, finding, *found[finding]])
                counts[finding][found[finding][0]] += 1
    return counts
