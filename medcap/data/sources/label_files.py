"""A split's files of concepts and of captions, read as one row for each id."""

import logging
from collections.abc import Sequence
from pathlib import Path

from medcap.contracts import Answer, Task
from medcap.data.sources.joining import Labelled
from medcap.errors import MedcapError, listing
from medcap.formats.answers import read_answers

log = logging.getLogger(__name__)


def read_labels(concept_files: Sequence[Path], caption_files: Sequence[Path]) -> list[Labelled]:
    """Pair each id's concepts with its caption. Either kind of file may be absent."""
    concepts, captions = _answers(concept_files, "concepts"), _answers(caption_files, "captions")
    if concepts and captions and (lone := sorted(concepts.keys() ^ captions.keys())):
        log.warning(
            "%d id(s) are in only one of %s and %s, so they serve one task only: %s.",
            *(len(lone), concept_files[0], caption_files[0].name, listing(lone, 5)),
        )
    if blank := [name for name, caption in captions.items() if not caption]:
        log.warning("%d caption(s) in %s are empty: %s.", len(blank), caption_files[0], listing(blank, 5))
    return [
        Labelled(
            name,
            (name,),
            tuple(concepts[name]) if name in concepts else None,
            (str(captions[name]),) if captions.get(name) else (),
        )
        for name in concepts | captions
    ]


def _answers(paths: Sequence[Path], task: Task) -> dict[str, Answer]:
    answers: dict[str, Answer] = {}
    for path in paths:
        repeated = []
        for line, name, answer in read_answers(path, task):
            if name in answers:
                repeated.append(name)
            if answers.setdefault(name, answer) != answer:
                raise MedcapError(
                    f"{path}, line {line}: {name} is listed again with other {task}. Keep one row."
                )
        if repeated:
            log.warning(
                "%d row(s) of %s repeat an earlier one and count once: %s.",
                len(repeated),
                path,
                listing(repeated, 5),
            )
    return answers
