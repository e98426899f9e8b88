from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from medcap.analysis.report import Contender, comparison_page, rank_contenders


def run(name, scores, first=0, **settings):
    return Contender(name, settings, dict(enumerate(scores, first)))


def test_pairing_finds_a_small_steady_gap_and_not_a_noisy_one():
    random = np.random.default_rng(0)
    best = random.random(500)
    steady, noisy = best - 0.01 + random.normal(0, 0.02, 500), random.permutation(best) - 0.02
    runs = [run("n", noisy, loss="n"), run("b", best, loss="b"), run("s", steady, loss="s")]
    first, second, third = rank_contenders(runs, ()).standings
    assert [row.title for row in (first, second, third)] == ["loss=b", "loss=s", "loss=n"]
    assert second.high > first.low and second.to_best.clear and not third.to_best.clear
    assert second.to_best[1:3] == pytest.approx(stats.ttest_rel(steady, best).confidence_interval(), abs=4e-4)
    assert third.to_above.difference == pytest.approx((noisy - steady).mean())


def test_folds_and_seeds_share_a_row_and_ties_share_a_rank():
    runs = [
        run("0", [1, 0], lr="a", fold="0"),
        run("1", [1, 1], first=2, lr="a", fold="1"),
        run("2", [0.5, 1, 0.5, 1], lr="b", fold="0"),
    ]
    ranking = rank_contenders(runs, ["fold"])
    assert (ranking.differing, ranking.repeated, ranking.same_images) == (["lr"], ["fold"], True)
    assert [(row.rank, row.value, row.images) for row in ranking.standings] == [(1, 0.75, 4)] * 2
    assert ranking.standings[0].spread == pytest.approx(0.125**0.5)


def test_runs_on_other_images_are_not_paired():
    ranking = rank_contenders([run("a", [1, 1], data="a"), run("b", [0, 1], first=5, data="b")], ())
    page = comparison_page(ranking, split="val", score="f1", score_title="F1")
    assert [(row.rank, row.to_best) for row in ranking.standings] == [(None, None)] * 2
    assert "not all scored on the same images" in page and "Gap to the first" not in page


def test_copies_of_a_patients_image_do_not_make_a_gap_clear():
    gaps = np.random.default_rng(0).normal(0, 1, 30)
    gaps += 0.2 - gaps.mean()
    runs = [run("a", np.repeat(gaps, 8), loss="a"), run("b", np.zeros(240), loss="b")]
    grouped = [replace(own, groups={image: f"p{image // 8}" for image in own.scores}) for own in runs]
    by_image, by_patient = (rank_contenders(own, ()) for own in (runs, grouped))
    assert by_image.standings[1].to_best.clear and not by_patient.standings[1].to_best.clear
    weights = stats.dirichlet.rvs([*np.ones(30), 0.85, 0.15], 20_000, random_state=0)
    low, high = (
        weights @ [*-gaps, *ends] for ends in ([-gaps.max(), -gaps.min()], [-gaps.min(), -gaps.max()])
    )
    wanted = np.quantile(low, 0.025), np.quantile(high, 0.975)
    assert by_patient.standings[1].to_best[1:3] == pytest.approx(wanted, abs=0.04)
    assert "resample patients (30)" in comparison_page(by_patient, split="val", score="f1", score_title="F1")
    assert rank_contenders(runs, (), lowest_first=True).standings[0].title == "loss=b"
