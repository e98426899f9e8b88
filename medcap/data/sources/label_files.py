"""The tables of ImageCLEF, ROCO and ROCOv2: concepts, captions, manual concepts and each figure's article."""

import logging
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from medcap.contracts import Answer, Corpus, Task
from medcap.data.discovery import Entry
from medcap.data.sources.file_names import is_table, split_of, task_of
from medcap.data.sources.image_index import without_copies
from medcap.data.sources.joining import Labelled
from medcap.data.sources.paths import on_disk
from medcap.errors import MedcapError, listing
from medcap.formats.answers import read_answers
from medcap.formats.ids import strip_image_suffix
from medcap.formats.tables import read_table

log = logging.getLogger(__name__)
_MANUAL = re.compile("manual", re.IGNORECASE)
_ARTICLE = re.compile(r"PMC\d+")


def read_labels(concept_files: Sequence[Path], caption_files: Sequence[Path]) -> list[Labelled]:
    """Pair each id's concepts with its caption.

    Args:
        concept_files: A split's files of concepts, if it has any.
        caption_files: Its files of captions, if it has any.

    Returns:
        A row for each id.
    """
    concepts, captions = _answers(concept_files, "concepts"), _answers(caption_files, "captions")
    if concepts and captions and (lone := sorted(concepts.keys() ^ captions.keys())):
        log.warning(
            "%d id(s) are in only one of %s and %s, so they serve one task only: %s.",
            *(len(lone), concept_files[0], caption_files[0].name, listing(lone, 5)),
        )
    if blank := [name for name, caption in captions.items() if not caption]:
        log.warning("%d caption(s) in %s are empty: %s.", len(blank), caption_files[0], listing(blank, 5))
    return [
        Labelled(
            name,
            (name,),
            tuple(concepts[name]) if name in concepts else None,
            (str(captions[name]),) if captions.get(name) else (),
        )
        for name in concepts | captions
    ]


def add_manual_concepts(corpus: Corpus, files: Sequence[Entry], cache_dir: Path) -> None:
    """Add the manually curated concepts, which are the truth of secondary F1, to the records.

    Args:
        corpus: The corpus, which is changed in place.
        files: The data set's files, among them any such as `valid_concepts_manual.csv`.
        cache_dir: Where a table in a zip is unpacked.
    """
    tables = [entry for entry in files if is_table(entry.name) and _MANUAL.search(entry.name)]
    tables = [entry for entry in tables if task_of(_MANUAL.sub("", entry.relative)) == "concepts"]
    for split, records in corpus.splits.items():
        files_of_split = without_copies(
            [entry for entry in tables if split_of(entry.relative) in (split, None)]
        )
        try:
            manual = {
                row.id: row.concepts
                for row in read_labels([on_disk(e, cache_dir) for e in files_of_split], [])
            }
        except MedcapError as error:  # Only secondary F1 needs them, and it warns where they are missing.
            log.warning("Leaving out the manual concepts of the %s split: %s", split, error)
            continue
        if any(record.id in manual for record in records):
            # An image that the file does not list has no manual concept, so secondary F1 leaves it out.
            records[:] = [replace(record, manual_concepts=manual.get(record.id, ())) for record in records]


def read_articles(path: Path) -> dict[str, str]:
    """Read which article each figure is from.

    Args:
        path: A table of licences. Its columns may have any names and order.

    Returns:
        The PMC id of each row, under every cell of that row, so also under the figure's id.
    """
    articles: dict[str, str] = {}
    for _, cells in read_table(path).rows:
        if article := _ARTICLE.search(" ".join(cells)):
            articles |= dict.fromkeys(map(strip_image_suffix, cells), article[0])
    if not articles:
        log.warning("%s holds no PMC id, so a drawn split may part an article's figures.", path)
    return articles


def _answers(paths: Sequence[Path], task: Task) -> dict[str, Answer]:
    answers: dict[str, Answer] = {}
    for path in paths:
        repeated = []
        for line, name, answer in read_answers(path, task):
            if name in answers:
                repeated.append(name)
            if answers.setdefault(name, answer) != answer:
                raise MedcapError(
                    f"{path}, line {line}: {name} is listed again with other {task}. Keep one row."
                )
        if repeated:
            log.warning(
                "%d row(s) of %s repeat an earlier one and count once: %s.",
                len(repeated),
                path,
                listing(repeated, 5),
            )
    return answers
