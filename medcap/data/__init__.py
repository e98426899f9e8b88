"""From files to records and pixels. The sources here are the `_target_`s of `conf/data`."""

from medcap.data.demo import Demo
from medcap.data.source import Source
from medcap.data.sources.coco import Coco
from medcap.data.sources.imageclef import ImageClef
from medcap.data.sources.iu_xray import IuXray
from medcap.data.sources.roco import Roco
from medcap.data.sources.rocov2 import Rocov2
from medcap.data.sources.table.source import LabelTable

__all__ = ["Coco", "Demo", "ImageClef", "IuXray", "LabelTable", "Roco", "Rocov2", "Source"]
PUBLIC_SOURCES = tuple(f"medcap.data.{name}" for name in ("Demo", "ImageClef", "Roco", "Rocov2"))
"""The sources whose data is known to be published even before it is read. `Corpus.public` says so afterwards."""
