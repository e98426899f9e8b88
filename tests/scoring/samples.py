"""Seeded, synthetic truths and answers, and a score of a user's own."""

import random

from medcap.contracts import Record
from medcap.scoring.answer_score import ScoredAnswers
from medcap.scoring.registry import answer_score
from medcap.targets import TASKS

WORDS = "the of a CT scan shows mass lesion left right lobe 3.5 cm (arrow) T2–weighted x-ray naïve 12, cannot"


def captions(count, seed, longest=12):
    generator = random.Random(seed)
    return [" ".join(generator.choices(WORDS.split(), k=generator.randint(1, longest))) for _ in range(count)]


def references(count, seed, most):
    generator = random.Random(seed)
    return [tuple(captions(generator.randint(1, most), generator.random())) for _ in range(count)]


def concept_sets(count, seed):
    generator = random.Random(seed)
    labels = [f"C{number:07d}" for number in range(8)]
    return [tuple(generator.sample(labels, generator.randint(0, 4))) for _ in range(count)]


def jaccard(truth, answer):
    return len(set(truth) & set(answer)) / max(len(set(truth) | set(answer)), 1)


def undefined(truth, answer):
    return float("nan")


def mean_score(name, truth, answers, **options):
    task = "captions" if isinstance(answers[0], str) else "concepts"
    return ScoredAnswers(answer_score(task, name, **options), truth, answers).mean()


def blind_answers(task, train, val, skip_empty=False):
    target = TASKS[task](skip_empty)
    return target.blind_answers(
        *([target.with_truth(Record("", ()), one) for one in split] for split in (train, val))
    )
