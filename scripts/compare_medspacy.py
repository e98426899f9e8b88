"""Label reports with medspaCy, given medcap's terms for each finding, to compare the two with check_reports.py.

  python scripts/compare_medspacy.py REPORTS.csv TRUTH.csv LABELS.csv

It needs `pip install medspacy regex pyyaml`, best in an environment of its own, and this checkout on PYTHONPATH.
medspaCy splits the sentences, and its ConText rules decide what is denied, doubtful, past or hypothetical.
"""

import csv
import sys
from itertools import product
from pathlib import Path

import medspacy
from loguru import logger
from spacy.tokens import Span

from medcap.text.claims import load_vocabulary
from medcap.text.claims.matching import Matcher, fold

NAMES = {"edema": "oedema"}


def matcher_of_findings() -> Matcher:
    vocabulary, matcher = load_vocabulary(), Matcher()
    for value in vocabulary.values("finding"):
        for term in vocabulary.terms("finding", value):
            matcher.add(term, "finding", ("pleural effusion" if value == "effusion" else value, ""))
    content = vocabulary.to_dict()
    for value, entry in content["finding"].items():  # Such as "heart is mildly enlarged".
        for part, state, gap in product(entry.get("parts", ()), entry.get("abnormal", ()), range(4)):
            matcher.add(f"{part} {'* ' * gap}{state}", "finding", (value, ""))
    for phrase in content["ignore"]["finding"]:
        matcher.add(phrase, "finding", None)
    return matcher


def main(reports: Path, truth: Path, out: Path) -> None:
    logger.disable("PyRuSH")
    nlp, matcher, vocabulary = medspacy.load(), matcher_of_findings(), load_vocabulary()
    findings = truth.read_text(encoding="utf-8").splitlines()[0].split(",")[1:]
    with (
        reports.open(encoding="utf-8", newline="") as source,
        out.open("w", encoding="utf-8", newline="") as target,
    ):
        writer = csv.writer(target)
        writer.writerow(["uid", *findings])
        for row in csv.DictReader(source):
            doc = nlp(f"{row['findings']}\n\n{row['impression']}", disable=["medspacy_context"])
            words = [token for token in doc if token.text.strip() not in ("", "-")]
            found = [match for match in matcher.find([fold(word.text) for word in words]) if match.meanings]
            spans = [(words[match.first].i, words[match.after - 1].i + 1) for match in found]
            doc.ents = [Span(doc, *span, "FINDING") for span in spans]
            present: set[str] = set()
            for match, entity in zip(found, nlp.get_pipe("medspacy_context")(doc).ents, strict=True):
                said = entity._
                if not (said.is_negated or said.is_uncertain or said.is_historical or said.is_hypothetical):
                    present.update(*(vocabulary.lineage("finding", value) for value, _ in match.meanings))
            writer.writerow([row["uid"], *(int(NAMES.get(name, name) in present) for name in findings)])


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
