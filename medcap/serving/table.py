"""Results as CSV: for each run the columns that `predict` writes, then its concepts' names and its flags."""

from collections.abc import Iterator, Mapping

from medcap.formats.tables.delimited import join_cells
from medcap.formats.tables.labels import join_labels
from medcap.inference.model import Model
from medcap.serving.schema import Result, RunAnswer


def csv_header(models: Mapping[str, Model]) -> str:
    names = (
        f"{run}: {name}" if len(models) > 1 else name
        for run, model in models.items()
        for name, _ in _cells(model, None)
    )
    return join_cells(["ID", *names, "File", "Error", "Note"])


def csv_row(models: Mapping[str, Model], result: Result) -> str:
    answers = {answer.run: answer for answer in result.answers}
    cells = (cell for run, model in models.items() for _, cell in _cells(model, answers.get(run)))
    return join_cells([result.id, *cells, result.file, result.error, result.note])


def _cells(model: Model, answer: RunAnswer | None) -> Iterator[tuple[str, object]]:
    """Each column's name and cell. With no answer the cells are blank."""
    concepts = (answer and answer.concepts) or []
    targets = model.predictor.targets
    if targets.has_labels:
        yield (
            targets.main.header,
            (answer and answer.caption) or join_labels([concept.label for concept in concepts]),
        )
    yield from ((name, answer and answer.values[name]) for name in targets.names)
    if targets.rates_labels and model.about.concept_names:
        yield "Names", "; ".join(concept.name or concept.label for concept in concepts)
    yield "Flag", "; ".join(answer.flags if answer else ())
