"""What the published layouts share: label rows joined to image files, with every mismatch reported."""

import logging
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from medcap.contracts import SPLITS, Corpus, Draw, Problem, Record
from medcap.data.sources.image_index import ImageIndex
from medcap.data.splits import split_by_group
from medcap.errors import MedcapError, listing

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Labelled:
    """A record as its label files give it, with its images still only named."""

    id: str
    files: tuple[str, ...]
    concepts: tuple[str, ...] | None = None
    captions: tuple[str, ...] = ()
    group: str | None = None


def refuse_repeats(place: object, what: str, names: Iterable[str]) -> None:
    """Refuse names that occur more than once.

    Args:
        place: The file, for the message.
        what: What the names are, such as `image id`.
        names: The names.
    """
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise MedcapError(
            f"{place}: {what} {listing(repeated, 3)} is listed more than once. Keep one of each."
        )


def add_split(corpus: Corpus, split: str, rows: Sequence[Labelled], index: ImageIndex) -> None:
    """Join rows to their images, and add them to a split.

    Args:
        corpus: The corpus, which is changed in place. A row that lacks an image is added to its problems.
        split: The split.
        rows: The rows.
        index: The images.
    """
    records, problems = [], []
    for row in rows:
        refs = {name: index.find(name) for name in row.files}
        found = tuple(ref for ref in refs.values() if ref is not None)
        if not refs:
            problems.append(Problem(row.id, str(index.place), "the labels name no image for it"))
        elif len(found) == len(refs):
            records.append(Record(row.id, found, row.concepts, row.captions, row.group))
        else:
            missing = (name for name, ref in refs.items() if ref is None)
            problems.extend(Problem(row.id, name, f"no such image in {index.place}") for name in missing)
    if rows and not records:
        message = (
            f"None of the {len(rows):,} {split} rows has its image in {index.place} (such as {rows[0].id})"
        )
        if split != "test":
            raise MedcapError(f"{message}. Put the images there, or check that they belong to these labels.")
        log.warning("%s, so the test split is left out.", message)
        return
    if problems:
        lost = dict.fromkeys(problem.id for problem in problems)
        log.warning("%d of %d %s rows lack an image: %s.", len(lost), len(rows), split, listing(lost, 5))
    if records:
        corpus.splits.setdefault(split, []).extend(records)
    corpus.problems.extend(problems)


def complete(corpus: Corpus, val_share: float, split_seed: int, test_share: float = 0) -> Corpus:
    """Draw a validation split from train, if the data has none.

    Args:
        corpus: The corpus, which is changed in place.
        val_share: The share of train to draw.
        split_seed: The seed of the draw.
        test_share: The share to draw for a test split at the same time.

    Returns:
        The corpus.
    """
    shares = {"val": val_share} | ({"test": test_share} if test_share else {})
    if "train" in corpus.splits and "val" not in corpus.splits:
        if not (val_share > 0 and test_share >= 0 and val_share + test_share < 1):
            given = " and ".join(f"data.{split}_share={share}" for split, share in shares.items())
            raise MedcapError(f"{given} must leave records for both train and val. Give a share such as 0.1.")
        corpus.draw = Draw({"train": 1 - sum(shares.values()), **shares}, split_seed)
        drawn = split_by_group(corpus.splits["train"], *corpus.draw)
        corpus.splits.update(drawn)
        log.info(
            "The data has no validation split, so one is drawn with data.split_seed=%d: %s.",
            *(split_seed, ", ".join(f"{len(records):,} {split}" for split, records in drawn.items())),
        )
    corpus.splits = {split: corpus.splits[split] for split in SPLITS if split in corpus.splits}
    return corpus
