"""The options of `medcap report`, and the writing of its page and tables."""

from __future__ import annotations

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from medcap.cli.options import option, overrides
from medcap.errors import MedcapError, listing
from medcap.formats.atomic import write_text
from medcap.formats.typesetting import decimal
from medcap.outputs import Outputs

if TYPE_CHECKING:
    from medcap.commands.reporting import Reader, Subject

log = logging.getLogger("medcap.report")


@dataclass(frozen=True)
class Options:
    runs: tuple[Path, ...] = option("run folders, sweep folders or exports, or one checkpoint file")
    out: Path = option("the page to write; an earlier one is replaced", Path("outputs/report.html"))
    split: Literal["train", "val", "test", "all"] | None = option(
        "train, val, test, or all for every record; by default val, or the held-out folds of a cross-validation",
        None,
    )
    score: str | None = option(
        "the score that opens the page, and orders the images or the runs; by default the runs' own", None
    )
    patient_data: bool = option("whether the results may hold images, captions, ids and paths", True)
    megabytes: float = option("the page's size at which no more pictures are added", 20)
    extra_maps: int = option("how many images may be encoded again, to map labels that have no map", 200)
    data: tuple[str, ...] = overrides("other data, or changes to the runs' own, as in training", "data")
    device: str = option("auto, cpu, gpu or cuda:N", "auto")
    cache: bool = option("keep the images' features for the next time", True)
    cache_dir: Path | None = option("where features are kept", None)
    trust: bool = option("let the checkpoints build classes from outside medcap", False)
    by: tuple[str, ...] = option("columns or DICOM fields whose subgroups are also scored, as [sex,age]", ())
    sensitivity: float | None = option("also score at the thresholds that reach this on validation", None)
    per: Literal["record", "patient"] = option("score each record, or one answer for each patient", "record")
    tables: Path | None = option("a folder in which to save the tables as CSV, Markdown and LaTeX", None)


def report(options: Options, *, show: bool = True) -> None:
    if options.out.suffix.lower() not in (".html", ".htm") or options.out.is_dir():
        raise MedcapError(f"out={options.out} must name an .html file, as in out=report.html.")
    if not 0 <= options.megabytes < math.inf:
        raise MedcapError(f"megabytes={options.megabytes} is not valid. Give a number, 0 or more.")
    if options.extra_maps < 0:
        raise MedcapError(f"extra_maps={options.extra_maps} is not valid. Give a whole number, 0 or more.")
    from medcap.analysis.paper_tables import guard_tables
    from medcap.commands.folds import cross_validations_among
    from medcap.commands.reporting import Reader
    from medcap.commands.trained import expand_runs, run_inputs
    from medcap.data.cache_home import cache_home

    runs = list({run.resolve(): run for run in expand_runs(options.runs)}.values())
    folds = cross_validations_among(runs, options.split, options.data)
    subjects: Sequence[Subject] = folds or runs
    if len(subjects) > 1 and (options.by or options.sensitivity is not None):
        raise MedcapError(
            "by= and sensitivity= are for a report on one run or cross-validation. Leave them out, or give one."
        )
    asked = {field.name: getattr(options, field.name) for field in fields(Reader)}
    asked["split"] = "test" if folds else options.split or "val"
    reader = Reader(**asked)
    with Outputs(run_inputs(runs, options.data), cache_home(options.cache_dir)) as outputs:
        outputs.file(options.out)
        for table in ("grounding", "grounding_types"):
            outputs.file(path := options.out.with_name(f"{options.out.stem}.{table}.csv"))
            outputs.supersede(path)
        guard_tables(outputs, options.tables)
        outputs.staged(options.out)  # Before the slow part, in case nothing can be written there.
        if len(subjects) == 1:
            summary = _one_run(reader, subjects[0], options, outputs)
        else:
            outputs.private = not reader.is_public(runs)
            summary = _several_runs(reader, subjects, options, outputs)
    if show:
        print(summary)


def _one_run(reader: Reader, run: Subject, options: Options, outputs: Outputs) -> str:
    from medcap.analysis.paper_tables import paper_tables
    from medcap.analysis.report import run_page, study_terms, write_grounding
    from medcap.runs.results import data_title, split_title
    from medcap.runs.statistics import save_tables

    study, out = reader.study(run), options.out
    # A caption model's terms are words from patients' text.
    terms = study_terms(study) if options.patient_data or study.targets.main.is_labels else None
    most = int(options.megabytes * 1e6)
    outputs.private = not (study.corpus.public and study.about.provenance.public)
    page = outputs.staged(out)
    write_text(
        page,
        run_page(
            study, terms, patient_data=options.patient_data, most_bytes=most, extra_maps=options.extra_maps
        ),
    )
    written = [f"{out} ({page.stat().st_size / 1e6:.1f} MB)", *write_grounding(outputs, out, terms)]
    if options.tables:
        source = split_title(
            study.split,
            data_title(study.corpus.name, study.corpus.synthetic),
            is_pooled="folds" in study.metrics,
        )
        save_tables(
            outputs,
            options.tables,
            paper_tables(study.metrics, study.statistics, study.about.concept_names),
            source,
        )
    if options.patient_data:
        log.info(
            "The report may hold patients' images, text and ids. Add patient_data=false for one without."
        )
    return "\n".join([*study.notices, f"Wrote {listing(written)}"])


def _several_runs(reader: Reader, runs: Sequence[Subject], options: Options, outputs: Outputs) -> str:
    from medcap.analysis.report import comparison_page, comparison_table, rank_contenders
    from medcap.runs.results import REPEATS, data_title, split_title
    from medcap.runs.statistics import save_tables
    from medcap.targets import score_called

    contenders, score = reader.contenders(runs)
    title, kind = score_called(score).title, score_called(score)
    ranking = rank_contenders(contenders, REPEATS, lowest_first=kind.lower_is_better, bounds=kind.bounds)
    cases = "Patients" if options.per == "patient" else "Images"
    is_pooled = not isinstance(runs[0], Path)
    page = comparison_page(
        ranking, split="folds" if is_pooled else reader.split, score=score, score_title=title, cases=cases
    )
    write_text(outputs.staged(options.out), page)
    if options.tables:
        source = split_title(
            reader.split,
            data_title("the data", any(run.synthetic for run in contenders)),
            is_pooled=is_pooled,
        )
        save_tables(outputs, options.tables, [comparison_table(ranking, title, cases)], source)
    lines = [
        f"{row.rank or '-':>3}{'.' if row.rank else ' '} {title} {decimal(row.value, digits=4)} "
        f"({decimal(row.low, row.high)} to {decimal(row.high, row.low)})  {row.title}"
        for row in ranking.standings
    ]
    return "\n".join([*lines, ranking.resampling, *ranking.notices, f"\nWrote {options.out}"])
