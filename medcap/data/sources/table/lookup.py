"""The ways in which a table's id can point at images: a file's name, a folder's, or a DICOM field."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import cache, cached_property
from typing import NamedTuple

from medcap.contracts import ImageRef
from medcap.formats.ids import loose, strip_image_suffix


class Match(NamedTuple):
    """The images that one id stands for."""

    id: str
    path: str
    images: tuple[ImageRef, ...]


Finder = Callable[[str], Sequence[Match]]
"""From a cell to its target. More than one target means that the cell is ambiguous."""


def _shared_folders(paths: set[str]) -> int:
    first, last = min(paths).split("/")[:-1], max(paths).split("/")[:-1]
    pairs = list(zip(first, last, strict=False))
    return next((depth for depth, (one, other) in enumerate(pairs) if one != other), len(pairs))


class Lookup:
    """Finds targets by their path or the end of it, first as spelled and then without regard to case and zeros.

    Args:
        targets: What can be found.
        paths: Whether their names are paths with folders. DICOM fields are not.
    """

    def __init__(self, targets: Sequence[Match], *, paths: bool) -> None:
        self.targets, self.paths = targets, paths
        self._exact = self._index(str)

    def finder(self, names: Sequence[str]) -> Finder:
        """Make the function that finds one column's ids.

        Args:
            names: The whole column. A folder that all its ids share need not exist among the images.

        Returns:
            A function from an id to its targets.
        """

        @cache
        def column() -> tuple[set[str], int]:
            keys = {self._key(name) for name in names}
            return keys, _shared_folders(keys) if self.paths and keys else 0

        def find(name: str) -> Sequence[Match]:
            key = self._key(name)
            found = self._exact.get(key) or self._search(key, column()[1], self._exact, str)
            if not found:
                keys, shared = column()
                # 7 may be 007 with its zeros lost, but not if another row says 007.
                found = self._search(key, shared, self._loose, loose)
                found = [target for target in found if keys.isdisjoint(self._ends(target))]
            if len(found) > 1 and self.paths:
                whole = name.replace("\\", "/")
                found = (
                    [target for target in found if whole in (target.path, target.id)]
                    or [target for target in found if target.path.endswith("/" + whole)]
                    or found
                )
            return found

        return find

    def by_number(self, name: str) -> Sequence[Match]:
        """The targets whose name is this number after some letters, as MIMIC-CXR's study folders are."""
        return self._numbers.get(loose(name), ())

    @cached_property
    def _numbers(self) -> dict[str, list[Match]]:
        index: dict[str, list[Match]] = {}
        for target in self.targets:
            if match := re.fullmatch(r"[^\W\d_]+[-_ ]?(\d+)", self._ends(target)[-1]):
                index.setdefault(loose(match[1]), []).append(target)
        return index

    def _key(self, name: str) -> str:
        if self.paths and ("/" in name or "\\" in name):
            name = "/".join(part for part in re.split(r"[/\\]", name) if part not in ("", "."))
        return strip_image_suffix(name)

    def _ends(self, target: Match) -> list[str]:
        ends = [key := strip_image_suffix(target.path)]
        while self.paths and "/" in key:
            ends.append(key := key.partition("/")[2])
        return ends

    def _index(self, spell: Callable[[str], str]) -> dict[str, list[Match]]:
        index: dict[str, list[Match]] = {}
        for target in self.targets:
            for end in self._ends(target):
                index.setdefault(spell(end), []).append(target)
        return index

    @cached_property
    def _loose(self) -> dict[str, list[Match]]:
        return self._index(loose)

    @cached_property
    def _folders(self) -> set[str]:
        return {loose(part) for target in self.targets for part in target.path.split("/")[:-1]}

    def _search(
        self, key: str, shared: int, index: Mapping[str, list[Match]], spell: Callable[[str], str]
    ) -> list[Match]:
        parts = key.split("/") if self.paths else [key]
        for start in range(len(parts)):
            found = index.get(spell("/".join(parts[start:])), [])
            # Many sets reuse names in each patient's folder, so p1/a must never settle for p2/a.
            if start and (start > shared or loose(parts[start - 1]) in self._folders):
                found = self._whole.get(loose("/".join(parts[start:])), []) if found else []
            if found:
                return found
        return []

    @cached_property
    def _whole(self) -> dict[str, list[Match]]:
        index: dict[str, list[Match]] = {}
        for target in self.targets:
            index.setdefault(loose(strip_image_suffix(target.path)), []).append(target)
        return index
