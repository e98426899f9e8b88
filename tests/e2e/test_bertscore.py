"""BERTScore as the score that chooses a checkpoint, with a tiny random model in a folder."""

import json
import string

import pytest
import torch

from medcap.data import Demo
from medcap.formats.answers import write_answers
from medcap.scoring import bertscore
from tests.quick import DATA, QUICK, metrics, rows

pytest.importorskip("bert_score")
transformers = pytest.importorskip("transformers")


def save_bert(folder):
    letters = [prefix + letter for prefix in ("", "##") for letter in string.ascii_lowercase]
    vocabulary = {
        token: n for n, token in enumerate(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *letters])
    }
    transformers.BertTokenizer(vocab=vocabulary, model_max_length=256).save_pretrained(folder)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
    torch.manual_seed(0)
    transformers.BertModel(transformers.BertConfig(vocab_size=len(vocabulary), **sizes)).save_pretrained(
        folder
    )
    return folder


def test_bertscore_chooses_the_checkpoint_and_equals_the_score_command(cli, tmp_path, cache_home):
    # The folder's name picks the layer that bert-score has tuned for google/bert_uncased_L-2_H-128_A-2.
    model, run = f"bertscore_model={save_bert(tmp_path / 'bert_uncased_L-2_H-128_A-2')}", tmp_path / "run"
    cli(
        *("train", *QUICK, "task=captions", "data.size=48", "trainer.max_epochs=3"),
        *("select=bertscore", model, f"out={run}"),
    )
    history = [float(row["val/bertscore"]) for row in rows(run / "history.csv")]
    assert len(set(history)) > 1
    assert metrics(run)["bertscore"] == pytest.approx(max(history), abs=1e-5)

    val = Demo(size=48, seed=0).load(cache_home).splits["val"]
    write_answers(tmp_path / "truth.csv", "captions", [(r.id, text) for r in val for text in r.captions])
    files = f"truth={tmp_path / 'truth.csv'}", f"predictions={run / 'predictions/val.csv'}"
    scored = json.loads(cli("score", "task=captions", *files, "scores=[bertscore]", model, "json=true").out)
    assert scored["bertscore"] == pytest.approx(max(history), abs=1e-5)


def test_a_runs_own_bertscore_model_serves_every_command_and_needs_trust(cli, tmp_path, monkeypatch):
    folder, asked, load = save_bert(tmp_path / "bert_uncased_L-2_H-128_A-2"), set(), bertscore._load

    def load_own(model, layer):
        asked.add(model)
        return load(str(folder), layer)

    monkeypatch.setattr(bertscore, "_load", load_own)
    first, second = tmp_path / "first", tmp_path / "second"
    recipe = ("model=knn", "task=captions", "encoder=tiny", *DATA, "select=bertscore")
    for run, k in ((first, "[1,3]"), (second, "5")):
        done = cli("train", *recipe, f"model.k={k}", f"bertscore_model={folder}", f"out={run}")
    assert "trust=true" in done.out and asked == {str(folder)}
    for trust, wanted in (("false", set()), ("true", {str(folder)})):
        for command in (
            ("evaluate", f"run={first}"),
            ("report", f"runs={first}", f"out={tmp_path / 'one.html'}"),
            ("report", f"runs=[{first},{second}]", f"out={tmp_path / 'two.html'}"),
            ("ensemble", f"runs=[{first},{second}]", f"out={tmp_path / trust}"),
        ):
            asked.clear()
            assert ("Pass trust=true" in cli(*command, f"trust={trust}").err) == (not wanted)
            assert asked == wanted
