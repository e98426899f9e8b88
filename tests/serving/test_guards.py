"""Who is let in, and the limits on what they send."""

import re
import shutil
import socket
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from unittest.mock import MagicMock

import pytest

from medcap.serving import server as listening
from medcap.serving import uploads
from medcap.serving.access import Access
from tests.serving.rig import MANUAL, command, eventually, in_thread, manual_commands, results, send, zipped

PART = b'--x\r\nContent-Disposition: form-data; name="files"; filename="a.zip"\r\n\r\n'


@contextmanager
def begun(client, length, content):
    """A request of which only `content` is sent. With no `length`, that is its first chunk."""
    size = f"Content-Length: {length}" if length else "Transfer-Encoding: chunked"
    head = f"POST /predict HTTP/1.1\r\nHost: localhost\r\nContent-Type: multipart/form-data; boundary=x\r\n{size}"
    head += f"\r\nAuthorization: {client.headers['Authorization']}"
    with socket.create_connection(("127.0.0.1", client.base_url.port), timeout=20) as connection:
        connection.sendall(
            f"{head}\r\n\r\n".encode() + (b"" if length else b"%x\r\n" % len(content)) + content
        )
        yield connection


def queue(client):
    return client.get("/health").json()["queue"]


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:9000", "Origin": "http://localhost:9000"}, 200),
        ({"Host": "[::1]:9000"}, 200),
        ({"Host": "other.example"}, 403),
        ({"Host": "127.0.0.1.other.example:80"}, 403),
        ({"Origin": "http://other.example"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
    ],
)
def test_loopback_refuses_other_sites(server, folder, headers, status):
    files = {"files": (folder / "picture.png").read_bytes()}
    responses = [server.client.get(path, headers=headers) for path in ("/", "/info", "/openapi.json")]
    responses.append(server.client.post("/predict", files=files, headers=headers))
    assert {response.status_code for response in responses} == {status}
    assert all("default-src 'none'" in own.headers["content-security-policy"] for own in responses)


@pytest.mark.parametrize(
    ("argument", "token", "message"),
    [
        ("host=0.0.0.0", "short", "16 or more"),
        ("token_file=absent.txt", "", "absent.txt"),
        ("max_queue=0", "", "max_queue=0 is not valid"),
    ],
)
def test_it_refuses_before_it_listens(cli, monkeypatch, argument, token, message):
    monkeypatch.setenv("MEDCAP_TOKEN", token)
    monkeypatch.setattr(listening, "listen", lambda *address: pytest.fail("It would listen."))
    assert message in cli("serve", "runs=[RUN]", argument, code=2).err


def test_beyond_loopback_the_token_alone_decides(monkeypatch):
    monkeypatch.setenv("MEDCAP_TOKEN", "sixteen-letters!")
    access = Access.read("0.0.0.0", None)
    assert not access.is_foreign("ward.example", "https://ward.example")
    assert [access.accepts(token) for token in ("sixteen-letters!", "sixteen-letters", "é", "")] == [
        1,
        0,
        0,
        0,
    ]


@pytest.mark.skipif(not shutil.which("curl"), reason="curl is not on PATH")
def test_the_manuals_token(folder, tmp_path):
    make, start, ask = manual_commands("Let other computers in")
    subprocess.run(make.replace("python", f'"{sys.executable}"'), shell=True, cwd=folder, check=True)
    with command(start, folder, tmp_path) as server:
        assert server.page == server.address  # A token of the user's own is not printed.
        ask = ask.replace("http://127.0.0.1:7860", f"--noproxy '*' {server.address}")
        assert b'"name":"RUN"' in subprocess.check_output(ask, shell=True, cwd=folder)
        client, open_paths = server.client, ("/", "/health")
        for headers in ({}, {"Authorization": "Bearer " + "x" * 43}):
            client.headers = headers
            refused = [client.get("/info"), client.get("/openapi.json"), send(client, folder / "scan.dcm")]
            assert [response.status_code for response in refused] == [401] * 3
            assert [client.get(path).status_code for path in open_paths] == [200, 200]


def test_a_bad_port_and_a_missing_extra_are_named(cli, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"Port {port} is in use" in cli("serve", "runs=[RUN]", f"port={port}", code=2).err
    assert "at most 65,535" in cli("serve", "runs=[RUN]", "port=70000", code=2).err
    monkeypatch.setitem(sys.modules, "python_multipart", None)
    assert "the 'serve' extra" in cli("serve", "runs=[RUN]", code=2).err


def test_help_imports_neither_torch_nor_fastapi():
    arguments = [sys.executable, "-X", "importtime", "-m", "medcap.serve", "--help"]
    done = subprocess.run(arguments, capture_output=True, text=True, check=True)
    assert "token_file" in done.stdout and not re.search(r"\| +(torch|fastapi)\n", done.stderr)


def test_a_malformed_request_gets_the_remedy(server, folder):
    client, picture = server.client, folder / "picture.png"
    refusals = [
        (client.post("/predict", content=picture.read_bytes()), 400, "curl -F"),
        (client.post("/predict", files={"files": b"a"}, data={"explain": "true"}), 400, "the URL's query"),
        (send(client, *[picture] * 101), 400, "100"),
        (send(client, picture, per="patient"), 422, "'series' or 'study'"),
        (send(client, picture, explian=True), 422, "The options are per and explain"),
    ]
    for response, status, words in refusals:
        assert response.status_code == status and words in response.json()["detail"]


def test_a_large_or_stalled_upload_is_refused_before_its_end(near, monkeypatch):
    monkeypatch.setattr(uploads, "MAX_SILENT_SECONDS", 0.5)
    with in_thread(near, max_upload_mb=1) as client:
        for length, content, status in (
            (10**6 + 1, b"", 413),
            (None, PART + bytes(10**6), 413),
            (999, PART, 408),
        ):
            with begun(client, length, content) as connection:
                assert connection.recv(12) == b"HTTP/1.1 %d" % status
        assert "limit of 1 MB" in send(client, ("a.png", bytes(5 * 10**6))).json()["detail"]
        assert queue(client) == 0


def test_a_zip_past_a_limit_is_refused_before_any_prediction(near, gate):
    archives = {
        "unpacks to over 1 MB": {"a.png": bytes(600_000), "b.png": bytes(600_000)},
        "over 10,000 entries": {f"{number}.txt": b"" for number in range(10_001)},
        "at most 500 results": {f"{number}.png": b"" for number in range(501)},
    }
    with in_thread(near, max_unpacked_mb=1) as client:
        found = results(client, *(("a.zip", zipped(members)) for members in archives.values()))
    assert [words in own["error"] for words, own in zip(archives, found, strict=True)] == [True] * 3
    assert gate.records == 0


def test_a_full_queue_says_busy_and_health_still_answers(folder, near, gate):
    with in_thread(near, max_queue=2) as client, ThreadPoolExecutor(2) as pool:
        waiting = [pool.submit(results, client, folder / "picture.png") for _ in range(2)]
        eventually(lambda: gate.records == 1 and queue(client) == 2)
        busy = send(client, folder / "picture.png")
        gate.open.set()
        assert (busy.status_code, busy.headers["retry-after"]) == (503, "2") and "busy" in busy.text
        assert all(future.result()[0]["answers"] for future in waiting)
        assert results(client, folder / "picture.png")[0]["answers"]


def test_a_client_that_hangs_up_ends_the_work_and_leaves_nothing(folder, near, gate, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    content = PART + (folder / "studies.zip").read_bytes() + b"\r\n--x--\r\n"
    with in_thread(near) as client:
        with begun(client, 10**7, PART + bytes(2 * 10**6)):
            eventually(lambda: queue(client) == 1)
        eventually(lambda: queue(client) == 0)
        with begun(client, len(content), content):
            eventually(lambda: gate.records == 1)
            assert list(tmp_path.iterdir())
        assert [queue(client) for _ in range(5)] == [1] * 5  # Meanwhile it notices.
        gate.open.set()
        eventually(lambda: queue(client) == 0)
    assert gate.records == 1 and list(tmp_path.iterdir()) == []


def test_a_tracer_that_the_environment_sets_up_is_not_used(folder, near, monkeypatch):
    pytest.importorskip("fastapi.telemetry")
    monkeypatch.setattr("opentelemetry.trace.get_tracer_provider", lambda: provider)
    provider = MagicMock()
    with in_thread(near) as client:
        assert results(client, folder / "picture.png")
    assert provider.mock_calls == []


def test_the_manual_states_the_limits(server):
    table = MANUAL.read_text(encoding="utf-8").partition("## Limits")[2]
    stated = [int(number.replace(",", "")) for number in re.findall(r"(?m)^\|[^|]+\| ([\d,]+)", table)]
    enforced = [*server.client.get("/info").json()["limits"].values(), uploads.MAX_SILENT_SECONDS]
    assert sorted(stated) == sorted(enforced)
