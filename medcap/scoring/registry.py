"""The scores by name, and the rules that vary between editions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import cast

from PIL.Image import Image

from medcap.contracts import Answer, Task, Truth
from medcap.errors import MedcapError, require, suggest
from medcap.scoring.bertscore import BertScore
from medcap.scoring.bleu import Bleu
from medcap.scoring.bleurt import Bleurt
from medcap.scoring.choices import names_accuracy
from medcap.scoring.cider import Cider
from medcap.scoring.claims import ClaimF1, Consistency, UnsupportedFindings, read_claims
from medcap.scoring.coco import CocoBleu, RougeL
from medcap.scoring.custom import CustomScore, load_function
from medcap.scoring.intervals import UNBOUNDED, ZERO_TO_ONE, Bounds
from medcap.scoring.overlap import ConceptF1, Rouge1, concept_set, secondary_concepts
from medcap.scoring.pair_scorer import PairScorer
from medcap.scoring.similarity import MEDIMAGEINSIGHTS, WEIGHT, Similarity
from medcap.text.claims import Vocabulary, load_vocabulary
from medcap.text.scripts import is_latin, spaced

CLAIM_SCORES = ("claim_f1", "consistency", "unsupported_findings")
COCO_SCORES = ("coco_bleu1", "coco_bleu2", "coco_bleu3", "coco_bleu4", "rouge_l")
SCORES: dict[Task, tuple[str, ...]] = {
    "concepts": ("f1", "secondary_f1"),
    "captions": ("rouge1", "bleu", "cider", *CLAIM_SCORES, *COCO_SCORES, "bertscore", "bleurt", "similarity"),
}
LOWER_IS_BETTER = ("unsupported_findings",)
_BOUNDS = {"cider": (0.0, 10.0), "similarity": (0.0, WEIGHT), "bleurt": UNBOUNDED}
_EXTRAS = {"bertscore": ("bert_score", "BERTScore"), "bleurt": ("sentencepiece", "BLEURT")}


@dataclass(frozen=True)
class ScoreRules:
    edition: int | None = None
    """Decides secondary F1's concepts and BERTScore's idf weights. None means the latest rules, extended to
    captions in any script and to accented letters."""
    bertscore_model: str = "microsoft/deberta-xlarge-mnli"
    bertscore_layer: int | None = None
    """None means the layer that the `bert-score` package has tuned for the model."""
    device: str | None = field(default=None, compare=False)
    """Where a score's model runs. None means a GPU if there is one."""
    claim_vocabulary: Vocabulary | None = None
    """None means the built-in one."""
    bleurt_model: str = "lucadiliello/BLEURT-20-D12"
    similarity_model: str = MEDIMAGEINSIGHTS
    trust: bool = False
    """Whether the similarity model may run code that comes with it."""
    open_image: Callable[[str], Image] | None = None
    """Gives the picture of an id, for similarity."""

    @property
    def vocabulary(self) -> Vocabulary:
        return self.claim_vocabulary or load_vocabulary()


LATEST = ScoreRules()


def default_scores(task: Task) -> tuple[str, ...]:
    return ("f1",) if task == "concepts" else ("rouge1", "bleu", "cider")


def reported_scores(task: Task) -> tuple[str, ...]:
    """The scores that every run reports."""
    return default_scores(task) + (CLAIM_SCORES if task == "captions" else ())


def score_bounds(name: str) -> Bounds:
    """The range of a score. BLEURT is a regression's output and has none, and that of a user's own is unknown."""
    built_in = names_accuracy(name) or any(name in names for names in SCORES.values())
    return _BOUNDS.get(name, ZERO_TO_ONE) if built_in else UNBOUNDED


def check_score(task: Task, name: str) -> None:
    """Refuse a name that is neither a score for this task nor a function that can be imported."""
    if "." in name:
        load_function(name)
    elif name not in SCORES[task]:
        raise MedcapError(
            f"'{name}' is not a score for task={task}. {suggest(name, SCORES[task])} "
            "A function of your own is named as package.module.function."
        )
    elif name in _EXTRAS:
        require(_EXTRAS[name][0], name, _EXTRAS[name][1])


def check_selectable(name: str) -> None:
    """Refuse a score that cannot choose a checkpoint."""
    if name in LOWER_IS_BETTER:
        raise MedcapError(
            f"select= keeps the highest score, and {name} is better when lower. Use select=claim_f1."
        )
    if name == "similarity":
        raise _needs_images()


def _needs_images() -> MedcapError:
    return MedcapError(
        "similarity reads the images, so it is computed from files: python -m medcap.score task=captions "
        "scores=[similarity] images=DIR truth=FILE predictions=FILE"
    )


def counts_image(name: str, truth: Truth, skip_empty: bool, rules: ScoreRules) -> bool:
    """Whether an image with this truth takes part in the score."""
    if name == "secondary_f1":
        return bool(concept_set(truth, secondary_concepts(rules.edition)))
    if name == "claim_f1":  # Otherwise text that the vocabulary cannot read would get a perfect score.
        return any(read_claims(rules.vocabulary, text).claims for text in truth)
    return bool(truth) or not (skip_empty or name in SCORES["captions"])


def reads_any_script(truth: Sequence[Truth], rules: ScoreRules) -> bool:
    """The organisers' rule holds under an edition, and wherever all the references are Latin text."""
    return rules.edition is None and not all(is_latin(text) for own in truth for text in own)


def build_scorer(
    name: str, truth: Sequence[Truth], answers: Sequence[Answer], rules: ScoreRules = LATEST
) -> PairScorer:
    check_score("captions" if isinstance(answers[0], str) else "concepts", name)
    captions = cast(Sequence[str], answers)
    any_script = name in ("rouge1", "bleu", "cider", *COCO_SCORES) and reads_any_script(truth, rules)
    if any_script and name != "rouge1":
        truth, captions = [tuple(map(spaced, own)) for own in truth], list(map(spaced, captions))
    match name:
        case "f1":
            return ConceptF1(truth, answers)
        case "secondary_f1":
            return ConceptF1(truth, answers, secondary_concepts(rules.edition))
        case "rouge1":
            return Rouge1(truth, captions, any_script=any_script, accents=rules.edition is None)
        case "bleu":
            return Bleu(truth, captions)
        case "cider":
            return Cider(truth, captions)
        case "claim_f1":
            return ClaimF1(truth, captions, rules.vocabulary)
        case "consistency":
            return Consistency(truth, captions, rules.vocabulary)
        case "unsupported_findings":
            return UnsupportedFindings(truth, captions, rules.vocabulary)
        case "coco_bleu1" | "coco_bleu2" | "coco_bleu3" | "coco_bleu4":
            return CocoBleu(truth, captions, order=int(name[-1]))
        case "rouge_l":
            return RougeL(truth, captions)
        case "bertscore":
            model, idf = rules.bertscore_model, rules.edition is None or rules.edition >= 2025
            return BertScore(
                truth, captions, model=model, layer=rules.bertscore_layer, idf=idf, device=rules.device
            )
        case "bleurt":
            return Bleurt(truth, captions, rules.bleurt_model, rules.device)
        case "similarity":
            if rules.open_image is None:
                raise _needs_images()
            return Similarity(
                truth,
                captions,
                rules.open_image,
                rules.similarity_model,
                trust=rules.trust,
                device=rules.device,
            )
    return CustomScore(name, truth, answers)
