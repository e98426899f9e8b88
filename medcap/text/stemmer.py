"""NLTK's English Snowball stemmer, without the seconds that `import nltk` spends on SciPy and scikit-learn.

Other Snowball ports stem some words differently, and BLEU has to equal the organisers', so it must be NLTK's.
Its few source files are run as private modules, which leaves `sys.modules` as it was.
"""

import builtins
from collections.abc import Callable, Sequence
from functools import cache
from importlib.util import find_spec, module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any


@cache
def english_stemmer() -> Callable[[str], str]:
    try:
        stem: Callable[[str], str] = _private_module("nltk.stem.snowball").EnglishStemmer().stem
        stem("generalisations")
    except Exception:  # A later NLTK may be laid out otherwise. The ordinary import is only slower.
        from nltk.stem.snowball import EnglishStemmer

        stem = EnglishStemmer().stem
    return stem


def _source(name: str) -> Path:
    package = find_spec("nltk")
    if package is None or package.origin is None:
        raise ImportError(name)
    return Path(package.origin).parent.parent / f"{name.replace('.', '/')}.py"


@cache
def _private_module(name: str) -> ModuleType:
    spec = spec_from_file_location(name, _source(name))
    if spec is None or spec.loader is None:
        raise ImportError(name)
    module = module_from_spec(spec)
    vars(module)["__builtins__"] = {**vars(builtins), "__import__": _private_import}
    spec.loader.exec_module(module)
    return module


def _private_import(name: str, outer: Any, inner: Any, items: Sequence[str] | None, level: int) -> Any:
    if name.partition(".")[0] != "nltk":
        return __import__(name, outer, inner, items or (), level)
    if name == "nltk.corpus":  # Only read for a stemmer that skips stop words.
        return SimpleNamespace(stopwords=None)
    if _source(name).is_file():
        return _private_module(name)
    return SimpleNamespace(**{item: _private_module(f"{name}.{item}") for item in items or ()})
