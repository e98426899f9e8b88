import pytest
import torch

from medcap.models import Features
from medcap.runs.config import compose_config
from medcap.runs.plan import Plan
from medcap.training.batches import Batch, MicroBatch


@pytest.mark.parametrize(("unfrozen_at", "squares"), [(None, [1, 1]), (0, [(1 + 9) / 2, (4 + 16) / 2])])
def test_the_penalty_follows_the_features_size_only_while_the_encoder_trains(unfrozen_at, squares):
    plan = Plan(compose_config(["model=tagger", "encoder=tiny", "encoder.width=2", "model.penalty=6"]))
    module = plan.module(plan.predictor([("a",)]))
    module.state.unfrozen_at = unfrozen_at
    module.predictor.head.weight.data = torch.tensor([[2.0, 3.0]])
    # One region to an image, so pooling changes nothing. These two images are half of the global batch.
    features = Features(2, {"grid": torch.tensor([[[1.0, 2.0]], [[3.0, 4.0]]])})
    batch = Batch(
        {}, [1, 1], torch.tensor([[3], [3]]), torch.tensor([1, 1]), MicroBatch([0, 1], 4, 4, False, 10)
    )
    whole = 6 / 10 * (4 * squares[0] + 9 * squares[1]) / 2
    assert module.terms(features, batch)["penalty"].item() == pytest.approx(whole / 2)
