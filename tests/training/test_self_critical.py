import itertools
from types import SimpleNamespace

import pytest
import torch
from pytorch_lightning import Trainer
from sklearn.metrics import f1_score
from torch import nn

from medcap import api
from medcap.contracts import Prediction, Record
from medcap.losses import SelfCriticalLoss
from medcap.models import Decoder, Features
from medcap.models.decoders.base import DecoderState, Step
from medcap.scoring import ScoreRules
from medcap.targets import Concepts, Targets
from medcap.training.self_critical import Reward, SelfCritical, roll_out
from tests.quick import QUICK, rows, same, weights

START, END, WORDS, STEPS = 0, 1, (2, 3), 3


class Chain(Decoder):
    """The next token depends on the last one alone, so every answer's probability can be listed."""

    def __init__(self):
        super().__init__()
        self.table = nn.Parameter(torch.randn(4, 4))

    def start(self, features):
        return DecoderState({}, {})

    def step(self, state, tokens):
        return Step(self.table[tokens], state)


def toy_reward(answer):
    return 5 + answer.count(2) - 2.0 * (answer == [3, 3]) + 0.5 * (answer == [3, 2, 3])


def test_the_gradient_is_that_of_the_expected_reward_over_every_possible_answer():
    torch.manual_seed(0)
    chain, expected = Chain(), 0
    odds = chain.table.exp() * torch.tensor([0, 1, 1, 1])
    for length in range(STEPS + 1):
        for answer in map(list, itertools.product(WORDS, repeat=length)):
            path = [START, *answer, END][: STEPS + 1]
            chance = torch.stack([odds[a, b] / odds[a].sum() for a, b in itertools.pairwise(path)]).prod()
            expected = expected + chance * toy_reward(answer)
    (exact,) = torch.autograd.grad(expected, chain.table)

    images, codec = 100_000, SimpleNamespace(start=START, end=END, banned=[START])
    samples, log_probabilities = roll_out(chain, Features(images, {}), codec, 2, STEPS)
    rewards = torch.tensor(list(map(toy_reward, samples))).view(images, 2)
    (-SelfCriticalLoss(None, 2)(log_probabilities, rewards) / images).backward()
    assert exact.abs().max() > 0.1
    torch.testing.assert_close(chain.table.grad, exact, atol=0.006, rtol=0)


def test_a_sample_earns_its_weighted_score_against_its_own_image():
    records = [Record("one", (), concepts=("a", "b")), Record("two", (), concepts=("c",))]
    answers = [("a",), ("a", "b", "c"), ("a",), ("b", "c")]
    wanted = [
        2 * f1_score([c in records[place // 2].concepts for c in "abc"], [c in answer for c in "abc"])
        for place, answer in enumerate(answers)
    ]
    found = Reward({"f1": 2}, Concepts(), records)(records, answers)
    assert found.ravel().tolist() == pytest.approx(wanted)


@pytest.mark.parametrize(
    ("model", "reward"),
    [
        (("model=attn_lstm",), "null"),
        (("model=nic", "task=captions"), "{cider:1,claim_f1:0.5}"),
    ],
)
def test_the_reward_rises_and_a_resumed_run_ends_with_the_same_weights(cli, tmp_path, model, reward):
    first, whole, parts = (tmp_path / name for name in ("first", "whole", "parts"))
    cli("train", *model, *QUICK[:-1], "trainer.max_epochs=15", "optim.lr=0.02", f"out={first}")
    further = [*model, *QUICK[:-1], "loss=self_critical", f"loss.reward={reward}", f"init.model={first}"]
    further += ["optim.lr=0.005", "loss.samples=16", "trainer.log_every_n_steps=1"]
    cli("train", *further, "trainer.max_epochs=6", f"out={whole}")
    history = rows(whole / "history.csv")
    assert float(history[-1]["samples/reward"]) > 1.1 * float(history[0]["samples/reward"])
    assert float(history[0]["samples/length"]) > 1 and 0 < float(history[0]["samples/distinct"]) <= 1
    assert float(history[0]["loss/total"]) == pytest.approx(-float(history[0]["samples/reward"]))
    cli("train", *further, "trainer.max_epochs=2", f"out={parts}")
    cli("train", f"resume={parts}", "trainer.max_epochs=6")
    assert same(weights(whole, "last"), weights(parts, "last"))


def test_a_trainer_that_is_given_the_loaders_learns_as_with_the_data_module(cli, tmp_path):
    cli("train", *QUICK, f"out={tmp_path / 'first'}")

    def fit(given):
        module, data = api.build(*QUICK[:-1], "loss=self_critical", f"init.model={tmp_path / 'first'}")
        options = {"accelerator": "cpu", "logger": False, "enable_checkpointing": False}
        Trainer(max_epochs=1, **options).fit(module, *given(data))
        return module.state_dict(), Trainer(**options).validate(module, given(data)[-1])

    loaders = fit(lambda data: (data.train_dataloader(), data.val_dataloader()))
    torch.testing.assert_close(loaders, fit(lambda data: (data,)), rtol=0, atol=0)


def test_only_answers_that_ignore_the_image_are_called_a_collapse(caplog):
    records = [Record(str(n), (), concepts=("common", f"own{n}")) for n in range(20)]
    predictor = SimpleNamespace(targets=Targets.of("concepts"), encoder=SimpleNamespace(mean=torch.zeros(1)))
    data = SimpleNamespace(store=SimpleNamespace(skip_empty=False))
    critic = SelfCritical(predictor, SelfCriticalLoss(None, 2), "f1", ScoreRules())
    critic.check_collapse(records, [Prediction(concepts=record.concepts) for record in records], data)
    critic.check_collapse(records, [Prediction(concepts=(f"wrong{n}",)) for n in range(20)], data)
    assert not caplog.text
    critic.check_collapse(records, [Prediction(concepts=("common", f"other{n}")) for n in range(20)], data)
    assert "f1 is 0.500, and 0.500 when" in caplog.text


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((), "init.model=RUN"),
        (("loss.samples=1",), "loss.samples"),
        (("loss.reward={f1:0}",), "not all 0"),
        (("loss.reward=0.5",), "a score's name"),
        (("loss.reward=[f1,secondary_f1]",), "a score's name"),
    ],
)
def test_a_loss_that_cannot_work_is_refused(cli, tmp_path, arguments, message):
    outcome = cli("train", *QUICK, "loss=self_critical", *arguments, f"out={tmp_path / 'run'}", code=2)
    assert message in outcome.err


def test_a_reward_that_cannot_work_is_refused(cli, tmp_path):
    model, first, out = ("model=nic", "task=captions", *QUICK), tmp_path / "first", tmp_path / "run"
    cli("train", *model, f"out={first}")
    for reward, message in [
        ("f1", "not a score for task=captions"),
        ("similarity", "cannot be a reward"),
        ("unsupported_findings", "a weight below 0"),
    ]:
        further = "loss=self_critical", f"loss.reward={reward}", f"init.model={first}", f"out={out}"
        assert message in cli("train", *model, *further, code=2).err
        assert not out.exists()


def test_the_added_cross_entropy_is_the_usual_loss_times_its_weight(cli, tmp_path):
    first, usual, mixed = (tmp_path / name for name in ("first", "usual", "mixed"))
    cli("train", *QUICK, f"out={first}")
    still = [
        *QUICK[:-1],
        "trainer.max_epochs=1",
        "decoder.dropout=0",
        "optim.lr=1e-12",
        f"init.model={first}",
    ]
    cli("train", *still, "loss=token_mean", f"out={usual}")
    cli("train", *still, "loss=self_critical", "loss.cross_entropy=0.25", f"out={mixed}")
    wanted, found = (float(rows(run / "history.csv")[0]["loss/cross_entropy"]) for run in (usual, mixed))
    assert found == pytest.approx(0.25 * wanted, rel=1e-5)
