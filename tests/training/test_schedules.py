import numpy as np
import pytest
import torch

from medcap.models import TinyEncoder
from medcap.training import FineTune, Gradual, TwoPhase
from medcap.training.callbacks.health import dead_relus, drift
from tests.quick import QUICK, rows, same, weights

TWO_PHASE = (*QUICK, "schedule=two_phase", "schedule.unfreeze_epoch=1")
WARNING = "may be ruining the encoder"


def first_encoder():
    return {f"encoder.{key}": value for key, value in TinyEncoder(32, 32).state_dict().items()}


@pytest.mark.parametrize("augment", ["none", "light"], ids=["cached", "live"])
def test_the_encoder_is_bit_identical_in_phase_one_and_moves_in_phase_two(cli, tmp_path, augment):
    outcome = cli("train", *TWO_PHASE, f"augment={augment}", f"out={tmp_path}")
    first, moved = first_encoder(), weights(tmp_path, "best_end_to_end", "encoder.")
    assert same(weights(tmp_path, "best_frozen", "encoder."), first)
    changed = {key for key in first if not torch.equal(moved[key], first[key])}
    assert changed == {
        f"encoder.{name}" for name, _ in TinyEncoder(32, 32).named_parameters() if "blocks" in name
    }
    assert WARNING not in outcome.err

    one, two = rows(tmp_path / "history.csv")
    assert (one["phase"], two["phase"]) == ("frozen", "end_to_end")
    sizes = [np.sqrt(np.mean(own.numpy() ** 2)) for key, own in first.items() if own.dim() in (2, 4)]
    rates = [float(row[f"schedule/lr_{g}"]) for row in (one, two) for g in ("decoder", "stage1")]
    assert rates == [1e-3, 0, 1e-3, pytest.approx(FineTune.RELATIVE_RATE * np.median(sizes) / 2, rel=0.05)]
    size = sum(parameter.numel() for parameter in TinyEncoder(32, 32).parameters())
    assert int(two["schedule/trainable_parameters"]) - int(one["schedule/trainable_parameters"]) == size
    for name in ("encoder/drift", "gradient_norm/stage1"):
        assert float(one[name]) == 0 < float(two[name])


class Dropping(TinyEncoder):
    def extract(self, pixels):
        return super().extract(torch.nn.functional.dropout(pixels, 0.5, self.training))


@pytest.mark.parametrize("model", ["attn_lstm", "nic", "transformer", "tagger"])
def test_unfreezing_at_a_rate_of_nearly_zero_gives_the_frozen_run(cli, tmp_path, model):
    small = [own for own in QUICK if not own.startswith("decoder.")]
    common = (f"model={model}", *small, f"encoder._target_={__name__}.Dropping", "keep=last")
    cli("train", *common, f"out={tmp_path / 'frozen'}")
    cli("train", *common, "schedule=two_phase", "schedule.lr=1e-12", f"out={tmp_path / 'two'}")
    assert rows(tmp_path / "two/history.csv")[-1]["phase"] == "end_to_end"
    assert rows(tmp_path / "two/predictions/val.csv") == rows(tmp_path / "frozen/predictions/val.csv")
    # The tagger's penalty follows the size of each batch's features in phase two.
    tolerance = 1e-3 if model == "tagger" else 1e-4
    torch.testing.assert_close(
        weights(tmp_path / "two"), weights(tmp_path / "frozen"), rtol=0.02, atol=tolerance
    )


def test_the_2017_schedule_trains_everything_at_one_rate_and_moves_the_statistics(cli, tmp_path):
    cli("train", *QUICK, "schedule=two_phase_2017", "schedule.unfreeze_epoch=1", f"out={tmp_path}")
    first, moved = first_encoder(), weights(tmp_path, "best_end_to_end", "encoder.")
    assert all(not torch.equal(moved[key], first[key]) for key in first if key.startswith("encoder.blocks"))
    last = rows(tmp_path / "history.csv")[-1]
    assert float(last["schedule/lr_decoder"]) == float(last["schedule/lr_stage1"]) == 1e-5


def test_the_encoders_rate_warms_up_and_halves():
    schedule = FineTune(None, 2, 8.0, True, warmup_epochs=2, half_life=1)
    assert [schedule.rates(0.1, 2, epochs) for epochs in (1, 3)] == [
        (0.1, [2, 2], False),
        (0.1, [1, 1], False),
    ]


def test_a_ruinous_rate_sets_off_the_warning_and_phase_ones_best_survives(cli, tmp_path):
    outcome = cli("train", *TWO_PHASE, "schedule.lr=0.1", f"out={tmp_path}")
    assert WARNING in outcome.err and WARNING in (tmp_path / "train.log").read_text(encoding="utf-8")
    assert same(weights(tmp_path, "best_frozen", "encoder."), first_encoder())


def test_unfreezing_at_epoch_zero_builds_no_cache(cli, tmp_path):
    cli(
        "train",
        *TWO_PHASE,
        "schedule.unfreeze_epoch=0",
        f"out={tmp_path / 'run'}",
        f"cache_dir={tmp_path / 'c'}",
    )
    assert [row["phase"] for row in rows(tmp_path / "run/history.csv")] == ["end_to_end"] * 2
    assert not (tmp_path / "c/features").exists()


def test_a_plateau_switches_the_phase(cli, tmp_path):
    for epochs, frozen in ((8, 3), (5, 2)):  # It waits for at most half of the epochs.
        run = tmp_path / str(epochs)
        cli("train", *QUICK, "schedule=two_phase", "optim.lr=0", f"trainer.max_epochs={epochs}", f"out={run}")
        assert [row["phase"] for row in rows(run / "history.csv")].index("end_to_end") == frozen
    schedule = TwoPhase(None, 2, 1e-5, False)
    curves = ([0.1, 0.1], [0.1, 0.3, 0.2], [0.3, 0.2, 0.4], [0.1, 0.3, 0.2, 0.3])
    assert [schedule.unfreezes(curve) for curve in curves] == [False, False, False, True]


def test_gradual_rates():
    schedule = Gradual(0, 1, 8.0, True, epochs_per_stage=1, warmup_epochs=2, layer_decay=0.5, half_life=None)
    assert schedule.rates(1.0, 3, 0.5) == (8, [None, None, 1], False)
    assert schedule.rates(1.0, 3, 2.5) == (8, [0.25, 1.5, 4], False)
    schedule.half_life = 2
    assert schedule.rates(1.0, 3, 4.0) == (2, [0.25, 0.5, 1], False)


def test_gradual_moves_the_top_stage_first_and_keeps_the_statistics(cli, tmp_path):
    cli(
        "train",
        *QUICK,
        "schedule=gradual",
        "schedule.unfreeze_epoch=1",
        "schedule.epochs_per_stage=1",
        f"out={tmp_path}",
    )
    first, last = first_encoder(), weights(tmp_path, "last", "encoder.")
    moved = {key for key in first if not torch.equal(first[key], last[key])}
    assert moved == {f"encoder.blocks.2.{name}" for name in ("0.weight", "1.weight", "1.bias")}


def test_dead_relus_and_drift_have_known_values():
    encoder = TinyEncoder(16, 16)
    first = {name: [p.detach().clone() for p in group] for name, group in encoder.stage_parameters().items()}
    with torch.no_grad():
        for parameter in encoder.blocks[1].parameters():
            parameter *= 1.5
    assert [drift(encoder, first)[f"drift_stage{n}"] for n in (1, 2, 3)] == pytest.approx([0, 0.5, 0])
    with torch.no_grad():
        for block in encoder.blocks:
            block[1].weight.zero_(), block[1].bias.fill_(1)
        encoder.blocks[1][1].bias[:8] = -1
    shares = dead_relus(encoder, [torch.zeros(2, 3, 16, 16)])
    assert shares == {
        "dead_relu_stage1": 0,
        "dead_relu_stage2": 8 / 32,
        "dead_relu_stage3": 0,
        "dead_relu": 8 / 64,
    }


@pytest.mark.parametrize(("augment", "probed"), [("none", False), ("light", True)])
def test_a_frozen_encoder_is_probed_only_where_it_runs_anyway(cli, tmp_path, augment, probed):
    cli("train", *QUICK, f"augment={augment}", f"out={tmp_path}")
    last = rows(tmp_path / "history.csv")[-1]
    assert float(last["encoder/drift"]) == 0 and ("encoder/dead_relu" in last) == probed
