"""A user's own data stays in: in exports, on the served page, in file modes and before the hub. All is synthetic."""

import json
import os
import re
import socket
import stat
import subprocess
import sys
import urllib.error
import urllib.request
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import pytest
import torch

import medcap
from medcap.errors import MedcapError
from tests.e2e.defaults.clinic import text, with_splits
from tests.quick import DATA, SMALL_DECODER

SURNAMES = ("Brindlecombe", "Fennywhistle")


@pytest.fixture
def reports(clinic):
    """Two patients, of five images each, are named in their reports."""
    table = [
        (
            name,
            f"In {SURNAMES[n // 5] if n < 10 else 'this patient'} we see {labels.replace(';', ' and ')}.",
            f"P{n // 5}",
        )
        for n, (name, labels) in enumerate(clinic.easy(60))
    ]
    splits = [(*row, "train" if n < 50 else "val") for n, row in enumerate(table)]
    return clinic.table("id,report,patient_id,split", splits, "reports")


@contextmanager
def serving(*arguments):
    """The address that the real command prints."""
    command = [sys.executable, "-m", "medcap.serve", *arguments, "port=0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield re.search(r"http://\S+", server.stdout.readline())[0]
        finally:
            server.kill()


def post(address, image, token=""):
    body = b'--x\r\nContent-Disposition: form-data; name="files"; filename="a.png"\r\n\r\n%b\r\n--x--\r\n'
    headers = {"Content-Type": "multipart/form-data; boundary=x"} | (
        {"Authorization": f"Bearer {token}"} if token else {}
    )
    request = urllib.request.Request(f"{address}/predict?explain=true", body % image.read_bytes(), headers)
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
        return json.load(response)["results"][0]["answers"]


def test_the_server_needs_a_token_and_shows_no_training_case(cli, clinic, train, good, reports, monkeypatch):
    monkeypatch.delenv("MEDCAP_TOKEN", raising=False)
    train("words", "knn", "task=captions", *reports)
    with serving("runs=[good,words]", "captions=true") as printed:
        address, _, token = printed.partition("/?token=")
        with pytest.raises(urllib.error.HTTPError, match="401") as refusal:
            post(address, clinic.images / "e000.png")
        refusal.value.close()
        assert [
            own["explanation"]["similar"] for own in post(address, clinic.images / "e000.png", token)
        ] == [[], []]
    assert "captions=true" in cli("serve", "runs=[words]", "port=0", code=2).err


@pytest.mark.parametrize("model", ["kernel", "knn"])
def test_own_cases_are_exported_only_on_request_and_then_in_a_random_order(cli, clinic, train, model):
    table = with_splits(clinic.easy(100))
    train("run", model, *clinic.table("id,labels,split", table))
    assert "cases=true" in cli("export", "run=run", "out=shared", code=2).err
    cli("export", "run=run", "out=shared", "cases=true")
    run, shared = (medcap.load(own) for own in ("run", "shared"))
    stored = [";".join(own) for own in getattr(shared.predictor, "head", shared.predictor).memory.truths]
    by_id = [labels for _, labels, split in table if split == "train"]
    assert sorted(stored) == sorted(by_id) and sum(map(str.__eq__, stored, by_id)) < len(stored) / 2
    images = [clinic.images / f"{name}.png" for name, _, split in table if split == "test"]
    for ours, theirs in zip(run.predict(images), shared.predict(images), strict=True):
        assert replace(ours, neighbours=()) == replace(theirs, neighbours=())
        assert [near[1:] for near in ours.neighbours] == [near[1:] for near in theirs.neighbours]


def test_a_tagger_is_exported_without_its_sample_of_features_unless_that_is_allowed(cli, good, train):
    train("run", "tagger", *good)
    cli("export", "run=run", "out=bare")
    cli("export", "run=run", "out=whole", "cases=true")
    assert medcap.load("bare").predictor.familiarity is None
    assert torch.equal(*(medcap.load(own).predictor.familiarity.vectors for own in ("run", "whole")))


def test_a_word_of_one_patient_stays_out_of_the_vocabulary_and_the_export(cli, reports, train):
    train("run", "nic", "task=captions", *SMALL_DECODER, *reports)
    cli("export", "run=run", "out=shared")
    config = text("shared/config.json").lower()
    assert "polyp" in config and not any(name.lower() in config for name in SURNAMES)
    train("every", "nic", "task=captions", *SMALL_DECODER, *reports, "codec.min_count=1")
    assert "not counted by patient" in cli("export", "run=every", "out=other", code=2).err


def test_an_earlier_release_did_not_count_words_by_patient(cli, tmp_path):
    run = Path(__file__).parents[1] / "released/format1/transformer"
    assert "not counted by patient" in cli("export", f"run={run}", f"out={tmp_path / 'x'}", code=2).err
    cli("export", f"run={run}", f"out={tmp_path / 'x'}", "captions=true")


def mode(path):
    return stat.S_IMODE(Path(path).stat().st_mode) & 0o777


@pytest.fixture
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


@pytest.mark.skipif(os.name == "nt", reason="Windows has no file modes")
@pytest.mark.usefixtures("usual_umask")
def test_what_is_made_from_own_data_is_closed_to_other_users(cli, clinic, train, monkeypatch):
    monkeypatch.setenv("MEDCAP_CACHE", "cache")
    data = clinic.table("id,labels", clinic.easy(40))
    Path("existing").mkdir()
    Path("team").mkdir()
    Path("team").chmod(0o2775)
    for out in ("run", "existing", "team/run"):
        train(out, "kernel", *data)
    cli("train", "-m", "model=prior", "data=table", *data, "seed=0,1", "out=sweep")
    cli("evaluate", "run=run", "out=scores")
    cli("audit", "data=table", *data, "out=audit")
    cli("report", "runs=run", "out=report.html")
    for out in ("answers.csv", "team/answers.csv"):
        cli("predict", "run=run", f"input={clinic.images}", f"out={out}")
    assert {mode(own) for own in ("run", "sweep", "scores", "audit", "cache")} == {0o700}
    assert {mode(own) for own in ("answers.csv", "report.html")} == {0o600}
    assert mode("existing") == 0o755 and not any(mode(own) & 0o077 for own in Path("existing").iterdir())
    assert (mode("team/run"), mode("team/answers.csv")) == (0o750, 0o640)
    cli("export", "run=run", "out=shared", "cases=true")
    cli("train", "model=prior", *DATA, "out=public")
    assert [mode(own) for own in ("shared", "shared/config.json", "public")] == [0o755, 0o644, 0o755]
    assert os.umask(0o022) == 0o022


def test_a_missing_path_is_refused_with_no_request_to_the_hub(cli, clinic, good, train, monkeypatch):
    asked = []

    def refuse(*arguments, **options):
        asked.append(arguments)
        raise OSError("This test has no network.")

    monkeypatch.setattr("huggingface_hub.hf_hub_download", refuse)
    monkeypatch.setattr(socket.socket, "connect", refuse)
    name = "wards/seven"
    assert f"hf:{name}" in cli("predict", f"run={name}", f"input={clinic.images}", code=2).err
    cli("evaluate", f"run={name}", code=2)
    cli("ensemble", f"runs=[good,{name}]", code=2)
    train("run", "tagger", *good, f"init.model={name}", code=2)
    with pytest.raises(MedcapError):
        medcap.load(name)
    assert asked == []
