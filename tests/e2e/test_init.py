"""What a run keeps of the one that `init` names."""

import pytest

from tests.quick import QUICK

LEAK = "builds on were trained on"


@pytest.fixture
def first(cli, tmp_path):
    cli("train", *QUICK, f"out={tmp_path / 'first'}")
    return tmp_path / "first"


def test_the_same_settings_and_splits_give_no_warning(cli, first, caplog):
    cli("train", *QUICK, "decoder.dropout=0.1", f"init.model={first}", f"out={first}2")
    assert "was trained" not in caplog.text


def test_validation_images_that_the_first_run_learnt_are_known_through_a_chain_of_runs(cli, first, caplog):
    cli("train", *QUICK, f"init.model={first}", "data.limit=4", f"out={first}2")
    assert LEAK not in caplog.text
    refused = cli(
        "train",
        *QUICK,
        f"init.model={first}2",
        "data.fold=1",
        "data.fold_as=val",
        "data.stratify=false",
        f"out={first}3",
        code=2,
    )
    assert f"{LEAK} 8 of its 8" in refused.err


@pytest.mark.parametrize(("schedule", "leaks"), [("frozen", False), ("end_to_end", True)])
def test_an_encoder_has_seen_its_runs_images_only_if_it_was_trained(cli, tmp_path, schedule, leaks):
    cli("train", *QUICK, f"schedule={schedule}", f"out={tmp_path / 'first'}")
    later = f"init.encoder={tmp_path / 'first'}", "data.fold=1", f"out={tmp_path / 'run'}"
    assert (LEAK in cli("train", *QUICK, *later, code=2 * leaks).err) == leaks


def test_a_setting_that_changes_what_the_weights_mean_is_named(cli, first, caplog):
    cli("train", *QUICK, "encoder.resize=80", f"init.model={first}", f"out={first}2")
    assert caplog.text.count("init.model was trained with encoder.resize=") == 1


def test_weights_that_do_not_fit_are_refused_with_the_settings_that_they_need(cli, first):
    outcome = cli("train", *QUICK, "decoder.hidden_size=8", f"init.model={first}", f"out={first}2", code=2)
    assert "it had decoder.hidden_size=24" in " ".join(outcome.err.split())
