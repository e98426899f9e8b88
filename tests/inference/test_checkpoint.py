"""What a checkpoint may and may not make medcap do."""

import os
import shutil
import sys
import zipfile

import pytest
import torch
from PIL import Image

import medcap
from medcap.__main__ import main
from tests.quick import QUICK, metrics


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("checkpoint") / "run"
    assert main(["train", *QUICK, f"out={folder}"]) == 0
    return folder


@pytest.fixture
def altered(run, tmp_path):
    def alter(change):
        content = torch.load(run / "checkpoints/best.ckpt", weights_only=True)
        change(content["medcap"])
        torch.save(content, tmp_path / "altered.ckpt")
        return tmp_path / "altered.ckpt"

    return alter


@pytest.fixture
def outside_module(tmp_path, monkeypatch):
    source = (
        "from medcap.search import MarginalSearch as S\nclass Mine(S): pass\ndef one(truth, answer): return 1"
    )
    (tmp_path / "outside_parts.py").write_text(source, encoding="utf-8")
    monkeypatch.syspath_prepend(tmp_path)
    yield "outside_parts"
    sys.modules.pop("outside_parts", None)


def test_an_outside_class_is_not_even_imported_without_trust(altered, outside_module):
    path = altered(lambda head: head["recipe"]["search"].update(_target_="outside_parts.Mine"))
    with pytest.raises(medcap.MedcapError, match="trust=true"):
        medcap.load(path)
    assert outside_module not in sys.modules
    assert type(medcap.load(path, trust=True).predictor.search).__name__ == "Mine"


def test_an_outside_score_is_not_run_without_trust(altered, outside_module, cli, tmp_path):
    path = altered(lambda head: head["about"].update(scores=["outside_parts.one", "f1"]))
    assert "trust=true" in cli("evaluate", f"run={path}", f"out={tmp_path / 'a'}").err
    assert outside_module not in sys.modules
    cli("evaluate", f"run={path}", f"out={tmp_path / 'b'}", "trust=true")
    assert metrics(tmp_path / "b", "test")["outside_parts.one"] == 1


@pytest.mark.parametrize(
    "target",
    [
        "os.getcwd",
        "medcap.formats.atomic.Path",
        "medcap.formats.atomic.write_text",
        "medcap.runs.folder.RunFolder",
    ],
)
def test_only_medcaps_own_classes_of_the_right_kind_are_built(altered, target):
    with pytest.raises(medcap.MedcapError, match=r"not a class of medcap|cannot be the search"):
        medcap.load(altered(lambda head: head["recipe"]["search"].update(_target_=target)))


def test_the_environment_cannot_be_read(altered, cli, monkeypatch):
    monkeypatch.setenv("SECRET", "commonest")
    with pytest.raises(medcap.MedcapError, match=r"order=\$\{oc.env:SECRET\} is not a choice"):
        medcap.load(altered(lambda head: head["recipe"]["codec"].update(order="${oc.env:SECRET}")))
    path = altered(lambda head: head["about"]["data"].update(names="${oc.env:SECRET}"))
    message = cli("evaluate", f"run={path}", "data.size=24", code=2).err
    assert "${oc.env:SECRET}" in message and "commonest" not in message


def test_a_pickled_object_is_refused_and_not_run(altered, tmp_path):
    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    with pytest.raises(medcap.MedcapError, match="tensors and plain values"):
        medcap.load(altered(lambda head: head.update(extra=Payload())))
    assert not (tmp_path / "ran").exists()


def test_other_files_are_named_for_what_they_are(run, altered, tmp_path):
    (tmp_path / "cut.ckpt").write_bytes((run / "checkpoints/best.ckpt").read_bytes()[:5000])
    torch.save({"weight": torch.zeros(1)}, tmp_path / "plain.pth")
    cases = {
        tmp_path / "cut.ckpt": "damaged",
        tmp_path / "plain.pth": "not a medcap checkpoint",
        tmp_path / "absent": "no run folder",
        tmp_path: "not a run folder",
        altered(lambda head: head.update(format=99)): "Upgrade medcap",
    }
    for path, message in cases.items():
        with pytest.raises(medcap.MedcapError, match=message):
            medcap.load(path)


def test_lightnings_checkpoint_predicts_too_and_loading_leaves_random_numbers_alone(run):
    before = torch.get_rng_state()
    model = medcap.load(run / "checkpoints/last.ckpt")
    assert torch.equal(before, torch.get_rng_state())
    assert (model.about.epoch, model.predict(Image.new("L", (9, 9)))[0].id) == (2, "0")


def test_a_checkpoint_cannot_have_a_part_fetched_by_name_without_trust(altered, tmp_path):
    pytest.importorskip("transformers")
    name = str(tmp_path / "folder")
    (tmp_path / "folder").mkdir()
    encoder = {"_target_": "medcap.models.HfEncoder", "name": name, "pretrained": False}
    codec = {"_target_": "medcap.text.SubwordCodec", "name": name, "prune": True, "max_tokens": 4}
    decoder = {"_target_": "medcap.models.PretrainedDecoder", "name": name, "pretrained": False}
    for group, settings, lacking in (
        ("encoder", encoder | {"config": {"model_type": "vit"}, "image_size": 32}, "mean"),
        ("codec", codec, "tokenizer"),
        ("decoder", decoder, "config"),
        ("encoder", encoder, "config"),
    ):
        path = altered(lambda head, part={group: settings}: head["recipe"].update(part))
        with pytest.raises(medcap.MedcapError, match=f"{group} lacks its {lacking}.*trust=true"):
            medcap.load(path)
    with pytest.raises(medcap.MedcapError, match="Cannot read the Hugging Face model"):
        medcap.load(path, trust=True)


@pytest.mark.parametrize("name", ["best", "last"])
def test_damage_inside_a_tensor_is_found_by_whatever_reads_the_file(run, name, cli, tmp_path):
    copy = shutil.copytree(run, tmp_path / "run")
    path = copy / f"checkpoints/{name}.ckpt"
    with zipfile.ZipFile(path) as archive:
        tensor = max((m for m in archive.infolist() if "/data/" in m.filename), key=lambda m: m.file_size)
    with path.open("rb+") as file:
        file.seek(tensor.header_offset + 1024)
        file.write(bytes(4096))
    torch.load(path, weights_only=True)  # PyTorch itself sees nothing wrong.
    out = f"out={tmp_path / 'out'}"
    commands = [("evaluate", f"run={path}", out), ("train", *QUICK, f"init.model={path}", out)]
    if name == "best":
        commands += [("report", f"runs=[{run},{copy}]", f"{out}.html"), ("train", f"refit={copy}", out)]
    else:
        commands += [("train", f"resume={copy}", "trainer.max_epochs=3")]
    for command in commands:
        assert f"{name}.ckpt is damaged" in cli(*command, code=2).err


def test_a_checkpoint_saved_without_checksums_opens(altered):
    torch.serialization.set_crc32_options(False)
    try:
        path = altered(lambda head: None)
    finally:
        torch.serialization.set_crc32_options(True)
    assert medcap.load(path).about.epoch is not None
