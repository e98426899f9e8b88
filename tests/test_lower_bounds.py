import runpy
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement

ROOT = Path(__file__).parents[1]
pins = runpy.run_path(str(ROOT / "scripts/lower_bounds.py"))["pins"]


def test_each_dependency_and_extra_is_pinned_at_its_lower_bound():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    extras = [
        each for extra, own in project["optional-dependencies"].items() if extra != "dev" for each in own
    ]
    wanted = [
        f"{requirement.name}=={bound.version}"
        for requirement in map(Requirement, [*project["dependencies"], *extras])
        for bound in requirement.specifier
        if bound.operator == ">="
    ]
    assert [pin.partition(";")[0] for pin in pins(project)] == wanted


def test_a_dependency_with_no_lower_bound_is_refused():
    with pytest.raises(SystemExit, match="'rich<15' has no lower bound"):
        pins({"dependencies": ["rich<15"], "optional-dependencies": {}})
