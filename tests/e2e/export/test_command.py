"""The export command: its card, its refusals, and what other commands do with its folder."""

import errno
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from markdown_it import MarkdownIt

import medcap
from medcap import api
from tests import manual
from tests.data.scans import body, write_series
from tests.e2e.export.clinic import DATA, IDS, PATIENTS, TINY, data_in, write_clinic
from tests.e2e.export.conftest import OUTSIDE, RECIPES
from tests.quick import metrics, rows, same, weights

RELEASED = Path(__file__).parents[1] / "released"


def card(folder):
    """Its front matter, and the rest as HTML."""
    _, matter, text = Path(folder, "README.md").read_text(encoding="utf-8").split("---\n", 2)
    return yaml.safe_load(matter), MarkdownIt().enable("table").render(text).replace("\n", "")


@pytest.fixture
def data(clinic):
    return data_in(clinic)


def test_the_manuals_commands(cli, clinic):
    shutil.copytree(clinic / "scans", "IMAGES")
    for words in map(manual.medcap_arguments, manual.commands(manual.read("export.md", "Share a model"))):
        cli(*words, *(("encoder=tiny", "data.size=48") if words[0] == "train" else ()))
    assert [row["ID"] for row in rows("predictions.csv")] == IDS
    matter, page = card("SHARED")
    assert matter["license"] == "cc-by-4.0" and "synthetic" in matter["tags"]
    assert "trained on synthetic images" in page and "Test split of the run's own data (synthetic)" in page
    for found in (metrics("RUN"), metrics("RUN/evaluations/test", "test")):
        for key in ("f1", "f1_gain"):
            assert (
                f">{found[key]:.3f} ({found[f'{key}_low']:.3f} to {found[f'{key}_high']:.3f})<"
                in page.replace("−", "-")
            )
        assert f">{found['f1_baseline']:.3f}<" in page


def test_the_card_and_the_terminal_say_what_is_kept(cli, trained):
    said = cli("export", f"run={trained('ensemble')}", "out=new/folder", "cases=true").err
    matter, page = card("new/folder")
    for text in (said, page):
        assert "features and the labels of 24 training cases" in text and "to flag unfamiliar" in text
    assert (
        "Training images</td><td>at least 24<" in page and "patients or articles</td><td>at least 12<" in page
    )
    assert "sign3" in page and "<td>plane</td><td>axial; coronal</td>" in page
    assert "not a medical device" in page and "synthetic" not in page
    assert "license" not in matter and page.count("not stated") == 3
    cli("export", f"run={trained('knn')}", "out=knn", "cases=true")
    (found,) = medcap.load("knn").predict(trained("knn").parent / f"scans/{IDS[4]}.png")
    assert (
        re.fullmatch(r"training case \d+", found.neighbours[0].id) and found.neighbours[0].similarity > 0.999
    )


def test_the_card_names_public_base_models_and_no_others(cli, trained):
    run = shutil.copytree(trained("pretrained_lm"), "run")
    for out, name in (("private", "quenby/language"), ("public", "distilbert/distilgpt2")):
        config = (trained("pretrained_lm") / "config.yaml").read_text(encoding="utf-8")
        Path(run, "config.yaml").write_text(config.replace("models/language", name), encoding="utf-8")
        cli("export", "run=run", f"out={out}")
    assert card("public")[0]["base_model"] == ["distilbert/distilgpt2"]
    assert "<td>distilbert/distilgpt2</td><td>pretrained<" in card("public")[1]
    assert "quenby" not in str(card("private")) and "unlisted model of type gpt2" in card("private")[1]
    cli("export", "run=run/checkpoints/last.ckpt", "out=last")
    assert "No score is recorded" in card("last")[1]


def test_users_text_stays_text(cli, data):
    text = "<img src=x> [a](http://b) | *c* `d`: #e"
    Path("names.csv").write_text(f"CUI,Name\nsign0,{text}\n", encoding="utf-8")
    cli("train", "model=prior", *data, "data.names=names.csv", "out=run")
    cli("export", "run=run", "out=shared", f"licence={text}\n---\nkey: 1", "data_licence=Our own terms")
    matter, page = card("shared")
    assert matter["license"] == "other" and "key" not in matter
    assert re.fullmatch(r"[a-z0-9-.]+", matter["license_name"])
    assert text in Path("shared", matter["license_link"]).read_text(encoding="utf-8")
    cli("export", "run=run", "out=listed", "licence=CC BY-NC 4.0")
    assert {k: v for k, v in card("listed")[0].items() if "license" in k} == {"license": "cc-by-nc-4.0"}
    assert medcap.load("shared").task == "concepts" and not Path("listed/LICENSE").exists()
    assert page.count("&lt;img src=x&gt; [a](http://b) | *c* `d`: #e") == 2
    assert "training data</td><td>Our own terms<" in page


@pytest.mark.parametrize("name", ["knn_captions", "best_captions", "prior_captions", "vlm_retrieval"])
def test_captions_kept_word_for_word_need_the_option(cli, trained, name):
    assert "captions=true" in cli("export", f"run={trained(name)}", "out=shared", code=2).err
    assert not any(Path().iterdir())
    said = cli("export", f"run={trained(name)}", "out=shared", "captions=true").err
    assert "word for word" in said and "word for word" in card("shared")[1]


@pytest.mark.parametrize("note", [IDS[0], IDS[-1], PATIENTS[3].lower(), "{folder}/scans"])
def test_captions_that_spell_out_an_id_or_a_path_are_refused(cli, tmp_path, note):
    note = note.format(folder=tmp_path / "notes")
    os.chdir(write_clinic(tmp_path / "notes", f" See {note}."))
    cli("train", *RECIPES["knn_captions"], *DATA, "out=run")
    said = cli("export", "run=run", "out=shared", "captions=true", code=2).err
    assert (str(tmp_path) if "/" in note else note) in said and not Path("shared").exists()


def test_outside_parts_need_trust_and_may_hide_neither_paths_nor_ids(cli, trained, data):
    assert "trust=true" in cli("export", f"run={trained('outside')}", "out=shared", code=2).err
    assert (
        "trust=true"
        in cli("export", f"run={trained('outside')}", "out=shared", "trust=true", "cases=true").out
    )
    with pytest.raises(medcap.MedcapError, match="trust=true"):
        medcap.load("shared")
    own = (f"encoder._target_={OUTSIDE}.OwnEncoder", "+encoder.table_file=mine.csv")
    cli("train", "model=kernel", *TINY, *own, *data, "out=path")
    assert (
        "encoder.table_file holds a path"
        in cli("export", "run=path", "out=a", "trust=true", "cases=true", code=2).err
    )
    cli("train", "model=prior", f"model._target_={OUTSIDE}.Hoarder", *data, "out=ids")
    assert "forget_ids()" in cli("export", "run=ids", "out=a", "trust=true", "cases=true", code=2).err


def test_a_local_base_model_is_asked_for_by_name(cli, trained):
    said = cli("export", f"run={trained('vlm')}", "out=shared").err
    place = said.rpartition(" to ")[2].strip().removesuffix(".")
    with pytest.raises(medcap.MedcapError, match=f"needs its base model.*{place}"):
        medcap.load("shared")
    Path(place).symlink_to(trained("vlm").parent / "vlm_base")
    assert medcap.load("shared").task == "captions"


def test_out_replaces_nothing_and_a_failure_leaves_nothing(cli, trained, monkeypatch):
    run = f"run={trained('tagger')}"
    Path("mine").mkdir()
    Path("mine/README.md").write_text("mine", encoding="utf-8")
    for out, message in (
        ("mine", "not empty"),
        ("mine/README.md", "is a file"),
        ("mine/README.md/a", "a file"),
    ):
        assert message in cli("export", run, f"out={out}", code=2).err
    assert Path("mine/README.md").read_text(encoding="utf-8") == "mine"
    assert "keeps no captions" in cli("export", run, "out=a", "captions=true", code=2).err
    assert "no metrics.json" in cli("export", run, "out=a", "evaluations=mine", code=2).err
    Path("empty").mkdir()
    write = Path.write_bytes

    def full_disk(path, content):
        if "config.json" in path.name:
            raise OSError(errno.ENOSPC, "No space left on device")
        return write(path, content)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", full_disk)
        for out in ("empty", "new/folder"):
            assert "No space left" in cli("export", run, f"out={out}", code=2).err
    assert sorted(map(str, Path().rglob("*"))) == ["empty", "mine", "mine/README.md"]
    assert (
        api.export(trained("tagger"), "out=empty") == Path("empty")
        and len(list(Path("empty").iterdir())) == 3
    )
    assert "copied as it is" in cli("export", "run=empty", "out=again", code=2).err


def edited(change):
    def edit(folder):
        config = json.loads((folder / "config.json").read_bytes())
        change(config)
        (folder / "config.json").write_text(json.dumps(config), encoding="utf-8")

    return edit


def first_member(config):
    config["medcap"]["recipe"]["model"]["trust"] = True  # Its own word counts for nothing.
    return config["medcap"]["recipe"]["model"]["members"][0]


def flip_a_bit(folder):
    content = (folder / "model.safetensors").read_bytes()
    (folder / "model.safetensors").write_bytes(content[:-1] + bytes([content[-1] ^ 1]))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (flip_a_bit, "damaged or from another export"),
        (lambda folder: (folder / "model.safetensors").unlink(), "model.safetensors is missing"),
        (lambda folder: (folder / "config.json").unlink(), "missing or damaged"),
        (lambda folder: (folder / "config.json").write_bytes(b'{"medcap'), "missing or damaged"),
        (edited(lambda c: c.pop("medcap_export_format")), "nor one that medcap.export wrote"),
        (edited(lambda c: c.update(medcap_export_format=2)), "Upgrade medcap"),
        (edited(lambda c: c["medcap"].update(format=99)), "Upgrade medcap"),
        (edited(lambda c: c["state"].update(a={"$tensor": "none"})), "does not describe its weights"),
        (edited(lambda c: c["state"].update(a={"$beside": "../a"})), "does not describe its weights"),
        (edited(lambda c: c["state"].popitem()), "altered"),
        (edited(lambda c: c["medcap"].update(recipe=[])), "not as medcap.export wrote it"),
        (edited(lambda c: c["medcap"]["about"].update(labels=3)), "not as medcap.export wrote it"),
        (edited(lambda c: c["medcap"]["about"]["data"].update(root="a")), "not as medcap.export wrote it"),
        (edited(lambda c: first_member(c)["encoder"].update(_target_="os.getcwd")), "trust=true"),
    ],
)
def test_a_damaged_or_newer_export_is_refused(cli, tmp_path, damage, message):
    released = manual.ROOT / "tests/e2e/released"
    folder = shutil.copytree(released / "export1", tmp_path / "shared")
    damage(folder)
    assert message in cli("predict", "run=shared", f"input={released}/format1/images", code=2).err


def test_scoring_an_export_elsewhere_says_what_it_cannot_check(cli, trained, data, monkeypatch):
    cli("export", f"run={trained('kernel')}", "out=shared", "cases=true")
    cli("evaluate", "run=shared", *data, "split=val", "out=here")
    assert metrics("here")["shared_images"] == 0
    monkeypatch.setenv("MEDCAP_CACHE", "elsewhere")
    assert "data=table data.labels=FILE" in cli("evaluate", "run=shared", code=2).err
    assert "use the run itself" in cli("evaluate", "run=shared", *data, "sensitivity=0.9", code=2).err
    assert "cannot tell whether" in cli("evaluate", "run=shared", *data, "split=val").out
    found, own = metrics("outputs/evaluations/val"), metrics(trained("kernel"))
    del own["shared_images"], own["shared_patients"]
    assert {key: found[key] for key in own} == own and not Path("shared/evaluations").exists()
    assert found["shared_images"] is None and found["shared_patients"] is None
    cli("report", "runs=shared", *data, "out=one.html")
    assert "cannot tell whether" in Path("one.html").read_text(encoding="utf-8")
    ranking = cli("report", f"runs=[shared,{trained('kernel')}]", *data, "out=two.html").out
    assert ranking.count(f"{own['f1']:.4f}") == 2


def test_scoring_exported_captions_says_what_differs(cli, trained, data):
    cli("export", f"run={trained('nic')}", "out=nic")
    assert "no image-blind answer for cider" in cli("evaluate", "run=nic", *data, "split=val", "out=a").out
    assert metrics("a")["rouge1_baseline"] == metrics(trained("nic"))["rouge1_baseline"]
    assert metrics("a")["cider_baseline"] is None
    assert "word for word" in cli("export", f"run={trained('nic')}", "out=whole", "captions=true").err
    cli("evaluate", "run=whole", *data, "split=val", "out=b")
    assert metrics("b")["cider_baseline"] == metrics(trained("nic"))["cider_baseline"]
    said = cli("export", f"run={trained('vlm_retrieval')}", "out=vlm", "captions=true").err
    Path(said.rpartition(" to ")[2].strip(".\n")).symlink_to(trained("nic").parent / "vlm_base")
    assert "a patient's own captions only" in cli("evaluate", "run=vlm", *data, "split=val").out


def test_runs_built_on_an_export_inherit_its_weights_and_its_doubt(cli, trained, data, monkeypatch):
    for name in ("attn_lstm", "kernel", "knn"):
        cli("export", f"run={trained(name)}", f"out={name}", "cases=true")
    monkeypatch.setenv("MEDCAP_CACHE", "elsewhere")
    for out, source in (("a", "attn_lstm"), ("b", trained("attn_lstm"))):
        said = cli("train", *RECIPES["attn_lstm"], *data, f"init.model={source}", f"out={out}").out
        assert ("cannot tell whether" in said) == (out == "a")
    for key in ("resume", "refit"):
        assert "init.model=" in cli("train", f"{key}=attn_lstm", code=2).err
    assert same(weights("a"), weights("b"))
    assert "cannot tell whether" in cli("evaluate", "run=a", "split=val").out
    both = "ensemble", "runs=[kernel,knn]", *data, "data.choice_columns=plane", "out=both"
    assert "leave the risk out" in cli(*both, code=2).err
    assert "cannot tell whether" in cli(*both, "drop_risk=true").out
    cli("export", "run=both", "out=again", "cases=true")
    assert "cannot tell whether" in card("again")[1]


def test_help_does_not_import_torch():
    command = [sys.executable, "-X", "importtime", "-m", "medcap.export", "--help"]
    done = subprocess.run(command, cwd=manual.ROOT, capture_output=True, text=True, check=True)
    assert "base_licence" in done.stdout and "torch" not in done.stderr


def test_an_earlier_releases_run_keeps_its_own_score_and_its_evaluations_need_running_again(cli):
    for name in ("knn", "kernel"):
        shutil.copytree(RELEASED / "format1" / name, name)
        Path(name, "evaluations/val").mkdir(parents=True)
        shutil.copy(f"{name}/metrics.json", f"{name}/evaluations/val")
    export = ("export", "run=knn", "out=a", "cases=true")
    for other in ("kernel", "kernel/evaluations/val", "knn/evaluations/val"):
        assert "Run medcap.evaluate" in cli(*export, f"evaluations={other}", code=2).err
    cli(*export, "evaluations=[knn,./knn]")
    assert card("a")[1].count("Validation split") == 1


def test_a_study_models_card_speaks_of_studies(cli):
    table = ["id,labels,split"]
    for case in range(8):
        write_series(Path(f"scans/{case}"), body(case), StudyInstanceUID=f"1.2.{case}")
        table.append(f"1.2.{case},{'AB'[case % 2]},{'val' if case >= 6 else 'train'}")
    Path("labels.csv").write_text("\n".join(table), encoding="utf-8")
    data = ("data=table", "data.labels=labels.csv", "data.images=scans", "data.slices=2")
    cli("train", "model=knn", "model.k=3", "encoder=tiny", *data, "out=run")
    cli("export", "run=run", "out=a", "cases=true")
    assert "trained on whole studies" in card("a")[1] and ">Studies</th>" in card("a")[1]


def test_a_searchs_warning_names_the_command_that_takes_its_option(cli):
    said = cli("export", f"run={RELEASED}/format1/transformer", "out=a", "captions=true").err
    assert "Give predict or evaluate search.no_repeat_ngram=0" in said


def test_a_zipped_export_asks_to_be_unzipped(cli, tmp_path):
    archive = shutil.make_archive(tmp_path / "shared", "zip", Path(__file__).parents[1] / "released/export1")
    assert "Unzip it" in cli("evaluate", f"run={archive}", code=2).err
