"""ROCO: `{train,validation,test}/{radiology,non-radiology}/`, each with text files and `images/`."""

from dataclasses import dataclass, replace
from pathlib import Path

from medcap.contracts import Corpus
from medcap.data.discovery import list_files
from medcap.data.source import Source
from medcap.data.sources.file_names import SPLIT_WORDS
from medcap.data.sources.image_index import ImageIndex
from medcap.data.sources.joining import add_split, complete
from medcap.data.sources.label_files import read_articles, read_labels
from medcap.data.sources.paths import existing_folder
from medcap.errors import MedcapError, suggest

_SUBSETS = {
    "radiology": ["radiology"],
    "non-radiology": ["non-radiology"],
    "all": ["radiology", "non-radiology"],
}


@dataclass(frozen=True, kw_only=True)
class Roco(Source):
    """`data=roco`: a clone of ROCO. The arguments are the options in `conf/data/roco.yaml`."""

    root: str
    subset: str
    val_share: float
    split_seed: int

    def load(self, cache_dir: Path) -> Corpus:
        if self.subset not in _SUBSETS:
            raise MedcapError(
                f"data.subset={self.subset} is not a part of ROCO. {suggest(str(self.subset), _SUBSETS)}"
            )
        corpus = Corpus("roco", {}, public=True, skip_empty=True)
        for split, folder in self._folders():
            index = ImageIndex(list_files(folder, into_zips=True), folder)
            concepts, captions = (
                [path] if path.is_file() else [] for path in (folder / "cuis.txt", folder / "captions.txt")
            )
            if concepts or captions:
                licences = folder / "licences.txt"
                articles = read_articles(licences) if licences.is_file() else {}
                rows = [replace(row, group=articles.get(row.id)) for row in read_labels(concepts, captions)]
                add_split(corpus, split, rows, index)
                index.report_unlisted()
            elif split == "test":
                corpus.splits.setdefault(split, []).extend(index.unlabelled())
            else:
                raise MedcapError(f"{folder} has neither cuis.txt nor captions.txt. Copy them from ROCO.")
        return complete(corpus, self.val_share, self.split_seed)

    def _folders(self) -> list[tuple[str, Path]]:
        root = existing_folder(self.root, "root")
        for top in (root, root / "data", *sorted(root.glob("*/data"))):
            folders = [
                (split, top / name / subset)
                for name, split in SPLIT_WORDS.items()
                for subset in _SUBSETS[self.subset]
                if (top / name / subset).is_dir()
            ]
            if folders:
                return folders
        raise MedcapError(
            f"{root} is not in ROCO's layout: it has no train/{_SUBSETS[self.subset][0]} folder. "
            "Give the folder that holds train, validation and test. For ROCOv2, use data=rocov2."
        )
