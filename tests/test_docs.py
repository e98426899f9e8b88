"""The manual builds as a site, its links lead somewhere, and its commands and names are ones that medcap has."""

import dataclasses
import functools
import html
import importlib
import inspect
import pkgutil
import re
import runpy
import shlex
import shutil
import subprocess
import sys
import tomllib
import typing

import pytest
import yaml
from markdown.extensions.toc import slugify
from markdown_it import MarkdownIt

from medcap import api, check, scoring
from medcap.__main__ import VERBS
from medcap.cli.options import option, parse_options, split_list
from medcap.config.compose import choices, leaves
from medcap.inference.model import Model
from medcap.jobs.request import Request
from medcap.scoring.registry import SCORES
from medcap.targets.auroc import MeanAuroc
from medcap.targets.kinds import COLUMN_KINDS
from tests import manual
from tests.manual import DOCS, ROOT

PAGES = [ROOT / "README.md", *sorted(DOCS.glob("*.md"))]
HOOK = runpy.run_path(str(ROOT / "scripts/docs_options.py"))


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    command = [sys.executable, "-m", "mkdocs", "build", "--strict", "--site-dir", folder]
    built = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert built.returncode == 0, built.stderr
    return folder


def text_of(site, page):
    return html.unescape(re.sub("<[^>]+>", "", (site / page / "index.html").read_text(encoding="utf-8")))


def test_the_site_lists_every_option_and_config_file(site):
    commands, config = text_of(site, "commands"), text_of(site, "configuration")
    for verb in VERBS.keys() - {"train"}:
        for field in dataclasses.fields(importlib.import_module(f"medcap.{verb}").Options):
            assert field.metadata["help"].replace("`", "") in commands, (verb, field.name)
    for path in (ROOT / "conf").rglob("*.yaml"):
        assert path.read_text(encoding="utf-8").strip() in config, path
    assert "encoder=siglip_base" in (site / "search/search_index.json").read_text(encoding="utf-8")


def test_the_api_reference_comes_from_the_docstrings(site):
    page = text_of(site, "reference")
    assert ":::" not in page and all(
        name in page for name in ("SequenceLoss", "ColumnTarget", "paired_difference")
    )
    assert "Whether F1 leaves out images with no true concept." in page


def test_the_site_loads_nothing_from_another_host(site):
    loaded = [
        address
        for page in site.rglob("*.html")
        for address in re.findall(r'(?:\ssrc|<link[^>]*\shref)="([^"]*)', page.read_text(encoding="utf-8"))
    ]
    assert loaded and [address for address in loaded if re.match("(https?:)?//", address)] == []


def test_a_new_option_shows_up(monkeypatch):
    colour = ("colour", str, option("of <b> | *marks*", "red"))
    monkeypatch.setattr(check, "Options", dataclasses.make_dataclass("Options", [colour]))
    page = HOOK["on_page_markdown"]("Before\n<!-- commands -->\nA stand-in\n<!-- end -->\nAfter")
    assert r"| `colour` | of &lt;b&gt; \| \*marks\* \[default red\] |" in page
    assert page.startswith("Before\n") and page.endswith("\nAfter") and "stand-in" not in page


def test_a_new_config_file_shows_up(tmp_path, monkeypatch):
    shutil.copy(ROOT / "conf/config.yaml", tmp_path)
    (tmp_path / "group").mkdir()
    (tmp_path / "group/new.yaml").write_text("size: 3 # of the part\n", encoding="utf-8")
    monkeypatch.setitem(HOOK["config"].__globals__, "CONF", tmp_path)
    assert "### `group=new`\n\n```yaml\nsize: 3 # of the part\n```" in HOOK["config"]()


def test_links_also_lead_somewhere_in_plain_markdown():
    """There the generated lists are absent, and so are their anchors."""
    dead = []
    for page in PAGES:
        for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
            target = page.parent / name if name else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                dead.append((page.name, name, anchor))
    assert dead == []


def anchors(page):
    return [slugify(title, "-") for title in re.findall("^#+ (.*)", page.read_text(encoding="utf-8"), re.M)]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_python_name_exists(page):
    text = page.read_text(encoding="utf-8")
    names = {f"medcap.{name}" for name in re.findall(r"(?<![\w/.])(?:medcap\.|(?=api\.))([\w.]*\w)", text)}
    for module, imported in re.findall(r"^from (medcap\S*) import (.*)", text, re.MULTILINE):
        names |= {f"{module}.{name.strip()}" for name in imported.split(",")}
    for name in names - {"medcap.api.py", "medcap.VERB"}:
        pkgutil.resolve_name(name)


def test_the_readme_links_to_every_page():
    linked = set(re.findall(r"\(docs/([\w-]+\.md)", (ROOT / "README.md").read_text(encoding="utf-8")))
    assert linked == {page.name for page in DOCS.glob("*.md")} - {"index.md"}


# The commands of extending.md need its files, and tests/e2e/test_manual.py runs them.
@pytest.mark.parametrize("page", [p for p in PAGES if p.name != "extending.md"], ids=lambda page: page.name)
def test_the_commands_are_accepted(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for words in manual.commands(page.read_text(encoding="utf-8")):
        if arguments := manual.medcap_arguments(words):
            accept(*arguments)
        elif words[0] == "make":
            assert f"\n{words[1]}:" in (ROOT / "Makefile").read_text(encoding="utf-8")
        elif words[:2] == ["python", "scripts/paper_2017.py"]:
            script = runpy.run_path(str(ROOT / words[1]))
            accept("train", "experiment=det2", "init.model=DET1", *script["overrides_for"]("det2", words[3:]))
        elif found := re.match(r"python (?:-m (benchmarks\.\w+)|(scripts/\w+)\.py)", shlex.join(words)):
            module = importlib.import_module(found[1] or found[2].replace("/", "."))
            parse_options(module.Options, words[3 if found[1] else 2 :])


def accept(verb, *arguments):
    """Parse a command's options, or compose a training config. To resume or refit needs a run."""
    if verb != "train":
        parse_options(importlib.import_module(f"medcap.{verb}").Options, arguments)
    elif not (request := Request(arguments)).keys & {"resume", "refit"}:
        assert (request.grid().first if request.sweeps else request.single()[0])["model"]


# The names in the prose. Each word in backticks is looked up by its shape. One in capitals is the reader's own.

FOREIGN_NAMES = {"find_label_issues", "self_confidence", "filter_by", "install", "pixel_array"}
"""Of cleanlab, Hydra and pydicom."""
TEXT_SUFFIXES = {".py", ".yaml", ".html", ".js"}
ANSWER_SCORES = {name for scores in SCORES.values() for name in scores}


@functools.cache
def config_keys():
    """Every key that a file in conf/ sets, with each mapping above it."""
    keys = {"resume", *choices()}
    for path in (ROOT / "conf").rglob("*.yaml"):
        text = path.read_text(encoding="utf-8")
        at_top = path.parent.name == "conf" or text.startswith("# @package _global_")
        prefix = "" if at_top else f"{path.relative_to(ROOT / 'conf').parts[0]}."
        for key, _ in leaves(yaml.safe_load(text) or {}, prefix):
            keys |= {key.rsplit(".", depth)[0] for depth in range(key.count(".") + 1)}
    return keys


@functools.cache
def command_options(verb):
    """The type of each of a command's options, by its name."""
    return typing.get_type_hints(importlib.import_module(f"medcap.{verb}").Options)


@functools.cache
def python_keywords():
    functions = [
        Model.predict,
        *(getattr(module, name) for module in (api, scoring) for name in module.__all__),
    ]
    return {name for f in filter(inspect.isfunction, functions) for name in inspect.signature(f).parameters}


@functools.cache
def text_in(*folders):
    paths = [
        path for folder in folders for path in (ROOT / folder).rglob("*") if path.suffix in TEXT_SUFFIXES
    ]
    return "\n".join(path.read_text(encoding="utf-8") for path in paths if path.name != "test_docs.py")


@functools.cache
def words_of_the_code():
    return set(re.findall(r"\w+", text_in("medcap", "conf", "scripts", "benchmarks")))


@functools.cache
def file_names():
    """The code joins some names from parts, and the tests that read those files spell them out."""
    return set(re.findall(r"(?=\b(\w+\.\w+))", text_in("medcap", "scripts", "tests")))


def is_file_name(stem, suffix):
    """Whether medcap reads or writes a file of this name."""
    if stem.isupper() or f"{stem}.{suffix}" in file_names():
        return True
    # A figure's name is in the code with no suffix, and a checkpoint's is `best_` and its phase.
    return suffix in ("svg", "pdf", "ckpt") and stem.removeprefix("best_") in words_of_the_code()


def is_score(name):
    of_columns = "|".join(kind.score_name for kind in COLUMN_KINDS.values())
    return (
        name in {*ANSWER_SCORES, MeanAuroc.name}
        or "." in name
        or re.fullmatch(rf"({of_columns})(_.+)?", name)
    )


def allows(hint, value):
    """Whether an option of this type takes the value. Only a switch and a list of choices can refuse one."""
    kind = typing.get_args(hint)[0] if type(None) in typing.get_args(hint) else hint
    if typing.get_origin(kind) is typing.Literal:
        return value in map(str, typing.get_args(kind))
    return kind is not bool or value.lower() in ("true", "false")


def is_setting(key, text, verb=None):
    """Whether `key=text` means something to this command or, with no verb, to any command or Python function."""
    values = [value for value in split_list(f"[{text.strip('[]')}]") if re.fullmatch(r"[a-z][\w.]*", value)]
    if key in ("select", "score", "scores"):
        return all(map(is_score, values))
    verbs = [verb] if verb else VERBS
    if key in choices():
        known = all(value in (*choices()[key], "null") for value in values)
        return known and (verb in (None, "train") or key in command_options(verb))
    for options in (command_options(name) for name in verbs if name != "train"):
        if key in options and all(allows(options[key], value) for value in values):
            return True
        if "." in key and key.split(".")[0] in options and key in config_keys():
            return True
    return ("train" in verbs and key in config_keys()) or (
        not verb and not values and key in python_keywords()
    )


def is_real(word, verb=None):
    """Whether one word from backticks names something that exists. A word of no known shape passes."""
    if word.startswith("hydra."):
        return True
    if found := re.fullmatch(r"([a-z][a-z_\d.]*)=(.*)", word):
        return found[1] in FOREIGN_NAMES or is_setting(*found.groups(), verb)
    if re.fullmatch(r"(medcap|conf|scripts|tests|examples|benchmarks|docs)/[\w./-]*|[a-z][\w/]*\.py", word):
        return (ROOT / word).exists() or (ROOT / "medcap" / word).exists()
    if found := re.fullmatch(r"benchmarks\.(\w+)", word):
        return (ROOT / f"benchmarks/{found[1]}.py").exists()
    if found := re.fullmatch(
        r"(?:[\w.]+/)*(?:\w+\.)*(\w+)\.(csv|json|ckpt|html|log|safetensors|yaml|svg|pdf)", word
    ):
        return is_file_name(*found.groups())
    if (found := re.fullmatch(r"(\w+)\.([a-z][a-z_\d.]*)", word)) and found[1] in config_keys():
        return word in config_keys() or (found[1] == "model" and hasattr(Model, found[2]))
    if re.fullmatch(r"[a-z][a-z\d]*(_[a-z][a-z\d]*)+|MEDCAP_\w+", word):
        stem = re.sub(r"(_gain|_baseline)?(_low|_high)?$", "", word)
        is_choice = any(word in names for names in choices().values())
        return bool(word in words_of_the_code() or word in FOREIGN_NAMES or is_choice or is_score(stem))
    return True


def unknown_names(text):
    """The names in a page's prose that do not exist, and the extras that it names anywhere and that do not."""
    tokens = MarkdownIt().enable("table").parse(text)
    spans = [part.content for token in tokens for part in token.children or () if part.type == "code_inline"]
    # What a page's own examples show is not medcap's to know, such as the reader's files and columns.
    examples = " ".join(token.content for token in tokens if token.type in ("fence", "code_block"))
    own = set(re.findall(r"[\w.]+", examples))
    makefile, unknown = (ROOT / "Makefile").read_text(encoding="utf-8"), []
    for span in spans:
        if re.match(r"python (scripts/|-m benchmarks)", span):
            span = re.sub(r"\S+=\S*", "", span)  # A script has options of its own.
        words = re.sub(r"^(python -m medcap\.|medcap )", "", span).split() or [""]
        verb = words[0] if words[0] in VERBS and len(words) > 1 else None
        if words[0] == "make" and len(words) > 1 and f"\n{words[1]}:" not in makefile:
            unknown.append(span)
        for word in (word.strip("\"'") for word in words):
            is_own = word.rpartition("/")[2] in own and word.split(".")[0] not in choices()
            if not is_own and not is_real(word, verb):
                unknown.append(word)
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    extras = re.findall(r"`(\w+)`\s+extra\b", text)
    extras += [name for names in re.findall(r"(?:\.|medcap)\[([\w,]+)\]", text) for name in names.split(",")]
    return unknown + [name for name in extras if name not in project["optional-dependencies"]]


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_every_name_in_the_prose_exists(page):
    assert unknown_names(page.read_text(encoding="utf-8")) == []


@pytest.mark.parametrize(
    ("sentence", "right", "wrong"),
    [
        ("Set `{}`.", "data.window", "data.windows"),
        ("Set `model=tagger {}`.", "optim.lr=1e-4", "optim.rate=1e-4"),
        ("Use `{}`.", "model=kernel", "model=kernels"),
        ("Use `{}`.", "logger=[wandb,tensorboard]", "logger=[wandb,mlflow]"),
        ("Add `{}`.", "per=patient", "per=person"),
        ("Add `{}`.", "cases=true", "cases=yes"),
        ("Add `{}`.", "drop_risk=", "no_risk="),
        ("Run `predict {}`.", "flags=FILE", "tables=FILE"),
        ("Run `medcap report {}`.", "score=auroc", "score=auc"),
        ("Add `{}`.", "select=mae_crp", "select=rmse_crp"),
        ("Read `{}`.", "claim_f1_gain", "claims_f1_gain"),
        ("Start with `{}`.", "best_concepts", "best_concept"),
        ("Set `{}`.", "MEDCAP_CACHE", "MEDCAP_CACHE_DIR"),
        ("Call `{}`.", "model.explain", "model.draw"),
        ("See `{}`.", "RUN/history.csv", "RUN/epochs.csv"),
        ("See `{}`.", "scripts/fuzz.py", "scripts/fuzzer.py"),
        ("Run `python -m {}`.", "benchmarks.serve", "benchmarks.server"),
        ("Run `{}`.", "make docs", "make manual"),
        ("It needs the `{}`\nextra.", "serve", "web"),
        ('```sh\npip install ".[dicom,{}]"\n```', "parquet", "arrow"),
        ("| a | b |\n|---|---|\n| `{}` | c |", "encoder.name", "encoder.title"),
    ],
)
def test_a_wrong_name_is_found(sentence, right, wrong):
    assert unknown_names(sentence.format(right)) == []
    assert unknown_names(sentence.format(wrong)) == [wrong]


def test_the_table_of_scores_has_every_score_and_no_other():
    cells = " ".join(re.findall(r"^\| (`[^|]+) \|", manual.read("scoring.md", "The scores"), re.M))
    assert set(re.findall(r"`(\w+)`", cells)) == ANSWER_SCORES
