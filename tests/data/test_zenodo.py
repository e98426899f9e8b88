"""The ROCOv2 download, against a local server that answers in the form of Zenodo's record API."""

import hashlib
import json
import logging
import shutil
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from medcap import __version__
from medcap.errors import MedcapError
from tests.data import layouts


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path[1:])
        if self.headers["User-Agent"] != f"medcap/{__version__}":
            self.send_error(403)  # As Zenodo does for a library's default name.
            return
        body = self.server.files.get(self.path[1:])
        if body is None:
            self.send_error(404)
            return
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body[: len(body) // 2] if self.path[1:] == self.server.cut else body)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def zenodo(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    layouts.rocov2(tmp_path / "published", zipped=True)
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        url = f"http://127.0.0.1:{server.server_port}"
        server.asked, server.cut, server.root = [], None, tmp_path / "new" / "roco v2"
        server.files = {path.name: path.read_bytes() for path in (tmp_path / "published").iterdir()}
        listed = [
            {
                "key": name,
                "size": len(data),
                "checksum": f"md5:{hashlib.md5(data).hexdigest()}",
                "links": {"self": f"{url}/{name}"},
            }
            for name, data in {**server.files, "../unasked.csv": b"x"}.items()
        ]
        record = {"metadata": {"license": {"id": "cc-by-nc-4.0"}}, "files": listed}
        server.files["record"] = json.dumps(record).encode()
        source = layouts.source("rocov2", root=server.root, download=True, record_url=f"{url}/record")
        server.load = lambda: source.load(tmp_path / "cache")
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        yield server
        server.shutdown()
        thread.join()


def test_the_files_arrive_once_and_the_licence_is_stated(zenodo, caplog):
    caplog.set_level(logging.INFO, "medcap")
    assert [len(records) for records in zenodo.load().splits.values()] == [10, 3, 3]
    del zenodo.files["record"]
    assert {path.name: path.read_bytes() for path in zenodo.root.iterdir()} == zenodo.files
    (usual := zenodo.root.parent.parent / "usual").touch()
    assert {path.stat().st_mode for path in zenodo.root.iterdir()} == {usual.stat().st_mode}
    assert list(zenodo.root.parent.iterdir()) == [zenodo.root]
    assert "non-commercial" in caplog.text and "cc-by-nc-4.0" in caplog.text

    shutil.unpack_archive(zenodo.root / "valid_images.zip", zenodo.root)
    (zenodo.root / "valid_images.zip").unlink()
    zenodo.asked.clear()
    assert len(zenodo.load().splits["val"]) == 3
    assert zenodo.asked == []


@pytest.mark.parametrize(
    ("fault", "message"), [("cut", "Cannot download"), ("changed", "does not match"), ("gone", "404")]
)
def test_a_failed_file_leaves_nothing_and_a_second_try_goes_on(zenodo, fault, message):
    name, whole = "valid_images.zip", dict(zenodo.files)
    zenodo.cut = name if fault == "cut" else None
    zenodo.files[name] = {"cut": whole[name], "changed": whole[name][::-1], "gone": None}[fault]
    with pytest.raises(MedcapError, match=message):
        zenodo.load()
    kept = {path.name: path.read_bytes() for path in zenodo.root.iterdir()}
    assert "train_images.zip" in kept and kept.items() < whole.items() and name not in kept

    zenodo.files, zenodo.cut, zenodo.asked = whole, None, []
    assert len(zenodo.load().splits["val"]) == 3
    assert not set(zenodo.asked) & set(kept)


@pytest.mark.parametrize(
    ("body", "message"),
    [(b"<html>Sign in</html>", "did not answer with"), (b'{"files": []}', "has no cui_mapping")],
)
def test_a_wrong_record_is_refused(zenodo, body, message):
    zenodo.files["record"] = body
    with pytest.raises(MedcapError, match=message):
        zenodo.load()


def test_too_little_disk_is_reported_before_any_file(zenodo):
    zenodo.files["record"] = zenodo.files["record"].replace(b'"size": ', b'"size": 99999999999999')
    with pytest.raises(MedcapError, match="MB free"):
        zenodo.load()
    assert zenodo.asked == ["record"]
