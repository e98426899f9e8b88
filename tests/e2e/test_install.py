"""The package as users get it."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

from tests.quick import QUICK, metrics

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
    probe = [sys.executable, "-c", "from medcap.runs.config import CONFIG_DIR; print(CONFIG_DIR)"]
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
