"""Results as a table: for each run the columns that `predict` writes, then its confidences and its flags."""

from collections.abc import Iterator, Mapping

from medcap.contracts import Prediction, Record
from medcap.formats.tables.delimited import join_cells
from medcap.inference.model import Model
from medcap.serving.schema import Result


def csv_header(models: Mapping[str, Model]) -> str:
    names = (
        f"{run}: {name}" if len(models) > 1 else name
        for run, model in models.items()
        for name in run_columns(model)
    )
    return join_cells(["ID", *names, "File", "Error", "Note"])


def csv_row(models: Mapping[str, Model], result: Result) -> str:
    """A run with no answer has blank cells."""
    answers = {answer.run: answer.cells for answer in result.answers}
    cells = (
        cell for run, model in models.items() for cell in answers.get(run) or [None] * len(run_columns(model))
    )
    notes = dict.fromkeys([result.note, *(note for answer in result.answers for note in answer.notes)])
    return join_cells([result.id, *cells, result.file, result.error, " ".join(filter(None, notes))])


def run_columns(model: Model) -> list[str]:
    return [name for name, _ in run_cells(model, Prediction())]


def run_cells(model: Model, found: Prediction) -> Iterator[tuple[str, str | float]]:
    """Each column's name and cell. Several names and confidences are in the order of their labels."""
    targets = model.predictor.targets
    for target in targets:
        cell = target.cell(found)
        yield target.header, cell if isinstance(cell, float) else str(cell)
    if targets.rates_labels and model.about.concept_names:
        yield "Names", "; ".join(found.names.get(label, label) for label in found.concepts or ())
    for target in targets:
        if target.has_classes:
            said = target.statements(Record("", ()), found).said.values()
            shares = ["" if share is None else f"{share:.3f}" for share in said]
            yield f"{target.header} confidence", "; ".join(shares) if any(shares) else ""
    yield "Flag", "; ".join(found.flags)
