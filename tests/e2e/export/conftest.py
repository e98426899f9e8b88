import json
from contextlib import chdir
from functools import cache

import pytest

from medcap import api
from medcap.__main__ import main
from tests.e2e.export.clinic import DATA, OWNER, TINY, write_clinic

STEPS = ("trainer.max_epochs=1", "data.batch_size=8")
LSTM = (*TINY, *STEPS, "decoder.embedding_size=6", "decoder.hidden_size=6", "search.max_length=4")
VLM = ("decoder.name=vlm_base", "search.max_length=4")
PLANE = "data.choice_columns=plane"
OUTSIDE = "tests.e2e.export.clinic"
RECIPES = {
    "attn_lstm": ("model=attn_lstm", *LSTM),
    "nic": ("model=nic", "task=captions", *LSTM),
    "tagger": ("model=tagger", *TINY, *STEPS, PLANE, "schedule=end_to_end", "false_alarms=0.5"),
    "kernel": ("model=kernel", *TINY, PLANE, "false_alarms=0.5"),
    "knn": ("model=knn", *TINY, PLANE, "model.k=3", "model.risk=0.3"),
    "knn_captions": ("model=knn", "task=captions", *TINY, "model.k=3"),
    "prior_captions": ("model=prior", "task=captions", "select=cider"),
    "best_captions": ("experiment=best_captions", *TINY),
    "safe_captions": ("experiment=safe_captions", *TINY, "model.risk=0.5", "model.min_count=2"),
    "pretrained_lm": (
        "model=pretrained_lm",
        "decoder.name=models/language",
        *TINY,
        *STEPS,
        "search.max_length=4",
    ),
    "concept_guided": ("model=concept_guided", "model.captions_run=nic", "model.concepts_run=kernel"),
    "hf_folder": ("model=kernel", "encoder=hf", "encoder.name={folder}/models/vision"),
    "open_clip": (
        "model=kernel",
        "encoder=open_clip",
        "encoder.name=models/clip",
        "encoder.pretrained=false",
    ),
    "timm": ("model=kernel", "encoder=timm", "encoder.name=test_resnet", "encoder.pretrained=false"),
    "vlm": ("model=vlm", *VLM, *STEPS, "decoder.rank=2", "optim.lr=0.01", "keep=last"),
    "vlm_retrieval": ("experiment=vlm_retrieval", *VLM, "model.concepts=2"),
    "outside": ("model=kernel", *TINY, f"model._target_={OUTSIDE}.OwnModel"),
}


@pytest.fixture(scope="session")
def clinic(tmp_path_factory):
    transformers = pytest.importorskip("transformers")
    pytest.importorskip("open_clip")
    from tests.language_models import save_language_model
    from tests.vision_language_models import save_vlm

    folder = write_clinic(tmp_path_factory.mktemp("private") / OWNER)
    save_language_model(folder / "models/language")
    save_vlm(folder / "vlm_base")
    sizes = {
        "hidden_size": 8,
        "num_hidden_layers": 1,
        "num_attention_heads": 2,
        "image_size": 16,
        "patch_size": 8,
    }
    transformers.Dinov2Model(transformers.Dinov2Config(**sizes)).save_pretrained(folder / "models/vision")
    (folder / "models/vision/preprocessor_config.json").write_text(
        '{"image_mean": [0.5, 0.5, 0.5], "image_std": [0.2, 0.2, 0.2], "size": 16}', encoding="utf-8"
    )
    tower = {"image_size": 16, "patch_size": 8, "width": 8, "head_width": 8, "layers": 1}
    (folder / "models/clip").mkdir()
    (folder / "models/clip/open_clip_config.json").write_text(
        json.dumps({"model_cfg": {"embed_dim": 4, "vision_cfg": tower}}), encoding="utf-8"
    )
    return folder


@pytest.fixture(scope="session")
def trained(clinic):
    """The run of one of `RECIPES`, or an `ensemble`, trained when it is first asked for."""

    @cache
    def train(name):
        members = {"ensemble": ("kernel", "knn", "tagger"), "concept_guided": ("nic", "kernel")}
        runs = [train(member).name for member in members.get(name, ())]
        with chdir(clinic):
            if name == "ensemble":
                assert main(["ensemble", f"runs=[{','.join(runs)}]", f"out={name}"]) == 0
            else:
                api.train(*(word.format(folder=clinic) for word in RECIPES[name]), *DATA, f"out={name}")
        return clinic / name

    return train


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
