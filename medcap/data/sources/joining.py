"""What the published layouts share: label rows joined to image files, with every mismatch reported."""

import logging
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from medcap.contracts import SPLITS, Answer, Corpus, ImageRef, Problem, Record, Task
from medcap.data.discovery import Entry, list_files, sort_out, unique_ids
from medcap.data.images.storage import checksum
from medcap.data.splits import split_by_group
from medcap.errors import MedcapError, listing
from medcap.formats.answers import read_answers
from medcap.formats.ids import strip_image_suffix

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Labelled:
    """A record as its label files give it, with its images still only named."""

    id: str
    files: tuple[str, ...]
    concepts: tuple[str, ...] | None = None
    captions: tuple[str, ...] = ()
    group: str | None = None


class ImageIndex:
    """The images among some files, found by name or by the end of their path, with or without a suffix."""

    def __init__(self, files: Iterable[Entry], place: Path) -> None:
        self.place = place
        self.entries = sort_out(files)[0]
        self._used: set[ImageRef] = set()
        self._by_stem: dict[str, list[Entry]] = defaultdict(list)
        self._by_folder_and_stem: dict[str, list[Entry]] = defaultdict(list)
        for entry in self.entries:
            parts = strip_image_suffix(entry.relative).split("/")
            self._by_stem[parts[-1]].append(entry)
            self._by_folder_and_stem["/".join(parts[-2:])].append(entry)

    def find(self, name: str) -> ImageRef | None:
        path = unicodedata.normalize("NFC", name).replace("\\", "/").removeprefix("./")
        parts = strip_image_suffix(path).split("/")
        found = self._by_stem.get(parts[-1], [])
        if len(parts) > 1:  # R2Gen calls every study's images 0.png and 1.png, so the folder must match too.
            flat = found if len(found) == 1 and "/" not in found[0].relative else []
            found = self._by_folder_and_stem.get("/".join(parts[-2:]), flat)
        if len(found) > 1:
            found = [entry for entry in found if f"/{entry.relative}".endswith(f"/{path}")] or found
        self._used.update(entry.ref for entry in found)
        found = without_copies(found)
        if len(found) > 1:
            raise MedcapError(
                f"The labels name '{name}', which could be any of {listing((e.ref for e in found), 3)}. "
                "Keep one copy."
            )
        return found[0].ref if found else None

    def report_unlisted(self) -> None:
        unlisted = [entry.relative for entry in self.entries if entry.ref not in self._used]
        if unlisted:
            log.warning(
                "%d image(s) in %s are in no label row and are not used: %s.",
                *(len(unlisted), self.place, listing(unlisted, 5)),
            )

    def unlabelled(self) -> list[Record]:
        """Each image as a record to predict."""
        entries = [entry for same in self._by_stem.values() for entry in without_copies(same)]
        if copies := len(self.entries) - len(entries):
            log.info(
                "%d image(s) in %s are copies of another of the same name, and count once.",
                copies,
                self.place,
            )
        records = [Record(name, (e.ref,)) for name, e in zip(unique_ids(entries), entries, strict=True)]
        return sorted(records, key=lambda record: record.id)


def without_copies(entries: list[Entry]) -> list[Entry]:
    """One of each set of copies, such as an unpacked image and its zip's, or one in each task's folder."""
    if len(entries) < 2:
        return entries
    distinct: dict[tuple[str, int, int], Entry] = {}
    for entry in sorted(entries, key=lambda entry: entry.ref.member is not None):
        distinct.setdefault((entry.name, *checksum(entry.ref)), entry)
    return list(distinct.values())


def existing_folder(path: str, key: str, remedy: str = "") -> Path:
    folder = Path(path).expanduser()
    if not folder.is_dir():
        fault = "is a file" if folder.exists() else "does not exist"
        raise MedcapError(
            f"data.{key}={path} {fault}. Give the folder that holds the data set. {remedy}".strip()
        )
    return folder


def existing_file(path: str, key: str) -> Path:
    file = Path(path).expanduser()
    if not file.is_file():
        fault = "is not a file" if file.exists() else "does not exist"
        raise MedcapError(f"data.{key}={path} {fault}. Check the path, which starts from the current folder.")
    return file


def list_images(path: str, key: str) -> list[Entry]:
    """The files in a folder or zip that an option names."""
    place = Path(path).expanduser()
    files = list_files(place if place.is_file() else existing_folder(path, key), into_zips=True)
    if not files:
        raise MedcapError(f"data.{key}={path} is empty. Give the folder or zip of images.")
    return files


def refuse_repeats(place: object, what: str, names: Iterable[str]) -> None:
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise MedcapError(
            f"{place}: {what} {listing(repeated, 3)} is listed more than once. Keep one of each."
        )


def read_labels(concept_files: Sequence[Path], caption_files: Sequence[Path]) -> list[Labelled]:
    """Pair each id's concepts with its caption. Either kind of file may be absent."""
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


def add_split(corpus: Corpus, split: str, rows: Sequence[Labelled], index: ImageIndex) -> None:
    """Add the rows whose images are all there to the split, and the others to the corpus's problems."""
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
    """Give a layout that has no labelled validation split one, drawn from train."""
    shares = {"val": val_share} | ({"test": test_share} if test_share else {})
    if "train" in corpus.splits and "val" not in corpus.splits:
        if not (val_share > 0 and test_share >= 0 and val_share + test_share < 1):
            given = " and ".join(f"data.{split}_share={share}" for split, share in shares.items())
            raise MedcapError(f"{given} must leave records for both train and val. Give a share such as 0.1.")
        drawn = split_by_group(
            corpus.splits["train"], {"train": 1 - sum(shares.values()), **shares}, split_seed
        )
        corpus.splits.update(drawn)
        log.info(
            "The data has no validation split, so one is drawn with data.split_seed=%d: %s.",
            *(split_seed, ", ".join(f"{len(records):,} {split}" for split, records in drawn.items())),
        )
    corpus.splits = {split: corpus.splits[split] for split in SPLITS if split in corpus.splits}
    return corpus
