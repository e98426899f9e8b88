"""The usual names of columns, and which row of a file is its header."""

import re
import unicodedata
from collections.abc import Collection, Sequence
from itertools import zip_longest

from medcap.formats.ids import strip_image_suffix
from medcap.formats.tables.delimited import Row

TOP_ROWS = 40
"""How far down a header is looked for."""
_names = str.split

# Spelled as `name_key` gives them, the likeliest first.
IMAGE_NAMES = _names(
    "id imageid imgid imageindex image img imagename imagefile imagefilename filename file imagepath imgpath "
    "filepath path images files figureid figure rocoid dicomid sopinstanceuid"
)
STUDY_NAMES = _names(
    "accessionnumber accession accessionno accessionnum accessionnr accessionid accno accnum acc "
    "seriesinstanceuid seriesuid studyinstanceuid studyuid studyid study examid caseid case uid"
)
PATIENT_NAMES = _names(
    "patientid patient patientno patientnumber patid pid subjectid subject mrn medicalrecordnumber "
    "patientidentifier patientcode ptid participantid participant personid nhsnumber nhsno hospitalnumber "
    "hospitalno patientname "
    "articleid article pmcid pmid groupid group"
)
LABEL_NAMES = _names(
    "cuis cui concepts concept labels label findinglabels findinglabel tags tag classes class classname "
    "diagnoses diagnosis"
)
CAPTION_NAMES = _names("caption captions report reporttext text impression description")
EITHER_NAMES = _names("findings finding prediction predictions answer")
"""Labels in some tables, and free text in others."""
PREDICTION_NAMES = _names(
    "prediction predictions predicted pred preds predictedlabels predictedlabel predlabels predlabel ypred "
    "predictedcuis predcuis predictedconcepts predconcepts predictedcaption predcaption generatedcaption "
    "generated hypothesis candidate"
)
"""A model's answers, in a table that may hold the truth beside them."""
SPLIT_NAMES = _names("split datasplit subset set partition")
KEY_NAMES = frozenset(IMAGE_NAMES + STUDY_NAMES + PATIENT_NAMES)
TEXT_NAMES = LABEL_NAMES + CAPTION_NAMES + EITHER_NAMES
_USUAL_NAMES = KEY_NAMES.union(TEXT_NAMES, SPLIT_NAMES)
_NUMBER = re.compile(r"[-+]?\d+([.,]\d*)?(e[-+]?\d+)?|true|false|yes|no", re.IGNORECASE)


def name_key(name: str) -> str:
    """A name with no regard to case, spaces or punctuation: `Image ID`, `image_id` and `imageId` agree."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", name).casefold())


def count_names(cells: Sequence[str], names: Collection[str]) -> int:
    """Count the column names in a row.

    Args:
        cells: The row.
        names: Names to expect besides the usual ones, as `name_key` spells them.

    Returns:
        The count. It is 0 for an id followed by a single name, such as the caption `Image`.
    """
    keys = [name_key(cell) for cell in cells if 0 < len(cell) < 200]
    known = {key for key in keys if key in _USUAL_NAMES or key in names}
    if len(known) == 1 and keys[0] not in known and _like_an_id(next(filter(None, cells))):
        return 0
    return len(known)


def find_header(rows: Sequence[Row], names: Collection[str]) -> tuple[int, bool]:
    """Find where a table starts, below any title.

    Args:
        rows: The file's rows.
        names: As for `count_names`.

    Returns:
        The index of the table's first row, and whether that row is a header.
    """
    top = [row.cells for row in rows[:TOP_ROWS]]
    filled = [sum(map(bool, cells)) for cells in top]
    one_column = sum(len(cells) > 1 for cells in top) * 2 < len(top)
    best, merit = 0, (0, 0)
    for index, cells in enumerate(top):
        count = count_names(cells, names)
        has_key = any(name_key(cell) in KEY_NAMES for cell in cells[:2])
        below_titles = all(width < filled[index] for width in filled[:index])
        if filled[index] == 1:
            plausible = one_column and (has_key or index == 0)
        else:
            plausible = count > 1 or below_titles or name_key(cells[0]) in KEY_NAMES
        if count and plausible and (count, filled[index]) > merit:
            best, merit = index, (count, filled[index])
    if merit[0]:
        return best, True
    first = 0
    while first < len(top) - 1 and _is_title(top[first], top[-1]):
        first += 1
    return first, _unlike_the_rest(top[first], top[first + 1 :])


def with_subheader(header: Sequence[str], cells: Sequence[str]) -> list[str] | None:
    """Join a header of two rows, as below a merged heading.

    Args:
        header: The first row.
        cells: The next row. It belongs to the header if it has no id, and names a column that `header` leaves
            blank.

    Returns:
        The columns' names, or `None` if the next row is data.
    """
    pairs = list(zip_longest(header, cells, fillvalue=""))
    ids = [pair for pair in pairs if name_key(pair[0]) in KEY_NAMES] or [next(p for p in pairs if any(p))]
    new = any(low and not up and not _NUMBER.fullmatch(low) for up, low in pairs)
    return [low or up for up, low in pairs] if new and all(low in ("", up) for up, low in ids) else None


def _like_an_id(cell: str) -> bool:
    return any(character.isdigit() for character in cell) or strip_image_suffix(cell) != cell


def _is_title(cells: Sequence[str], data: Sequence[str]) -> bool:
    """Whether a row is a lone phrase. Where ids hold spaces, it could be an id with no label, and is kept."""
    texts = list(filter(None, cells))
    phrase = " " in texts[0] and strip_image_suffix(texts[0]) == texts[0]
    return (len(texts) == 1 or texts[0].startswith("# ")) and phrase and " " not in data[0]


def _unlike_the_rest(cells: Sequence[str], rest: Sequence[Sequence[str]]) -> bool:
    """Whether a row of unknown names is a header all the same."""
    if not rest:
        return False
    texts = list(filter(None, cells))
    if len(texts) > 1 and texts == [str(index) for index in range(len(texts))]:  # pandas' default names
        return not (cells[0] and rest[0][0].isdigit())
    if cells[0] and _like_an_id(cells[0]):
        return False
    for index, name in enumerate(cells):
        below = [row[index] for row in rest if index < len(row) and row[index]]
        if name and below and not _NUMBER.fullmatch(name) and all(map(_NUMBER.fullmatch, below)):
            return True
    words = all(len(text.split()) < 4 and not _like_an_id(text) for text in texts)
    full = len(texts) == max(sum(map(bool, row)) for row in rest)
    return words and full and all(_like_an_id(row[0]) for row in rest)
