"""Every kind of model predicts from its export as from its run, and the export names nothing private."""

import json
import os
import re
import shutil
import subprocess
import sys
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
from PIL import Image

import medcap
from medcap import api
from medcap.inference.memory import shuffle_cases
from tests.e2e.export.clinic import CAPTIONS, IDS, OWNER, PATIENTS, TINY, found_in, secrets
from tests.e2e.export.conftest import RECIPES
from tests.e2e.hospitals import HEADER, cases, write_export
from tests.quick import rows

ROOT = Path(__file__).parents[3]
RELEASED = ROOT / "tests/e2e/released"
OLD = sorted(path.parent.name for path in RELEASED.glob("format1/*/config.yaml"))
NEW = [*RECIPES, "ensemble"]
QUOTING = {"knn_captions", "prior_captions", "best_captions", "vlm_retrieval", "old_phrases"}
UNCOUNTED = {"old_captions", "old_transformer", "old_pretrained_lm", "old_concept_guided"}
"""Their releases did not count words by patient."""
COLLEAGUE = """
import json, sys
def refuse(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo"):
        sys.exit(f"The network was used: {arguments}")
sys.addaudithook(refuse)
from tests.e2e.export.test_every_model import answers
json.dump({name: answers(name, f"exports/{name}") for name in sys.argv[1:]}, open("answers.json", "w"))
"""


def answers(name, run):
    """All of each prediction, to the last digit, but for its neighbours' ids."""
    model = medcap.load(run, trust=name == "outside")
    if name.startswith("old_") and not model.about.is_export:
        shuffle_cases(model.predictor)  # As its export does, which changes the order of a sum.
    inputs, per = (["dicom"], "study") if name == "study" else (sorted(Path("images").iterdir()), None)
    with np.printoptions(threshold=sys.maxsize, floatmode="unique"):
        return [
            repr(asdict(found) | {"neighbours": [near[1:] for near in found.neighbours]})
            for found in model.predict(inputs, explain=True, per=per)
        ]


@pytest.fixture(scope="session")
def handed_over(clinic, trained, tmp_path_factory):
    """The colleague's folder, what the runs answer, and what the exports answer once the runs are out of reach."""
    home = tmp_path_factory.mktemp("colleague")
    old = shutil.copytree(RELEASED / "format1", clinic / "old")
    write_export(clinic / "pacs", studies := cases(7, 12), 3)
    lines = (",".join(str(cell or "") for cell in row) for row in [HEADER, *(case.row for case in studies)])
    (clinic / "studies.csv").write_text("\n".join(lines), encoding="utf-8")
    table = ("data=table", f"data.labels={clinic}/studies.csv", f"data.images={clinic}/pacs")
    view = ("data.choice_columns=[Body part]", "data.window=lung", "data.slices=2", "data.val_share=0.3")
    runs = {"study": api.train("model=kernel", *TINY, *table, *view, f"out={clinic}/study").path}
    runs |= {name: trained(name) for name in NEW} | {f"old_{name}": old / name for name in OLD}
    write_export(home / "dicom", cases(8, 2), 5)
    (images := home / "images").mkdir()
    for path in (
        *(clinic / f"scans/{IDS[n]}.png" for n in (0, 24, 26, 28)),
        *sorted(old.glob("images/*"))[-2:],
    ):
        shutil.copy(path, images)
    Image.new("L", (32, 32)).save(images / "blank.png")
    stripes = np.indices((16, 16, 3)).sum(0) % 2 * 255
    Image.fromarray(stripes.astype(np.uint8)).save(images / "stripes.png")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(home)
        wanted = {name: answers(name, run) for name, run in runs.items()}
        for name, run in runs.items():
            api.export(
                run,
                f"out=exports/{name}",
                f"captions={name in QUOTING | UNCOUNTED}",
                "cases=true",
                f"trust={name == 'outside'}",
            )
    for name in ("vlm", "vlm_retrieval"):
        base = re.search(r"`(base-\w+)`", (home / "exports" / name / "README.md").read_text("utf-8"))[1]
        shutil.copytree(clinic / "vlm_base", home / "exports" / name / base)
    clean = {"HOME": str(home), "HF_HOME": str(home / "hub"), "PYTHONPATH": str(ROOT), "OMP_NUM_THREADS": "1"}
    hidden = clinic.rename(clinic.with_name("hidden"))
    try:
        command = [sys.executable, "-c", COLLEAGUE, *runs]
        done = subprocess.run(
            command, cwd=home, env=clean | {"PATH": os.defpath}, capture_output=True, text=True
        )
    finally:
        hidden.rename(clinic)
    assert done.returncode == 0, done.stderr
    private = secrets(clinic) | {"models/", "vlm_base", '"language_model"', "P7-0", "1.2.700000", "Accession"}
    return home, wanted, json.loads((home / "answers.json").read_bytes()), private


@pytest.mark.parametrize("name", ["study", *NEW, *(f"old_{name}" for name in OLD)])
def test_an_export_predicts_exactly_as_its_run_and_holds_nothing_private(handed_over, name):
    home, wanted, found, private = handed_over
    assert found[name] == wanted[name]
    folder = home / "exports" / name
    files = {path.name for path in folder.iterdir() if path.is_file()}
    assert files == {"README.md", "config.json", "model.safetensors"}
    assert found_in(folder, private) == set()
    config = (folder / "config.json").read_text(encoding="utf-8")
    assert not re.search(r'"(s0\d|70000\d|/\w+/.*)"', config)
    sentences = {text.lower().rstrip(".") for text in CAPTIONS}
    assert bool(found_in(folder, sentences)) == (name in QUOTING and name in NEW)


def test_the_compared_answers_have_flags_choices_maps_and_neighbours(handed_over):
    _, wanted, _, _ = handed_over
    for name in ("kernel", "tagger", "ensemble"):
        assert {"unlike the training images" in found for found in wanted[name]} == {True, False}
    assert "'plane': 'axial'" in wanted["ensemble"][0] and "'Body part': '" in wanted["study"][0]
    assert "array(" in wanted["attn_lstm"][0] and "showing" in wanted["vlm_retrieval"][1]
    assert "CT" in wanted["safe_captions"][0]


def test_the_search_finds_what_a_checkpoint_holds(clinic, trained):
    folder = trained("vlm_retrieval") / "checkpoints"
    found = found_in(folder, secrets(clinic))
    assert {OWNER, "labels.csv", "Wardperson", IDS[0]} <= found
    # Each image has two digests and each patient a salted one, with a salt for each split. Retrieval has 12 more.
    assert sum(bool(re.fullmatch(r"[0-9a-f]+", name)) for name in found) == 2 * 32 + 16 + 2 + 12


@pytest.mark.parametrize("form", ["utf-16", "utf-32", "escaped", torch.uint8, torch.int64, torch.float32])
def test_the_search_finds_an_id_in_other_forms(tmp_path, form):
    name = PATIENTS[0]
    if form == "escaped":
        (tmp_path / "a.json").write_text(
            '"' + "".join(f"\\u{ord(c):04x}" for c in name) + '"', encoding="utf-8"
        )
    elif isinstance(form, str):
        (tmp_path / "README.md").write_text(name.lower(), encoding=form)
    else:
        safetensors.torch.save_file(
            {"a": torch.tensor(list(name.encode()), dtype=form)}, tmp_path / "a.safetensors"
        )
    assert found_in(tmp_path, set(PATIENTS)) == {name}


def test_a_released_export_still_predicts(cli):
    """It is the export of format1/ensemble, and is never regenerated."""
    cli("predict", f"run={RELEASED}/export1", f"input={RELEASED}/format1/images", "out=found.csv")
    saved = rows(RELEASED / "format1/ensemble/predictions/val.csv")
    assert len({row["CUIs"] for row in saved}) > 1 and rows("found.csv")[-len(saved) :] == saved
