"""Reads the manual's pages and their commands."""

import re
import shlex
from pathlib import Path

import yaml

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
NAV = yaml.safe_load((ROOT / "mkdocs.yml").read_text(encoding="utf-8"))["nav"]
JOB_PAGES = next(section["Jobs"] for section in NAV if "Jobs" in section)


def read(page, section=None):
    text = (DOCS / page).read_text(encoding="utf-8")
    return re.search(rf"^## {section}\n(.*?)(?=^## |\Z)", text, re.S | re.M)[1] if section else text


def commands(text):
    """The words of each line in the shell blocks, less any variables that it sets."""
    blocks = re.findall(r"^```(?:sh|bash|shell|console)?\n(.*?)^```$|^```\w+\n.*?^```$", text, re.S | re.M)
    lines = "".join(blocks).replace("\\\n", "").splitlines()
    split = (shlex.split(re.sub(r"^([A-Z_]+=\S+ )*", "", line), comments=True) for line in lines)
    return [words for words in split if words]


def medcap_arguments(words):
    """What `medcap` is given by this command, from the verb on, or None if it runs something else."""
    if words[0] == "medcap":
        return words[1:]
    if words[:2] == ["sbatch", "examples/train.sbatch"]:
        return ["train", "trainer=ddp", *words[2:]]
    for place, word in enumerate(words[1:], 1):
        if words[place - 1] == "-m" and word.startswith("medcap."):
            return [word.removeprefix("medcap."), *words[place + 1 :]]
    return None
