from itertools import combinations
from random import Random

import pytest
from sklearn.metrics import f1_score, precision_score, recall_score

from medcap.analysis.audit.bundles import Bundle, find_bundles
from medcap.analysis.audit.counts import Cap, Spread, TailStep, Unseen, count_split, long_tail, unseen_labels
from medcap.analysis.audit.cues import find_cues
from medcap.contracts import Record


def records(*rows):
    return [Record(f"r{i:03}", (), concepts, (caption,)) for i, (concepts, caption) in enumerate(rows)]


def numbered(count):
    return tuple(f"C{number}" for number in range(count))


def test_counts_tell_unlabelled_from_empty_and_19_from_20():
    split = count_split(
        records((None, "a b"), ((), "a b"), (numbered(19), "c"), (numbered(23), "a b  c d e"))
    )
    assert (split.records, split.labelled, split.labels, split.distinct_concepts) == (4, 3, 42, 23)
    assert split.concepts_per_record == Spread(0, 19, 14, 23, {0: 1, 19: 1, 23: 1})
    assert split.cap == Cap(19, records_over=1, labels_over=4, labels_of_records_over=23)
    assert split.words_per_caption == Spread(1, 2, 2.5, 5, {1: 1, 2: 2, 5: 1})
    assert split.distinct_captions == 3


def test_the_tail_and_unseen_labels():
    assert long_tail([5, 3, 1, 1]) == [TailStep(1, 4, 1), TailStep(2, 2, 0.8), TailStep(5, 1, 0.5)]
    val = records((("A", "X", "Y"), ""), (("Y",), ""), (("A",), ""), (None, ""))
    assert unseen_labels(val, {"A"}) == Unseen({"Y": 2, "X": 1}, labels=3, records=2)


def test_a_group_needs_overlap_both_ways_and_enough_records():
    labels = [("A", "B", "wide")] * 9 + [("A", "wide")] + [("wide",)] * 5 + [("rare", "rarer")] * 4
    assert find_bundles(labels) == [Bundle(["A", "B"], with_all=9, with_any=10)]
    assert find_bundles([*labels, ("A",)]) == find_bundles([]) == []


def test_groups_do_not_chain():
    # A and C each overlap B by 95 of 105, but each other by only 90 of 110.
    labels = [
        [name for name, start in zip("ABC", (0, 5, 10), strict=True) if 0 <= i - start < 100]
        for i in range(110)
    ]
    assert [bundle.concepts for bundle in find_bundles(labels)] == [["A", "B"]]


def test_groups_equal_a_plain_comparison_of_all_pairs():
    random = Random(0)
    labels = [
        {f"{kind}{side}" for kind in random.sample(range(200), 6) for side in "ab" if random.random() > 0.04}
        for _ in range(500)
    ]
    where = {name: {i for i, row in enumerate(labels) if name in row} for name in set().union(*labels)}
    expected = {
        frozenset((a, b))
        for (a, x), (b, y) in combinations(where.items(), 2)
        if min(len(x), len(y)) >= 5 and len(x & y) / len(x | y) >= 0.9
    }
    assert 50 < len(expected) < 200
    assert {frozenset(bundle.concepts) for bundle in find_bundles(labels)} == expected


def test_cues_equal_scikit_learn():
    random, words = Random(0), ["liver", "lung", "was", "mass"]
    captions = [random.sample(words, 2) for _ in range(60)]
    labels = [
        tuple(w.upper() for w in words if random.random() < (0.8 if w in said else 0.1)) for said in captions
    ]
    cues = find_cues(records(*zip(labels, map(" ".join, captions), strict=True)), {})
    for word in words:
        cue, pair = (
            cues[word.upper()],
            ([word.upper() in row for row in labels], [word in c for c in captions]),
        )
        assert cue.words == [word]
        expected = [score(*pair) for score in (f1_score, precision_score, recall_score)]
        assert [cue.f1, cue.precision, cue.recall] == pytest.approx(expected)


def test_a_stem_or_one_of_its_forms_wins_and_the_name_exposes_an_error():
    rows = [(("C0000001", "C0000002", "C0000004"), "Lesion seen")] * 6
    rows += [(("C0000001", "C0000002", "C0000003"), "(lesions) seen")] * 5 + [((), "nothing seen")] * 5
    cues = find_cues(records(*rows), {"C0000001": "Lesions", "C0000002": "Alesion"})
    assert [(cue.words, cue.f1, cue.suspect) for _, cue in sorted(cues.items())] == [
        (["lesion", "lesions"], 1, False),
        (["lesion", "lesions"], 1, True),
        (["lesions"], 1, False),
        (["lesion"], 1, False),
    ]
    assert (cues["C0000003"].example, cues["C0000003"].in_name) == ("(lesions) seen", None)
