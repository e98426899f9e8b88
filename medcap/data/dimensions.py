"""Taking one DICOM series apart by plane, contrast and time, and putting each part in order."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from itertools import chain, groupby, pairwise
from typing import Any, NamedTuple

from medcap.contracts import ImageRef
from medcap.data.images.headers import DicomHeader
from medcap.data.images.places import Place
from medcap.data.images.storage import checksum

OTHER_PLANE = "one of a few slices in another plane than their series, as a reformat's localiser is"
NOT_MAGNITUDE = "a phase, real or imaginary image beside its magnitude image"
MIDDLE_B_VALUE = "a b-value between the lowest and the highest"
OTHER_CONTRAST = "a further echo or contrast, which data.split_series=true would use"
REPEAT = "a later time point, or another repeat of the same position"
_MAIN_PLANE_SHARE = 0.8
_ROUNDING = 10
"""In hundredths of a millimetre: how far apart a scanner may write the repeats of one position."""
_SAME_SPOT_MM, _SAME_DIRECTION = 10, 0.1


class Slice(NamedTuple):
    file: ImageRef
    header: DicomHeader
    place: Place

    @property
    def plane(self) -> int:
        return -1 if self.place.orientation is None else self.place.orientation.axis


Slices = list[Slice]
Site = tuple[int, ...]
"""A slice's plane, its depth, and its number among the different views that lie at that depth."""


class Series:
    """The stacks of one series, and its other slices with the reason for each.

    Args:
        slices: In any order. Neither that nor the files' names change the result.
        split: Whether each plane, contrast and clip is a stack. Otherwise there is one, with one slice a position.
    """

    def __init__(self, slices: Slices, *, split: bool) -> None:
        self.left_out: list[tuple[Slice, str]] = []
        self._split = split
        ((plane, count),) = Counter(slice_.plane for slice_ in slices).most_common(1)
        if plane >= 0 and count >= _MAIN_PLANE_SHARE * len(slices):
            slices = self._keep(slices, lambda slice_: slice_.plane == plane, OTHER_PLANE)
        if any(not slice_.place.contrast.part for slice_ in slices):
            slices = self._keep(slices, lambda slice_: not slice_.place.contrast.part, NOT_MAGNITUDE)
        slices = _as_acquired(slices)
        self.is_placed = all(slice_.place.position for slice_ in slices)
        self.stacks = self._by_position(slices) if self.is_placed else self._by_acquisition(slices)

    def _keep(self, slices: Slices, is_kept: Callable[[Slice], bool], reason: str) -> Slices:
        self.left_out += [(slice_, reason) for slice_ in slices if not is_kept(slice_)]
        return list(filter(is_kept, slices))

    def _by_acquisition(self, slices: Slices) -> list[Slices]:
        """Without positions. Each clip is then a stack, so that long ones do not crowd out the stills."""
        parts = [slices]
        if self._split or slices[0].header.tiles:
            parts = _grouped(slices, lambda one: one.file if len(one.header.places) > 1 else _sequence(one))
        if slices[0].header.tiles:
            volumes = [_grouped(group, lambda one: one.file) for group in _grouped(slices, _sequence)]
            self.left_out += [(one, REPEAT) for files in volumes for later in files[1:] for one in later]
            parts = [files[0] for files in volumes]
        for part in parts:
            if all(slice_.header.location is not None for slice_ in part):
                part.sort(key=lambda slice_: slice_.header.location or 0)
        return parts

    def _by_position(self, slices: Slices) -> list[Slices]:
        self._sites = _find_sites(slices, by_view=self._split)
        if not self._split:
            if len(set(self._sites.values())) == 1:
                return [slices]
            is_diffusion = any(any(slice_.place.contrast.b_value) for slice_ in slices)
            groups = sorted(
                self._contrasts(slices), key=lambda group: _echo(group[0], is_diffusion=is_diffusion)
            )
            kept = [self._one_time_point(group) for group in groups]
            return [self._in_order(self._without_rivals(kept, OTHER_CONTRAST))]
        stacks = []
        for in_plane in sorted(_grouped(slices, lambda one: one.plane), key=lambda group: group[0].plane):
            groups = self._contrasts(self._outer_b_values(in_plane))
            for group in sorted(groups, key=lambda group: group[0].place.contrast):
                is_loop = len(self._sites_of(group)) == 1
                stacks.append(group if is_loop else self._in_order(self._one_time_point(group)))
        return stacks

    def _site(self, slice_: Slice) -> Site:
        return self._sites[id(slice_)]

    def _sites_of(self, slices: Slices) -> set[Site]:
        return set(map(self._site, slices))

    def _outer_b_values(self, slices: Slices) -> Slices:
        values = sorted({slice_.place.contrast.b_value for slice_ in slices} - {()})
        if len(values) < 3 or len(self._sites_of(slices)) == len(slices):
            return slices
        middle = set(values[1:-1])
        return self._keep(
            slices,
            lambda one: one.place.contrast.b_value not in middle or "ADC" in one.place.contrast.settings[0],
            MIDDLE_B_VALUE,
        )

    def _contrasts(self, slices: Slices) -> list[Slices]:
        """A field that merely drifts from slice to slice tells no contrasts apart."""
        if len(self._sites_of(slices)) < len(slices):
            return _grouped(slices, lambda slice_: slice_.place.contrast)
        groups = _grouped(slices, _sequence)
        return groups if min(map(len, groups)) > 1 else [slices]

    def _one_time_point(self, slices: Slices) -> Slices:
        """The first time point, and of its images at one position the earliest."""
        volumes = sorted(
            _grouped(slices, lambda one: one.place.time_point), key=lambda v: v[0].place.time_point
        )
        slices = self._without_rivals(volumes, REPEAT, may_move=True)
        if len(self._sites_of(slices)) == len(slices):
            return slices
        runs = sorted(
            _grouped(slices, lambda one: one.place.acquisition), key=lambda v: v[0].place.acquisition
        )
        slices = self._without_rivals(runs, REPEAT)
        return sorted(slices, key=lambda one: (one.place.time_point, one.place.acquisition, one.place.moment))

    def _without_rivals(self, groups: Sequence[Slices], reason: str, *, may_move: bool = False) -> Slices:
        """The first group, with those that mostly lie elsewhere. One that covers far more takes its place.

        `may_move` also takes a group of the same size and extent for a rival, as motion correction shifts it.
        """
        kept, sites = list(groups[0]), self._sites_of(groups[0])
        for group in groups[1:]:
            theirs = self._sites_of(group)
            shared = len(sites & theirs)
            if may_move and len(group) == len(kept) > 1:
                least, most = min(sites), max(sites)
                shared = sum(least <= site <= most for site in theirs)
            if 2 * shared >= len(theirs):
                self.left_out += [(slice_, reason) for slice_ in group]
            elif 2 * shared > len(sites):
                self.left_out += [(slice_, reason) for slice_ in kept]
                kept, sites = list(group), theirs
            else:
                kept += group
                sites |= theirs
        return kept

    def _in_order(self, slices: Slices) -> Slices:
        first = {self._site(slice_): slice_ for slice_ in reversed(slices)}
        self._keep(slices, lambda slice_: first[self._site(slice_)] is slice_, REPEAT)
        return [first[site] for site in sorted(first)]


def _grouped(slices: Iterable[Slice], key: Callable[[Slice], Hashable]) -> list[Slices]:
    groups: defaultdict[Hashable, Slices] = defaultdict(list)
    for slice_ in slices:
        groups[key(slice_)].append(slice_)
    return list(groups.values())


def _echo(slice_: Slice, *, is_diffusion: bool) -> tuple[Any, ...]:
    """What orders echoes. In diffusion the echo time may follow the b-value, and then says nothing."""
    contrast = slice_.place.contrast
    return contrast.echo, () if is_diffusion else contrast.echo_time


def _sequence(slice_: Slice) -> Hashable:
    return slice_.place.contrast._replace(settings=())


def _find_sites(slices: Slices, *, by_view: bool) -> dict[int, Site]:
    """Each slice's site, by its `id`. `by_view` tells apart the stations of a whole body, and radial views."""
    depths = [(slice_.plane, slice_.place.depth or 0) for slice_ in slices]
    levels = _levels(sorted(set(depths)))
    views: defaultdict[tuple[int, int], list[Place]] = defaultdict(list)
    sites: dict[int, Site] = {}
    for slice_, depth in zip(slices, depths, strict=True):
        seen = views[levels[depth]]
        same = (at for at, other in enumerate(seen) if not by_view or _is_same_view(slice_.place, other))
        if (number := next(same, len(seen))) == len(seen):
            seen.append(slice_.place)
        sites[id(slice_)] = (*levels[depth], number)
    return sites


def _levels(depths: list[tuple[int, int]]) -> dict[tuple[int, int], tuple[int, int]]:
    """Join depths that differ only by rounding, unless the slices really are that thin."""
    clusters = [[depths[0]]]
    for before, depth in pairwise(depths):
        if depth[0] != before[0] or 2 * (depth[1] - before[1]) > _ROUNDING:
            clusters.append([])
        clusters[-1].append(depth)
    if any(cluster[-1][1] - cluster[0][1] > _ROUNDING for cluster in clusters):
        return dict(zip(depths, depths, strict=True))
    return {depth: cluster[0] for cluster in clusters for depth in cluster}


def _is_same_view(one: Place, other: Place) -> bool:
    return (
        math.dist(one.position, other.position) < _SAME_SPOT_MM
        and math.dist(one.directions, other.directions) < _SAME_DIRECTION
    )


def _as_acquired(slices: Slices) -> Slices:
    """Sort slices into the order in which they were acquired.

    Where the headers cannot tell files apart, their content decides, and never their names.
    """

    def key(slice_: Slice) -> tuple[object, ...]:
        header, place = slice_.header, slice_.place
        when = place.time_point, place.contrast.echo, header.instance, header.uid, place.dimensions
        return *when, place.frame, place.depth or 0

    ties = (list(tied) for _, tied in groupby(sorted(slices, key=key), key=key))
    return list(
        chain.from_iterable(
            sorted(tied, key=lambda one: checksum(one.file)) if tied[1:] else tied for tied in ties
        )
    )
