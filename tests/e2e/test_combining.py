"""Folds, refits, ensembles and the 2017 paper's sequence."""

import json
import runpy
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import torch

import medcap
from medcap.__main__ import main
from medcap.config.compose import compose_data
from medcap.data.corpus import read_corpus
from medcap.inference.predictors.ensemble import Ballot
from tests.quick import DATA, QUICK, SMALL_DECODER, metrics, rows, weights

TINY = ("data.size=120", "encoder=tiny")


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("members")
    recipes = {
        "knn": ("model=knn", *TINY),
        "tagger": ("model=tagger", *TINY, "trainer.max_epochs=3"),
        "prior": ("model=prior", TINY[0]),
    }
    for name, recipe in recipes.items():
        assert main(["train", *recipe, f"out={folder / name}"]) == 0
    return folder


@pytest.mark.parametrize("held_as", ["val", "test"])
def test_folds_cover_train_and_validation_once_and_keep_patients_apart(cache_home, held_as):
    own = read_corpus(compose_data(DATA), cache_home).splits
    held = []
    for fold in range(4):
        data = compose_data([*DATA, "data.folds=4", f"data.fold={fold}", f"data.fold_as={held_as}"])
        splits = read_corpus(data, cache_home).splits
        groups = [{record.group for record in records} for records in splits.values()]
        assert sum(map(len, groups)) == len(set().union(*groups))
        held += [record.id for record in splits[held_as]]
    assert sorted(held) == sorted(record.id for record in own["train"] + own["val"])


def test_a_ballot_weighs_concepts_and_captions():
    first = medcap.Prediction(concepts=("A", "B", "C"), confidences={"A": 0.9, "B": 0.6, "C": 0.5, "D": 0.4})
    found = Ballot([first, medcap.Prediction(concepts=("D",))], "concepts").combine(np.array([0.5, 0.5]), 1.0)
    assert found.concepts == ("D", "A")
    assert found.confidences == pytest.approx({"D": 0.7, "A": 0.45, "B": 0.3, "C": 0.25})
    assert (
        Ballot([medcap.Prediction(concepts=())] * 2, "concepts").combine(np.array([0.5, 0.5]), 2).concepts
        == ()
    )
    ballot = Ballot(
        [medcap.Prediction(caption=text) for text in ("knee", "chest ct", "chest ct scan")], "captions"
    )
    assert ballot.combine(np.array([0.3, 0.4, 0.3]), 1).caption == "chest ct"
    assert ballot.combine(np.array([0.8, 0.1, 0.1]), 1).caption == "knee"


def test_an_ensemble_stands_alone_and_is_no_worse_than_its_best_member_on_validation(cli, runs, tmp_path):
    shutil.copytree(runs, tmp_path / "copy")
    cli("ensemble", f"runs=[{tmp_path / 'copy'}]", f"out={tmp_path / 'all'}")
    shutil.rmtree(tmp_path / "copy")
    assert metrics(tmp_path / "all")["f1"] >= max(metrics(run)["f1"] for run in runs.iterdir())
    cli("evaluate", f"run={tmp_path / 'all'}", "split=val", "cache=false", f"out={tmp_path / 'again'}")
    assert metrics(tmp_path / "again") == metrics(tmp_path / "all")
    assert len(medcap.load(tmp_path / "all").predictor.weights) == 3
    assert "two or more" in cli("ensemble", f"runs=[{runs / 'knn'}]", code=2).err


def test_a_fold_sweep_becomes_an_ensemble_with_equal_weights(cli, tmp_path):
    cli("train", "-m", "model=knn", *TINY, "data.folds=2", "data.fold=0,1", f"out={tmp_path / 'folds'}")
    assert "equal weights" in cli("ensemble", f"runs=[{tmp_path / 'folds'}]", f"out={tmp_path / 'all'}").err
    assert medcap.load(tmp_path / "all").predictor.weights.tolist() == [0.5, 0.5]
    assert "none is left" in cli("evaluate", f"run={tmp_path / 'all'}", "split=val", code=2).err
    assert "has seen" not in cli("evaluate", f"run={tmp_path / 'all'}", "split=test").out
    named_again = cli(
        "ensemble", f"runs=[{tmp_path / 'folds'}]", "data=demo", TINY[0], f"out={tmp_path / 'b'}"
    )
    assert "equal weights" in named_again.err


def test_an_ensemble_of_test_folds_is_tested_on_images_that_no_member_saw(cli, tmp_path, cache_home):
    folds = ("data.folds=2", "data.fold=0,1", "data.fold_as=test")
    cli("train", "-m", "model=knn", *TINY, *folds, f"out={tmp_path / 'folds'}")
    cli("ensemble", f"runs=[{tmp_path / 'folds'}]", f"out={tmp_path / 'all'}")
    cli("evaluate", f"run={tmp_path / 'all'}", "split=test", f"out={tmp_path / 'test'}")
    unseen = read_corpus(compose_data(TINY[:1]), cache_home).splits["test"]
    assert [row["ID"] for row in rows(tmp_path / "test/predictions/test.csv")] == [r.id for r in unseen]


def test_an_ensemble_encodes_only_the_validation_images(cli, runs, tmp_path):
    cli("ensemble", f"runs=[{runs}]", f"out={tmp_path / 'all'}", f"cache_dir={tmp_path / 'cache'}")
    lists = (tmp_path / "cache").glob("features/*/grid/*.txt")
    encoded = sum(len(path.read_text(encoding="ascii").split()) for path in lists)
    assert encoded == len(rows(tmp_path / "all/predictions/val.csv"))


def test_concepts_outside_an_inherited_vocabulary_are_named(cli, tmp_path):
    cli("train", *QUICK, "codec.min_count=8", f"out={tmp_path / 'first'}")
    outcome = cli("train", *QUICK, f"init.model={tmp_path / 'first'}", f"out={tmp_path / 'next'}")
    train = read_corpus(compose_data(DATA), tmp_path / "cache").splits["train"]
    counts = Counter(concept for record in train for concept in record.concepts)
    assert f"{sum(n < 8 for n in counts.values())} of the {len(counts)} training concepts" in outcome.err


@pytest.mark.parametrize(("name", "tuned"), [("tagger", "decision."), ("knn", "count")])
def test_a_refit_trains_on_validation_too_and_keeps_the_first_runs_choices(cli, runs, tmp_path, name, tuned):
    outcome = cli("train", f"refit={runs / name}", "trainer=cpu", "logger=csv", f"out={tmp_path}")
    everything = sum(
        map(len, (read_corpus(compose_data(TINY[:1]), tmp_path / "c").splits[s] for s in ("train", "val")))
    )
    assert f"{everything} training" in outcome.err
    assert weights(tmp_path, prefix=tuned)
    torch.testing.assert_close(
        weights(tmp_path, prefix=tuned), weights(runs / name, prefix=tuned), rtol=0, atol=0
    )
    assert medcap.load(tmp_path).about.epoch == medcap.load(runs / name).about.epoch
    assert list(json.loads((tmp_path / "metrics.json").read_text(encoding="utf-8"))) == ["train"]
    assert "none is left" in cli("evaluate", f"run={tmp_path}", "split=val", code=2).err


def test_a_refit_unfreezes_where_its_first_run_did(cli, tmp_path):
    plateau = ("schedule=two_phase", "schedule.patience=1", "optim.lr=0", "trainer.max_epochs=6", "keep=last")
    cli("train", *QUICK, *plateau, f"out={tmp_path / 'first'}")
    cli("train", f"refit={tmp_path / 'first'}", "optim.lr=0.01", f"out={tmp_path / 'again'}")
    assert [row["phase"] for row in rows(tmp_path / "again/history.csv")] == 2 * ["frozen"] + 4 * [
        "end_to_end"
    ]


def test_the_2017_sequence_gives_seven_rows_that_match_the_runs(tmp_path, capsys):
    script = runpy.run_path(str(Path(__file__).parents[2] / "scripts/paper_2017.py"))
    script["main"](
        tmp_path, [*DATA, "encoder=tiny", *SMALL_DECODER, "trainer.max_epochs=1", "search.max_length=6"]
    )
    table = {
        cells[1]: cells for line in capsys.readouterr().out.splitlines()[2:] if (cells := line.split("| "))
    }
    assert [name.strip() for name in table] == ["DET1", "DET2", "DET3", "PRED1", "PRED2", "PRED3", "PRED4"]
    assert float(table["DET2 "][4]) == round(metrics(tmp_path / "det2")["f1"], 3)
    assert float(table["PRED4 "][5]) == round(metrics(tmp_path / "pred4/test", "test")["bleu"], 3)


def test_a_model_made_of_runs_has_seen_what_they_have(cli, runs, tmp_path):
    writer, refit, honest, leaky = (tmp_path / name for name in ("writer", "refit", "honest", "leaky"))
    decoder = ("model=nic", "task=captions", *SMALL_DECODER, "trainer.max_epochs=1", "search.max_length=4")
    cli("train", *decoder, *TINY, f"out={writer}")
    cli("train", f"refit={runs / 'knn'}", f"out={refit}")
    guided = ("train", "model=concept_guided", f"model.captions_run={writer}", TINY[0], "search.max_length=4")
    cli(*guided, f"model.concepts_run={runs / 'knn'}", f"out={honest}")
    count = metrics(honest)["images"]
    assert metrics(honest)["shared_images"] == 0
    assert (
        f"trained on {count} of its {count}"
        in cli(*guided, f"model.concepts_run={refit}", f"out={leaky}", code=2).err
    )
    assert "Refit each" in cli("train", f"refit={honest}", f"out={tmp_path / 'no'}", code=2).err
    cli("ensemble", f"runs=[{runs / 'knn'},{refit}]", f"out={tmp_path / 'all'}")
    seen, own = (medcap.load(run).about.provenance.trained.images for run in (tmp_path / "all", refit))
    assert seen == own
