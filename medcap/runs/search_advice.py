"""A search's warnings, for the commands that take no `search.` option."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager

from medcap.search.base import log as search_log

_ADVICE = re.compile(r"(?<=\. )(?:Add )?(search\.\w+=\w+)[^.]*\.$")


@contextmanager
def advising_predict(run: str) -> Iterator[None]:
    """While a run loads, its search's warnings name it, and say which command takes the option that they advise."""

    def reword(record: logging.LogRecord) -> bool:
        message = _ADVICE.sub(r"This command keeps the run's search; predict takes \1.", record.getMessage())
        record.msg, record.args = f"{run}: {message}", ()
        return True

    search_log.addFilter(reword)
    try:
        yield
    finally:
        search_log.removeFilter(reword)
