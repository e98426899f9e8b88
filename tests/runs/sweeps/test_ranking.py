from medcap.jobs.sweeps.outcomes import Outcome
from medcap.jobs.sweeps.ranking import ranked


def test_scores_are_ranked_apart_with_ties_shared_and_failures_last():
    jobs = [("a", "f1", 0.0), ("b", "", None), ("c", "f1", 0.25), ("c", "f1", 0.75), ("c", "", None)]
    jobs += [("d", "rouge1", 0.1), ("e", "f1", 0.5)]
    outcomes = [
        Outcome(number, "", {"model": model, "seed": str(number)}, score=score, value=value)
        for number, (model, score, value) in enumerate(jobs)
    ]
    found = [(r.rank, *r.settings, r.figures.mean, r.figures.failed) for r in ranked(outcomes, ["model"])]
    assert found == [
        (1, "c", 0.5, 1),
        (1, "e", 0.5, 0),
        (3, "a", 0.0, 0),
        (1, "d", 0.1, 0),
        (None, "b", None, 1),
    ]
