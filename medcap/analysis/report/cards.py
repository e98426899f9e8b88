"""What the gallery's cards hold: each record's text, and its pictures and maps."""

import math
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cache
from typing import Any

from medcap.analysis.overlays import cut_caption, page_map
from medcap.analysis.pages import thumbnail
from medcap.analysis.report.study import Study
from medcap.contracts import ImageRef, Neighbour, Prediction, Record
from medcap.data.images import load_image
from medcap.errors import MedcapError
from medcap.scoring.claims import read_claims
from medcap.text.claims import contradicts_itself

NEIGHBOUR_SIDE = 96
NEIGHBOURS_SHOWN = 3
Entry = dict[str, Any]
_UNLABELLED = Record("", ())


class Cards:
    """Makes the entries of `gallery.js`. An entry names a label, value or number by its place in `spellings`."""

    def __init__(self, study: Study) -> None:
        self.study = study
        self.spellings: list[str] = []
        self.owners: list[int] = []
        """For each spelling, the place of its target among the study's."""
        self._numbers: dict[str, int] = {}
        self._vocabulary = study.about.rules().vocabulary
        self._known = {record.id: record for records in study.corpus.splits.values() for record in records}

    def text(self, place: int) -> Entry:
        study = self.study
        record, found = study.records[place], study.predictions[place]
        score, *others = (_rounded(values[place]) for values in study.record_scores.values())
        entry: Entry = {"id": record.id, "score": score} | ({"others": others} if others else {})
        if found.caption is None:
            return entry | self._statements(record, found)
        entry |= {"caption": found.caption, "references": record.captions, "claims": study.claims[place]}
        is_incoherent = contradicts_itself(self._vocabulary, read_claims(self._vocabulary, found.caption))
        return entry | ({"incoherent": True} if is_incoherent else {})

    def _statements(self, record: Record, found: Prediction) -> Entry:
        """What the scores leave out, such as a label that is unknown for this record, is `unjudged`."""
        said, truth, unjudged, remarks = [], [], [], {}
        for owner, target in enumerate(self.study.targets):
            statements = target.statements(record, found)
            is_judged = statements.true is not None and target.is_informative(record)
            given = self._numbered(target.statements(_UNLABELLED, found).said, owner)
            judged = self._numbered(statements.said if is_judged else (), owner)
            said += given
            truth += self._numbered(statements.true or (), owner)
            unjudged += [number for number in given if number not in judged]
            if not given:
                remarks[owner] = target.describe(found) or f"{target.header}: no answer"
            elif statements.remark:
                remarks[owner] = statements.remark
        more = {"unjudged": unjudged, "remarks": remarks}
        return {"said": said, "truth": truth} | {key: value for key, value in more.items() if value}

    def _numbered(self, labels: Iterable[str], owner: int) -> list[int]:
        numbers = []
        for label in labels:
            if label.upper() not in self._numbers:
                self._numbers[label.upper()] = len(self.spellings)
                self.spellings.append(label)
                self.owners.append(owner)
            numbers.append(self._numbers[label.upper()])
        return list(dict.fromkeys(numbers))

    def pictures(self, place: int, side: int) -> Entry:
        """The rest of an entry, whose `text` has been made. No picture is longer than `side`."""
        record, found = self.study.records[place], self.study.predictions[place]
        load = cache(load_image)
        shown_first = found.image_of(next(iter(found.key_slices), ""), record.images)
        entry: Entry = {"picture": thumbnail(load(shown_first).copy(), side)}
        maps = [one.on(load(found.image_of(one.token, record.images)).size) for one in found.evidence]
        if found.caption is None:
            entry["maps"] = [
                {"at": self._numbers[one.token.upper()], **page_map(one)}
                for one in maps
                if one.token.upper() in self._numbers
            ]
            entry["confidences"] = self._confidences(record, found)
        else:
            entry["parts"], entry["maps"] = cut_caption(found.caption, maps)
        if len(record.images) > 1:
            entry["views"] = len(record.images)
            entry["slices"] = self._by_number(
                {label: _slice(found, record, label, shown_first, side) for label in found.key_slices}
            )
        entry["neighbours"] = list(map(self._neighbour, found.neighbours[:NEIGHBOURS_SHOWN]))
        return {key: value for key, value in entry.items() if value}

    def _confidences(self, record: Record, found: Prediction) -> dict[int, Any]:
        """Of what was said, and of what is true, where the model rates them."""
        shown: dict[str, float | None] = {}
        for target in self.study.targets:
            said, true = (
                target.statements(_UNLABELLED, found).said,
                set(map(str.upper, target.classes(record))),
            )
            keys = true.difference(map(str.upper, said))
            shown |= {**said, **{k: v for k, v in target.confidences(found).items() if k.upper() in keys}}
        return self._by_number(
            {label: round(value, 3) for label, value in shown.items() if value is not None}
        )

    def _by_number(self, values: Mapping[str, Any]) -> dict[int, Any]:
        return {self._numbers[k.upper()]: value for k, value in values.items() if k.upper() in self._numbers}

    def _neighbour(self, near: Neighbour) -> Entry:
        answer, names = near.answer, self.study.about.concept_names
        text = (
            answer if isinstance(answer, str) else "; ".join(names.get(c, c) for c in answer) or "No concept"
        )
        entry = {"id": near.id, "similarity": round(near.similarity, 3), "answer": text}
        # Other data can reuse a training id, so the truth must agree too.
        if (record := self._known.get(near.id)) and answer in self._as_answers(record):
            with suppress(MedcapError):  # The page says that the picture is missing.
                entry["picture"] = thumbnail(record.cover, NEIGHBOUR_SIDE)
        return entry

    def _as_answers(self, record: Record) -> tuple[object, ...]:
        """The forms in which a model may give a neighbour's truth: its labels and values, or its caption."""
        targets = self.study.targets
        values = [column.describe_truth(record) for column in targets.columns if column.is_known(record)]
        return (*(record.concepts or ()), *values), *record.captions[:1]


def _rounded(score: float) -> float | None:
    return None if math.isnan(score) else float(f"{score:.6g}")


def _slice(found: Prediction, record: Record, label: str, shown_first: ImageRef, side: int) -> Entry:
    """The image that one label's map belongs on. It has a picture unless the card shows that image already."""
    image, key = found.image_of(label, record.images), found.key_slices[label]
    entry: Entry = {"number": key.place + 1, "stored": key.slice}
    return entry if image == shown_first else entry | {"picture": thumbnail(image, side)}
