"""A seeded simulation: synthetic studies of 50 patients, each with eight alike images."""

from benchmarks.intervals import coverage


def test_every_95_percent_interval_covers_the_truth_93_to_99_times_in_100():
    found = coverage(patients=50, studies=500)
    assert len(found) == 12 and {name: own for name, own in found.items() if not 93 <= own <= 99} == {}


def test_intervals_that_ignored_the_patients_would_not():
    assert max(coverage(patients=50, studies=60, grouped=False).values()) < 80
