import shutil
import threading
from types import SimpleNamespace

import pytest
from PIL import Image

from medcap import api
from medcap.inference.model import Model
from tests.analysis.browser import chromium
from tests.data.scans import body, write_slice
from tests.quick import QUICK, rows
from tests.serving.browsing import visit
from tests.serving.rig import (
    HOSTILE,
    as_public,
    command,
    identity,
    manual_commands,
    served,
    voxels,
    write_study,
)

__all__ = ["chromium", "visit"]


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    """RUN is a tagger of studies, OTHER a captioner of single files, and `near` finds similar cases."""
    folder = tmp_path_factory.mktemp("serving")
    table = ["id,labels,size,age,split"]
    for case in range(24):
        write_study(folder / "export", case)
        labels = f"{['C0000001', HOSTILE][case % 2]};C0000003"
        split = "val" if case >= 18 else "train"
        table.append(f"1.2.826.99.{case},{labels},{'SML'[case % 3]},{20 + 30 * (case % 2)},{split}")
    (folder / "labels.csv").write_text("\n".join(table), encoding="utf-8")
    (folder / "names.csv").write_text("CUI,Name\nC0000001,Cyst\nC0000003,Chest", encoding="utf-8")
    data = ["data=table", f"data.labels={folder}/labels.csv", f"data.images={folder}/export"]
    data += ["data.label_columns=labels", "data.choice_columns=[size]", f"data.names={folder}/names.csv"]
    data += ["data.number_columns=[age]", "data.slices=3", "data.window=lung", "encoder=tiny"]
    api.train("model=tagger", *data, "trainer.max_epochs=8", "optim.lr=0.03", f"out={folder}/RUN")
    api.train("model=attn_lstm", "task=captions", *QUICK, "optim.lr=0.03", f"out={folder}/OTHER")

    (folder / "pictures").mkdir()
    table = ["id,labels"]
    for case in range(20):
        Image.fromarray(((voxels(case)[..., 0] + 1000) // 5).astype("u1")).save(
            folder / f"pictures/TRAINEE{case}.png"
        )
        table.append(f"TRAINEE{case},{'AB'[case % 2]};{'SML'[case % 3]}")
    (folder / "pictures.csv").write_text("\n".join(table), encoding="utf-8")
    data = ["data=table", f"data.labels={folder}/pictures.csv", f"data.images={folder}/pictures"]
    api.train("model=knn", "model.k=5", "encoder=tiny", *data, f"out={folder}/near")

    Image.fromarray(body(1, (40, 60, 3)).astype("u1")).save(folder / "picture.png")
    write_slice(folder / "scan.dcm", voxels(41)[..., 0], **identity(41))
    (folder / "damaged.dcm").write_bytes((folder / "scan.dcm").read_bytes()[:-100])
    for case in (30, 31):
        write_study(folder / "new", case)
    shutil.make_archive(folder / "studies", "zip", folder / "new")
    return folder


@pytest.fixture(scope="session")
def server(folder, tmp_path_factory):
    with command(manual_commands("Start it")[0], folder, tmp_path_factory.mktemp("server")) as running:
        yield running


@pytest.fixture(scope="session")
def near(folder):
    return {"near": as_public(served(folder / "near"))}


@pytest.fixture
def predicted(cli, folder, tmp_path):
    """The rows that the predict command writes."""

    def run(name, source, *options):
        out = tmp_path / f"{len(list(tmp_path.iterdir()))}.csv"
        cli("predict", f"run={folder / name}", f"input={folder / source}", f"out={out}", *options)
        return rows(out)

    return run


@pytest.fixture
def gate(monkeypatch):
    """Holds every model of this process at work until `gate.open` is set, and counts the records."""
    gate, stream = SimpleNamespace(open=threading.Event(), records=0), Model.stream

    def held(*arguments, **options):
        gate.records += 1
        assert gate.open.wait(30)
        return stream(*arguments, **options)

    monkeypatch.setattr(Model, "stream", held)
    return gate
