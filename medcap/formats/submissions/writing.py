"""Writing a submission that an edition's organisers accept."""

import csv
import io
import logging
import re
import zipfile
from collections.abc import Iterable
from pathlib import Path

from medcap.contracts import Answer, Task
from medcap.errors import MedcapError, listing
from medcap.formats.answers import ANSWER_HEADERS
from medcap.formats.atomic import atomic_write
from medcap.formats.submissions.editions import CUI, ZIP_MEMBER, Edition, find_edition

log = logging.getLogger(__name__)


def check_destination(path: Path, task: Task, edition: int, *, has_ids: bool) -> None:
    """Refuse, before anything is predicted, a request that could only end in a rejected file."""
    rules = find_edition(edition, task)
    suffixes = [".zip"] if rules.zipped else [".csv"] if rules.is_csv else [".csv", ".txt", ".tsv"]
    if path.suffix.lower() not in suffixes:
        kind = f"a zip that holds {ZIP_MEMBER}" if rules.zipped else "a plain text file"
        raise MedcapError(
            f"A {edition} submission is {kind}. Give {path} the suffix {' or '.join(suffixes)}."
        )
    rules.require_ids(has_ids)


def write_submission(path: Path, task: Task, edition: int, rows: Iterable[tuple[str, Answer]]) -> None:
    """Write the rows in the order given. Concepts past the edition's limit are cut, with a warning."""
    check_destination(path, task, edition, has_ids=True)
    rules = find_edition(edition, task)
    seen: set[str] = set()
    cut, limit = [], rules.most_concepts
    output = io.StringIO()
    if rules.is_csv:
        output.write(",".join(ANSWER_HEADERS[task]) + "\n")
    with atomic_write(path) as partial:
        for image_id, answer in rows:
            _check_id(image_id, rules, seen)
            if isinstance(answer, str):
                text = _caption(answer, rules)
            else:
                concepts = _concepts(image_id, answer, rules)
                cut += [image_id] if len(concepts) > limit else []
                text = rules.joiner.join(concepts[:limit])
            if rules.is_csv:
                csv.writer(output, lineterminator="\n").writerow((image_id, text))
            else:
                output.write(f"{image_id}{rules.separator}{text}\n")
        if rules.zipped:
            member = zipfile.ZipInfo(ZIP_MEMBER)  # Its fixed date gives equal predictions equal bytes.
            member.external_attr = 0o100644 << 16
            with zipfile.ZipFile(partial, "w") as archive:
                archive.writestr(member, output.getvalue(), zipfile.ZIP_DEFLATED)
        else:
            partial.write_bytes(output.getvalue().encode())
    if cut:
        log.warning("Of too many concepts, only the first %d were kept for %s.", limit, listing(cut))


def _check_id(image_id: str, rules: Edition, seen: set[str]) -> None:
    if image_id in seen:
        fault = "appears twice"
    elif rules.mistakes_for_header(image_id):
        fault = "holds 'ID', so the organisers would take its row for a header"
    elif not image_id or image_id != image_id.strip() or not image_id.isprintable():
        fault = "is empty, padded or holds a character that cannot be printed"
    elif not rules.is_csv and rules.separator in image_id:
        fault = "holds the separator"
    else:
        seen.add(image_id)
        return
    raise MedcapError(
        f"The id {image_id!r} {fault}. A {rules.year} submission needs the images under their official names."
    )


def _caption(caption: str, rules: Edition) -> str:
    line = " ".join(re.sub("[\t\0]", " ", caption).splitlines()).strip()
    # Every score deletes ASCII punctuation, so swapping one mark for another changes none.
    return line.replace("|", "/") if rules.separator == "|" else line


def _concepts(image_id: str, concepts: tuple[str, ...], rules: Edition) -> list[str]:
    unique = list(dict.fromkeys(concept.strip().upper() for concept in concepts))
    for concept in unique:
        writable = concept and concept.isprintable() and not set(concept) & set(',;|"')
        if not (CUI.fullmatch(concept) if rules.strict else writable):
            raise MedcapError(
                f"The label {concept!r} of image {image_id} cannot go in a {rules.year} submission, which "
                "holds CUIs such as C0040405. Use a model trained on CUIs, or leave edition= out."
            )
    return unique
