"""The gallery's data: the text of every record, and pictures for as many as the page has room for."""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from itertools import islice
from typing import Any

import numpy as np

from medcap.analysis.overlays import cut_caption, heat_colours, page_map
from medcap.analysis.pages import thumbnail
from medcap.analysis.report.study import Study
from medcap.contracts import ImageRef, Neighbour, Prediction, Record
from medcap.data.images import decoding_pool, load_image
from medcap.errors import MedcapError
from medcap.progress import Progress
from medcap.scoring.claims import read_claims
from medcap.text.claims import Vocabulary, contradicts_itself, verdicts

PICTURE_SIDE, NEIGHBOUR_SIDE = 256, 96
NEIGHBOURS_SHOWN = 3
_BATCH = 32
Entry = dict[str, Any]


def packed(value: object) -> str:
    """JSON that can sit in a script element, because it holds no `<`."""
    text = json.dumps(value, separators=(",", ":"), ensure_ascii=False, allow_nan=False)
    return text.replace("<", "\\u003c")


def packed_size(value: object) -> int:
    return len(packed(value).encode("utf-8", "backslashreplace"))


def gallery_data(study: Study, room: int) -> Entry:
    """The gallery's entries, from the best score to the worst.

    Only some get pictures. Those are spread evenly over the ranking, and the whole stays under `room` bytes.
    """
    score = study.targets.score(next(iter(study.titles)))
    scores = score.shown_values(study.records, study.predictions)
    order = np.argsort(
        scores if score.lower_is_better else -scores, kind="stable"
    ).tolist()  # Images with no score come last.
    concepts: dict[str, tuple[int, str]] = {}
    vocabulary = study.about.rules().vocabulary
    entries = [_text(study, index, float(scores[index]), concepts, vocabulary) for index in order]
    names = {concept.upper(): name for concept, name in study.about.concept_names.items()}
    data = {
        "score": next(iter(study.titles.values())),
        "lower_is_better": score.lower_is_better,
        "concepts": [(spelling, names.get(key, "")) for key, (_, spelling) in concepts.items()],
        "colours": heat_colours().ravel().tolist(),
        "entries": entries,
    }
    room -= packed_size(data)
    ranks = _spread(len(order))
    known = {record.id: record for records in study.corpus.splits.values() for record in records}

    def pictures(rank: int) -> Entry:
        return _pictures(study, study.records[order[rank]], study.predictions[order[rank]], known)

    with decoding_pool() as pool, Progress("Adding pictures", None) as progress:
        while room > 0 and (batch := list(islice(ranks, _BATCH))):
            for rank, extra in zip(batch, pool.map(pictures, batch), strict=True):
                if (room := room - packed_size(extra)) >= 0:
                    entries[rank] |= extra
            progress.advance(len(batch))
    return data


def _spread(count: int) -> Iterator[int]:
    """Every index, ends first and then in golden-ratio steps, so that any prefix covers the whole range."""
    shares = np.arange(count) * (5**0.5 - 1) / 2 % 1
    return iter(dict.fromkeys([0, count - 1, *shares.argsort().argsort().tolist()]))


def _text(
    study: Study, index: int, score: float, concepts: dict[str, tuple[int, str]], vocabulary: Vocabulary
) -> Entry:
    """The text of one record's entry in the gallery.

    `concepts` collects each statement's number and spelling, by its name in upper case.
    """
    record, found = study.records[index], study.predictions[index]
    entry: Entry = {"id": record.id, "score": None if np.isnan(score) else round(score, 3)}
    if found.caption is not None:
        entry |= {"caption": found.caption, "references": record.captions}
        return entry | _claims(vocabulary, found.caption, record.captions)

    def numbers(labels: Iterable[str]) -> list[int]:
        return list(
            dict.fromkeys(concepts.setdefault(label.upper(), (len(concepts), label))[0] for label in labels)
        )

    shown = [target.statements(record, found) for target in study.targets]
    judged = [part.true for part in shown if part.true is not None]
    entry["truth"] = numbers(label for labels in judged for label in labels) if judged else None
    entry["said"] = numbers(label for part in shown for label in part.said)
    unjudged = numbers(label for part in shown if part.true is None for label in part.said) if judged else []
    more = {"unjudged": unjudged, "remarks": [part.remark for part in shown if part.remark]}
    return entry | {key: value for key, value in more.items() if value}


def _claims(vocabulary: Vocabulary, caption: str, references: Sequence[str]) -> Entry:
    """The caption's claims under their verdicts. With no reference they have none, and come under ""."""
    reading = read_claims(vocabulary, caption)
    judged = verdicts(vocabulary, reading, [read_claims(vocabulary, text) for text in references])
    claims: dict[str, list[str]] = {}
    for claim, verdict in zip(reading.claims, judged, strict=True):
        claims.setdefault(verdict if references else "", []).append(claim.label)
    return {"claims": claims} | ({"incoherent": True} if contradicts_itself(vocabulary, reading) else {})


def _pictures(study: Study, record: Record, found: Prediction, known: dict[str, Record]) -> Entry:
    load = cache(load_image)
    shown_first = found.image_of(next(iter(found.key_slices), ""), record.images)
    entry: Entry = {"picture": thumbnail(load(shown_first), PICTURE_SIDE)}
    maps = [one.on(load(found.image_of(one.token, record.images)).size) for one in found.evidence]
    if len(record.images) > 1:
        entry["views"] = len(record.images)
    if found.caption is None:
        shown = (target.statements(record, found).said for target in study.targets)
        rated = {label.upper(): value for part in shown for label, value in part.items()}
        entry["confidences"], said = [value and round(value, 3) for value in rated.values()], list(rated)
        placed = [(said.index(e.token.upper()), e) for e in maps if e.token.upper() in said]
        entry["maps"] = [{"at": place, **page_map(evidence)} for place, evidence in placed]
        if found.key_slices and len(record.images) > 1:
            entry["slices"] = [_slice(found, record, label, shown_first) for label in _spelt(found, said)]
    else:
        entry["parts"], entry["maps"] = cut_caption(found.caption, maps)
    entry["neighbours"] = [_neighbour(study, near, known) for near in found.neighbours[:NEIGHBOURS_SHOWN]]
    return {key: value for key, value in entry.items() if value}


def _spelt(found: Prediction, labels: Sequence[str]) -> list[str]:
    spellings = {label.upper(): label for label in found.key_slices}
    return [spellings.get(label, label) for label in labels]


def _slice(found: Prediction, record: Record, label: str, shown_first: ImageRef) -> Entry:
    """The image that one label's map belongs on. It has a picture unless the card shows that image already."""
    image, key = found.image_of(label, record.images), found.key_slices.get(label)
    entry: Entry = {} if key is None else {"number": key.place + 1, "stored": key.slice}
    return entry if image == shown_first else entry | {"picture": thumbnail(image, PICTURE_SIDE)}


def _neighbour(study: Study, near: Neighbour, known: dict[str, Record]) -> Entry:
    answer, names = near.answer, study.about.concept_names
    text = answer if isinstance(answer, str) else "; ".join(names.get(c, c) for c in answer) or "No concept"
    entry = {"id": near.id, "similarity": round(near.similarity, 3), "answer": text}
    # Other data can reuse a training id, so the labels must agree too.
    if (record := known.get(near.id)) and answer in (record.concepts, *record.captions[:1]):
        with suppress(MedcapError):  # The page says that the picture is missing.
            entry["picture"] = thumbnail(record.cover, NEIGHBOUR_SIDE)
    return entry
