"""What every data set's reader is."""

from abc import ABC, abstractmethod
from pathlib import Path

from medcap.contracts import Corpus


class Source(ABC):
    """The base class of data set readers. Each subclass reads one layout of files.

    A subclass implements `load`. Its constructor takes the keys of its file in `conf/data`.
    """

    @abstractmethod
    def load(self, cache_dir: Path) -> Corpus:
        """Read the labels and find the image files, without decoding any image.

        Args:
            cache_dir: medcap's cache folder, where a source may keep what it downloads or generates.

        Returns:
            The data set. A row with no image file goes into `Corpus.problems`, and into no split.
        """
