"""The cards of a cross-validation's most doubtful labels."""

from typing import NamedTuple

from medcap.analysis.pages import thumbnail
from medcap.analysis.report.gallery import PICTURE_SIDE
from medcap.analysis.report.study import Study

MOST_CARDS = 48


class Card(NamedTuple):
    id: str
    label: str
    given: str
    probability: float
    likeliest: str
    picture: str | None


def doubt_cards(study: Study, room: int) -> list[Card]:
    """The most doubtful first. They have pictures for as long as those fit in `room` bytes."""
    cards = []
    for record, doubt in study.doubts[:MOST_CARDS]:
        picture = thumbnail(record.cover, PICTURE_SIDE) if room > 0 else ""
        room -= len(picture)
        label = study.about.concept_names.get(doubt.label, doubt.label)
        cards.append(
            Card(
                record.id,
                label,
                doubt.given,
                doubt.probability,
                doubt.likeliest,
                picture if room > 0 else None,
            )
        )
    return cards
