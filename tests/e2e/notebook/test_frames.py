"""A DataFrame in place of a table's file."""

import shutil
import signal
import stat
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from medcap import MedcapError, api
from medcap.inference import PriorPredictor
from tests.quick import metrics, rows, same, weights

KERNEL = "model=kernel", "encoder=tiny"
GAPS = [3, 10, 17]


def outcome(run):
    files = sorted([*run.path.glob("truth/*"), *run.path.glob("predictions/*")])
    return run.config["provenance"]["data_fingerprint"], run.metrics, [file.read_bytes() for file in files]


@pytest.fixture(scope="module")
def typed(study, tmp_path_factory):
    """The run on a CSV as a person would type it, in which three cells are not known."""
    folder = tmp_path_factory.mktemp("typed")
    lines = (f"{n:04},{n // 2},{'NA' if n in GAPS else n % 2},{n // 2 % 2}\n" for n in range(60))
    (folder / "labels.csv").write_text(
        "image,patient_id,Effusion,Nodule\n" + "".join(lines), encoding="utf-8"
    )
    return outcome(api.train(*KERNEL, *study.data, f"data.labels={folder}/labels.csv", f"out={folder}/run"))


FORMS = {
    "floats": lambda frame: frame.astype({"patient_id": float, "Nodule": "float32"}),
    "named index": lambda frame: frame.set_index("image"),
    "unnamed index": lambda frame: frame.set_index("image").rename_axis(None),
    "two levels": lambda frame: frame.set_index(["patient_id", "image"]),
    "index and column": lambda frame: frame.set_index("image", drop=False),
    "numbers left by a filter": lambda frame: frame.set_axis(range(59, -1, -1)),
    "zeros lost": lambda frame: frame.astype({"image": int}),
    "float ids": lambda frame: frame.astype({"image": float}),
    "nullable": lambda frame: frame.astype({"Effusion": "Int64", "image": "string"}),
    "booleans": lambda frame: frame.astype({"Effusion": "boolean", "Nodule": bool}),
    "None": lambda frame: frame.assign(Effusion=frame.Effusion.astype(object).replace({np.nan: None})),
    "categories": lambda frame: frame.astype("category"),
    "paths": lambda frame: frame.assign(image=[Path(f"{name}.png") for name in frame.image]),
    "an empty row": lambda frame: frame.reindex(range(61)),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_frame_trains_as_its_clean_csv_does(study, typed, form):
    frame = study.frame().drop(columns=["side", "age"])
    frame["Effusion"] = frame.Effusion.mask(frame.index.isin(GAPS))
    before = (frame := FORMS[form](frame)).copy()
    assert outcome(api.train(*KERNEL, *study.data, labels=frame)) == typed
    pd.testing.assert_frame_equal(frame, before)


def test_missing_values_make_no_label_no_patient_and_no_caption(study):
    frame = study.frame()[["image", "Effusion", "Nodule"]].assign(weight=np.nan, caption=None)
    frame["patient_id"] = [None] * 2 + [f"p{n // 2}" for n in range(58)]
    frame.to_csv("labels.csv", index=False)
    found = api.audit(*study.data[:2], "out=a", labels=frame).figures
    assert found == api.audit(*study.data[:2], "data.labels=labels.csv", "out=b").figures
    assert set(found["concepts"]) == {"Effusion", "Nodule"}


@pytest.mark.parametrize("kind", [list, tuple, set, np.array])
def test_a_cell_may_list_labels_and_a_missing_list_is_unknown(study, kind):
    sets = [["Fracture, rib", "Ödem"], ["a;b"], [], None]
    cells = [None if sets[n % 4] is None else kind(sets[n % 4]) for n in range(60)]
    frame = pd.DataFrame({"image": study.frame().image, "labels": pd.Series(cells, dtype=object)})
    found = api.audit(*study.data[:2], "data.val_share=0.01", "data.test_share=0", labels=frame).figures
    assert set(found["concepts"]) == {"Fracture, rib", "Ödem", "a;b"}
    assert sum(split["labelled"] for split in found["splits"].values()) == 45


def test_dates_and_bins_are_subgroups_as_they_are_printed(study, cli):
    frame = study.frame().assign(day=pd.to_datetime(["2020-03-01", "2020-04-01", None] * 20))
    frame["band"] = pd.cut(frame.age, [0, 31, 99])
    run = api.train(*KERNEL, *study.data, "data.test_share=0.4", labels=frame)
    cli("evaluate", f"run={run.path}", "by=[day,band]", "out=tested")
    values = {row["value"] for row in rows("tested/statistics/test_subgroups.csv")}
    assert values >= {"2020-03-01", "2020-04-01", "(0, 31]", "(31, 99]"} and not values & {"NA", "NaT"}


def test_a_moved_run_resumes_refits_and_evaluates_from_its_private_copy(study, cli, cache_home):
    arguments = "model=tagger", "encoder=tiny", *study.data
    whole = api.train(*arguments, "trainer.max_epochs=2", "out=whole", labels=study.frame())
    api.train(*arguments, "trainer.max_epochs=1", "out=first", labels=study.frame())
    Path("first").rename("moved")
    (copy,) = Path("moved").glob("dataframe-*.csv")
    assert not copy.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO) and not list(
        cache_home.rglob("dataframe*")
    )
    api.train("resume=moved", "trainer.max_epochs=2")
    assert same(weights("moved", "last"), weights(whole, "last"))
    Path("moved").rename("again")
    shutil.copy(whole.path / "checkpoints/best.ckpt", "alone.ckpt")
    for run in ("again", "alone.ckpt"):
        cli("evaluate", f"run={run}", "split=val", f"out={run}.val")
        assert metrics(f"{run}.val") == whole.metrics["val"]
    api.train("refit=again", "out=refit")
    shutil.rmtree("again")
    assert api.evaluate("refit")["images"] == 6
    shared = api.export(whole, "out=shared")
    assert not any(b"dataframe-" in file.read_bytes() for file in shared.iterdir())


def test_a_moved_sweep_begins_its_remaining_jobs_from_its_copy(study):
    sweep = api.train(
        "-m", *KERNEL, *study.data, "data.folds=2", "data.fold=0,1", "out=a", labels=study.frame()
    )
    expected = {run.path.name: run.metrics for run in sweep.runs}
    shutil.rmtree(sweep.path / sweep.jobs[1].folder)
    (sweep.path / ".jobs/1.json").unlink()
    sweep.path.rename("b")
    assert {run.path.name: run.metrics for run in api.train("resume=b").runs} == expected and len(
        expected
    ) == 2


def test_the_same_call_takes_up_a_sweep_that_was_stopped(study, monkeypatch):
    def call():
        return api.train("-m", "model=prior", *study.data, "seed=0,1", "out=sweep", labels=study.frame())

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(PriorPredictor, "fit", lambda *_: signal.raise_signal(signal.SIGINT))
        call()
    assert [job.status for job in call().jobs] == ["finished"] * 2


def test_another_sites_frame_is_scored_as_its_file_is(study):
    frame, data = study.frame(), study.data
    run = api.train(*KERNEL, *data, labels=frame[:40])
    frame[40:].to_csv("site.csv", index=False)
    scored = api.evaluate(run, "split=all", labels=frame[40:])
    assert scored == api.evaluate(run, "split=all", "data.labels=site.csv") and scored["images"] == 20


def test_reports_are_labelled_into_a_frame_that_trains(study, cache_home):
    texts = ["Small pleural effusion.", "No pleural effusion.\nPossible edema.", None, "Pulmonary edema."]
    reports = pd.DataFrame({"report": texts * 15}, index=study.frame().image)
    found = api.label("findings=[edema,pleural effusion]", reports=reports)
    expected = {"edema": [None, -1, None, 1], "pleural effusion": [1, 0, None, None]}
    assert found[:4].equals(pd.DataFrame(expected, reports.index[:4], dtype="Int64"))
    assert not list(Path().iterdir()) and not list(cache_home.glob("calls/*/*"))
    reports.to_csv("reports.csv")
    assert api.label("input=reports.csv", "findings=[edema,pleural effusion]", "out=labels.csv").equals(found)
    arguments = *KERNEL, *study.data[:2], "data.blank=absent", "data.uncertain=unknown"
    runs = api.train(*arguments, labels=found), api.train(*arguments, "data.labels=labels.csv")
    assert outcome(runs[0]) == outcome(runs[1])


@pytest.mark.parametrize(
    ("change", "arguments", "message"),
    [
        (lambda frame: "labels.csv", (), "must be a pandas DataFrame, not a str"),
        (lambda frame: frame[:0], (), "no rows"),
        (lambda frame: frame.set_axis(range(6), axis=1), (), "one name each"),
        (lambda frame: frame.assign(pixels=[np.eye(8)] * 60), (), "'pixels' holds a ndarray"),
        (lambda frame: frame.replace({"Nodule": {0: np.nan}}), (), 'Nodule is either .* "data.blank=absent"'),
        (lambda frame: frame, ("data.labels=labels.csv",), "given twice"),
        (lambda frame: frame, ("resume=run",), "Leave labels= out"),
        (
            lambda frame: frame.assign(side="two\nlines", Nodule=[0] * 9 + [7] + [1] * 50)[5:],
            (),
            "the DataFrame, row 9: ",
        ),
    ],
)
def test_a_frame_that_cannot_be_read_is_refused(study, change, arguments, message):
    with pytest.raises(MedcapError, match=message):
        api.train(*KERNEL, *study.data, *arguments, labels=change(study.frame()))


def test_an_id_that_a_float_has_rounded_is_not_joined_to_its_neighbour(study):
    ids = 2**24 + 2 * np.arange(20)
    Path("scans").mkdir()
    for n, name in enumerate(ids):
        shutil.copy(study.file(n), f"scans/{name}.png")
    frame = pd.DataFrame({"image": ids, "labels": ["a", "b"] * 10})
    assert api.audit("data=table", "data.images=scans", labels=frame.astype({"image": "float64"})).figures
    with pytest.raises(MedcapError, match="the DataFrame"):
        api.audit("data=table", "data.images=scans", labels=frame.astype({"image": "float32"}))
