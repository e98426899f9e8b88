"""Each record's stacks as a model will see them, and what its files hold besides."""

from collections import Counter, defaultdict
from dataclasses import dataclass

from medcap.analysis.audit.values import rows_of
from medcap.contracts import Corpus, ImageRef, Stack
from medcap.data.series import spread

THUMBNAILS = 4


@dataclass
class StackSummary:
    title: str
    description: str | None
    slices: int
    seen: int
    """How many of its slices a model sees."""
    samples: list[ImageRef]
    """A few of those, evenly spaced and in order."""


@dataclass
class UnusedFile:
    file: str | None
    slices: int
    reason: str


@dataclass
class Scan:
    """A record that has a series, a volume or a clip, or of which something is left out."""

    split: str
    id: str | None
    stacks: list[StackSummary]
    unused: list[UnusedFile]
    lacks_hounsfield: bool
    """Whether a named CT window meets values that are not Hounsfield units, which training refuses."""


def find_scans(corpus: Corpus, unreadable: set[str | None]) -> list[Scan]:
    unused = defaultdict(list)
    for row in corpus.unused:
        unused[row.id].append(UnusedFile(row.file, row.slices, row.reason))
    return [
        Scan(
            split,
            record.id,
            [_summary(stack, unreadable) for stack in stacks],
            unused.get(record.id, []),
            any(stack.lacks_hounsfield for stack in stacks),
        )
        for split, record in rows_of(corpus)
        if record.images and (stacks := corpus.stacks.get((record.id, record.images[0])))
        if record.id in unused or any(stack.slices > 1 for stack in stacks)
    ]


def unused_by_reason(*scans: Scan) -> dict[str, int]:
    """How many images are left out for each reason, the commonest first."""
    counts: Counter[str] = Counter()
    for scan in scans:
        for row in scan.unused:
            counts[row.reason] += row.slices
    return dict(counts.most_common())


def _summary(stack: Stack, unreadable: set[str | None]) -> StackSummary:
    good = [image for image in stack.images if str(image) not in unreadable]
    samples = list(spread(good, THUMBNAILS))
    return StackSummary(stack.title, stack.description, stack.slices, len(stack.images), samples)
