"""The package as users get it."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image

import medcap
from tests.quick import QUICK, metrics, rows

ROOT = Path(__file__).parents[2]
PIP = [
    sys.executable,
    "-m",
    "pip",
    "install",
    "--no-index",
    "--no-deps",
    "--no-build-isolation",
    "--no-compile",
]
COMMANDS = """
import sys
from medcap.__main__ import main
from medcap.config.compose import CONFIG_DIR
print(CONFIG_DIR)
assert main(["train", *sys.argv[1:], "out=run"]) == 0
assert main(["export", "run=run", "out=shared"]) == 0
assert main(["predict", "run=shared", "input=scan.png", "out=predictions.csv"]) == 0
assert main(["report", "runs=[run]", "out=report.html"]) == 0
"""


def wheel(folder):
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", folder, ROOT]
    subprocess.run(build, check=True, capture_output=True)
    return next(folder.glob("*.whl"))


def last_commit(folder):
    if not (ROOT / ".git").exists():
        pytest.skip("this is not a git checkout")
    return f"git+{ROOT.as_uri()}"


@pytest.mark.parametrize("source", [wheel, last_commit])
def test_an_install_trains_predicts_reports_and_serves_outside_the_checkout(tmp_path, source):
    httpx = pytest.importorskip("httpx")
    site = tmp_path / "site"
    done = subprocess.run([*PIP, "--target", site, source(tmp_path)], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    if source is wheel:
        sources = (path for path in (ROOT / "medcap").rglob("*") if path.is_file() and path.suffix != ".pyc")
        assert [path for path in sources if not (site / path.relative_to(ROOT)).is_file()] == []
    Image.radial_gradient("L").save(image := tmp_path / "scan.png")
    elsewhere = {"cwd": tmp_path, "env": {**os.environ, "PYTHONPATH": str(site)}, "text": True}
    command = [sys.executable, "-c", COMMANDS, "model=attn_lstm", "loss=weighted", *QUICK]
    done = subprocess.run(command, capture_output=True, **elsewhere)
    assert done.returncode == 0, done.stderr
    assert Path(done.stdout.splitlines()[0]) == site / "medcap/conf"
    assert metrics(tmp_path / "run")["images"] == 8
    assert "data:image/jpeg" in (tmp_path / "report.html").read_text(encoding="utf-8")

    command = [sys.executable, "-m", "medcap.serve", "runs=[shared]", "port=0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, **elsewhere) as server:
        try:
            address, token = re.search(r"(http://[\d.:]+)/\?token=(\S+)", server.stdout.readline()).groups()
            headers = {"Authorization": f"Bearer {token}"}
            with httpx.Client(base_url=address, headers=headers, timeout=60, trust_env=False) as client:
                assert client.get("/health").json()["status"] == "ok"
                assert "medcap</title>" in client.get("/").text
                reply = client.post("/predict", files={"files": (image.name, image.read_bytes())})
        finally:
            server.terminate()
    (answer,) = reply.json()["results"][0]["answers"]
    (wanted,) = medcap.load(tmp_path / "run").predict(image)
    found = {concept["label"]: concept["confidence"] for concept in answer["concepts"]}
    assert found and found == pytest.approx({label: wanted.confidences[label] for label in wanted.concepts})
    assert [row["CUIs"].split(";") for row in rows(tmp_path / "predictions.csv")] == [list(wanted.concepts)]
