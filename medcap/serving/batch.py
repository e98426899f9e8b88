"""One request's work: every run's answer for every record of every upload. A bad file spoils only its own result."""

import logging
import threading
import traceback
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from medcap.contracts import Unit
from medcap.data.images.limits import Unreadable
from medcap.formats.ids import strip_image_suffix
from medcap.serving.answers import answer
from medcap.serving.limits import MAX_RESULTS, Limits
from medcap.serving.models import ServedModel
from medcap.serving.records import Found, find_records, left_out, on_disk, why_unreadable
from medcap.serving.schema import PredictOptions, Result, Results
from medcap.serving.table import csv_header, csv_row
from medcap.serving.uploads import Upload

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Batch:
    models: Mapping[str, ServedModel]
    limits: Limits
    options: PredictOptions
    abandoned: threading.Event = field(default_factory=threading.Event)
    """Set when the client has gone, which ends the work at the next record."""

    def run(self, uploads: Sequence[Upload]) -> Results:
        results: list[Result] = []
        for upload in uploads:
            if self.abandoned.is_set():
                break
            try:
                results += self._results(upload, MAX_RESULTS - len(results))
            except Exception as error:  # zipfile has no one error for a damaged file.
                is_explained = isinstance(error, Unreadable)
                message = f"Cannot use this file: {error}." if is_explained else _unexpected(error)
                results.append(Result(file=upload.name, id=upload.name, error=message))
        uses: Counter[str] = Counter()
        for result in results:
            uses[result.id] += 1
            result.id += f" #{uses[result.id]}" * (uses[result.id] > 1)
            result.csv_row = csv_row(self.models, result)
        digests = {run: model.digest for run, model in self.models.items()}
        return Results(results=results, csv_header=csv_header(self.models), digests=digests)

    def _results(self, upload: Upload, room: int) -> list[Result]:
        """Answer one upload with every run. Runs that group a zip's files alike share their `Result` objects."""
        results: dict[tuple[Unit, str], Result] = {}
        with on_disk(upload, self.limits.max_unpacked_mb) as path:
            others = left_out(path)
            for run, model in self.models.items():
                records = find_records(path, model, self._unit(model))
                if len(records) > room:
                    raise Unreadable(
                        f"a request gets at most {MAX_RESULTS} results; send fewer, or use the predict command"
                    )
                for found in records:
                    if self.abandoned.is_set():
                        return []
                    empty = Result(
                        file=upload.name,
                        id=f"{upload.name}: {found.source}"
                        if found.source
                        else strip_image_suffix(upload.name),
                        source=found.source,
                        per=found.per,
                        note=" ".join(filter(None, (found.stray, others))) or None,
                    )
                    self._add_answer(results.setdefault((found.per, found.key), empty), run, found)
        return list(results.values())

    def _unit(self, model: ServedModel) -> Unit:
        """A model of single files follows the runs beside it, so that their answers stand side by side."""
        units = (served.about.unit for served in (model, *self.models.values()))
        return self.options.per or next((unit for unit in units if unit != "file"), "study")

    def _add_answer(self, result: Result, run: str, found: Found) -> None:
        if found.refusal:
            result.error = found.refusal
            return
        try:
            result.answers.append(answer(run, self.models[run], found, explain=self.options.explain))
        except Exception as error:
            result.error = why_unreadable(found) or _unexpected(error)


def _unexpected(error: Exception) -> str:
    """Log where it happened. Its message is left out, because it can quote the upload."""
    kind = type(error).__name__
    log.error("%s while answering a request:\n%s", kind, "".join(traceback.format_tb(error.__traceback__)))
    return f"The server failed on this file ({kind}). The predict command gives the details."
