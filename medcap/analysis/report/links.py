"""Links from a count on the page to the very images that were counted."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import Any

from markupsafe import Markup

from medcap.analysis.report.study import Study


class Links:
    """Makes the links, and keeps each one's records for the gallery. A page with no gallery gets plain text.

    A record is named by its place in the study. A label, a value or a word is named by its key: its upper-case
    label, `COLUMN: VALUE` or stem.
    """

    def __init__(self, study: Study, *, has_gallery: bool) -> None:
        self._study, self._has_gallery = study, has_gallery
        self._selections: dict[tuple[str, frozenset[int]], int] = {}
        self._true: dict[str, set[int]] = defaultdict(set)
        self._said: dict[str, set[int]] = defaultdict(set)
        main = study.targets.main
        for place, (record, found) in enumerate(zip(study.records, study.predictions, strict=True)):
            for target in (target for target in study.targets if target.is_informative(record)):
                if target.has_classes:
                    statements = target.statements(record, found)
                    self._add(place, statements.true or (), statements.said)
                elif target is main:
                    self._add(place, main.terms(main.truth(record) or ()), main.terms([main.describe(found)]))

    def _add(self, place: int, true: Iterable[str], said: Iterable[str]) -> None:
        for index, keys in ((self._true, true), (self._said, said)):
            for key in keys:
                index[key.upper()].add(place)

    def true(self, *keys: str) -> set[int]:
        """The records of which any of these is true."""
        return set().union(*(self._true.get(key.upper(), ()) for key in keys))

    def said(self, *keys: str) -> set[int]:
        """The records of which the model says any of these, and whose truth for it is known."""
        return set().union(*(self._said.get(key.upper(), ()) for key in keys))

    def to(self, text: object, title: str, places: Collection[int], score: str = "") -> Markup:
        """`text` as a link that shows these records under `title`, the worst by `score` or the main score first."""
        if not (self._has_gallery and places):
            return Markup("{}").format(text)
        number = self._selections.setdefault((title, frozenset(places)), len(self._selections))
        order = Markup(' data-score="{}"').format(score) if score else ""
        return Markup('<a href="#gallery" data-show="{}"{}>{}</a>').format(number, order, text)

    def to_true(self, text: object, name: str, key: str) -> Markup:
        return self.to(text, f"True: {name}", self.true(key))

    def to_said(self, text: object, name: str, key: str) -> Markup:
        return self.to(text, f"Predicted: {name}", self.said(key))

    def selections(self) -> list[dict[str, Any]]:
        """For the gallery: each link's title, and its records by their ranks."""
        ranks = {place: rank for rank, place in enumerate(self._study.ranking)}
        return [
            {"title": title, "ranks": sorted(ranks[place] for place in places)}
            for title, places in self._selections
        ]
