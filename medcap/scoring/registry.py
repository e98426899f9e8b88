"""Every built-in score of concepts and captions, with all that medcap knows of it. A new one is an entry here."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from operator import attrgetter

from medcap.contracts import Answer, Record, Task, Truth
from medcap.errors import MedcapError, suggest
from medcap.scoring.answer_score import LATEST, AnswerScore, ScoredAnswers, ScoreRules
from medcap.scoring.bertscore import BertScore
from medcap.scoring.bleu import Bleu
from medcap.scoring.bleurt import Bleurt
from medcap.scoring.chexpert import ChexpertF1, observations
from medcap.scoring.cider import Cider
from medcap.scoring.claims import ClaimF1, Consistency, UnsupportedFindings, read_claims
from medcap.scoring.coco import CocoBleu, RougeL
from medcap.scoring.custom import CustomScore, load_function
from medcap.scoring.intervals import UNBOUNDED
from medcap.scoring.overlap import ConceptF1, Rouge1, concept_set, secondary_concepts
from medcap.scoring.pair_scorer import Floats, PairScorer
from medcap.scoring.similarity import WEIGHT, Similarity
from medcap.text.scripts import is_latin, spaced

DEFAULT_SCORES: dict[Task, tuple[str, ...]] = {"concepts": ("f1",), "captions": ("rouge1", "bleu", "cider")}
CLAIM_SCORES = ("claim_f1", "consistency", "unsupported_findings")
CHEXPERT_SCORES = ("chexpert_f1", "chexpert_macro_f1")
COCO_SCORES = ("coco_bleu1", "coco_bleu2", "coco_bleu3", "coco_bleu4", "rouge_l")
_NEEDS_IMAGES = (
    "similarity reads the images, so it is computed from files: python -m medcap.score task=captions "
    "scores=[similarity] images=DIR truth=FILE predictions=FILE"
)


def reads_any_script(truth: Sequence[Truth], rules: ScoreRules) -> bool:
    """The organisers' rule holds under an edition, and wherever all the references are Latin text."""
    return rules.edition is None and not all(is_latin(text) for references in truth for text in references)


def _by_words(
    kind: Callable[[Sequence[Truth], Sequence[str]], PairScorer],
    truth: Sequence[Truth],
    captions: Sequence[str],
    rules: ScoreRules,
) -> PairScorer:
    """For a score that splits text at spaces, which some scripts do not have."""
    if reads_any_script(truth, rules):
        return kind([tuple(map(spaced, references)) for references in truth], list(map(spaced, captions)))
    return kind(truth, captions)


def _rouge1(truth: Sequence[Truth], captions: Sequence[str], rules: ScoreRules) -> PairScorer:
    return Rouge1(truth, captions, any_script=reads_any_script(truth, rules), accents=rules.edition is None)


def _chexpert(
    truth: Sequence[Truth], captions: Sequence[str], rules: ScoreRules, *, macro: bool
) -> PairScorer:
    return ChexpertF1(truth, captions, rules.vocabulary, macro=macro)


def _bertscore(truth: Sequence[Truth], captions: Sequence[str], rules: ScoreRules) -> PairScorer:
    model, idf = rules.bertscore_model, rules.edition is None or rules.edition >= 2025
    return BertScore(truth, captions, model=model, layer=rules.bertscore_layer, idf=idf, device=rules.device)


def _similarity(ids: Sequence[Truth], captions: Sequence[str], rules: ScoreRules) -> PairScorer:
    if rules.open_image is None:
        raise MedcapError(_NEEDS_IMAGES)
    return Similarity(
        ids, captions, rules.open_image, rules.similarity_model, trust=rules.trust, device=rules.device
    )


def manual_truth(record: Record) -> Truth | None:
    """The manually curated concepts where a labelled record has them, and otherwise its own."""
    return (
        record.concepts
        if record.concepts is None or record.manual_concepts is None
        else record.manual_concepts
    )


_of_concepts = partial(AnswerScore, truth_of=attrgetter("concepts"), unordered=True)
_of_captions = partial(AnswerScore, truth_of=lambda record: record.captions or None, skip_empty=True)

_CONCEPT_SCORES = (
    _of_concepts(name="f1", title="F1", build=lambda truth, answers, rules: ConceptF1(truth, answers)),
    _of_concepts(
        name="secondary_f1",
        title="Secondary F1",
        build=lambda truth, answers, rules: ConceptF1(truth, answers, secondary_concepts(rules.edition)),
        truth_of=manual_truth,
        covers=lambda truth, rules: bool(concept_set(truth, secondary_concepts(rules.edition))),
        count_key="secondary_images",
    ),
)
_CAPTION_SCORES = (
    _of_captions(name="rouge1", title="ROUGE-1", build=_rouge1),
    _of_captions(name="bleu", title="BLEU (2017)", build=partial(_by_words, Bleu)),
    _of_captions(name="cider", title="CIDEr", build=partial(_by_words, Cider), bounds=(0.0, 10.0)),
    _of_captions(
        name="claim_f1",
        title="Claim F1",
        build=lambda truth, captions, rules: ClaimF1(truth, captions, rules.vocabulary),
        # Otherwise text that the vocabulary cannot read would get a perfect score.
        covers=lambda truth, rules: any(read_claims(rules.vocabulary, text).claims for text in truth),
        count_key="claim_images",
    ),
    _of_captions(
        name="consistency",
        title="Consistency",
        build=lambda truth, captions, rules: Consistency(truth, captions, rules.vocabulary),
    ),
    _of_captions(
        name="unsupported_findings",
        title="Unsupported finding",
        build=lambda truth, captions, rules: UnsupportedFindings(truth, captions, rules.vocabulary),
        lower_is_better=True,
        not_for_selection="unsupported_findings is better when lower, so select= would keep a model that says "
        "nothing. Use select=claim_f1.",
    ),
    *(
        _of_captions(
            name=name,
            title=title,
            build=partial(_chexpert, macro="macro" in name),
            covers=lambda truth, rules: observations(rules.vocabulary, tuple(truth)) is not None,
            count_key=f"{name}_images",
            splits_by_record=False,
        )
        for name, title in zip(CHEXPERT_SCORES, ("CheXpert F1", "CheXpert macro F1"), strict=True)
    ),
    *(
        _of_captions(
            name=f"coco_bleu{order}",
            title=f"BLEU-{order}",
            build=partial(_by_words, partial(CocoBleu, order=order)),
            splits_by_record=False,  # It is a score of the whole corpus.
        )
        for order in range(1, 5)
    ),
    _of_captions(name="rouge_l", title="ROUGE-L", build=partial(_by_words, RougeL)),
    _of_captions(name="bertscore", title="BERTScore", build=_bertscore, extra="bert_score"),
    _of_captions(
        name="bleurt",
        title="BLEURT",
        build=lambda truth, captions, rules: Bleurt(truth, captions, rules.bleurt_model, rules.device),
        bounds=UNBOUNDED,  # It is a regression's output.
        extra="sentencepiece",
    ),
    _of_captions(
        name="similarity",
        title="Similarity",
        build=_similarity,
        truth_of=lambda record: (record.id,) if record.captions else None,
        bounds=(0.0, WEIGHT),
        not_for_selection=_NEEDS_IMAGES,
    ),
)
SCORES: dict[Task, dict[str, AnswerScore]] = {
    "concepts": {score.name: score for score in _CONCEPT_SCORES},
    "captions": {score.name: score for score in _CAPTION_SCORES},
}


def custom_score(name: str, task: Task) -> AnswerScore:
    """A user's function, named as `package.module.function`. It is imported only when it is used."""
    return AnswerScore(
        name=name,
        title=name,
        bounds=UNBOUNDED,
        build=lambda truth, answers, rules: CustomScore(name, truth, answers),
        truth_of=lambda record: record.truth(task),
    )


def answer_score(
    task: Task, name: str, *, skip_empty: bool = False, rules: ScoreRules = LATEST
) -> AnswerScore:
    """The score of this name, under these rules. A name that is no score of this task is refused."""
    if "." in name:
        load_function(name)
    elif name not in SCORES[task]:
        raise MedcapError(
            f"'{name}' is not a score for task={task}. {suggest(name, SCORES[task])} "
            "A function of your own is named as package.module.function."
        )
    score = SCORES[task].get(name) or custom_score(name, task)
    score.check_installed()
    return replace(score, skip_empty=skip_empty or score.skip_empty, rules=rules)


def _for(name: str, answers: Sequence[Answer], skip_empty: bool, rules: ScoreRules) -> AnswerScore:
    task: Task = "captions" if answers and isinstance(answers[0], str) else "concepts"
    return answer_score(task, name, skip_empty=skip_empty, rules=rules)


def build_scorer(
    name: str, truth: Sequence[Truth], answers: Sequence[Answer], rules: ScoreRules = LATEST
) -> PairScorer:
    """What scores any of these answers against any of these truths."""
    return _for(name, answers, False, rules).scorer(truth, answers)


def per_image(
    name: str,
    truth: Sequence[Truth],
    answers: Sequence[Answer],
    *,
    skip_empty: bool = False,
    rules: ScoreRules = LATEST,
) -> Floats:
    """Score each image by itself. The arguments are those of `summarise`, with one score's name.

    Returns:
        [images]: each image's score, or NaN where the score leaves the image out.
    """
    return ScoredAnswers(_for(name, answers, skip_empty, rules), truth, answers).by_image()
