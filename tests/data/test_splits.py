import pytest
from hypothesis import given
from hypothesis import strategies as st

from medcap.contracts import Record
from medcap.data.splits import fold_splits, grouped_folds, split_by_group, stratified_folds
from medcap.errors import MedcapError

SHARES = {"train": 0.8, "val": 0.1, "test": 0.1}


def records(sizes):
    return [Record(f"{g}-{n}", (), group=str(g)) for g, size in enumerate(sizes) for n in range(size)]


@given(st.lists(st.integers(1, 9), min_size=3, max_size=30), st.integers(0, 3))
def test_parts_hold_whole_groups_whatever_the_order(sizes, seed):
    given_records = records(sizes)
    for divide in (
        lambda r: list(split_by_group(r, SHARES, seed).values()),
        lambda r: grouped_folds(r, 3, seed),
    ):
        parts = divide(given_records)
        assert all(parts) and parts == divide(given_records[::-1])
        assert sorted(r.id for part in parts for r in part) == sorted(r.id for r in given_records)
        assert sum(len({r.group for r in part}) for part in parts) == len(sizes)


def test_sizes_follow_the_shares_and_members_the_seed():
    pool = records([1, 3] * 250)
    first, second = (split_by_group(pool, SHARES, seed) for seed in (0, 1))
    assert [len(part) for part in first.values()] == pytest.approx([800, 100, 100], abs=2)
    assert len(set(first["val"]) & set(second["val"])) < 40
    assert [len(fold) for fold in grouped_folds(pool, 5, 0)] == [200] * 5


def test_a_share_of_zero_gets_nothing_and_too_few_groups_are_refused():
    assert split_by_group(records([2, 2]), SHARES | {"test": 0}, 0)["test"] == []
    with pytest.raises(MedcapError, match=r"too few .*\(2\)"):
        split_by_group(records([2, 2]), SHARES, 0)


def clinic(patients=60):
    """Five patients have `rare`, and ten `scarce`. Patients have one to six images."""
    return [
        Record(f"{n}-{k}", (), ("rare",) * (n % 12 == 0) + ("scarce",) * (n % 6 == 1), group=f"p{n}")
        for n in range(patients)
        for k in range(1 + n * 7 % 11 % 6)
    ]


def labels(record):
    return record.concepts


def test_stratified_folds_keep_patients_whole_and_spread_rare_labels():
    parts = stratified_folds(pool := clinic(), 5, labels)
    assert sorted(record.id for part in parts for record in part) == sorted(record.id for record in pool)
    assert sum(len({record.group for record in part}) for part in parts) == 60
    for label, each in (("rare", 1), ("scarce", 2)):
        assert [len({r.group for r in part if label in r.concepts}) for part in parts] == [each] * 5
    assert max(map(len, parts)) - min(map(len, parts)) <= 3
    assert stratified_folds(pool[::-1], 5, labels) == parts


def test_a_folds_own_validation_has_the_rare_labels_too():
    for fold in range(5):
        for part in fold_splits({"train": clinic()}, 5, fold, "test", labels).values():
            assert {label for record in part for label in record.concepts} == {"rare", "scarce"}


def test_stored_runs_draw_the_same_folds_in_every_release():
    def patients(classes):
        splits = fold_splits({"train": clinic(20)}, 4, 1, "test", classes)
        return [sorted({int(record.group[1:]) for record in splits[name]}) for name in ("val", "test")]

    assert patients(None) == [[6, 13], [0, 2, 9, 18, 19]]
    assert patients(labels) == [[1, 2, 15], [0, 4, 11, 17, 18, 19]]
