import itertools
import random

import numpy as np
import pytest
from sklearn.metrics import cohen_kappa_score, f1_score

from medcap.analysis.report import study_terms
from medcap.analysis.report.grounding import by_term, by_type
from medcap.contracts import Prediction, Record
from tests.analysis.studies import spot, study_of


def terms_of(truths, answers, train=(), **about):
    records = [Record(str(index), (), tuple(truth)) for index, truth in enumerate(truths)]
    train = [Record("", (), tuple(truth)) for truth in train]
    return study_terms(study_of(records, [Prediction(concepts=tuple(a)) for a in answers], train, **about))


def test_shuffled_f1_is_the_mean_over_every_shuffle():
    truths, answers = ["A", "A", "A", "", ""], ["A", "A", "", "", ""]
    (row,) = by_term(terms_of(truths, answers))
    shuffles = [
        2 * sum(t == a == "A" for t, a in zip(truths, order, strict=True)) / 5
        for order in itertools.permutations(answers)
    ]
    assert (row.f1, row.f1_shuffled) == pytest.approx((0.8, np.mean(shuffles)))


def test_a_common_guess_has_a_high_f1_and_still_ranks_below_a_concept_that_is_seen():
    chance = random.Random(0).random
    seen, guessed = ([chance() < share for _ in range(400)] for share in (0.2, 0.8))
    said_seen, said_guessed = [x != (chance() < 0.15) for x in seen], [chance() < 0.8 for _ in seen]
    truths, answers = (
        ["S" * s + "G" * g + "K" for s, g in zip(*sides, strict=True)]
        for sides in ((seen, guessed), (said_seen, said_guessed))
    )
    rows = {row.label: row for row in by_term(terms_of(truths, answers))}
    assert next(iter(rows)) == "S" and rows["G"].f1 > rows["S"].f1
    assert rows["S"].f1 == pytest.approx(f1_score(seen, said_seen))
    assert rows["S"].dependence == pytest.approx(cohen_kappa_score(seen, said_seen))
    assert 0.3 < rows["S"].dependence_low < rows["S"].dependence < rows["S"].dependence_high < 0.8
    assert rows["G"].dependence_low < 0 < rows["G"].dependence_high
    assert (rows["K"].f1, rows["K"].dependence, rows["K"].dependence_high) == (1, 0, 0)


def test_a_concept_that_is_right_in_a_few_cases_has_a_wide_interval():
    few, many = (by_term(terms_of(own, own))[0] for own in (["A"] * n + [""] * 100 for n in (3, 60)))
    assert (few.dependence, many.dependence, few.dependence_high) == pytest.approx((1, 1, 1))
    assert few.dependence_low < 0.6 and 0.9 < many.dependence_low < 1


def test_types_pool_their_concepts_whatever_the_case():
    truths, answers = ["ab", "ac", "c", "c"], ["A", "A", "", ""]
    organ, untyped = by_type(terms_of(truths, answers, concept_types={"A": "Organ", "b": "Organ"}))
    assert organ[:4] == ("Organ", 2, 3, 2) and untyped[:4] == ("(no type)", 1, 3, 0)
    assert (organ.f1, organ.f1_shuffled, organ.dependence) == pytest.approx((0.8, 0.4, 2 / 3))
    assert by_type(terms_of(truths, answers)) == []


def test_bands_go_by_training_frequency_and_follow_the_rule_for_empty_truths():
    terms = terms_of(["AB", "AN", ""], ["A", "BN", "A"], train=["A"] * 10 + ["B"] * 9, skip_empty=True)
    assert terms.bands() == [("10 to 99", 1, 2, 1, 0.5), ("1 to 9", 1, 1, 0, 0), ("none", 1, 1, 1, 1)]


def test_words_match_by_stem_and_average_their_gates():
    records = [
        Record(str(n), (), captions=(text,)) for n, text in enumerate(["Two cysts.", "The cysts", "Clear"])
    ]
    gates = [("cyst", 0.2), ("Cysts", 0.6), ("clear", 0.0)]
    said = [Prediction(caption=f"A {word}", evidence=(spot(word, 0, 0, gate=gate),)) for word, gate in gates]
    rows = {row.label: (row.f1, row.mean_gate) for row in by_term(study_terms(study_of(records, said)))}
    assert rows == {"cysts": (1, pytest.approx(0.4)), "clear": (1, 0), "two": (0, None)}


def test_the_interval_resamples_patients_and_unknown_labels_do_not_count():
    chance = random.Random(0).random
    cases = [("A" * (true := chance() < 0.4), "A" * (true != (chance() < 0.2))) for _ in range(100)]
    (once,) = by_term(terms_of(*zip(*cases, strict=True)))
    records = [Record("", (), tuple(truth), group=f"p{n}") for n, (truth, _) in enumerate(cases)] * 8
    records += [Record("", (), (), group="p0", unknown=frozenset("a"))] * 50
    said = [Prediction(concepts=tuple(answer)) for _, answer in cases] * 8 + [
        Prediction(concepts=("A",))
    ] * 50
    (copied,) = by_term(study_terms(study_of(records, said)))
    assert copied.dependence == pytest.approx(once.dependence)
    assert copied[-3:-1] == pytest.approx(once[-3:-1], abs=0.02)
