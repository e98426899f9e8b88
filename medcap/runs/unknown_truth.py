"""Which labels `score` leaves out, in a truth that has a 0/1 column for each finding."""

import logging
from collections.abc import Collection, Mapping
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

from medcap.contracts import Answer, Truth
from medcap.errors import MedcapError, listing
from medcap.formats.answers import read_unknown, read_unlabelled
from medcap.formats.tables import Table
from medcap.targets.files import TruthNotes

log = logging.getLogger(__name__)


class UnknownRules(NamedTuple):
    """What -1 and an empty cell mean: absent, present or unknown.

    `None` means that the user did not set the option. Then -1 is refused, an empty cell is absent and `NA` unknown.
    """

    uncertain: str | None
    blank: str | None

    @property
    def uncertain_is_present(self) -> bool | None:
        return None if self.uncertain is None else self.uncertain == "present"

    def noted(
        self,
        notes: TruthNotes,
        table: Table,
        truths: Mapping[str, Truth],
        answers: Mapping[str, Answer],
        others: Collection[str],
    ) -> TruthNotes:
        """The notes, with the table's unknown labels. An image whose labels are all unknown is unlabelled."""
        marked, findings = read_unknown(
            table, answers, others, uncertain=self.uncertain == "unknown", blank=self.blank
        )
        if not findings and (given := [f"{key}=" for key, value in self._asdict().items() if value]):
            raise MedcapError(f"{table.path} has no 0/1 columns of findings, so leave {listing(given)} out.")
        unlisted = self._without_column(table, findings, answers) if findings else frozenset()
        unknown = {name: own.difference(truths[name]) for name, own in marked.items()}
        unlabelled = [name for name, own in unknown.items() if own == findings]
        unlabelled += [] if findings else sorted(read_unlabelled(table, answers, others))
        if not (unlabelled or unlisted or any(unknown.values())):
            return notes
        if unlabelled:
            log.warning(
                "%s: every label is unknown for %d image(s), so F1 leaves them out: %s.",
                *(table.path, len(unlabelled), listing(unlabelled, 3)),
            )
        return replace(
            notes,
            unknown={name: sorted(own | unlisted) for name, own in unknown.items()},
            unlabelled=unlabelled,
        )

    def _without_column(
        self, table: Table, findings: frozenset[str], answers: Mapping[str, Answer]
    ) -> frozenset[str]:
        """The predicted labels that are unknown because the table has no column for them."""
        listed = set(map(str.upper, findings))
        lacking = sorted(
            own for own in set(chain.from_iterable(answers.values())) if own.upper() not in listed
        )
        left_out = self.blank == "unknown"
        if lacking and self.blank != "absent":
            log.warning(
                "%s has no filled 0/1 column for %s, so %s. Check the spelling.%s",
                table.path,
                listing(f"'{label}'" for label in lacking),
                "the scores leave that out" if left_out else "predicting that counts as wrong",
                "" if left_out else " blank=unknown leaves it and the empty cells out of the scores.",
            )
        return frozenset(lacking if left_out else ())
