"""BERTScore as the score that chooses a checkpoint, with a tiny random model in a folder."""

import json
import string

import pytest
import torch

from medcap.data import Demo
from medcap.formats.answers import write_answers
from tests.quick import QUICK, metrics, rows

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
