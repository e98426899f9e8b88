"""From files to records and pixels. The names here are the `_target_`s of `conf/data`."""

from medcap.data.demo import Demo as Demo
from medcap.data.sources.coco import Coco as Coco
from medcap.data.sources.imageclef import ImageClef as ImageClef
from medcap.data.sources.iu_xray import IuXray as IuXray
from medcap.data.sources.roco import Roco as Roco
from medcap.data.sources.rocov2 import Rocov2 as Rocov2
from medcap.data.sources.table.source import LabelTable as LabelTable
