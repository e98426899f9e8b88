"""The scores by name, and the rules that vary between editions."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import cast

from medcap.aliases import old_names
from medcap.contracts import Answer, Task, Truth
from medcap.errors import MedcapError, require, suggest
from medcap.scoring.bertscore import BertScore
from medcap.scoring.bleu import Bleu
from medcap.scoring.cider import Cider
from medcap.scoring.custom import CustomScore, load_function
from medcap.scoring.overlap import ConceptF1, Rouge1, concept_set, secondary_concepts
from medcap.scoring.pair_scorer import PairScorer
from medcap.text.scripts import is_latin, spaced

SCORES: dict[Task, tuple[str, ...]] = {
    "concepts": ("f1", "secondary_f1"),
    "captions": ("rouge1", "bleu", "cider", "bertscore"),
}


@dataclass(frozen=True)
class ScoreRules:
    edition: int | None = None
    """Decides secondary F1's concepts and BERTScore's idf weights. None means the latest rules, extended to
    captions in any script."""
    bertscore_model: str = "microsoft/deberta-xlarge-mnli"
    bertscore_layer: int | None = None
    """None means the layer that the `bert-score` package has tuned for the model."""
    device: str | None = field(default=None, compare=False)
    """Where BERTScore's model runs. None means a GPU if there is one."""


LATEST = ScoreRules()


def default_scores(task: Task) -> tuple[str, ...]:
    return ("f1",) if task == "concepts" else ("rouge1", "bleu", "cider")


def check_score(task: Task, name: str) -> None:
    """Refuse a name that is neither a score for this task nor a function that can be imported."""
    if "." in name:
        load_function(name)
    elif name not in SCORES[task]:
        raise MedcapError(
            f"'{name}' is not a score for task={task}. {suggest(name, SCORES[task])} "
            "A function of your own is named as package.module.function."
        )
    elif name == "bertscore":
        require("bert_score", "bertscore", "BERTScore")


def counts_image(name: str, truth: Truth, skip_empty: bool, rules: ScoreRules) -> bool:
    """Whether an image with this truth takes part in the score."""
    if name == "secondary_f1":
        return bool(concept_set(truth, secondary_concepts(rules.edition)))
    return bool(truth) or not (skip_empty or name in SCORES["captions"])


def reads_any_script(truth: Sequence[Truth], rules: ScoreRules) -> bool:
    """The organisers' rule holds under an edition, and wherever all the references are Latin text."""
    return rules.edition is None and not all(is_latin(text) for own in truth for text in own)


def build_scorer(
    name: str, truth: Sequence[Truth], answers: Sequence[Answer], rules: ScoreRules = LATEST
) -> PairScorer:
    check_score("captions" if isinstance(answers[0], str) else "concepts", name)
    captions = cast(Sequence[str], answers)
    any_script = name in ("rouge1", "bleu", "cider") and reads_any_script(truth, rules)
    if any_script and name != "rouge1":
        truth, captions = [tuple(map(spaced, own)) for own in truth], list(map(spaced, captions))
    match name:
        case "f1":
            return ConceptF1(truth, answers)
        case "secondary_f1":
            return ConceptF1(truth, answers, secondary_concepts(rules.edition))
        case "rouge1":
            return Rouge1(truth, captions, any_script=any_script)
        case "bleu":
            return Bleu(truth, captions)
        case "cider":
            return Cider(truth, captions)
        case "bertscore":
            model, idf = rules.bertscore_model, rules.edition is None or rules.edition >= 2025
            return BertScore(
                truth, captions, model=model, layer=rules.bertscore_layer, idf=idf, device=rules.device
            )
    return CustomScore(name, truth, answers)


__getattr__ = old_names(__name__)
