"""An MkDocs hook that lists the commands' options from their help, and the config from `conf/`.

It replaces what lies between `<!-- commands -->` or `<!-- config -->` and `<!-- end -->` in a page.
"""

import html
import io
import re
import textwrap
from contextlib import redirect_stdout
from pathlib import Path

from medcap.__main__ import VERBS, main

CONF = Path(__file__).resolve().parents[1] / "conf"


def commands() -> str:
    return "\n\n".join(map(_command, VERBS))


def _command(verb: str) -> str:
    with redirect_stdout(io.StringIO()) as printed:
        main([verb, "--help"])
    usage, _, options = printed.getvalue().partition("Options, as key=value:\n")
    purpose, _, examples = usage.partition("\n\n")
    parts = [f"## {verb}", purpose, f"```text\n{textwrap.dedent(examples).strip()}\n```"]
    if rows := re.findall(r"^  (\w+(?:, \w+)*) +(.*)$", options, re.MULTILINE):
        cells = [f"| `{name}` | {_plain(meaning)} |" for name, meaning in rows]
        parts.append("\n".join(["| Option | Meaning |", "|---|---|", *cells]))
    return "\n\n".join(parts)


def _plain(text: str) -> str:
    """Help as a table's cell, in which only backticks are Markdown."""
    return re.sub(r"[|*\[\]]", r"\\\g<0>", html.escape(text, quote=False))


def config() -> str:
    parts = ["## Every run", _file(CONF / "config.yaml")]
    for folder in sorted({path.parent for path in CONF.glob("*/**/*.yaml")}):
        group = folder.relative_to(CONF).as_posix()
        parts.append(f"## {group}")
        for path in sorted(folder.glob("*.yaml")):
            parts += [f"### `{group}={path.stem}`", _file(path)]
    return "\n\n".join(parts)


def _file(path: Path) -> str:
    return f"```yaml\n{path.read_text(encoding='utf-8').strip()}\n```"


def on_page_markdown(markdown: str, **_: object) -> str:
    lists = {"commands": commands, "config": config}
    slot = rf"<!-- ({'|'.join(lists)}) -->.*?<!-- end -->"
    return re.sub(slot, lambda found: lists[found[1]](), markdown, flags=re.DOTALL)
