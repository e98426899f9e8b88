"""Every published layout trains, evaluates and predicts through the real commands."""

import csv
import json

import pytest

from tests.data.layouts import LAYOUTS, image_bytes, put, roco

QUICK = ("model=attn_lstm", "encoder=tiny", "decoder=attention_small", "trainer.max_epochs=1")


def table(path):
    with path.open(encoding="utf-8", newline="") as stream:
        return list(csv.reader(stream))[1:]


@pytest.mark.parametrize("name", LAYOUTS)
def test_a_layout_trains_and_predicts(name, tmp_path, cli):
    root, run, scored = tmp_path / "données [v1], a=b", tmp_path / "run", tmp_path / "scored"
    layout = LAYOUTS[name](root)
    task = "captions" if next(iter(layout.splits.values()))[0].concepts is None else "concepts"
    cli("train", *QUICK, f"task={task}", f"data={layout.data}", f"data.root={root}", f"out={run}")
    validated = {row[0] for row in table(run / "predictions/val.csv")}
    assert validated and validated <= {row.id for row in layout.splits.get("val") or layout.splits["any"]}

    cli("evaluate", f"run={run}", "split=test", f"out={scored}")
    tested = dict(table(scored / "predictions/test.csv"))
    if "test" in layout.splits:
        assert tested.keys() == {row.id for row in layout.splits["test"]}
    else:
        assert len(tested) == 3 and not tested.keys() & validated

    # A Parquet shard is no input to predict, so each run is given a picture that it has not met.
    picture = put(tmp_path / "new [1]" / "scan.1.jpg", image_bytes(99))
    cli("predict", f"run={run}", f"input={picture.parent}", f"out={tmp_path / 'new.csv'}")
    assert [row[0] for row in table(tmp_path / "new.csv")] == ["scan.1"]


def test_bad_images_are_listed_together_or_skipped_with_a_record(tmp_path, cli):
    roco(tmp_path / "roco")
    train, val = (tmp_path / f"roco/data/{split}/radiology/images" for split in ("train", "validation"))
    put(train / "ROCO_00001.jpg", (train / "ROCO_00001.jpg").read_bytes()[:-12])
    put(train / "ROCO_00002.jpg", b"")
    put(train / "ROCO_00003.jpg", b"<!DOCTYPE html><html>Not found</html>")
    (val / "ROCO_00012.jpg").rename(val / "stray.jpg")
    bad = ["ROCO_00001", "ROCO_00002", "ROCO_00003", "ROCO_00012"]
    command = ("train", *QUICK, "data=roco", f"data.root={tmp_path / 'roco'}")

    error = cli(*command, f"out={tmp_path / 'refused'}", code=2).err.partition("error:")[2]
    assert all(name in error for name in [*bad, "data.skip_bad=true"])

    assert "stray.jpg" in cli(*command, "data.skip_bad=true", f"out={tmp_path / 'run'}").err
    assert sorted(row[0] for row in table(tmp_path / "run/skipped.csv")) == bad
    # Of the two validation images left, one has no concept, which ROCO's F1 leaves out.
    assert json.loads((tmp_path / "run/metrics.json").read_bytes())["val"]["images"] == 1
