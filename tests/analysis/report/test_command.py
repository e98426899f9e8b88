"""`medcap report` and `medcap predict explain=true`, on real runs."""

import csv
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import medcap
from medcap.__main__ import main
from medcap.analysis.overlays import overlay
from medcap.data import Demo
from tests.quick import DATA, QUICK, metrics, rows

SCRIPT = "<script>window.ran=1</script>"


def train(out, *arguments):
    assert main(["train", *arguments, f"out={out}"]) == 0
    return out


def cells(page, body):
    found = page.locator(f"#{body} tr").all()
    return [[" ".join(text.split()) for text in row.locator("td").all_text_contents()] for row in found]


@pytest.fixture(scope="module")
def attention(tmp_path_factory):
    phases = ("schedule=two_phase", "schedule.unfreeze_epoch=1", "optim.lr=0.03")
    return train(tmp_path_factory.mktemp("runs") / "attention", *QUICK, *phases)


@pytest.fixture(scope="module")
def retrieval(tmp_path_factory, cache_home):
    """Captions, from a table in which every id, path and caption says `secret`. Its test split has none."""
    folder = tmp_path_factory.mktemp("secret")
    table = [("image", "caption", "split")]
    for index, record in enumerate(Demo(size=48, seed=0).load(cache_home).splits["train"][:12]):
        shutil.copy(record.images[0].path, folder / f"secret{index}.jpg")
        split = "train" if index < 6 else "val" if index < 10 else "test"
        table.append((f"secret{index}", "" if split == "test" else f"Secret cyst {index} {SCRIPT}", split))
    with (folder / "labels.csv").open("w", encoding="utf-8", newline="") as stream:
        csv.writer(stream).writerows(table)
    data = ("data=table", f"data.labels={folder / 'labels.csv'}", f"data.images={folder}")
    return train(tmp_path_factory.mktemp("runs") / "knn", "model=knn", "task=captions", "encoder=tiny", *data)


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    jobs = ("-m", "model=knn", "encoder=tiny", *DATA, "model.k=1,20", "seed=0,1")
    return train(tmp_path_factory.mktemp("runs") / "sweep", *jobs)


def test_one_run(cli, attention, tmp_path, open_page):
    types = tmp_path / "MRSTY.RRF"
    types.write_text("C0015967|T000|A1|=My type|AT1||\n", encoding="utf-8")
    done = cli("report", f"runs={attention}", f"out={tmp_path / 'r.html'}", f"data.types={types}")
    assert "patient_data=false" in done.err
    page, saved = open_page(tmp_path / "r.html", 360), metrics(attention)
    shown = page.inner_text("#scores")
    assert all(f"{saved[key]:.3f}" in shown for key in ("f1", "f1_low", "f1_high", "f1_baseline"))
    assert page.evaluate("gallery.entries.length") == saved["images"]
    assert page.locator("#encoder .chart").count() == 2
    assert page.locator(".chart .mark").count() == page.locator(".chart:not(#curves .chart)").count() == 6
    page.locator(".card .text button").first.click()
    assert page.is_visible(".card canvas") and "gate 0." in page.inner_text("figcaption")
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    answers = [row["CUIs"].split(";") for row in rows(attention / "predictions" / "val.csv")]
    for row in rows(tmp_path / "r.grounding.csv"):
        assert int(row["predicted"]) == sum(row["label"] in answer for answer in answers)
        assert (row["mean_gate"] == "") == (row["predicted"] == "0")
    assert "'=My type" in [row["semantic_type"] for row in rows(tmp_path / "r.grounding_types.csv")]


def test_a_tagger_shows_maps_from_its_checkpoint_alone(cli, tmp_path, open_page):
    run = train(tmp_path / "run", "model=tagger", "encoder=tiny", *DATA, "trainer.max_epochs=1")
    cli("report", f"runs={run / 'checkpoints' / 'best.ckpt'}", f"out={tmp_path / 'r.html'}", "split=test")
    page = open_page(tmp_path / "r.html")
    page.locator(".card .text button").first.click()
    assert page.is_visible(".card canvas") and "gate" not in page.inner_text("main")


def test_retrieval_shows_neighbours_and_can_leave_out_patient_data(cli, retrieval, tmp_path, open_page):
    out = tmp_path / "r.html"
    cli("report", f"runs={retrieval}", f"out={out}", "score=bleu")
    page = open_page(out)
    assert page.locator(".neighbour img").count() == 4 * 3 and "BLEU" in page.inner_text(".card")
    assert SCRIPT in page.inner_text(".said") and page.evaluate("window.ran") is None
    assert "secret" in [row["label"] for row in rows(tmp_path / "r.grounding.csv")]
    done = cli("report", f"runs={retrieval}", f"out={out}", "patient_data=false")
    text = out.read_text(encoding="utf-8").lower()
    assert not [word for word in ("secret", "cyst", "data:image") if word in text]
    assert list(tmp_path.iterdir()) == [out] and "patients'" not in done.err
    assert f"{metrics(retrieval)['rouge1']:.3f}" in open_page(out).inner_text("#scores")


def test_a_split_with_no_labels_still_has_a_gallery(cli, retrieval, tmp_path, open_page):
    cli("report", f"runs={retrieval}", f"out={tmp_path / 'r.html'}", "split=test")
    assert open_page(tmp_path / "r.html").locator(".card .badge").all_text_contents() == ["not scored"] * 2


def test_a_sweep_is_ranked_as_the_sweep_ranked_itself(cli, sweep, tmp_path, open_page):
    saved, fresh = tmp_path / "saved.html", tmp_path / "fresh.html"
    cli("report", f"runs={sweep}", f"out={saved}")
    page, (first, second) = open_page(saved, 360), rows(sweep / "ranking.csv")
    expected = [
        (f"{row['rank']}. model.k={row['model.k']}", f"{float(row['mean']):.3f}") for row in (first, second)
    ]
    assert [(row[0], row[1].split()[0]) for row in cells(page, "ranking-rows")] == expected
    assert cells(page, "setting-rows") == [["model.k", first["model.k"], second["model.k"]]]
    assert cells(page, "gap-rows")[0][1].startswith(f"−{float(first['mean']) - float(second['mean']):.3f}")
    assert len(cells(page, "run-rows")) == 4 and page.evaluate("document.documentElement.scrollWidth") <= 360
    cli("report", f"runs={sweep}", f"out={fresh}", *DATA)  # Naming the data makes it predict anew.
    assert fresh.read_bytes() == saved.read_bytes()


def test_images_are_paired_by_their_labels_as_well_as_their_ids(cli, attention, tmp_path):
    other = train(tmp_path / "other", "model=prior", *DATA, "data.seed=1")
    done = cli("report", f"runs=[{attention},{other}]", f"out={tmp_path / 'r.html'}")
    assert "not all scored on the same images" in done.out


def test_mistakes_are_named(cli, attention, retrieval, tmp_path):
    out = f"out={tmp_path / 'r.html'}"
    for arguments, message in [
        ([f"runs={attention}", f"out={attention / 'config.yaml'}"], "must name an .html file"),
        ([f"runs={attention}", out, "megabytes=nan"], "0 or more"),
        ([f"runs={attention}", out, "score=bleu"], "not a score for task=concepts"),
        ([f"runs=[{attention},{tmp_path / 'none'}]", out], "no run folder"),
        ([f"runs=[{attention},{retrieval}]", out], "each task apart"),
    ]:
        assert message in cli("report", *arguments, code=2).err
    assert not list(tmp_path.iterdir())


def test_predict_saves_the_same_maps_as_python_gives(cli, attention, tmp_path):
    pixels = np.random.default_rng(0).integers(256, size=(40, 90), dtype=np.uint8)
    files = [tmp_path / "in" / f"{name}.png" for name in ("a b", "a&b", "肝" * 70, "=x")]
    files[0].parent.mkdir()
    for file in files:
        Image.fromarray(pixels).save(file)
    folder, command = tmp_path / "p.explained", ("predict", f"run={attention}", f"out={tmp_path / 'p.csv'}")
    assert "patients'" in cli(*command, f"input={tmp_path / 'in'}", "explain=true").err
    (found,) = medcap.load(attention).predict(files[0], explain=True)
    listed = rows(folder / "maps.csv")
    assert len(listed) == len(list(folder.glob("*.png"))) == 4 * len(found.evidence) > 0
    assert all(row["File"].isascii() and Path(row["File"]).name == row["File"] for row in listed)
    for row, evidence in zip([row for row in listed if row["ID"] == "a b"], found.evidence, strict=True):
        assert (row["Token"], float(row["Gate"])) == (evidence.token, pytest.approx(evidence.gate, abs=1e-4))
        with Image.open(folder / row["File"]) as saved:
            expected = np.asarray(overlay(Image.fromarray(pixels), evidence), dtype=int)
            assert np.abs(np.asarray(saved) - expected).max() <= 3
    (folder / "mine.png").touch()
    cli(*command, f"input={files[0]}", "explain=true")
    assert len(list(folder.glob("*.png"))) == len(found.evidence) + 1
    assert "Put out= elsewhere" in cli(*command, f"input={tmp_path}", "explain=true", code=2).err
    assert "Add out=FILE" in cli(*command[:2], f"input={files[0]}", "explain=true", code=2).err


def test_predict_lists_neighbours_or_says_that_there_is_nothing_to_save(cli, retrieval, tmp_path, cache_home):
    image = Demo(size=48, seed=0).load(cache_home).splits["train"][2].images[0].path
    cli("predict", f"run={retrieval}", f"input={image}", f"out={tmp_path / 'p.csv'}", "explain=true")
    assert rows(tmp_path / "p.explained" / "neighbours.csv")[0]["Neighbour"] == "secret2"
    prior = train(tmp_path / "prior", "model=prior", *DATA)
    done = cli("predict", f"run={prior}", f"input={image}", f"out={tmp_path / 'q.csv'}", "explain=true")
    assert "saved nothing" in done.err and not (tmp_path / "q.explained").exists()
