"""Images that are missing, unreadable or blank, and images that are copies of each other."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from medcap.analysis.audit.clustering import cluster
from medcap.analysis.audit.sketches import fingerprints, sketch_images
from medcap.contracts import Corpus, ImageRef
from medcap.data.inspection import inspect_images

LEAST_SIMILARITY = 0.95


@dataclass
class Fault:
    kind: Literal["missing", "unreadable", "blank"]
    split: str | None
    id: str | None
    image: str | None
    reason: str | None


@dataclass
class Copy:
    split: str
    id: str | None
    image: ImageRef | None
    similarity: float
    """To the first of its set."""


@dataclass
class Duplicates:
    identical: bool
    """Whether the files are the same, byte for byte."""
    splits: list[str]
    copies: list[Copy]


def check_pictures(corpus: Corpus, cache_dir: Path) -> tuple[list[Fault], list[Duplicates]]:
    """The faults, and the sets of copies with those that cross splits first."""
    uses = [
        (split, record.id, image)
        for split, records in corpus.splits.items()
        for record in records
        for image in record.images
    ]
    digests, reasons = inspect_images((image for _, _, image in uses), cache_dir)
    distinct = {digest: image for image, digest in digests.items()}
    rows = {digest: row for row, digest in enumerate(distinct)}
    sketches = sketch_images(distinct, cache_dir)
    blank = np.ptp(sketches, axis=(1, 2)) == 0
    vectors = fingerprints(sketches)
    labels = cluster(vectors, LEAST_SIMILARITY)

    faults = [Fault("missing", None, *problem) for problem in corpus.problems]
    sets = defaultdict(list)
    for split, name, image in uses:
        if image in reasons:
            faults.append(Fault("unreadable", split, name, str(image), reasons[image]))
        elif blank[row := rows[digests[image]]]:
            faults.append(Fault("blank", split, name, str(image), "it is all but one shade"))
        else:
            sets[labels[row]].append((row, split, name, image))

    duplicates = []
    for members in (members for members in sets.values() if len(members) > 1):
        first = members[0][0]
        copies = [
            Copy(split, name, image, 1.0 if row == first else round(float(vectors[first] @ vectors[row]), 3))
            for row, split, name, image in members
        ]
        splits = list(dict.fromkeys(copy.split for copy in copies))
        duplicates.append(Duplicates(all(row == first for row, *_ in members), splits, copies))
    return faults, sorted(duplicates, key=lambda found: (len(found.splits) == 1, -len(found.copies)))
