"""The manually curated concepts of ImageCLEF and ROCOv2, which are the truth of secondary F1."""

import logging
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from medcap.contracts import Corpus
from medcap.data.discovery import Entry
from medcap.data.sources.file_names import is_table, split_of, task_of
from medcap.data.sources.image_index import without_copies
from medcap.data.sources.label_files import read_labels
from medcap.data.sources.paths import on_disk
from medcap.errors import MedcapError

log = logging.getLogger(__name__)
_MANUAL = re.compile("manual", re.IGNORECASE)


def add_manual_concepts(corpus: Corpus, files: Sequence[Entry], cache_dir: Path) -> None:
    """Put the concepts of files such as valid_concepts_manual.csv on the records of their split."""
    tables = [entry for entry in files if is_table(entry.name) and _MANUAL.search(entry.name)]
    tables = [entry for entry in tables if task_of(_MANUAL.sub("", entry.relative)) == "concepts"]
    for split, records in corpus.splits.items():
        own = without_copies([entry for entry in tables if split_of(entry.relative) in (split, None)])
        try:
            manual = {row.id: row.concepts for row in read_labels([on_disk(e, cache_dir) for e in own], [])}
        except MedcapError as error:  # Only secondary F1 needs them, and it warns where they are missing.
            log.warning("Leaving out the manual concepts of the %s split: %s", split, error)
            continue
        if any(record.id in manual for record in records):
            # An image that the file does not list has no manual concept, so secondary F1 leaves it out.
            records[:] = [replace(record, manual_concepts=manual.get(record.id, ())) for record in records]
