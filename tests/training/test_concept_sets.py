"""What lets the attention LSTM learn sets of concepts: a random order, the set loss and the prior biases."""

import math
from collections import Counter

import pytest
import torch

from medcap import api
from medcap.losses.sequence import set_cross_entropy
from tests.quick import QUICK, rows

BUILT = [own for own in QUICK if not own.startswith("trainer.")]


def test_each_epoch_gives_the_same_concepts_in_another_order():
    module, data = api.build(*BUILT)
    epochs = []
    for module.state.epoch in (0, 1):
        written = {}
        for batch in data.train_dataloader():
            rows = zip(batch.share.examples, batch.ids.tolist(), batch.lengths.tolist(), strict=True)
            written |= {index: ids[:length] for index, ids, length in rows}
        epochs.append([written[index] for index in range(len(data.targets))])
    assert epochs[0] != epochs[1]
    assert [list(map(sorted, own)) for own in epochs] == [[target.ids for target in data.targets]] * 2


def test_the_set_loss_by_hand():
    logits = torch.zeros(3 + 1 + 2, 6)  # Two concepts, none and one, each with a step for END.
    logits[0, 3:] = torch.tensor([1.0, 2.0, 5.0]).log()
    logits[:, 2] = 9
    found = set_cross_entropy(logits, torch.tensor([[5, 3], [0, 0], [4, 0]]), torch.tensor([2, 0, 1]), 3)
    assert float(found) == pytest.approx(-math.log(5 / 8) - math.log(1 / 8) - math.log(1 / 3))


def test_the_biases_start_at_the_training_frequencies():
    module, data = api.build(*BUILT)
    counts = Counter(concept for record in data.records["train"] for concept in record.concepts)
    counts["<end>"] = len(data.records["train"])
    shares = module.predictor.decoder.project.bias.softmax(0).tolist()
    found = {module.codec.token(index): share for index, share in enumerate(shares)}
    assert {key: found[key] for key in counts} == pytest.approx(
        {key: count / counts.total() for key, count in counts.items()}, abs=0.003
    )


def test_the_set_loss_leaves_the_papers_terms_alone(cli, tmp_path):
    still = (*QUICK, "loss=weighted", "optim.lr=0", "trainer.max_epochs=1")
    for weight in (0, 1, 2):
        cli("train", *still, f"model.set_loss={weight}", f"out={tmp_path / str(weight)}")
    off, once, twice = (rows(tmp_path / name / "history.csv")[0] for name in "012")
    assert "loss/set" not in off and off["loss/cross_entropy"] == once["loss/cross_entropy"]
    assert float(twice["loss/set"]) == pytest.approx(2 * float(once["loss/set"]))
    assert "codec.order=random" in cli("train", *QUICK, "task=captions", "model.set_loss=1", code=2).err
