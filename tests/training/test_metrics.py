import pytest

from medcap.training import ConceptF1


@pytest.mark.parametrize(("skip_empty", "expected"), [(False, (0.4 + 0 + 1 + 0) / 4), (True, (0.4 + 0) / 2)])
def test_f1_is_a_mean_over_images_across_updates(skip_empty, expected):
    metric = ConceptF1(skip_empty)
    metric.update([("c1", "C9")], [("C1", "C2", "C3")])
    metric.update([], [])
    metric.update([(), (), ("C1",)], [("C1",), (), ()])
    assert float(metric.compute()) == pytest.approx(expected)
