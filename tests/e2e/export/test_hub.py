"""Exports by their name on the hub, which here is a local server."""

import hashlib
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from huggingface_hub import constants

import medcap
from tests.e2e.export.clinic import IDS, data_in
from tests.e2e.export.conftest import RECIPES
from tests.quick import metrics, rows

COMMITS = {"main": "a" * 40, "v1": "b" * 40}


@pytest.fixture
def hub(cli, trained, tmp_path, monkeypatch):
    """`lab/model` is the kernel model, and was the LSTM at `v1`. Yields the paths that were asked for."""
    files, asked = {"/lab/other/resolve/main/config.json": (COMMITS["main"], b'{"model_type": "gpt2"}')}, []
    for (tag, commit), name in zip(COMMITS.items(), ("kernel", "attn_lstm"), strict=True):
        cli("export", f"run={trained(name)}", f"out={tag}", "cases=true")
        for path in Path(tag).iterdir():
            files |= {
                f"/lab/model/resolve/{at}/{path.name}": (commit, path.read_bytes()) for at in (tag, commit)
            }

    class Hub(BaseHTTPRequestHandler):
        def do_HEAD(self):
            asked.append(self.path)
            commit, body = files.get(self.path, ("", b""))
            self.send_response(200 if body else 404)
            self.send_header(*(("X-Repo-Commit", commit) if body else ("X-Error-Code", "RepoNotFound")))
            self.send_header("ETag", f'"{hashlib.sha256(body).hexdigest()}"')
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            return body

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

        def log_message(self, *unused):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, address)
        own = {"ENDPOINT": address, "HUGGINGFACE_CO_URL_TEMPLATE": template, "HF_HUB_OFFLINE": False}
        own |= {"HF_HUB_CACHE": str(tmp_path / "cache"), "HF_HUB_DISABLE_IMPLICIT_TOKEN": True}
        for key, value in own.items():
            monkeypatch.setattr(constants, key, value)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield asked
        server.shutdown()


def test_a_hub_name_opens_wherever_a_run_does_and_then_offline(cli, hub, clinic, trained, monkeypatch):
    image = clinic / f"scans/{IDS[-1]}.png"
    for name, run in (("hf:lab/model", "kernel"), ("hf:lab/model@v1", "attn_lstm")):
        assert medcap.load(name).predict(image) == medcap.load(trained(run)).predict(image)
    cli("predict", "run=hf:lab/model", f"input={clinic}/scans", "out=found.csv")
    assert rows("found.csv")[24:] == rows(trained("kernel") / "predictions/val.csv")
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    hub.clear()
    data = data_in(clinic)
    cli("evaluate", "run=hf:lab/model", *data, "split=val", "out=scores")
    assert metrics("scores")["f1"] == metrics(trained("kernel"))["f1"]
    cli("train", *RECIPES["attn_lstm"], *data, "init.model=hf:lab/model@v1", "out=tuned")
    cli("ensemble", "runs=[hf:lab/model@v1,tuned]", *data, "out=both")
    assert hub == [] and metrics("both")["images"] == 8


def test_a_path_is_not_sent_to_the_hub_and_no_other_models_weights_are_fetched(cli, hub):
    Path("runs").mkdir()
    paths = (
        "frist",
        "lab/model",
        "runs/frist",
        "outputs/frist",
        "a/b/c",
        "a/best.ckpt",
        "/a/b",
        "../a",
        "./a/b",
        Path("a/b"),
    )
    for path in paths:
        with pytest.raises(
            medcap.MedcapError, match=r"no run folder or checkpoint file at \S+ Check the path"
        ):
            medcap.load(path)
    for path in ("./a/b", "a/b/"):
        assert "Check the path" in cli("evaluate", f"run={path}", code=2).err
    assert "Check the path" in cli("export", "run=hf:lab/model", "out=again", code=2).err
    assert hub == []
    with pytest.raises(medcap.MedcapError, match=r"The hub gave no config\.json for hf:lab/absent"):
        medcap.load("hf:lab/absent")
    with pytest.raises(medcap.MedcapError, match=r"nor one that medcap\.export wrote"):
        medcap.load("hf:lab/other")
    assert hub and all(path.endswith("/config.json") for path in hub)


def test_a_base_model_from_the_hub_is_named_and_read_from_its_cache(cli, clinic, tmp_path, monkeypatch):
    shutil.copytree(clinic / "vlm_base", f"cache/models--lab--base/snapshots/{COMMITS['main']}")
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    base = ("decoder.name=lab/base", f"decoder.revision={COMMITS['main']}", "search.max_length=4")
    cli("train", "experiment=vlm_zero_shot", *base, *data_in(clinic), "out=run")
    cli("export", "run=run", "out=shared")
    card = Path("shared/README.md").read_text(encoding="utf-8")
    assert "base_model:\n- lab/base\n" in card and COMMITS["main"] in card
    images = sorted(clinic.glob("scans/*"))[-4:]
    assert medcap.load("shared").predict(images) == medcap.load("run").predict(images)
