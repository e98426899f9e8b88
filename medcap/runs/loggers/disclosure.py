"""What a tracker may show of the data, and the stand-ins for the names that it may not."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from medcap.runs.config import Config


@dataclass
class Disclosure:
    text: bool = False
    """Ids, answers, truths, and the names of labels and choice columns."""
    images: bool = False
    columns: Sequence[str] = ()
    stand_ins: dict[str, str] = field(default_factory=dict)
    """What each stand-in that was used so far stands for."""

    @classmethod
    def of(cls, config: Config, columns: Sequence[str], *, text: bool, images: bool | None) -> "Disclosure":
        """The demo set is synthetic, so its text is always shown, and its images unless `images` is False."""
        is_demo = config["data"]["_target_"] == "medcap.data.Demo"
        disclosure = cls(text or is_demo, is_demo if images is None else images, columns)
        for column in columns:
            disclosure.column(column)
        return disclosure

    def name(self, name: str, stand_in: str) -> str:
        if self.text:
            return name
        self.stand_ins[stand_in] = name
        return stand_in

    def column(self, name: str) -> str:
        return self.name(name, f"choice_{self.columns.index(name) + 1}")

    def key(self, key: str) -> str:
        """A logged value's name, such as `val/accuracy_plane`, with a stand-in for its choice column."""
        if self.text or not self.columns:
            return key
        names = "|".join(map(re.escape, sorted(self.columns, key=len, reverse=True)))
        return re.sub(f"(?<=accuracy_)(?:{names})(?=_|$)", lambda found: self.column(found[0]), key)
