import math
from types import SimpleNamespace

import pytest
import torch

from medcap.config.compose import compose_config
from medcap.contracts import Record
from medcap.jobs.plan import Plan
from medcap.models import Features
from medcap.targets.choice import Choice
from medcap.training.batches import Batch, MicroBatch, TrainingSet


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


@pytest.mark.parametrize("loss", ["bce", "asymmetric"])
def test_unknown_labels_and_blank_choices_add_nothing_to_the_loss(loss):
    plan = Plan(compose_config(["model=tagger", "encoder=tiny", "encoder.width=2", f"loss={loss}"]))
    module = plan.module(plan.predictor([("a", "b")], [Choice("side", ["left", "right"])]))
    logits = torch.tensor([0.5, -1.0, 2.0, 0.0])
    module.predictor.head.bias.data = logits.clone()
    records = [
        Record("1", (), ("a",), unknown=frozenset("B")),
        Record("2", (), None, values={"side": "Right"}),
        Record("3", (), ()),
    ]
    targets = [target for own in module.targets(records) for target in own]
    features = Features(3, {"grid": torch.ones(3, 1, 2)})
    cache = SimpleNamespace(keys=lambda images: ["row"], read=lambda keys: features)
    batch = TrainingSet(targets, cache, 0, 0, None, 0)[MicroBatch([0, 1, 2], 3, 1, False)]
    terms = module.terms(Features(3, batch.inputs), batch)
    known = module.loss(logits[[0, 0, 1]], torch.tensor([True, False, False]))
    assert terms["concepts"].item() == pytest.approx(known.item() / 3)
    assert terms["choices"].item() == pytest.approx(math.log(1 + math.exp(2)) / 3)
    terms["concepts"].backward()
    assert module.predictor.head.bias.grad.isfinite().all()
