"""Which split each file of `data.labels=[TRAIN,VAL,TEST]` holds."""

from collections.abc import Sequence
from pathlib import Path

from medcap.contracts import SPLITS
from medcap.data.sources.file_names import split_of
from medcap.errors import MedcapError, listing

_FORMS = "Give one table, or [TRAIN,VAL], [TRAIN,VAL,TEST] or [TRAIN,null,TEST]."


def files_by_split(labels: str | Sequence[str | None]) -> dict[str | None, Path]:
    """A lone table has no split of its own. Of two files, the second is validation unless its name says test."""
    names = labels if isinstance(labels, Sequence) and not isinstance(labels, str) else [labels]
    if not 0 < len(names) <= len(SPLITS) or names[0] is None:
        raise MedcapError(f"data.labels has no training table, or more than three tables. {_FORMS}")
    paths = [None if name is None else Path(str(name)).expanduser() for name in names]
    if len(paths) == 2 and paths[1] and split_of(paths[1].name) == "test":
        paths.insert(1, None)
    files: dict[str | None, Path] = {split: path for split, path in zip(SPLITS, paths, strict=False) if path}
    if len(files) == 1:
        return {None: files["train"]}
    named = [split for path in files.values() if (split := split_of(path.name))]
    if len(named) == len(files) and named != sorted(named, key=SPLITS.index):
        raise MedcapError(f"By their names, the files of data.labels are {listing(named)}. {_FORMS}")
    return files
