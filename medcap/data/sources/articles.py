"""The article behind each figure, which ROCO and ROCOv2 give in their tables of licences."""

import logging
import re
from pathlib import Path

from medcap.formats.ids import strip_image_suffix
from medcap.formats.tables import read_table

log = logging.getLogger(__name__)
_ARTICLE = re.compile(r"PMC\d+")


def read_articles(path: Path) -> dict[str, str]:
    """Map every cell to the PMC id in its row, so that the columns may have any names and order."""
    articles: dict[str, str] = {}
    for _, cells in read_table(path).rows:
        if article := _ARTICLE.search(" ".join(cells)):
            articles |= dict.fromkeys(map(strip_image_suffix, cells), article[0])
    if not articles:
        log.warning("%s holds no PMC id, so a drawn split may part an article's figures.", path)
    return articles
