"""The caption models, through the commands."""

import shutil

import huggingface_hub
import pytest
import torch
from rouge_score.rouge_scorer import RougeScorer

import medcap
from medcap.config.compose import compose_config
from medcap.contracts import Prediction
from medcap.data.corpus import read_corpus
from medcap.models import TinyEncoder
from tests.language_models import save_language_model
from tests.quick import DATA, metrics, rows, weights

TINY = (*DATA, "encoder=tiny")
TRAINED = (*TINY, "data.batch_size=8", "search.max_length=16")
TRANSFORMER = ("model=transformer", "task=captions", "decoder.hidden_size=16", "decoder.layers=1")


@pytest.fixture
def language_model(tmp_path):
    return save_language_model(tmp_path / "lm")


@pytest.fixture
def val(cache_home):
    return read_corpus(compose_config(DATA)["data"], cache_home).splits["val"]


def paths(records):
    return [record.images[0].path for record in records]


def captions(run):
    return [row["Caption"] for row in rows(run / "predictions" / "val.csv")]


def moved(run, *others):
    """The checkpoint alone, with all that it was made from deleted."""
    alone = shutil.move(run / "checkpoints" / "best.ckpt", run.parent / "alone.ckpt")
    for folder in (run, *others):
        shutil.rmtree(folder)
    return medcap.load(alone)


def test_a_moved_language_model_predicts_offline_with_an_empty_model_cache(
    cli, tmp_path, language_model, val, monkeypatch
):
    run = tmp_path / "run"
    cli("train", "model=pretrained_lm", f"decoder.name={language_model}", *TRAINED, f"out={run}")
    expected = captions(run)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "empty"))
    assert [found.caption for found in moved(run, language_model).predict(paths(val))] == expected
    assert len(set(expected)) > 1


@pytest.mark.parametrize(("model", "schedule"), [("transformer", "two_phase"), ("pretrained_lm", "gradual")])
def test_each_decoder_trains_its_encoder_in_bf16(cli, tmp_path, language_model, model, schedule):
    run = tmp_path / "run"
    own = TRANSFORMER if model == "transformer" else ("model=pretrained_lm", f"decoder.name={language_model}")
    tuning = (
        f"schedule={schedule}",
        "schedule.unfreeze_epoch=1",
        "trainer.precision=bf16-mixed",
        "keep=last",
    )
    cli("train", *own, *TRAINED, *tuning, "trainer.max_epochs=2", "search=consensus", f"out={run}")
    start = TinyEncoder(32, 32).state_dict()
    assert not torch.equal(weights(run)["encoder.blocks.2.0.weight"], start["blocks.2.0.weight"])
    assert all(value.isfinite().all() for value in weights(run).values())


def test_a_language_model_with_a_word_codec_is_refused_before_any_data_is_read(cli, tmp_path, language_model):
    arguments = ("model=pretrained_lm", f"decoder.name={language_model}", "codec=words", *TINY)
    assert "codec=subwords" in cli("train", *arguments, f"out={tmp_path / 'run'}", code=None).err
    assert not (tmp_path / "run").exists()


def test_concepts_steer_a_transformer_and_the_result_stands_alone(cli, tmp_path, val):
    writer, guide, run = (tmp_path / name for name in ("writer [1]", "guide", "run"))
    cli("train", *TRANSFORMER, *TRAINED, "trainer.max_epochs=2", "optim.lr=0.02", f"out={writer}")
    cli("train", "model=knn", *TINY, "encoder.width=8", f"out={guide}")
    sources = (f"model.captions_run={writer}", f"model.concepts_run={guide}")
    cli("train", "model=concept_guided", *sources, *DATA, "search.fluency=0.0005", f"out={run}")
    swapped = (f"model.captions_run={guide}", f"model.concepts_run={writer}", f"out={tmp_path / 'no'}")
    assert "does not write captions" in cli("train", "model=concept_guided", *swapped, code=None).err
    expected, model = captions(run), moved(run, writer, guide)
    found = model.predict(paths(val), explain=True)
    assert [own.caption for own in found] == expected
    assert found[0].evidence[0].heatmap.sum() == pytest.approx(1)

    def steered_score(records):
        """The guide says these records' true concepts, for the validation images."""
        said = [Prediction(concepts=record.concepts) for record in records]
        model.predictor.guide.predict = lambda features: said
        pairs = zip(model.predict(paths(val)), val, strict=True)
        return sum(rouge(record.captions[0], own.caption) for own, record in pairs)

    assert steered_score(val) > steered_score(val[1:] + val[:1])


def rouge(reference, caption):
    return RougeScorer(["rouge1"]).score(reference, caption)["rouge1"].fmeasure


def test_retrieval_answers_with_its_neighbours_most_central_caption(cli, tmp_path, val):
    cli(
        "train",
        "model=knn",
        "task=captions",
        "search=consensus",
        "model.k=7",
        *TINY,
        f"out={tmp_path / 'run'}",
    )
    found = medcap.load(tmp_path / "run").predict(paths(val))
    for own in found:
        pool = [neighbour.answer.replace("-", "") for neighbour in own.neighbours]
        totals = {caption: sum(rouge(other, caption) for other in pool) for caption in pool}
        assert totals[own.caption.replace("-", "")] == pytest.approx(max(totals.values()))
    assert any(own.caption != own.neighbours[0].answer for own in found)


def test_best_captions_writes_sentences_that_depend_on_the_image(cli, tmp_path, cache_home):
    run, data = tmp_path / "run", ("data.size=160",)
    cli("train", "experiment=best_captions", "encoder=tiny", *data, f"out={run}")
    assert metrics(run)["rouge1_gain"] > 0.02
    expected, val = captions(run), read_corpus(compose_config(data)["data"], cache_home).splits["val"]
    assert all(caption[0].isupper() and caption.endswith(".") for caption in expected)
    assert [found.caption for found in moved(run).predict(paths(val))] == expected


def test_the_large_recipe_runs_with_small_parts(cli, tmp_path, language_model):
    small = (
        f"decoder.name={language_model}",
        "codec.max_tokens=16",
        "search.samples=2",
        "trainer.max_epochs=3",
    )
    cli("train", "experiment=best_captions_large", *TRAINED, *small, f"out={tmp_path / 'run'}")
    assert len(rows(tmp_path / "run" / "history.csv")) == 3
