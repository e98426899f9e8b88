"""The manual builds as a site, its links lead somewhere, and its commands are ones that medcap accepts."""

import dataclasses
import html
import importlib
import pkgutil
import re
import runpy
import shlex
import shutil
import subprocess
import sys

import pytest
from markdown.extensions.toc import slugify

from medcap import check
from medcap.__main__ import VERBS
from medcap.cli.options import option, parse_options
from medcap.jobs.request import Request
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
