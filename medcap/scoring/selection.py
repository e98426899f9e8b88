"""One figure for a split's predictions, by which a run chooses its epoch and its settings."""

from collections.abc import Collection, Sequence

from medcap.contracts import Answer, Prediction, Record, Task
from medcap.scoring.choices import mean_accuracy, scored_columns
from medcap.scoring.registry import LATEST, ScoreRules
from medcap.scoring.summary import score_records


def known_answer(record: Record, answer: Answer) -> Answer:
    """The answer less the concepts that are unknown for this record, which are neither right nor wrong."""
    if isinstance(answer, str) or not record.unknown:
        return answer
    unknown = set(map(str.upper, record.unknown))
    return tuple(concept for concept in answer if concept.upper() not in unknown)


def score_predictions(
    name: str,
    task: Task,
    records: Sequence[Record],
    predictions: Sequence[Prediction],
    columns: Collection[str] = (),
    *,
    skip_empty: bool = False,
    rules: ScoreRules = LATEST,
) -> float:
    """A score of concepts, of captions or of the choice `columns`, over whatever is known of the records."""
    if covered := scored_columns(name, columns):
        return mean_accuracy(covered, [r.choices for r in records], [p.choices for p in predictions])
    pairs = [(r, p) for r, p in zip(records, predictions, strict=True) if r.truth(task) is not None]
    answers = [known_answer(record, prediction.answer) for record, prediction in pairs]
    labelled = [record for record, _ in pairs]
    return score_records(name, task, labelled, answers, skip_empty=skip_empty, rules=rules)
