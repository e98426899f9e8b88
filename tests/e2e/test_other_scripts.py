"""Captions that are not in the Latin script, on synthetic images."""

import json
import unicodedata

import numpy as np
import pytest
from rouge_score.rouge_scorer import RougeScorer

from medcap.scoring.terms import Terms
from medcap.search.consensus import most_central
from medcap.search.drafts import Draft, DraftScorer
from tests.e2e.test_caption_defaults import SMALL, said, table
from tests.quick import metrics, rows

RUSSIAN = ["Перелом правой ключицы.", "Лёгкие без очагов."]
CHINESE = ["右侧锁骨骨折。", "双肺未见异常，心影不大。"]


def scores(cli, folder, truth, answer, *options):
    for name, text in (("truth", truth), ("answer", answer)):
        (folder / f"{name}.csv").write_text(f'ID,Caption\na,"{text}"\nb,kidney\n', encoding="utf-8")
    files = f"truth={folder}/truth.csv", f"predictions={folder}/answer.csv"
    outcome = cli("score", "task=captions", *files, "json=true", *options)
    found = json.loads(outcome.out)
    return (
        {name: 2 * found[name] - 1 for name in ("rouge1", "bleu1")},
        found["cider"],
        outcome.err,
    )  # b scores 1.


@pytest.mark.parametrize(
    ("truth", "answer", "shared", "true_words", "words"),
    [
        ("Перелом правой ключицы.", "перелом «левой» ключицы", 2, 3, 3),
        ("Κάταγμα δεξιάς κλείδας", "Κάταγμα πλευράς", 1, 3, 2),
        ("右侧锁骨骨折。", "左侧骨折", 3, 6, 4),
        ("骨折なし。ＣＴ", "骨折あり CT", 3, 5, 5),
        ("오른쪽 쇄골 골절", "왼쪽 쇄골 골절", 2, 3, 3),
        ("दाईं हंसली टूटी है।", "बाईं हंसली टूटी है", 3, 4, 4),
        ("كسر الترقوة، يمين", "كسر الترقوة", 2, 3, 2),
        ("น้ำ", "น้ำ", 2, 2, 2),
        ("phổi trái mờ", "phải trái mở", 1, 3, 3),
        ("Größe der Läsion", "größe der lösion", 2, 3, 3),
    ],
)
def test_each_script_is_scored_by_its_words(cli, tmp_path, truth, answer, shared, true_words, words):
    found, cider, _ = scores(cli, tmp_path, truth, answer)
    assert found == pytest.approx({"rouge1": 2 * shared / (true_words + words), "bleu1": shared / words})
    assert cider > scores(cli, tmp_path, truth, "无")[1]


def test_an_edition_keeps_the_organisers_rule_and_warns(cli, tmp_path):
    found, _, warnings = scores(cli, tmp_path, "肾结石 4 mm", "脑出血 9 mm", "edition=2025")
    assert found["rouge1"] == 1 and "other than Latin" in warnings
    assert scores(cli, tmp_path, "肾结石 4 mm", "脑出血 9 mm")[0]["rouge1"] == pytest.approx(2 / 5)


def test_latin_references_keep_the_organisers_rule_whatever_the_answer(cli, tmp_path):
    found, _, warnings = scores(cli, tmp_path, "left cyst", "left 肾 cyst")
    assert found["rouge1"] == 1 and "1 of 2 images" in warnings


@pytest.mark.parametrize(("word", "options"), [("small", []), ("naïve", ["edition=2025"])])
def test_latin_text_with_symbols_is_scored_as_googles_rouge_does(cli, tmp_path, word, options):
    truth, answer = f"αβ cells near the {word} lesion х µm", "αβ cells in a naive lesion х µm"
    expected = RougeScorer(["rouge1"]).score(truth, answer)["rouge1"].fmeasure
    assert scores(cli, tmp_path, truth, answer, *options)[0]["rouge1"] == pytest.approx(expected)


def test_accents_count_however_they_are_encoded_except_under_an_edition(cli, tmp_path):
    truth = "phổi trái mờ"
    assert scores(cli, tmp_path, truth, unicodedata.normalize("NFD", truth))[0]["rouge1"] == 1
    assert scores(cli, tmp_path, truth, "phải trái mở", "edition=2025")[0]["rouge1"] == 1


def test_stored_terms_keep_the_words_that_they_were_fitted_with():
    stored = Terms(**{"columns": [("i", 0), ("ph", 0)], "typical_length": 2.0})
    assert DraftScorer(stored, np.array([0.5, 0.5])).score(Draft(tail="phổi")) == 1
    assert Terms.of([("phổi",)], 1).columns == [("phổi", 0)]


@pytest.mark.parametrize("captions", [RUSSIAN, CHINESE], ids=["russian", "chinese"])
def test_training_keeps_the_learnt_epoch_and_searches_read_the_script(cli, tmp_path, captions):
    run, data = tmp_path / "run", table(tmp_path, captions)
    cli(
        "train",
        "task=captions",
        *SMALL,
        "optim.lr=0.01",
        "data.batch_size=2",
        "trainer.max_epochs=10",
        *data,
        f"out={run}",
    )
    assert float(rows(run / "history.csv")[0]["val/rouge1"]) < 1
    assert metrics(run)["rouge1"] == 1 and 0.3 < metrics(run)["rouge1_baseline"] < 1
    assert metrics(run)["bleu_baseline"] > 0.2 and metrics(run)["cider_baseline"] > 0
    cli("evaluate", f"run={run}", "split=val", "search=expected_rouge", f"out={tmp_path}/guided")
    cli("train", "model=phrases", *data, f"out={tmp_path}/phrases")
    assert metrics(tmp_path / "guided")["rouge1"] > 0.9 and said(tmp_path / "phrases") == captions * 2
    assert [most_central([captions[0], captions[1], captions[1]], name) for name in ("rouge1", "bleu")] == [
        1,
        1,
    ]


def test_full_width_letters_are_read(cli, tmp_path):
    for name, caption in (("truth", "ＣＴ ｍａｓｓ 1"), ("run", "ＣＴ ｎｏｒｍａｌ ｓｃａｎ")):
        (tmp_path / f"{name}.csv").write_text(f"ID,Caption\na,{caption}\n", encoding="utf-8")
    files = (f"truth={tmp_path / 'truth.csv'}", f"predictions={tmp_path / 'run.csv'}")
    assert json.loads(cli("score", "task=captions", *files, "json=true").out)["rouge1"] == pytest.approx(
        1 / 3
    )
