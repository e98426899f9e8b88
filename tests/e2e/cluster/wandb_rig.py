"""Reads W&B's offline files, and plays a W&B server on the loopback interface."""

import gzip
import json
import struct
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from wandb.proto.wandb_internal_pb2 import Record

BLOCK = 32768


def records(path):
    """A `.wandb` file is a LevelDB log after a 7-byte header: blocks of fragments, each with a 7-byte head."""
    data, place, pending = path.read_bytes(), 7, b""
    while place + 7 <= len(data):
        if (left := BLOCK - place % BLOCK) < 7:
            place += left
            continue
        _, length, kind = struct.unpack_from("<IHB", data, place)
        pending += data[place + 7 : place + 7 + length]
        place += 7 + length
        if kind in (1, 4):
            yield Record.FromString(pending)
            pending = b""


def _values(items):
    return {item.key or ".".join(item.nested_key): json.loads(item.value_json) for item in items}


@dataclass
class Logged:
    about: object
    config: dict
    history: list
    summary: dict
    exit_code: int
    kinds: set
    artifacts: list
    files: Path

    def logged(self, key):
        """The files of each table or list of images under this key, in order."""
        found = [row for row in self.history if f"{key}._type" in row]
        return [
            [self.files / name for name in row.get(f"{key}.filenames") or [row[f"{key}.path"]]]
            for row in found
        ]

    def tables(self, key):
        contents = (json.loads(path.read_bytes()) for (path,) in self.logged(key))
        return [[dict(zip(own["columns"], row, strict=True)) for row in own["data"]] for own in contents]


def offline_runs(run):
    found = []
    for path in sorted(run.glob("wandb/offline-run-*/*.wandb")):
        by_kind = {}
        for record in records(path):
            by_kind.setdefault(kind := record.WhichOneof("record_type"), []).append(getattr(record, kind))
        about = by_kind["run"][0]
        history = [_values(row.item) for row in by_kind.get("history", [])]
        summary = _values(item for part in by_kind.get("summary", []) for item in part.update)
        code = by_kind["exit"][0].exit_code
        more = set(by_kind), by_kind.get("artifact", []), path.parent / "files"
        found.append(Logged(about, _values(about.config.update), history, summary, code, *more))
    return found


class Server(ThreadingHTTPServer):
    """It keeps every request, and knows just enough to let a run start, stream, end and resume."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests, self.history, self.upserts, self.status = [], [], [], 200
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def answer(self, path, request):
        if path.endswith("file_stream"):
            self.history += map(
                json.loads, request.get("files", {}).get("wandb-history.jsonl", {}).get("content", [])
            )
            return {}
        query, given = request.get("query", ""), request.get("variables") or {}
        project = {"id": "p", "name": "medcap", "entity": {"id": "e", "name": "lab"}}
        if "upsertBucket" in query:
            self.upserts.append(given)
            bucket = {"id": "b", "name": given.get("name"), "displayName": "run", "project": project}
            return {"data": {"upsertBucket": {"bucket": bucket, "inserted": True}}}
        if "RunResumeStatus" in query:
            bucket = self.history and {
                "id": "b",
                "name": given["name"],
                "historyLineCount": len(self.history),
                "eventsLineCount": 0,
                "logLineCount": 0,
                "historyTail": json.dumps([json.dumps(self.history[-1])]),
                "eventsTail": "[]",
                "summaryMetrics": "{}",
                "config": "{}",
                "wandbConfig": '{"t": 1}',
            }
            return {"data": {"model": {**project, "bucket": bucket or None}}}
        if "createRunFiles" in query:
            files = [{"name": name, "uploadUrl": f"{self.url}/files/{name}"} for name in given["files"]]
            return {"data": {"createRunFiles": {"runID": "b", "uploadHeaders": [], "files": files}}}
        if "Artifact" in query:
            return {"data": self._artifact_answers(given)}
        viewer = {"id": "u", "entity": "lab", "username": "lab", "flags": "{}", "teams": {"edges": []}}
        return {"data": {"viewer": viewer} if "viewer" in query else {}}

    def _artifact_answers(self, given):
        """The answer to each step of an artifact's upload. The client reads the one that it asked for."""

        def place(name):
            return {"uploadUrl": f"{self.url}/artifacts/{name}", "uploadHeaders": []}

        artifact = {"artifact": {"id": "a", "state": "PENDING", "artifactSequence": {"latestArtifact": None}}}
        manifest = {"artifactManifest": {"id": "m", "file": place("manifest")}}
        files = [
            {"node": {**place(own["name"]), **artifact}}
            for own in given.get("input", given).get("artifactFiles", ())
        ]
        return {
            **dict.fromkeys(("createArtifact", "commitArtifact"), artifact),
            **dict.fromkeys(("createArtifactManifest", "updateArtifactManifest"), manifest),
            "project": None,  # No artifact of that name exists yet.
            "createArtifactFiles": {"files": {"edges": files}},
        }


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = gzip.decompress(body) if self.headers.get("Content-Encoding") == "gzip" else body
        self.server.requests.append(self.path.encode() + b" " + body)
        readable = self.command == "POST" and "json" in self.headers.get("Content-Type", "")
        reply = json.dumps(self.server.answer(self.path, json.loads(body)) if readable else {}).encode()
        self.send_response(self.server.status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(reply)))
        self.end_headers()
        self.wfile.write(reply)

    do_PUT = do_POST

    def log_message(self, *arguments):
        pass
