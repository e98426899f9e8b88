"""The cards of a cross-validation's most doubtful labels."""

from typing import NamedTuple

from medcap.analysis.pages import thumbnail
from medcap.analysis.report.gallery import LEAST_SIDE
from medcap.analysis.report.study import Study

MOST_CARDS = 48
_PRESENCE = {"1": "present", "0": "absent"}


class Card(NamedTuple):
    id: str
    label: str
    given: str
    probability: float
    likeliest: str
    picture: str | None
    places: list[int]
    """The place of its record in the study, or nothing if the study's records are patients."""


def doubt_cards(study: Study, room: int) -> list[Card]:
    """The most doubtful first. They have pictures for as long as those fit in `room` bytes."""
    cards = []
    for record, doubt in study.doubts[:MOST_CARDS]:
        picture = thumbnail(record.cover, LEAST_SIDE) if room > 0 else ""
        room -= len(picture)
        words = {} if doubt.label in study.targets.names else _PRESENCE
        cards.append(
            Card(
                record.id,
                study.about.concept_names.get(doubt.label, doubt.label),
                words.get(doubt.given, doubt.given),
                doubt.probability,
                words.get(doubt.likeliest, doubt.likeliest),
                picture if room > 0 else None,
                [] if study.metrics.get("per") else [doubt.row],
            )
        )
    return cards
