"""What a tracker may show of the data, and the stand-ins for the names that it may not."""

import re
from dataclasses import dataclass, field

from medcap.config.compose import Config
from medcap.contracts import Corpus
from medcap.targets import COLUMN_KINDS, columns_called


@dataclass(frozen=True)
class Disclosure:
    text: bool = True
    """Ids, answers, truths, and the names of labels and further columns."""
    images: bool = False
    refit: bool = False
    """Whether the run trains on its validation split, whose scores must then not pass for honest ones."""
    columns: dict[str, str] = field(default_factory=dict)
    """Without `text`, each further column's stand-in."""
    labels: dict[str, tuple[str, str]] = field(default_factory=dict)
    """Likewise for each label and `COLUMN: VALUE`, by its name in upper case: the stand-in, and the name."""

    @classmethod
    def of(cls, config: Config, corpus: Corpus, *, text: bool, images: bool | None) -> "Disclosure":
        """Decide what a run's trackers may show, and make stand-ins for the names that they may not.

        The demo set is synthetic, so its text is always shown, and its images unless `images` is False.

        Stand-ins are numbered by name over training and validation, so that they agree between folds.
        """
        is_demo = config["data"]["_target_"] == "medcap.data.Demo"
        shown = cls(text or is_demo, is_demo if images is None else images, config["refit"] is not None)
        if shown.text:
            return shown
        records = [record for split in corpus.splits.values() for record in split]
        kinds = {"label_": {label for record in records for label in record.concepts or ()}}
        for number, column in enumerate(columns_called(corpus.columns), 1):
            shown.columns[column.name] = stand_in = f"{column.kind}_{number}"
            kinds[f"{stand_in}: "] = {name for record in records for name in column.classes(record)}
        for prefix, names in kinds.items():
            for number, (key, name) in enumerate(
                sorted({name.upper(): name for name in sorted(names)}.items()), 1
            ):
                shown.labels[key] = f"{prefix}{number}", name
        return shown

    def stand_ins(self) -> list[tuple[str, str]]:
        """Each stand-in, with the name that it stands for."""
        return [*((stand_in, name) for name, stand_in in self.columns.items()), *self.labels.values()]

    def label(self, name: str) -> str:
        """A label that only the model knows, from another run's data, has no number."""
        return name if self.text else self.labels.get(name.upper(), ("other",))[0]

    def key(self, key: str) -> str:
        """The name under which a value such as `val/accuracy_plane` is shown."""
        if self.refit:
            key = re.sub("^(val|best)/", r"trained_on/\1_", key)
        if not self.columns:
            return key
        names = "|".join(map(re.escape, sorted(self.columns, key=len, reverse=True)))
        scores = "|".join(f"(?<={kind.score_name}_)" for kind in COLUMN_KINDS.values())
        return re.sub(f"(?:{scores})(?:{names})(?=_|$)", lambda found: self.columns[found[0]], key)
