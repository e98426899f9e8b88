"""Records that must stay on one side of a split: those of one patient or study, and copies of one image."""

from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import TypeAlias, TypeVar

from medcap.contracts import UNNAMED, Content, Identifier, ImageRef, Record, runs_of
from medcap.data.images.headers import may_have_header
from medcap.data.sources.table.groups import link_groups
from medcap.formats.ids import loose

T = TypeVar("T", bound=Hashable)
Contents: TypeAlias = Mapping[ImageRef, Content]
_SHORTEST_SCAN = 5
MOST_SHARERS = 5
"""A picture that lies among different images in more studies than this is a stock frame, such as a logo."""


def distinctive(images: Sequence[ImageRef], contents: Contents) -> list[ImageRef]:
    """A record's images that are not blank, less the outer eighth at either end of each scan, and their repeats.

    Those show air, the table or padding, which can be the same for different patients.
    """
    shown = [image for image in images if image in contents]
    if len(images) < _SHORTEST_SCAN:
        return shown
    scans = (run for run in runs_of(images) if len(run) >= _SHORTEST_SCAN and may_have_header(run[0]))
    outer = (run[: max(1, len(run) // 8)] for scan in scans for run in (scan, scan[::-1]))
    ends = {contents[image].pixels for image in chain.from_iterable(outer) if image in contents}
    return [image for image in shown if contents[image].pixels not in ends] or shown


def own_images(records: Sequence[Record], contents: Contents) -> list[list[Content]]:
    """Each record's distinctive images. Blank images, the ends of scans and stock frames, such as a logo, are not."""
    found = [[contents[image] for image in distinctive(record.images, contents)] for record in records]
    pairs = zip(records, found, strict=True)
    stock = _stock_frames(
        (record, [image.pixels for image in record_images])
        for record, record_images in pairs
        if len(record_images) > 1
    )
    return (
        [
            [image for image in record_images if image.pixels not in stock] or record_images
            for record_images in found
        ]
        if stock
        else found
    )


def without_stock_frames(records: Sequence[Record], contents: Contents) -> Contents:
    """`contents` without the stock frames of these records.

    Use it before comparing a part of the records, which alone may be too small to show that a frame is stock.
    """
    kept = set(chain.from_iterable(own_images(records, contents)))
    return {image: content for image, content in contents.items() if content in kept}


def with_related_groups(records: Sequence[Record], contents: Contents) -> list[Record] | None:
    """The records, in groups that also join those that share an identifier or an image. None if nothing changes."""
    groups = _group_keys(records)
    pictures = [[image.pixels for image in record_images] for record_images in own_images(records, contents)]
    by_group: defaultdict[str | int, list[str]] = defaultdict(list)
    for group, record_pixels in zip(groups, pictures, strict=True):
        by_group[group] += record_pixels
    members = dict(zip(groups, records, strict=True))
    copied = _spanning(pictures, groups) - _stock_frames(
        (members[key], group_pixels) for key, group_pixels in by_group.items()
    )
    names = [list(map(_loosely, record.identifiers)) for record in records]
    shared = _spanning(names, groups)
    if not (copied or shared):
        return None
    first = {key: record.id for record, digests in zip(records, pictures, strict=True) for key in digests}
    linked = link_groups(
        [[record.group] if record.group is not None else [] for record in records],
        *(
            [
                [name.name for name in record_names if name in shared and name.source == source]
                for record_names in names
            ]
            for source in sorted({name.source for name in shared})
        ),
        [[UNNAMED + first[key] for key in digests if key in copied] for digests in pictures],
    )
    return [replace(record, group=group) for record, group in zip(records, linked, strict=True)]


def copies_of(records: Sequence[Record], others: Sequence[Record], contents: Contents) -> dict[int, Record]:
    """Find the `records` that share an image with one of `others`. It maps each one's place to that other record."""
    images = own_images([*records, *others], contents)
    owners = {
        image.pixels: other
        for other, record_images in zip(others, images[len(records) :], strict=True)
        for image in record_images
    }
    return {
        place: owners[image.pixels]
        for place, record_images in enumerate(images[: len(records)])
        for image in record_images
        if image.pixels in owners
    }


def with_their_patients(copies: Mapping[int, Record], records: Sequence[Record]) -> dict[int, Record]:
    """What `copies_of` found, with the other records of each copy's patient, who is the same under another id."""
    owners = {
        records[place].group: other for place, other in copies.items() if records[place].group is not None
    }
    return {
        place: owners[record.group] for place, record in enumerate(records) if record.group in owners
    } | dict(copies)


def patients_in_several(splits: Mapping[str, Sequence[Record]]) -> list[str]:
    """One name for each patient, article or study that has records in more than one split."""
    records = [(split, record) for split, split_records in splits.items() for record in split_records]
    names = [list(map(_loosely, record.identifiers)) for _, record in records]
    shared = _spanning(names, [split for split, _ in records])
    return sorted(
        {
            record.group or record.identifiers[0].name
            for (_, record), record_names in zip(records, names, strict=True)
            if not shared.isdisjoint(record_names)
        }
    )


def _group_keys(records: Sequence[Record]) -> list[str | int]:
    return [place if record.group is None else record.group for place, record in enumerate(records)]


def _loosely(identifier: Identifier) -> Identifier:
    return Identifier(identifier.source, loose(identifier.name))


def _spanning(keys: Sequence[Iterable[T]], sides: Sequence[Hashable]) -> set[T]:
    """The keys that occur on more than one side. Both arguments have an item for each record."""
    first: dict[T, Hashable] = {}
    return {
        key
        for record_keys, side in zip(keys, sides, strict=True)
        for key in record_keys
        if first.setdefault(key, side) != side
    }


def _stock_frames(studies: Iterable[tuple[Record, Collection[str]]]) -> set[str]:
    """Find the pictures, such as a logo, that many studies share without being copies of each other.

    Each study is a record with its pictures. A picture is not stock if its studies all have the same findings,
    because they then share more than a logo.
    """
    distinct = {frozenset(pictures): record for record, pictures in studies if len(pictures) > 1}
    common = {key for key, count in Counter(chain.from_iterable(distinct)).items() if count > MOST_SHARERS}
    findings: defaultdict[str, set[frozenset[object]]] = defaultdict(set)
    for pictures, record in distinct.items():
        if record.concepts is not None or record.values or record.captions:
            truth = frozenset([*(record.concepts or ()), *record.values.items()] or record.captions)
            for key in pictures & common:
                findings[key].add(truth)
    return {key for key in common if len(findings[key]) != 1 or not any(findings[key])}
