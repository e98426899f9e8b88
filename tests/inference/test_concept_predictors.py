import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import StandardScaler

from medcap.inference import KernelPredictor, KnnPredictor, TaggerPredictor
from medcap.inference.decision import ConceptDecision, Ratings
from medcap.models import Features, TaggerHead
from medcap.search import ExpectedF1Search
from medcap.text import ConceptCodec
from tests.inference.vectors import WIDTH, encoder, examples, labelled
from tests.scoring.samples import mean_score

NAMES = [f"C{j}" for j in range(WIDTH)]
CODEC = ConceptCodec("commonest", 1, None, NAMES)
EXPECTED_F1 = ExpectedF1Search(1, 1.0, 0, 50, 0)
TRAIN, VAL = labelled(150, 0), labelled(70, 1)


def ready(predictor, train=TRAIN, val=VAL, **rule):
    predictor.fit(examples(*train, **rule), examples(*val, name="val", **rule))
    predictor.calibrate(examples(*val, name="val", **rule))
    return predictor.predict_all(examples(*val, name="val", **rule))


def test_knn_follows_the_winners_rule_on_scikit_learns_neighbours():
    scaler = StandardScaler().fit(TRAIN[0])
    index = NearestNeighbors(n_neighbors=7, metric="cosine").fit(scaler.transform(TRAIN[0]))
    distances, places = index.kneighbors(scaler.transform(VAL[0]))
    concepts = ready(KnnPredictor("concepts", encoder(), 7, "f1"))
    captions = ready(KnnPredictor("captions", encoder(), 1, "rouge1"))
    for found, caption, distance, place in zip(concepts, captions, distances, places, strict=True):
        assert [n.similarity for n in found.neighbours] == pytest.approx(1 - distance, abs=1e-3)
        assert found.neighbours[0].id == f"train{place[0]}"
        assert caption.caption == " ".join(TRAIN[1][place[0]])
        near = [TRAIN[1][int(n.id.removeprefix("train"))] for n in found.neighbours]
        assert near == [n.answer for n in found.neighbours]
        shares = {name: np.mean([name in truth for truth in near]) for name in NAMES}
        assert found.confidences == pytest.approx({name: share for name, share in shares.items() if share})
        size = round(np.mean([len(truth) for truth in near]))
        assert [shares[name] for name in found.concepts] == sorted(shares.values(), reverse=True)[:size]


def test_validation_chooses_k_and_an_image_is_not_its_own_neighbour():
    def score(k):
        return mean_score(
            "f1", VAL[1], [p.answer for p in ready(KnnPredictor("concepts", encoder(), k, "f1"))]
        )

    assert score([1, 9, 500]) == score(9) > max(score(1), score(500))
    refitted = KnnPredictor("concepts", encoder(), [1, 9], "f1")
    refitted.fit(examples(*TRAIN), examples(*TRAIN))
    refitted.calibrate(examples(*TRAIN))
    assert refitted.count == 9


@pytest.mark.parametrize(
    "make",
    [
        lambda: KnnPredictor("concepts", encoder(), 5, "f1"),
        lambda: KnnPredictor("concepts", encoder(), 5, "f1", EXPECTED_F1),
        lambda: KernelPredictor("concepts", encoder(), CODEC, [0.1, 1], 100, EXPECTED_F1),
        lambda: KernelPredictor("concepts", encoder(), CODEC, [0.1, 1], 100),
    ],
)
def test_normal_studies_get_no_concept_unless_the_score_leaves_them_out(make):
    assert any(not found.concepts for found in ready(make()))
    found = ready(make(), skip_empty=True)
    assert all(own.concepts and set(own.concepts) <= set(own.confidences) for own in found)
    assert mean_score("f1", VAL[1], [own.answer for own in found], skip_empty=True) > 0.6
    for count in (1, 2):
        tiny = ready(make(), train=(TRAIN[0][:count], [("C0",), ("c0",)][:count]))
        assert all(own.concepts in (("C0",), ("c0",)) for own in tiny)


def decided(thresholds, shift=0.0):
    """Overconfident logits, and one true concept that the vocabulary lacks."""
    vectors, truths = labelled(300, 2)
    truths = [(*truth, "unseen") if row % 5 == 0 else truth for row, truth in enumerate(truths)]
    logits = torch.tensor(6 * vectors + shift).float()
    decision = ConceptDecision(CODEC, None, thresholds)
    decision.fit(Ratings.of(logits), truths, skip_empty=False)
    found = decision(logits)
    present = np.array([[name in truth for name in (*NAMES, "unseen")] for truth in truths])
    chances = np.array([[own.confidences[name] for name in NAMES] for own in found])
    return logits.numpy(), present, chances, mean_score("f1", truths, [own.answer for own in found])


def test_confidences_are_platt_scaled_and_the_threshold_is_the_best():
    logits, present, chances, score = decided("shared")
    line = LogisticRegression(C=1e6).fit(logits.reshape(-1, 1), present[:, :-1].ravel())
    assert chances.ravel() == pytest.approx(line.predict_proba(logits.reshape(-1, 1))[:, 1], abs=0.01)
    padded = np.pad(chances, ((0, 0), (0, 1)))
    scores = [f1_score(present, padded >= t / 100, average="samples", zero_division=1) for t in range(1, 100)]
    assert score == pytest.approx(max(scores))


def test_thresholds_per_concept_mend_concepts_that_are_rated_unevenly():
    shift = np.array([-4, -4, 0, 0, 4, 4])
    assert decided("per_concept", shift)[3] > decided("shared", shift)[3] + 0.05


@pytest.mark.parametrize("exponent", [1, 3, 40])
def test_pooling_is_the_generalised_mean_and_the_maps_add_up_to_the_logits(exponent):
    torch.manual_seed(0)
    head, grid = TaggerHead(WIDTH, 4, exponent, 0.0), 300 * torch.randn(5, 9, WIDTH)
    wanted = grid.double().clamp(min=1e-6).pow(exponent).mean(1).pow(1 / exponent)
    torch.testing.assert_close(head.pool(grid), wanted.float(), rtol=1e-4, atol=0)
    with torch.no_grad():
        head.fit([grid], torch.full((4,), 0.2))
        head.weight.normal_()
    logits = head(grid)
    sums = torch.stack([head.activation_maps(own, torch.arange(4)).sum(1) for own in grid])
    torch.testing.assert_close(sums - sums[0], logits - logits[0], rtol=0, atol=1e-3)
    logits.square().sum().backward()
    assert all(parameter.grad.isfinite().all() and parameter.grad.any() for parameter in head.parameters())


def test_a_concepts_map_peaks_where_its_channel_fires():
    tagger = TaggerPredictor("concepts", encoder(), CODEC, 3.0, 0.0, 0.0, "shared")
    grid = torch.zeros(2, 4, WIDTH)
    grid[0, 1, 2] = grid[0, 2, 5] = 9
    with torch.no_grad():
        tagger.head.weight.copy_(torch.eye(WIDTH))
        tagger.head.bias.fill_(-2)
        found, normal = tagger.predict(Features(2, {"grid": grid}), explain=True)
    maps = {own.token: own.heatmap.round(6).tolist() for own in found.evidence}
    assert maps == {"C2": [[0, 1], [0, 0]], "C5": [[0, 0], [1, 0]]}
    assert normal.concepts == normal.evidence == () and set(normal.confidences) == set(NAMES)


def test_past_its_cap_the_kernel_rates_the_commonest_concepts_as_before(monkeypatch):
    def scores():
        predictor = KernelPredictor("concepts", encoder(), CODEC, 1.0, 1000)
        return ready(predictor), predictor.head(next(iter(examples(*VAL))))

    _, whole = scores()
    monkeypatch.setattr("medcap.inference.predictors.kernel.MOST_CONCEPTS", 4)
    found, capped = scores()
    torch.testing.assert_close(capped, whole[:, :4])
    assert {name for own in found for name in own.confidences} == set(NAMES[:4])


@pytest.mark.parametrize("search", [None, EXPECTED_F1])
def test_a_large_vocabulary_rates_its_likeliest_with_ties_to_the_commoner(search):
    names = [f"C{j}" for j in range(500)]
    logits = -5 - torch.arange(500.0)[None] / 100
    logits[0, [400, 7, 300]] = 3.0
    (found,) = ConceptDecision(ConceptCodec("file", 1, None, names), search, "shared")(logits)
    assert found.concepts == ("C7", "C300", "C400")
    assert list(found.confidences)[3:] == [name for name in names[:98] if name != "C7"]
