"""Compare the claim reader with model-made labels of 400 ROCO captions.

  python scripts/check_claims.py ROCO [--vocabulary FILE] [--errors]

ROCO is a folder with the data set's captions.txt files. The labels, in claim_labels.csv, were written by a language
model from the text alone, before it saw the reader's answers. They give regions at the top level only, and "other"
for a finding that has no value in the vocabulary, which counts as missed.
"""

import argparse
import csv
from collections import defaultdict
from pathlib import Path

from medcap.text.claims import FACETS, Claim, Reader, Reading, load_vocabulary

STATUSES = {"no": "negated", "possible": "uncertain"}
OTHER = ("finding", "other", "affirmed")


def labelled(row: dict[str, str]) -> Reading:
    claims = []
    for facet in FACETS:
        for label in filter(None, row[facet].split(";")):
            word, _, rest = label.partition(" ")
            claims.append(Claim(facet, rest, STATUSES[word]) if word in STATUSES else Claim(facet, label))
    return Reading(tuple(claim for claim in claims if claim[:3] != OTHER))


def comparable(reader: Reader, reading: Reading) -> set[tuple[str, str, str]]:
    return {
        (facet, value, "affirmed" if facet == "side" else status)
        for facet, value, status in reader.implied(reading)
        if facet != "region" or len(reader.vocabulary.lineage(facet, value)) == 1
    }


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("roco", type=Path)
    parser.add_argument("--vocabulary", type=Path)
    parser.add_argument("--errors", action="store_true", help="print each caption that is read otherwise")
    options = parser.parse_args()
    files = options.roco.rglob("captions.txt")
    lines = (line for file in files for line in file.read_text(encoding="utf-8").split("\n"))
    captions = dict(line.partition("\t")[::2] for line in lines)
    reader = Reader(load_vocabulary(options.vocabulary))
    outcomes = defaultdict(list)
    for row in csv.DictReader(Path(__file__).with_name("claim_labels.csv").read_text("utf-8").splitlines()):
        if (text := captions.get(row["ID"])) is None:
            raise SystemExit(f"{options.roco} has no caption for {row['ID']}. Give ROCO's folder.")
        wanted, found = (comparable(reader, reading) for reading in (labelled(row), reader.read(text)))
        wanted |= {OTHER} if "other" in row["finding"].split(";") else set()
        for claim in wanted | found:
            facet, _, status = claim
            for kind in ("all", f"finding, {status}" if facet == "finding" else facet):
                outcomes[row["sample"], kind].append((claim in wanted, claim in found))
        if options.errors and wanted != found:
            print(
                row["sample"], text, f"\n  missed {sorted(wanted - found)}\n  extra {sorted(found - wanted)}"
            )
    print("sample  claims              labelled  read  both  precision  recall")
    for (sample, kind), pairs in sorted(outcomes.items()):
        (true, read), both = map(sum, zip(*pairs, strict=True)), sum(map(all, pairs))
        rates = f"{both / max(read, 1):11.3f}{both / max(true, 1):8.3f}"
        print(f"{sample:8}{kind:20}{true:8}{read:6}{both:6}{rates}")


if __name__ == "__main__":
    main()
