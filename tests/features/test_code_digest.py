import importlib
import os
import sys
import time

import pytest

from medcap.features import code_digest as module
from medcap.features.code_digest import code_digest

SOURCE = """
import functools
from dataclasses import dataclass
from medcap.models import TinyEncoder

LEVEL, pixels = 10, "a global that only shares a local's name"

@dataclass
class Window:
    width: int = 20

def shifted(function):
    @functools.wraps(function)
    def wrapper(*arguments):
        return function(*arguments) + 30
    return wrapper

@shifted
def prepare(pixels):
    return sum(part * LEVEL for part in pixels)

class Mine(TinyEncoder):
    def __init__(self):
        super().__init__(16, 8)
        self.window = Window()
        self.steps = dict(
            first=lambda x: x + 40,
        )

    def extract(self, pixels):
        return super().extract(prepare(pixels) * 50)
"""


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Imports a source as a new process would."""

    def run(source):
        (tmp_path / "my_digested.py").write_text(source, encoding="utf-8")
        sys.modules.pop("my_digested", None)
        module._SOURCES.clear()
        importlib.invalidate_caches()
        return importlib.import_module("my_digested").Mine()

    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.syspath_prepend(tmp_path)
    yield run
    sys.modules.pop("my_digested", None)


@pytest.mark.parametrize("number", ["10", "20", "30", "40", "50"])
def test_any_edit_that_the_encoder_reaches_changes_the_digest(load, number, caplog):
    first = code_digest(load(SOURCE))
    assert code_digest(load(SOURCE.replace("a global", "another"))) == first
    assert code_digest(load(SOURCE.replace(number, "700"))) != first
    assert not caplog.text


@pytest.mark.parametrize("used_before", [False, True])
def test_an_edit_that_is_not_loaded_does_not_take_the_key_of_the_edited_code(load, tmp_path, used_before):
    edited, path = SOURCE.replace("50", "700"), tmp_path / "my_digested.py"
    of_edited, encoder = code_digest(load(edited)), load(SOURCE)
    before = code_digest(encoder) if used_before else None
    path.write_text(edited, encoding="utf-8")
    os.utime(path, (time.time() + 1,) * 2)
    assert code_digest(encoder) == (before or code_digest(encoder)) != of_edited


@pytest.mark.parametrize("step", ["eval('lambda x: x')", "[lambda x: x, lambda x: -x][0]"])
def test_code_with_no_certain_source_is_not_shared_between_processes(load, step, caplog):
    source = SOURCE.replace("lambda x: x + 40", step)
    assert code_digest(load(source)) != code_digest(load(source))
    assert "this process only" in caplog.text
