"""The example notebook in a real kernel, how results show there, and what a call leaves behind."""

import logging
import os
import signal
import subprocess
import sys
from html.parser import HTMLParser
from pathlib import Path

import nbformat
import numpy as np
import pandas as pd
import pytest
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from nbclient import NotebookClient

from medcap import MedcapError, api
from tests.manual import ROOT
from tests.quick import metrics

EXAMPLE = ROOT / "examples/cross_validation.ipynb"
MARKUP = "<img src=x onerror=a()>&"
FURTHER = """
run = api.train("model=tagger", "encoder=tiny", "trainer.max_epochs=1", *data, labels=labels, show=True)
display(run, api.predict(run, "input=covid_cxr/images"), api.audit(*data, labels=labels), api.report(run))
run.model.explain("covid_cxr/images/0001.png", "intensive care")
"""


class Parsed(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts = {}, []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags[tag] = dict(attributes)

    def handle_data(self, text):
        self.texts.append(text)


def test_the_example_is_short_and_holds_no_output():
    code = [cell for cell in nbformat.read(EXAMPLE, 4).cells if cell.cell_type == "code"]
    assert sum(len(cell.source.splitlines()) for cell in code) < 20 and not any(cell.outputs for cell in code)


def test_the_example_runs_in_a_kernel(study, monkeypatch):
    """Patient 0 alone has the wrong label, so both their images must be the most doubtful."""
    Path("covid_cxr").mkdir()
    Path("covid_cxr/images").symlink_to(study.images)
    n = np.arange(60)
    table = {
        "patient_id": [f"{patient:08x}" for patient in n // 2],
        "image_id": study.frame().image,
        "sex": np.where(n < 28, "f", "m"),
        "age": None,
        "icu_admission_offset": np.where((n // 2 % 2 == 1) | (n < 2), -3.0, np.nan),
        "projection": "ap",
    }
    pd.DataFrame(table).to_csv("covid_cxr/data.csv", index=False)
    notebook = nbformat.read(EXAMPLE, 4)
    for cell in notebook.cells:
        cell.source = cell.source.replace('"model=kernel"', '"model=kernel", "encoder=tiny"')
    notebook.cells.append(nbformat.v4.new_code_cell(FURTHER))
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    NotebookClient(notebook, timeout=None).execute()

    shown = [
        [out.data for out in cell.outputs if "data" in out] for cell in notebook.cells if "outputs" in cell
    ]
    _, (sweep,), (result,), (roc,), (doubtful,), further = shown
    (folder,) = Path("outputs").glob("*sweep*/evaluations/test")
    scores, texts = metrics(folder, "test"), Parsed(result["text/html"]).texts
    assert (
        Parsed(sweep["text/html"]).texts.count("finished") == scores["folds"] == 5 and scores["images"] == 30
    )
    assert f"{scores['f1']:.3f} ({scores['f1_low']:.3f} to {scores['f1_high']:.3f})" in texts
    assert {"Patients", "sex: f *", "sex: m *"} <= set(texts)
    assert "intensive care: AUROC" in roc["image/svg+xml"]
    assert set(
        [text for text in Parsed(doubtful["text/html"]).texts if len(text) == 4 and text.isdigit()][:2]
    ) == {
        "0000",
        "0001",
    }
    assert all("text/html" in one for one in further[-5:-1]) and "image/png" in further[-1]


def test_results_show_users_text_as_text_and_give_their_files(study):
    frame = study.frame().rename(columns={"Effusion": MARKUP}).assign(site=["7", MARKUP] * 30)
    arguments = "model=kernel", "encoder=tiny", *study.data[:2], "data.test_share=0.4"
    frame = frame.drop(columns=["side", "age"])
    sweep = api.train("-m", *arguments, f"name='{MARKUP}',b", "out=sweep", labels=frame)
    run = api.Run(sweep.runs[0].path.rename(f"<b>{MARKUP}"))
    result = api.evaluate(run, "by=[site]")
    for shown in (sweep, run, result, api.predict(run, f"input={study.file(0)}")):
        page = Parsed(shown._repr_html_())
        assert MARKUP in "".join(page.texts) and "table" in page.tags and not page.tags.keys() & {"img", "b"}
    for written in (api.report(run), api.audit(*study.data[:2], labels=frame)):
        tags = Parsed(written._repr_html_()).tags
        assert tags["iframe"]["srcdoc"] == Path(written).read_text(encoding="utf-8") and "script" not in tags
        assert tags["iframe"]["sandbox"] == "allow-scripts"
    for name in ("scores", "labels", "subgroups"):
        stored = pd.read_csv(result.path / f"statistics/test_{name}.csv")
        numbers = stored.dropna(axis="columns", how="all").select_dtypes(["number", "bool"])
        pd.testing.assert_frame_equal(result.table(name)[numbers.columns], numbers, rtol=1e-12)
    assert set(result.table("subgroups").value) == {"7", MARKUP}
    assert Path(result.figure("calibration")) == result.path / "calibration.svg"
    with pytest.raises(MedcapError, match="no table 'doubtful'"):
        result.table("doubtful")


def test_each_call_can_be_repeated_and_leaves_nothing_behind(study, capfd):
    def process():
        loggers = logging.getLogger(), logging.getLogger("medcap")
        return (
            [(logger.level, list(logger.handlers), logger.disabled) for logger in loggers],
            [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)],
            (GlobalHydra.instance().is_initialized(), HydraConfig.instance().cfg),
            (list(sys.argv), sys.stdout, Path.cwd(), os.environ.get("HYDRA_FULL_ERROR")),
        )

    frame, data, run = study.frame(), study.data, study.run("kernel")
    calls = (
        lambda: (
            api.train("model=tagger", "encoder=tiny", "trainer.max_epochs=1", *data, labels=frame).metrics
        ),
        lambda: api.train("-m", "model=prior", *data, "seed=0,1", labels=frame).complete,
        lambda: api.evaluate(run),
        lambda: api.predict(run, f"input={study.file(0)}", "out=said.csv", "explain=true").to_dict(),
        lambda: api.report(run),
        lambda: api.report(run, study.run("knn"), "out=both.html"),
        lambda: api.audit(*data, labels=frame).figures,
        lambda: api.label("findings=[edema]", reports=frame[["image"]].assign(report="No edema.")).to_dict(),
    )
    before = process()
    for call in calls:
        assert call() == call() and process() == before
    for call in (api.predict, api.report, api.audit, api.label):
        with pytest.raises(MedcapError):
            call("help=true")
    assert process() == before and not capfd.readouterr().out


def test_importing_the_api_loads_neither_pandas_nor_torch():
    code = "import sys, medcap.train, medcap.predict; sys.exit(bool({'pandas', 'torch'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code], cwd=ROOT).returncode == 0
