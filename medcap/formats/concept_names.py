"""Files that give each concept a name or a semantic type."""

import logging
import re
from pathlib import Path

from medcap.errors import MedcapError, listing
from medcap.formats.decoding import decode, read_bytes
from medcap.formats.tables import columns, headers, read_table
from medcap.formats.tables.labels import column_text, tidy_label

log = logging.getLogger(__name__)
_KEYS = ("cui", "cuis", "conceptid", "code", "id", *headers.LABEL_NAMES)
_NAMES = ("canonicalname", "name", "conceptname", "preferredname", "umlsterm", "term", "str", "description")
_TYPES = ("semantictype", "semantictypename", "sty", "type", "typename", "semtype")


def read_concept_names(path: Path | str) -> dict[str, str]:
    """Read the names of concepts.

    Args:
        path: A table of concepts and their names.

    Returns:
        Each concept's first name.
    """
    pairs = _pairs(Path(path), _NAMES, "name")
    names = _first_of_each(pairs)
    if clashes := dict.fromkeys(concept for concept, name in pairs if name and name != names[concept]):
        log.warning("%s gives several names to %s. The first is used.", path, listing(clashes))
    return names


def read_semantic_types(path: Path | str) -> dict[str, str]:
    """Read the semantic types of concepts.

    Args:
        path: UMLS's MRSTY.RRF, or a table of concepts and types.

    Returns:
        Each concept's first type.
    """
    path = Path(path)
    if ".rrf" not in (suffix.lower() for suffix in path.suffixes):
        return _first_of_each(_pairs(path, _TYPES, "semantic type"))
    # Millions of lines in one fixed form need none of the table reader's care, or its memory.
    types: dict[str, str] = {}
    shared: dict[str, str] = {}
    for number, line in enumerate(decode(path, read_bytes(path)).splitlines(), 1):
        fields = line.split("|", 4)
        if len(fields) > 3 and fields[1].strip().startswith("T"):
            types.setdefault(fields[0].strip(), shared.setdefault(fields[3], fields[3].strip()))
        elif line.strip():
            raise MedcapError(f"{path}, line {number}: expected CUI|TUI|tree number|type. Give MRSTY.RRF.")
    if not types:
        raise MedcapError(f"{path} is empty. Give MRSTY.RRF.")
    return types


def _pairs(path: Path, value_names: tuple[str, ...], what: str) -> list[tuple[str, str]]:
    table = read_table(path, names=(*_KEYS, *value_names))
    key = (columns.usual(table, _KEYS) or columns.id_columns(table))[0]
    found = (named := columns.usual(table, value_names, [key])) or columns.other_columns(table, [key])
    if not found or (table.header and len(found) > 1 and not named):
        raise MedcapError(f"{path} needs two columns, headed 'CUI' and '{what}'.")
    if table.header is None and table.width > 3 and re.fullmatch(r"T\d{3}", table.column(1)[0]):
        values = table.column(3)  # MRSTY.RRF under another name
    else:
        columns.check_widths(table, found[:1])
        values = column_text(table, found[0], to_end=columns.runs_to_end(table, found[0]))
    concepts = map(tidy_label, columns.ids_in(table, key))
    return [(concept, tidy_label(value)) for concept, value in zip(concepts, values, strict=True)]


def _first_of_each(pairs: list[tuple[str, str]]) -> dict[str, str]:
    values: dict[str, str] = {}
    return {concept: values.setdefault(concept, value) for concept, value in pairs if value}
