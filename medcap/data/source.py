"""What every data set's reader is."""

from abc import ABC, abstractmethod
from pathlib import Path

from medcap.contracts import Corpus


class Source(ABC):
    """One layout of files. Its constructor takes the keys of its file in `conf/data`."""

    @abstractmethod
    def load(self, cache_dir: Path) -> Corpus:
        """Read the labels and find the images, but no pixels. A row with no image file becomes a problem."""
