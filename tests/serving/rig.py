"""Real servers on loopback, and the files that are sent to them."""

import io
import os
import re
import shlex
import signal
import subprocess
import sys
import threading
import time
import zipfile
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import httpx

from medcap.serving.access import Access
from medcap.serving.app import create_app
from medcap.serving.limits import Limits
from medcap.serving.models import ServedModel
from medcap.serving.server import address_of, listen, make_server
from tests.data.scans import body, write_series, write_slice

MANUAL = Path(__file__).parents[2] / "docs/serve.md"
SECRETS = ("Quixote", "MRN77", "ACC55", "1.2.826.99", "TRAINEE")
"""From the headers, a name, a patient id, an accession number and the root of every UID; then the start of every
training id."""
TOKEN = "sixteen-letters!"
HOSTILE = "=<img src=x onerror=window.ran=1>"


def manual_commands(title):
    section = MANUAL.read_text(encoding="utf-8").partition(f"## {title}\n")[2]
    return re.search(r"```sh\n(.*?)```", section, re.DOTALL)[1].splitlines()


def identity(case):
    uids = {"StudyInstanceUID": f"1.2.826.99.{case}", "SeriesInstanceUID": f"1.2.826.99.{case}.1"}
    return uids | {
        "PatientName": "Quixote^Don",
        "PatientID": f"MRN77{case}",
        "AccessionNumber": f"ACC55{case}",
    }


def voxels(case):
    return body(case, (16, 16, 6)) // 4 - 700 + 300 * (case % 2) + 150 * (case % 3)


def write_study(root, case):
    """Six slices, of which the study model takes three, and a localiser that it leaves out."""
    folder = root / f"case{case}"
    write_series(folder / "axial", voxels(case), **identity(case))
    scout = {"SeriesInstanceUID": f"1.2.826.99.{case}.2", "ImageType": ["ORIGINAL", "PRIMARY", "LOCALIZER"]}
    write_slice(folder / "scout.dcm", body(case)[0], **identity(case) | scout)


def zipped(members, compression=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(content := io.BytesIO(), "w", compression) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return content.getvalue()


def send(client, *files, **options):
    """Post paths, or pairs of a name and bytes."""
    parts = [("files", (own.name, own.read_bytes()) if isinstance(own, Path) else own) for own in files]
    return client.post("/predict", files=parts, params=options)


def results(client, *files, **options):
    return send(client, *files, **options).raise_for_status().json()["results"]


def served(run):
    return ServedModel.open(run, trust=False, device="cpu")


def encoded(picture, kind, **options):
    picture.save(content := io.BytesIO(), kind, **options)
    return content.getvalue()


def as_public(model):
    """As if its data were public, so that the server shows its similar cases."""
    return replace(model, about=replace(model.about, provenance=replace(model.about.provenance, public=True)))


def eventually(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def client_of(address, token=None):
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    return httpx.Client(base_url=address, timeout=60, trust_env=False, headers=headers)


@contextmanager
def command(line, folder, scratch):
    """The manual's command in a process of its own, on a free loopback port. Ctrl+C must end it cleanly."""
    words = [word for word in shlex.split(line)[1:] if not word.startswith(("port=", "host="))]
    log, temporary = scratch / "log", scratch / "tmp"
    temporary.mkdir()
    with log.open("w") as errors:
        process = subprocess.Popen(
            [sys.executable, *words, "port=0"],
            cwd=folder,
            env=os.environ | {"TMPDIR": str(temporary), "MEDCAP_TOKEN": ""},
            stdout=subprocess.PIPE,
            stderr=errors,
            text=True,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # A background job ignores it.
        )
    try:
        address = re.search(r"(http://127\.0\.0\.1:\d+)(?:/\?token=(\S+))?", process.stdout.readline())
        assert address, log.read_text()
        with client_of(*address.groups()) as client:
            yield SimpleNamespace(
                address=address[1], page=address[0], client=client, log=log, tmp=temporary, pid=process.pid
            )
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 0
    finally:
        process.kill()
        process.communicate()


@contextmanager
def in_thread(models, token=TOKEN, port=0, **limits):
    """A client of a server in this process, whose models a test can reach."""
    models = {
        name: model if isinstance(model, ServedModel) else ServedModel(model.predictor, model.about)
        for name, model in models.items()
    }
    server = make_server(create_app(models, Limits(**limits), Access(token=token)))
    with listen("127.0.0.1", port) as listener, client_of(address_of(listener), token) as client:
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield client
        finally:
            server.should_exit = True
            thread.join()
