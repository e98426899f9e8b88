import pytest
from hypothesis import given
from hypothesis import strategies as st

from medcap.contracts import Record
from medcap.data.splits import grouped_folds, split_by_group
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
