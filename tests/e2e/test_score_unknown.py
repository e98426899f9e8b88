"""`score` on a truth with 0/1 columns in which some labels are unknown. The tables are synthetic."""

from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import f1_score, precision_score

from medcap import api
from tests.quick import rows

FILES = ("truth=truth.csv", "predictions=said.csv")
FINDINGS = ("Edema", "Effusion", "Mass")


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(truth, said):
    Path("truth.csv").write_text("\n".join(truth) + "\n", encoding="utf-8")
    Path("said.csv").write_text("\n".join(["ID,CUIs", *said]) + "\n", encoding="utf-8")


@pytest.mark.parametrize("uncertain", ["absent", "present", "unknown"])
@pytest.mark.parametrize("blank", ["absent", "unknown"])
def test_the_scores_equal_scikit_learns_on_the_known_cells(uncertain, blank):
    random = np.random.default_rng(0)
    cells, said = random.choice(["1", "0", "-1", ""], (120, 3)), random.random((120, 3)) < 0.5
    write(
        [f"image,{','.join(FINDINGS)}", *(f"i{n},{','.join(own)}" for n, own in enumerate(cells))],
        [f"i{n},{';'.join(np.array(FINDINGS)[own])}" for n, own in enumerate(said)],
    )
    true = (cells == "1") | ((cells == "-1") & (uncertain == "present"))
    known = ~(((cells == "-1") & (uncertain == "unknown")) | ((cells == "") & (blank == "unknown")))
    each = [
        f1_score(t[k], s[k], zero_division=1) for t, s, k in zip(true, said, known, strict=True) if k.any()
    ]

    found = api.score(*FILES, f"uncertain={uncertain}", f"blank={blank}", "per_label=labels.csv")
    assert found["f1"] == pytest.approx(np.mean(each))
    precision = {row["label"].upper(): float(row["precision"]) for row in rows(Path("labels.csv"))}
    for name, t, s, k in zip(FINDINGS, true.T, said.T, known.T, strict=True):
        assert precision[name.upper()] == pytest.approx(precision_score(t[k], s[k]), abs=1e-4)


def test_a_predicted_label_with_no_column_is_wrong_with_a_warning_or_else_unknown(cli):
    write(["image,Edema,Mass", "a,1,0", "b,0,1"], ["a,edema;Hernia", "b,Mass"])
    assert "no filled 0/1 column for 'Hernia', so predicting that counts as wrong" in cli("score", *FILES).err
    assert "Hernia" not in cli("score", *FILES, "blank=absent").err
    assert api.score(*FILES)["f1"] == pytest.approx((2 / 3 + 1) / 2)
    assert api.score(*FILES, "blank=unknown")["f1"] == 1


def test_among_an_images_rows_present_beats_unknown_and_unknown_beats_absent():
    write(["image,Edema,Mass", "a,1,-1", "a,-1,0", "b,1,-1", "b,-1,0"], ["a,Edema;Mass", "b,"])
    assert api.score(*FILES, "uncertain=unknown")["f1"] == 0.5


def test_an_image_with_no_known_label_is_left_out_by_name(cli):
    write(["image,Edema,Mass", "a,1,0", "b,-1,-1", "c,0,1"], ["a,Edema", "b,Mass", "c,Edema"])
    shown = cli("score", *FILES, "uncertain=unknown")
    assert "unknown for 1 image(s), so F1 leaves them out: b." in shown.err and "0.5000" in shown.out


def test_the_image_blind_answer_reads_uncertain_as_the_truth_does():
    write(["image,Edema,Mass", "a,-1,0", "b,-1,0", "c,-1,1"], ["a,Mass", "b,Mass", "c,Mass"])
    found = api.score(*FILES, "uncertain=present", "baseline_from=truth.csv")
    assert found["f1_baseline"] == pytest.approx((1 + 1 + 2 / 3) / 3)


@pytest.mark.parametrize("option", ["uncertain=unknown", "blank=absent"])
def test_the_options_are_refused_where_they_would_change_nothing(cli, option):
    write(["ID,CUIs", "a,Edema", "b,"], ["a,Edema", "b,Mass"])
    assert "has no 0/1 columns" in cli("score", *FILES, option, code=2).err
    assert "is for task=concepts" in cli("score", *FILES, "task=captions", option, code=2).err
