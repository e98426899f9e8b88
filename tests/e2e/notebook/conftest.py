import numpy as np
import pandas as pd
import pytest
from PIL import Image

from medcap import api
from tests.quick import SMALL_DECODER

SPOTS = {"Effusion": np.s_[44:60, 4:20, 0], "Nodule": np.s_[4:20, 44:60, 1]}
"""Where each label is drawn, and in which colour."""
MODELS = {
    "kernel": (),
    "tagger": ("trainer.max_epochs=6", "data.batch_size=8"),
    "knn": (),
    "attn_lstm": ("trainer.max_epochs=1", "search.max_length=3", *SMALL_DECODER),
}


class Study:
    """60 pictures of 30 patients. Their ids have leading zeros, and each label is a bright square in a known place."""

    spots = SPOTS

    def __init__(self, folder):
        self.folder, self.images, self._runs = folder, folder / "images", {}
        self.images.mkdir()
        random, rows = np.random.default_rng(0), []
        for n in range(60):
            has = {"Effusion": n % 2, "Nodule": n // 2 % 2}
            pixels = random.integers(40, 80, (64, 64, 3), dtype=np.uint8)
            for label in filter(has.get, has):
                pixels[SPOTS[label]] = 255
            Image.fromarray(pixels).save(self.images / f"{n:04}.png")
            side = "left" if has["Effusion"] else "right"
            rows.append(
                {"image": f"{n:04}", "patient_id": str(n // 2), **has, "side": side, "age": 30 + n % 4}
            )
        self._rows = rows
        self.data = "data=table", f"data.images={self.images}", "data.label_columns=[Effusion,Nodule]"

    def frame(self):
        return pd.DataFrame(self._rows)

    def file(self, n):
        return self.images / f"{n:04}.png"

    def run(self, model):
        if model not in self._runs:
            columns = ("data.choice_columns=[side]", "data.number_columns=[age]") * (model != "attn_lstm")
            arguments = f"model={model}", "encoder=tiny", *MODELS[model], *self.data, *columns
            self._runs[model] = api.train(*arguments, f"out={self.folder / model}", labels=self.frame())
        return self._runs[model]


@pytest.fixture(scope="session")
def study(tmp_path_factory):
    return Study(tmp_path_factory.mktemp("study"))


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
