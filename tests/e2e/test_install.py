"""The package as users get it, and the manual's example of an outside part."""

import os
import re
import subprocess
import sys
import zipfile
from pathlib import Path

from tests.data.layouts import put
from tests.quick import DATA, QUICK, metrics

ROOT = Path(__file__).parents[2]


def test_the_wheel_trains_outside_the_checkout(tmp_path):
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, ROOT]
    subprocess.run(build, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(site := tmp_path / "site")
        packed = set(wheel.namelist())
    sources = (path for path in (ROOT / "medcap").rglob("*") if path.is_file() and path.suffix != ".pyc")
    assert {path.relative_to(ROOT).as_posix() for path in sources} <= packed
    command = [sys.executable, "-m", "medcap.train", "model=attn_lstm", "loss=weighted", *QUICK, "out=run"]
    probe = [sys.executable, "-c", "from medcap.app.config import CONFIG_DIR; print(CONFIG_DIR)"]
    elsewhere = {
        "cwd": tmp_path,
        "env": {**os.environ, "PYTHONPATH": str(site)},
        "capture_output": True,
        "text": True,
    }
    assert Path(subprocess.run(probe, check=True, **elsewhere).stdout.strip()) == site / "medcap/conf"
    done = subprocess.run(command, **elsewhere)
    assert done.returncode == 0, done.stderr
    assert metrics(tmp_path / "run")["images"] == 8


def test_the_manuals_outside_decoder_trains_and_evaluates(cli, tmp_path, monkeypatch):
    page = (ROOT / "docs/architecture.md").read_text(encoding="utf-8")
    for name, content in re.findall(r"```\w+\n# (\S+)\n(.*?)```", page, re.DOTALL):
        put(tmp_path / name, content)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [entry for entry in sys.path if entry])
    train, evaluate = (line.split() for line in re.findall(r"^python -m medcap\.(.*)$", page, re.MULTILINE))
    assert "trust=true" in cli(*train, *DATA, "encoder=tiny", "trainer.max_epochs=1").out
    cli(*evaluate)
    assert metrics(tmp_path / "GRU/evaluations/test", "test")["images"] == 8
