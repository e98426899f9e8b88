"""Run the tests with each dependency, extras too, at exactly the lower bound that pyproject.toml gives it.

  python3 scripts/lower_bounds.py [--venv DIR] [PYTEST ARGUMENTS]

The environment is made in DIR (.venv-lowest), and kept for the next run. It needs Python 3.11, the oldest
that medcap supports: some of these versions have no wheels for a later one.
"""

import argparse
import re
import subprocess
import sys
import tomllib
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def pins(project: dict) -> list[str]:
    """`name==lower bound` for each dependency. The `dev` extra holds tools, which have no bounds."""
    extras = [names for extra, names in project["optional-dependencies"].items() if extra != "dev"]
    result = []
    for requirement in (each for names in (project["dependencies"], *extras) for each in names):
        bound = re.fullmatch(r"([\w.-]+)[^;]*?>=\s*([\w.]+)[^;]*(;.*)?", requirement)
        if bound is None:
            raise SystemExit(f"'{requirement}' has no lower bound. Give it one with >= in pyproject.toml.")
        result.append(f"{bound[1]}=={bound[2]}{bound[3] or ''}")
    return result


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter, allow_abbrev=False
    )
    parser.add_argument("--venv", type=Path, default=ROOT / ".venv-lowest", metavar="DIR")
    options, for_pytest = parser.parse_known_args()
    lowest = pins(tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"])
    python = options.venv.resolve() / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")
    if not python.exists():
        venv.create(options.venv, with_pip=True, symlinks=sys.platform != "win32")
    print("Testing with", *lowest, flush=True)
    install = [python, "-m", "pip", "install", "--quiet", "--editable", ".[dev]", *lowest]
    return subprocess.call(install, cwd=ROOT) or subprocess.call(
        [python, "-m", "pytest", *for_pytest], cwd=ROOT
    )


if __name__ == "__main__":
    sys.exit(main())
