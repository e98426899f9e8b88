"""The main job, through the real commands."""

import json
import shlex
import shutil
import subprocess
import sys

import pytest
import timm
import torch
import yaml
from PIL import Image

import medcap
from medcap.__main__ import main
from medcap.config.compose import choices
from medcap.data import Demo
from tests.data import layouts
from tests.quick import DATA, QUICK, metrics, rows, same, weights

LEARNS = ("data.size=200", "encoder=tiny", "decoder.hidden_size=64", "optim.lr=0.005", "trainer.max_epochs=8")


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("main") / "run"
    assert (
        main(["train", "model=attn_lstm", "loss=weighted", *LEARNS, "data.batch_size=16", f"out={folder}"])
        == 0
    )
    return folder


@pytest.fixture(scope="module")
def val(cache_home):
    return Demo(size=200, seed=0).load(cache_home).splits["val"]


def answers(path):
    return {row["ID"]: tuple(filter(None, row["CUIs"].split(";"))) for row in rows(path)}


def test_the_run_folder_holds_a_model_that_looks_and_its_true_score(run, val):
    predicted = answers(run / "predictions/val.csv")
    by_hand = [
        2 * len(set(r.concepts) & set(predicted[r.id])) / (len(r.concepts) + len(predicted[r.id]))
        for r in val
    ]
    found = metrics(run)
    assert (found["f1"], found["images"]) == (pytest.approx(sum(by_hand) / len(val)), len(val))
    assert found["f1_gain_low"] > 0 and found["f1"] > found["f1_baseline"]
    assert found["f1"] == pytest.approx(
        max(float(row["val/f1"]) for row in rows(run / "history.csv")), abs=1e-12
    )
    assert list(json.loads((run / "metrics.json").read_text(encoding="utf-8"))) == ["val"]
    config = yaml.safe_load((run / "config.yaml").read_text(encoding="utf-8"))
    assert config["loss"]["weighted"] and config["provenance"]["versions"]["torch"] in torch.__version__
    assert "Epoch 8/8" in (run / "train.log").read_text(encoding="utf-8")


@pytest.mark.parametrize("task", ["concepts", "captions"])
def test_training_evaluate_and_score_give_the_same_numbers(cli, run, tmp_path, task):
    if task == "captions":
        cli("train", *QUICK, "model=nic", "task=captions", f"out={(run := tmp_path / 'run')}")
        assert metrics(run)["rouge1"] == max(float(row["val/rouge1"]) for row in rows(run / "history.csv"))
    cli("evaluate", f"run={run}", "split=val", f"out={tmp_path / 'again'}", "cache=false")
    assert metrics(tmp_path / "again") == metrics(run)
    files = f"truth={run / 'truth/val.csv'}", f"predictions={run / 'predictions/val.csv'}"
    names = ["scores=[rouge1,bleu,cider,claim_f1,consistency,unsupported_findings]"] * (task == "captions")
    scored = json.loads(cli("score", f"task={task}", *files, *names, "json=true").out)
    assert scored | {"shared_images": 0, "shared_patients": 0, "left_out": 0} == {
        key: None if "_baseline" in key or "_blind_gap" in key else value
        for key, value in metrics(run).items()
    }


def test_a_moved_checkpoint_predicts_the_same_from_python_and_the_command(cli, run, val, tmp_path):
    alone = shutil.copy(run / "checkpoints/best.ckpt", tmp_path / "epoch=1 [a,b].ckpt")
    (folder := tmp_path / "scans é").mkdir()
    files = [shutil.copy(record.images[0].path, folder) for record in val]
    cli(
        "predict",
        f"run={alone}",
        f"input={folder}",
        f"out={tmp_path / 'p.csv'}",
        f"confidences={tmp_path / 'c.csv'}",
    )
    expected = answers(run / "predictions/val.csv")
    assert answers(tmp_path / "p.csv") == expected
    model = medcap.load(alone)
    assert {found.id: found.concepts for found in model.predict(files)} == expected
    with Image.open(files[0]) as picture:
        (first,) = model.predict([picture], explain=True)
    assert (
        first.concepts == expected[val[0].id] == tuple(first.names) == tuple(e.token for e in first.evidence)
    )
    assert all(e.heatmap.sum() == pytest.approx(1, abs=1e-5) and 0 < e.gate < 1 for e in first.evidence)
    written = {
        row["Label"]: float(row["Confidence"]) for row in rows(tmp_path / "c.csv") if row["ID"] == val[0].id
    }
    assert written == pytest.approx(first.confidences, abs=1e-3)


def test_a_submission_follows_the_ids_and_passes_the_check(cli, run, val, tmp_path):
    ids = [record.id for record in val][::-1]
    (tmp_path / "ids.txt").write_text("\n".join(ids), encoding="utf-8")
    (folder := tmp_path / "images").mkdir()
    files = [shutil.copy(record.images[0].path, folder) for record in val]
    predict = ("predict", f"run={run}", f"input={folder}", f"out={tmp_path / 's.zip'}", "edition=2026")
    assert "ids=" in cli(*predict, code=2).err
    cli(*predict, f"ids={tmp_path / 'ids.txt'}")
    check = (
        "check",
        "task=concepts",
        f"submission={tmp_path / 's.zip'}",
        f"ids={tmp_path / 'ids.txt'}",
        "edition=2026",
    )
    cli(*check)
    scored = cli("score", f"truth={run / 'truth/val.csv'}", f"predictions={tmp_path / 's.zip'}", "json=true")
    assert json.loads(scored.out)["f1"] == metrics(run)["f1"]

    before = (tmp_path / "s.zip").read_bytes()
    layouts.put(tmp_path / files[0], b"")
    (tmp_path / files[1]).unlink()
    message = cli(*predict, f"ids={tmp_path / 'ids.txt'}", code=2).err
    assert val[0].id in message and val[1].id in message and (tmp_path / "s.zip").read_bytes() == before
    cli(*predict, f"ids={tmp_path / 'ids.txt'}", "skip_bad=true")
    cli(*check)
    assert {row["ID"] for row in rows(tmp_path / "s.skipped.csv")} == {val[0].id, val[1].id}


def test_cached_and_uncached_runs_agree_and_the_seed_matters(cli, tmp_path):
    for name, option in [("cached", "cache=true"), ("live", "cache=false"), ("other", "seed=1")]:
        cli("train", *QUICK, option, "keep=last", f"out={tmp_path / name}")
    torch.testing.assert_close(weights(tmp_path / "cached"), weights(tmp_path / "live"), rtol=0, atol=1e-5)
    assert answers(tmp_path / "cached/predictions/val.csv") == answers(tmp_path / "live/predictions/val.csv")
    assert not same(weights(tmp_path / "cached"), weights(tmp_path / "other"))


def test_the_ending_shows_the_controls_and_a_command_that_works(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    outcome = cli("train", *QUICK)
    for text in ("synthetic", "Image-blind", "Image gain", "Concepts per image", "predicted:"):
        assert text in outcome.out
    assert "left" in outcome.err and "Epoch" not in outcome.out
    command = next(shlex.split(line) for line in outcome.out.splitlines() if "medcap.evaluate" in line)
    cli("evaluate", *command[3:])
    (run,) = (tmp_path / "outputs").iterdir()
    assert metrics(run / "evaluations/test", "test")["images"] == 8
    before = weights(run)
    assert "never overwrites" in cli("train", *QUICK, "seed=1", f"out={run}", code=2).err
    assert "never overwrites" in cli("evaluate", f"run={run}", f"out={run}", code=2).err
    assert same(before, weights(run))


@pytest.mark.parametrize(
    ("task", "score"), [("concepts", "f1"), ("captions", "rouge1"), ("captions", "bleu")]
)
def test_the_prior_is_the_baseline_and_has_no_gain(cli, tmp_path, task, score):
    cli("train", *DATA, "model=prior", f"task={task}", f"select={score}", f"out={tmp_path}")
    found = metrics(tmp_path)
    assert found[score] == found[f"{score}_baseline"] > 0
    assert (found[f"{score}_gain"], found["distinct"]) == (0, 1 / 8)


@pytest.mark.parametrize("task", ["concepts", "captions"])
@pytest.mark.parametrize("model", ["attn_lstm", "nic"])
def test_both_papers_models_serve_both_tasks_and_train_every_parameter(cli, tmp_path, model, task):
    for name, rate in (("still", 0), ("moved", 0.01)):
        cli("train", *QUICK, f"model={model}", f"task={task}", f"optim.lr={rate}", f"out={tmp_path / name}")
    still, moved = (
        dict(medcap.load(tmp_path / n).predictor.decoder.named_parameters()) for n in ("still", "moved")
    )
    assert not [name for name in still if torch.equal(still[name], moved[name])]
    assert "<unk>" not in (tmp_path / "moved/predictions/val.csv").read_text(encoding="utf-8")


def test_a_users_function_chooses_the_checkpoint(cli, tmp_path, monkeypatch):
    (tmp_path / "my_scores.py").write_text(
        "def brevity(truth, answer): return -len(answer)", encoding="utf-8"
    )
    monkeypatch.syspath_prepend(tmp_path)
    cli("train", *QUICK, "trainer.max_epochs=4", "select=my_scores.brevity", f"out={tmp_path / 'run'}")
    sizes = [float(row["val/concepts_mean"]) for row in rows(tmp_path / "run/history.csv")]
    assert len(set(sizes)) > 1
    assert metrics(tmp_path / "run")["my_scores.brevity"] == -min(sizes)


def test_validation_references_do_not_shape_the_predictions(cli, tmp_path):
    layouts.roco(tmp_path / "roco")
    train = ("train", *QUICK[1:], "data=roco", f"data.root={tmp_path / 'roco'}", "keep=last")
    cli(*train, f"out={tmp_path / 'a'}")
    labels = tmp_path / "roco/data/validation/radiology/cuis.txt"
    ids, rests = zip(
        *(line.split("\t", 1) for line in labels.read_text(encoding="utf-8").splitlines()), strict=True
    )
    layouts.put(
        labels, "".join(f"{name}\t{rest}\n" for name, rest in zip(ids, rests[1:] + rests[:1], strict=True))
    )
    cli(*train, f"out={tmp_path / 'b'}")
    assert answers(tmp_path / "a/truth/val.csv") != answers(tmp_path / "b/truth/val.csv")
    assert answers(tmp_path / "a/predictions/val.csv") == answers(tmp_path / "b/predictions/val.csv")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("modle=nic", "Did you mean 'model'"),
        ("model=nick", "Did you mean 'nic'"),
        ("trainer.max_epoch=3", "trainer.max_epochs"),
        ("trainer.max_epochs=two", "whole number"),
        ("task=captions codec.max_words=-1", "1 or more"),
        ("augment=null", "none"),
        ("seed=0,1", "Add -m"),
        ("nic", "key=value"),
        ("epochs=3", "Did you mean 'trainer.max_epochs'?"),
        ("lr=0.1", "Did you mean 'optim.lr'?"),
        ("data.root=DIR", "data=roco"),
        ("optim.eps=0.1", "+optim.eps=0.1"),
        ("init=RUN", "init.model=RUN"),
        ("decoder.hidden_size=0", "1 or more"),
        (f"seed={2**64}", "below 2^64"),
        ("data=roco", "data.root="),
        ("data=roco data.root=/no/such/folder", "/no/such/folder"),
        ("model=nic loss=standard", "loss=token_mean"),
        ("model=prior", "has no encoder"),
        ("task=captions codec=concepts", "task=concepts"),
        ("select=bleu", "not a score for task=concepts"),
        ("decoder.dropout=2", "dropout"),
        ("optim.lr=-1", "learning rate"),
        ("schedule=two_phase schedule.unfreeze_epoch=99", "would never train"),
        ("experiment=det2", "init.model="),
        ("trainer.precision=16-mixed trainer=cpu", "fp16 needs a GPU"),
    ],
)
def test_a_mistake_gets_one_message_before_any_data_is_read(cli, tmp_path, arguments, message):
    paths = f"out={tmp_path / 'run'}", f"cache_dir={tmp_path / 'cache'}"
    outcome = cli("train", "encoder=tiny", "trainer.max_epochs=1", *arguments.split(), *paths, code=2)
    assert message in outcome.err and outcome.err.count("error:") == 1
    assert not list(tmp_path.iterdir())


def test_an_experiments_inline_value_cannot_silently_beat_a_chosen_group(cli, tmp_path):
    overlay = "# @package _global_\ndecoder:\n  hidden_size: 77\n"
    layouts.put(tmp_path / "experiment/mine.yaml", overlay)
    show = ("train", "--config-dir", tmp_path, "experiment=mine", "--cfg")
    assert yaml.safe_load(cli(*show).out)["decoder"]["hidden_size"] == 77
    assert "decoder.hidden_size=77" in cli(*show, "decoder=attention_h512", code=2).err
    cli(*show, "decoder=attention_h512", "decoder.hidden_size=5")


def test_a_failed_download_is_an_error_and_not_random_weights(cli, tmp_path, monkeypatch):
    def refuse(*arguments, **options):
        raise OSError("no network")

    monkeypatch.setattr(timm.models._builder, "load_state_dict_from_hf", refuse)
    message = cli("train", f"out={tmp_path / 'run'}", code=2).err
    assert "no network" in message and "encoder.weights=FILE" in message
    assert not list(tmp_path.iterdir())


def test_bad_images_are_all_named_before_training_and_skipped_on_request(cli, tmp_path):
    layouts.roco(tmp_path / "roco")
    cut, empty, page, gone, *good = sorted((tmp_path / "roco/data/train/radiology/images").iterdir())
    cut.write_bytes(cut.read_bytes()[: cut.stat().st_size * 6 // 10])
    empty.write_bytes(b"")
    page.write_bytes(b"<html>Not found</html>")
    gone.unlink()
    train = ("train", *QUICK[1:], "data=roco", f"data.root={tmp_path / 'roco'}", f"out={tmp_path / 'run'}")
    message = cli(*train, code=2).err
    assert all(path.stem in message for path in (cut, empty, page, gone)) and not (tmp_path / "run").exists()
    assert f"{len(good)} training" in cli(*train, "data.skip_bad=true").err
    assert {row["ID"] for row in rows(tmp_path / "run/skipped.csv")} == {
        p.stem for p in (cut, empty, page, gone)
    }
    for path in good:
        path.unlink()
    assert (
        "train split of roco is empty"
        in cli(*train, "data.skip_bad=true", f"out={tmp_path / 'b'}", code=2).err
    )


def test_evaluate_notices_a_training_image_in_the_test_split(cli, tmp_path):
    layouts.roco(tmp_path / "roco")
    train, test = (
        sorted((tmp_path / f"roco/data/{s}/radiology/images").iterdir()) for s in ("train", "test")
    )
    for number, path in enumerate([*train, *test]):
        Image.linear_gradient("L").resize((30 + number, 20)).save(path)
    cli("train", "model=prior", "data=roco", f"data.root={tmp_path / 'roco'}", f"out={tmp_path / 'run'}")
    assert "has seen" not in cli("evaluate", f"run={tmp_path / 'run'}").out
    shutil.copy(train[0], test[0])
    assert "has seen 1 of these images" in cli("evaluate", f"run={tmp_path / 'run'}").out


def test_a_loss_that_is_not_finite_stops_the_run(cli, tmp_path):
    assert "The loss became" in cli("train", *QUICK, "loss.lambda1=inf", f"out={tmp_path}", code=2).err
    assert not (tmp_path / "metrics.json").exists()


@pytest.mark.parametrize(
    "name", ["a b,c [1] (x)=é", "back\\slash\\\\", "${oc.env:HOME} \\${x} 'q' \"r\"", "007"]
)
def test_odd_paths_need_no_quoting_beyond_the_shells(cli, tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    layouts.roco(tmp_path / name)
    cli(
        "train", "model=prior", "data=roco", f"data.root={name}", f"out={name}/run", f"cache_dir={name}/cache"
    )
    cli("evaluate", f"run={name}/run", f"data.root={name}", f"out={name}/test")
    cli("train", f"resume={name}/run")
    assert (tmp_path / name / "test/metrics.json").is_file()
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_help_lists_the_choices_without_importing_torch():
    script = (
        "import sys; from medcap.__main__ import main, VERBS\n"
        "assert not any(main([verb, '--help']) for verb in VERBS); assert 'torch' not in sys.modules"
    )
    shown = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert all(name in shown for names in choices().values() for name in names)
