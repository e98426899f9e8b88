"""Intervals, thresholds and subgroups of small synthetic studies, and the memory that long captions take."""

import csv
import json
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy import stats

import medcap
from tests.quick import rows

TEN_OF_TEN = stats.beta.ppf(0.025, 10.15, 0.85)
TABLE = "data=table", "data.labels=labels.csv", "data.images=images"


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(name, header, table):
    with Path(name).open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([header, *table])


def draw(name, level, random):
    Path("images").mkdir(exist_ok=True)
    Image.fromarray((level + random.integers(0, 60, (32, 32, 3))).astype(np.uint8)).save(f"images/{name}.png")


def score(cli, column, truth, answers, *options):
    write("truth.csv", ["ID", column], enumerate(truth))
    write("answers.csv", ["ID", column], enumerate(answers))
    return json.loads(cli("score", "truth=truth.csv", "predictions=answers.csv", "json=true", *options).out)


def ends(found, name):
    return found[f"{name}_low"], found[f"{name}_high"]


def test_ten_right_answers_do_not_prove_a_perfect_model(cli):
    labels = ["Cyst", "Stone"] * 5
    found = score(cli, "CUIs", labels, labels)
    assert ends(found, "f1") == pytest.approx((TEN_OF_TEN, 1)) and round(found["f1_low"], 2) == 0.72
    assert 0 < found["f1_gain_low"] < 0.4 and found["f1_gain"] == 0.5 and found["f1_gain_high"] > 0.6


def test_equal_caption_scores_have_an_interval_within_each_scores_range(cli):
    names = ["rouge1", "bleu", "claim_f1", "consistency", "coco_bleu4", "rouge_l"]
    captions = [f"large pleural effusion in case {letter * 3}" for letter in "bcdfghjklm"]
    scores = f"scores=[{','.join(names)},unsupported_findings,cider]"
    found = score(cli, "Caption", captions, captions, "task=captions", scores)
    for name in names:
        assert ends(found, name) == pytest.approx((TEN_OF_TEN, 1), abs=1e-6)
        assert found[f"{name}_gain_low"] < found[f"{name}_gain"] < found[f"{name}_gain_high"]
    assert ends(found, "unsupported_findings") == pytest.approx((0, 1 - TEN_OF_TEN))
    assert ends(found, "cider") == pytest.approx((10 * TEN_OF_TEN, 10))


def test_equal_values_of_a_score_with_no_known_range_have_no_interval(cli):
    labels, name = ["Cyst", "Stone"] * 5, "tests.scoring.samples.jaccard"
    found = score(cli, "CUIs", labels, labels, f"scores=[{name}]")
    assert (found[name], *ends(found, name)) == (1, None, None)


def train_on_a_faint_finding(cli, positives, *, images_each=1, out="run"):
    """The validation split has `positives` patients with the label, and ten without."""
    random, table = np.random.default_rng(0), []
    for split, ill, well in (("train", 20, 20), ("val", positives, 10), ("test", 10, 10)):
        for patient, sick in enumerate([True] * ill + [False] * well):
            for image in range(images_each if split == "val" else 1):
                draw(name := f"{split}_{patient}_{image}", 40 * sick + random.integers(0, 90), random)
                table.append([name, "Cyst" * sick, f"{split}{patient}", split])
    write("labels.csv", ["id", "labels", "patient", "split"], table)
    cli("train", *TABLE, "model=kernel", "encoder=tiny", f"out={out}")


def test_runs_that_agree_on_twenty_patients_may_still_differ(cli):
    train_on_a_faint_finding(cli, 10, out="a")
    cli("train", *TABLE, "model=kernel", "encoder=tiny", "data.batch_size=7", "out=b")
    cli("report", "runs=[a,b]", "out=both.html", "tables=tables")
    second, reach = rows("tables/comparison.csv")[1], stats.beta.ppf(0.975, 0.85, 20.15)
    assert [float(second[key]) for key in ("gap", "gap_low", "gap_high")] == pytest.approx([0, -reach, reach])


def thresholds(cli, sensitivity):
    said = cli("evaluate", "run=run", "split=test", f"sensitivity={sensitivity}", "out=scored")
    found = json.loads(Path("scored/statistics/test.json").read_bytes())
    return [row["threshold"] for row in found["at_sensitivity"]], " ".join(said.err.split()), found["notes"]


def test_the_threshold_leaves_room_for_the_next_patient(cli):
    train_on_a_faint_finding(cli, 10)
    found = medcap.load("run").predict([f"images/val_{patient}_0.png" for patient in range(10)])
    chances = sorted((own.confidences["Cyst"] for own in found), reverse=True)
    assert chances[7] > chances[8] + 1e-4
    assert thresholds(cli, 0.8)[0] == pytest.approx([chances[8]], abs=1e-5)  # Rank ceil(0.8 * 11) is 9.


def test_twelve_images_of_four_patients_are_too_few_for_a_threshold(cli):
    train_on_a_faint_finding(cli, 4, images_each=3)
    found, said, notes = thresholds(cli, 0.9)
    assert found == [] and "No threshold for Cyst" in said and "at least 9 positive patients" in said
    assert any("at least 9 positive patients" in note for note in notes)
    assert "below 1" in cli("evaluate", "run=run", "sensitivity=1", code=2).err


@pytest.mark.parametrize(
    "spell",
    ["{:.2E}".format, lambda age: "".join(chr(ord(sign) + 0xFEE0) for sign in f"{age:.1f}")],
    ids=["exponent", "full-width"],
)
def test_ages_are_numbers_however_they_are_written(cli, spell):
    ages = range(20, 80)
    write("truth.csv", ["id", "labels", "age"], ([f"a{age}", "Cyst", spell(age)] for age in ages))
    write("answers.csv", ["ID", "CUIs"], ([f"a{age}", "Cyst"] for age in ages))
    cli("score", "truth=truth.csv", "predictions=answers.csv", "by=[age]", "tables=tables")
    found = rows(next(Path("tables").glob("*subgroups.csv")))
    titles = ["under 30", *(f"{age} to under {age + 10}" for age in range(30, 70, 10)), "70 or more"]
    assert [(row["value"], row["images"]) for row in found] == [(title, "10") for title in titles]
    assert float(found[0]["f1_low"]) == pytest.approx(TEN_OF_TEN)


@pytest.mark.parametrize(
    "command",
    [
        ("score", "task=captions", "truth=truth.csv", "predictions=truth.csv"),
        ("audit", *TABLE),
        ("train", *TABLE, "task=captions", "model=claims", "encoder=tiny"),
    ],
    ids=lambda command: command[0],
)
def test_twice_the_long_captions_take_at_most_twice_the_memory(cli, command):
    random = np.random.default_rng(0)
    words = [a + b + c for a in "bdfgklmnprstv" for b in "aeiou" for c in ("x", "z", "nk", "mp")]

    def run(count):
        findings = ["Pleural effusion. ", "Pneumothorax. "] * count
        captions = [findings[n] + " ".join(random.choice(words, 250)) for n in range(count)]
        for n in range(count):
            draw(n, 100 * (n % 2), random)
        table = ([n, text, "train" if n % 5 else "val"] for n, text in enumerate(captions))
        write("labels.csv", ["id", "caption", "split"], table)
        write("truth.csv", ["ID", "Caption"], enumerate(captions))
        cli(*command, *([] if command[0] == "score" else [f"out=out{count}"]))

    def peak(count):
        tracemalloc.start()
        try:
            run(count)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    run(20)  # Imports take memory too.
    assert peak(160) < 2 * peak(80)
