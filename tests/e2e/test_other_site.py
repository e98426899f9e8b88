"""`evaluate` on another site's table: all of it is scored, and what differs from training is named."""

import json
import shutil

import numpy as np
import pytest
from PIL import Image

from medcap import api
from medcap.errors import MedcapError
from tests.quick import rows

HEADER = "id,labels,plane,patient,sex"


def write_site(folder, lines, seed):
    """A mass is bright above, and an axial image is bright below."""
    (folder / "images").mkdir(parents=True)
    noise = np.random.default_rng(seed)
    for line in lines[1:]:
        pixels = noise.integers(0, 30, (32, 32), dtype=np.uint8)
        pixels[:16] += np.uint8(200 * ("mass" in line.lower()))
        pixels[16:, ::2] += np.uint8(200 * ("axial" in line.lower()))
        Image.fromarray(pixels).save(folder / "images" / f"{line.partition(',')[0]}.png")
    (folder / "labels.csv").write_text("\n".join(lines), encoding="utf-8")
    return f"data.labels={folder / 'labels.csv'}", f"data.images={folder / 'images'}"


def line(n):
    return f"a{n},{'Lung mass' * (n % 2)},{('axial', 'coronal')[n // 2 % 2]},P{n // 4},{'FM'[n % 3 == 0]}"


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    splits = ["train"] * 24 + ["val"] * 8 + ["test"] * 8
    data = write_site(home, [f"{HEADER},split", *(f"{line(n)},{s}" for n, s in enumerate(splits))], 0)
    return api.train(
        "model=kernel",
        "encoder=tiny",
        "data=table",
        *data,
        "data.choice_columns=[plane]",
        f"out={home / 'run'}",
    )


@pytest.fixture
def site(run, tmp_path):
    """Twelve images, in other spellings. The last has a new label and value, and b0 is a training image."""
    lines = [f"b{n},{'LUNG_MASS' * (n % 2)},{('Axial', 'Coronal')[n // 2 % 2]},Q{n},F" for n in range(11)]
    data = write_site(tmp_path / "site", [HEADER, *lines, "b11,Hernia,oblique,p1,M"], 1)
    shutil.copy(run.path.parent / "images/a0.png", tmp_path / "site/images/b0.png")
    return data


@pytest.mark.parametrize("source", [(), ("data=table",)])
def test_every_record_is_scored_and_the_mismatches_are_named(cli, run, site, tmp_path, source):
    before = (run.path / "metrics.json").read_bytes()
    shown = cli("evaluate", f"run={run.path}", "split=all", *source, *site, f"out={tmp_path / 'out'}")
    found = json.loads((tmp_path / "out/metrics.json").read_text(encoding="utf-8"))["all"]
    whole = found["with_seen"]
    assert (found["images"], found["f1"], whole["images"]) == (10, 1, 12)
    assert (whole["f1"], whole["accuracy_plane"]) == pytest.approx((11 / 12, 11 / 12), abs=1e-4)
    named = [tuple(row.values()) for row in rows(tmp_path / "out/mismatches.csv")]
    assert named == [
        ("unknown_labels", "Hernia", "1"),
        ("unknown_values", "plane=oblique", "1"),
        ("shared_patients", "p1", "1"),
        ("shared_images", "b0", "1"),
    ]
    assert all(found[kind] == 1 for kind, *_ in named) and all(name in shown.err for _, name, _ in named[:2])
    assert (run.path / "metrics.json").read_bytes() == before


def test_a_finding_with_no_column_is_left_out_of_the_scores(cli, run, tmp_path):
    data = write_site(tmp_path, ["id,Hernia,plane", "mass,1,axial", "other,0,axial"], 2)
    shown = cli("evaluate", f"run={run.path}", "split=all", *data, f"out={tmp_path / 'out'}")
    assert "has no column for Lung mass" in shown.err
    assert [row["CUIs"] for row in rows(tmp_path / "out/predictions/all.csv")] == ["Lung mass", ""]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["split=all", "data.fold=1"], "leave data.fold out"),
        (["by=[sx]"], "Did you mean 'sex'"),
        (["split=val", "sensitivity=0.9"], "cannot be scored there"),
        (["sensitivity=90"], "sensitivity"),
    ],
)
def test_what_cannot_work_is_refused(run, tmp_path, arguments, message):
    with pytest.raises(MedcapError, match=message):
        api.evaluate(run, *arguments, f"out={tmp_path / 'out'}")
    assert not (tmp_path / "out").exists()


def test_a_table_that_lacks_the_runs_columns_says_whose_they_are(run, tmp_path):
    data = write_site(tmp_path, ["id,labels", "x,Lung mass"], 2)
    with pytest.raises(MedcapError, match=r"(?s)no column 'plane'.*run's own data\.choice_columns"):
        api.evaluate(run, "split=all", *data)
    assert api.evaluate(run, "split=all", *data, "data.choice_columns=null")["f1"] == 1


def test_a_file_for_each_split_goes_through_training_and_evaluation(cli, run, tmp_path):
    parts = {"first, 2024 (é).csv": range(24), "second.csv": range(24, 32), "third.csv": range(32, 37)}
    for name, numbers in parts.items():
        (tmp_path / name).write_text("\n".join([HEADER, *map(line, numbers)]), encoding="utf-8")
    labels = f"data.labels=[{','.join(str(tmp_path / name) for name in parts)}]"
    images, out = f"data.images={run.path.parent / 'images'}", tmp_path / "run"
    cli("train", "model=kernel", "encoder=tiny", "data=table", labels, images, f"out={out}")
    cli("evaluate", f"run={out}")
    for path, numbers in ((out, range(24, 32)), (out / "evaluations/test", range(32, 37))):
        (predictions,) = (path / "predictions").iterdir()
        assert [row["ID"] for row in rows(predictions)] == [f"a{n}" for n in numbers]
