"""Predictions as a DataFrame, images from memory, and a picture for any label."""

from pathlib import Path

import nibabel
import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from torchvision.transforms.functional import pil_to_tensor, to_tensor

from medcap import MedcapError, api
from medcap.analysis.overlays import overlay
from tests.quick import DATA, QUICK, rows


@pytest.mark.parametrize("model", ["kernel", "tagger", "knn"])
def test_the_frame_holds_what_the_commands_files_do(study, cli, capfd, model):
    run = study.run(model)
    capfd.readouterr()
    found = api.predict(run, f"input={study.images}")
    assert not list(Path().iterdir()) and not capfd.readouterr().out
    assert set(found) == {"CUIs", "side", "age", "Effusion", "Nodule", "side: left", "side: right"}
    cli("predict", f"run={run.path}", f"input={study.images}", "out=said.csv", "confidences=rated.csv")
    said = pd.read_csv("said.csv", dtype={"ID": str}, index_col="ID", keep_default_na=False)
    pd.testing.assert_frame_equal(found[said.columns], said)
    for name, label, confidence, _ in map(dict.values, rows("rated.csv")):
        assert found.loc[name, label] == pytest.approx(float(confidence), abs=1e-6)
    assert found.notna().all(axis=None) and np.allclose(found["side: left"] + found["side: right"], 1)


def test_every_label_has_a_probability_beyond_the_hundred_likeliest(study, cli):
    random = np.random.default_rng(0)
    labels = [["CUIs", *(f"L{n}" for n in random.choice(120, 30, replace=False))] for _ in range(60)]
    frame, tables = study.frame()[["image", "patient_id"]].assign(labels=labels), []
    for name, penalty in (("a", 0.5), ("b", 8)):
        arguments = "model=kernel", "encoder=tiny", f"model.penalty={penalty}", *study.data[:2]
        run = api.train(*arguments, f"out={name}", labels=frame)
        tables.append(api.predict(run, f"input={study.file(0)}").iloc[0].drop("CUIs").astype(float))
    (likeliest,) = run.model.predict(study.file(0))
    rated = tables[1].rename({"CUIs (probability)": "CUIs"})
    assert len(likeliest.confidences) < len(rated) == 121 and rated.min() > 0
    assert rated.drop(list(likeliest.confidences)).max() <= min(likeliest.confidences.values())
    cli("ensemble", "runs=[a,b]", "out=both")
    both = api.predict("both", f"input={study.file(0)}").iloc[0].drop("CUIs")
    assert len(both) == 121 and both.min() > 0


def test_a_model_that_writes_labels_rates_only_those_that_it_gives(study):
    run = study.run("attn_lstm")
    found = api.predict(run, f"input={study.images}")
    for label in ("Effusion", "Nodule"):
        assert list(found[label].notna()) == list(found.CUIs.str.contains(label))


def test_flags_are_a_column_and_a_skipped_image_has_no_row(study):
    Path("new").mkdir()
    Image.new("L", (64, 64)).save("new/blank.png")
    Path("new/broken.png").write_bytes(b"no image")
    found = api.predict(study.run("kernel"), "input=new", "skip_bad=true", flags=True)
    assert list(found.index) == ["blank"] and "blank picture" in found.Flags["blank"]


def answer(model, image):
    (found,) = model.predict(image)
    return found.confidences


COLOUR_FORMS = {
    "PIL": lambda picture: picture,
    "HWC": np.asarray,
    "CHW": lambda picture: np.asarray(picture).transpose(2, 0, 1),
    "tensor": pil_to_tensor,
    "float tensor": lambda picture: to_tensor(picture).requires_grad_(),
    "half": lambda picture: to_tensor(picture).half(),
    "batch of one": lambda picture: to_tensor(picture)[None],
    "float to 1": lambda picture: np.asarray(picture) / 255,
    "float to 255": lambda picture: np.asarray(picture, dtype=np.float32),
    "int64": lambda picture: np.asarray(picture, dtype=np.int64),
    "RGBA": lambda picture: np.asarray(picture.convert("RGBA")),
    "RGBA tensor": lambda picture: to_tensor(picture.convert("RGBA")),
}


@pytest.mark.parametrize("mode", ["RGB", "L"])
@pytest.mark.parametrize("form", COLOUR_FORMS)
def test_a_picture_in_memory_gets_its_files_answer(study, form, mode):
    picture = Image.open(study.file(1)).crop((0, 8, 64, 56)).convert(mode)
    picture.save("picture.png")
    given = np.asarray(picture)[None] if (form, mode) == ("CHW", "L") else COLOUR_FORMS[form](picture)
    assert answer(study.run("kernel").model, given) == answer(study.run("kernel").model, "picture.png")


def test_deep_and_binary_arrays_get_their_files_answers(study):
    model, grey = study.run("kernel").model, np.asarray(Image.open(study.file(1)))[..., 0]
    for values in (grey.astype(np.uint16) * 13, grey.astype(np.uint16), grey * np.float32(7.3), grey > 100):
        Image.fromarray(values).save("picture.tif")
        assert answer(model, values) == answer(model, torch.tensor(values)) == answer(model, "picture.tif")


def test_four_axes_are_a_batch_and_an_array_of_paths_is_a_list(study):
    model, files = study.run("kernel").model, [study.file(n) for n in range(3)]
    batch, expected = np.stack([Image.open(file) for file in files]), model.predict(files)
    for given in (
        batch,
        list(batch),
        torch.tensor(batch).permute(0, 3, 1, 2),
        np.array(list(map(str, files))),
    ):
        assert [one.confidences for one in model.predict(given)] == [one.confidences for one in expected]
    assert [one.id for one in model.predict(batch)] == ["0", "1", "2"]


@pytest.mark.parametrize(
    ("array", "message"),
    [
        *(
            (np.zeros(shape, np.uint8), "is not one image")
            for shape in [(9, 32, 32), (4, 32, 32), (32, 32, 2)]
        ),
        *((np.zeros(shape), "is not one image") for shape in [(3, 32, 3), (32,), (0, 0), (1, 1, 9, 32, 32)]),
        (np.zeros((32, 32, 4), np.int16), "Give a volume as its DICOM or NIfTI file"),
        (torch.linspace(-2, 2, 3072).view(3, 32, 32), "normalised"),
        (np.full((32, 32), -1000, np.int16), "Hounsfield"),
        (np.full((32, 32), 1.02), "its white is unknown"),
        (np.full((32, 32), np.nan), "NaN"),
        (7, "Give paths, PIL images, arrays or tensors"),
    ],
)
def test_an_array_that_could_be_misread_is_refused(study, array, message):
    with pytest.raises(MedcapError, match=message):
        study.run("kernel").model.predict(array)


def hottest(drawn, plain):
    """The row and column of the pixels that a map has coloured most yellow."""
    change = np.asarray(drawn, dtype=float) - 0.38 * np.asarray(plain.convert("RGB"))
    is_drawn = (np.asarray(drawn) != np.asarray(plain.convert("RGB"))).any(2)
    heat = np.where(is_drawn, change[..., 1] - change[..., 2], -np.inf)
    return np.unravel_index(heat.argmax(), heat.shape)


@pytest.mark.parametrize("model", ["kernel", "tagger"])
@pytest.mark.parametrize(
    ("label", "spot"), [("Effusion", "Effusion"), ("nodule", "Nodule"), ("left", "Effusion")]
)
def test_a_map_lies_on_its_own_labels_spot(study, model, label, spot):
    picture = Image.open(study.file(3))
    row, column = hottest(study.run(model).model.explain(np.asarray(picture), label), picture)
    down, across, _ = study.spots[spot]
    assert down.start - 4 <= row < down.stop + 4 and across.start - 4 <= column < across.stop + 4


@pytest.mark.parametrize(("model", "level"), [("kernel", 130), ("tagger", 105)])
def test_a_label_that_is_not_predicted_is_drawn_where_it_is_faintly_seen(study, model, level):
    pixels, model = np.array(Image.open(study.file(1))), study.run(model).model
    pixels[study.spots["Nodule"]] = level
    assert "Nodule" not in model.predict(pixels)[0].concepts
    row, column = hottest(model.explain(pixels, "Nodule"), Image.fromarray(pixels))
    assert row < 24 and column >= 40
    assert model.explain(pixels, "age").size == model.explain(pixels, "side: right").size == (64, 64)


def test_the_taggers_picture_is_that_of_its_evidence(study):
    model = study.run("tagger").model
    (found,) = model.predict(study.file(3), explain=True)
    assert len(found.evidence) == 4
    for one in found.evidence:
        assert model.explain(
            study.file(3), one.token.replace(f"age: {found.values['age']}", "age")
        ) == overlay(study.file(3), one)


def test_attention_explains_any_concept_and_the_words_of_a_caption(study):
    image, model = study.file(3), api.train(*QUICK, "search.max_length=3").model
    (found,) = model.predict(image, explain=True)
    unsaid = next(label for label in model.about.labels if label not in found.concepts)
    assert model.explain(image, found.names[found.concepts[-1]]) == overlay(image, found.evidence[-1])
    assert model.explain(image, unsaid) != Image.open(image)
    model = api.train(*QUICK, "task=captions", "search.max_length=4").model
    word = model.predict(image, explain=True)[0].evidence[0]
    assert model.explain(image, word.token) == overlay(image, word)
    with pytest.raises(MedcapError, match="does not say 'zebra'"):
        model.explain(image, "zebra")


def test_what_cannot_be_drawn_is_refused(study):
    model, image = study.run("kernel").model, study.file(0)
    with pytest.raises(MedcapError, match="Did you mean 'Effusion'"):
        model.explain(image, "Efusion")
    with pytest.raises(MedcapError, match="one at a time"):
        model.explain(np.zeros((2, 3, 32, 32)), "Effusion")
    for model in (study.run("knn").model, api.train(*DATA, "model=prior").model):
        with pytest.raises(MedcapError, match=r"draws no maps\. Use a run of model=tagger"):
            model.explain(image, model.about.labels[0])


@pytest.mark.parametrize("pooling", ["learnt", "mean"])
def test_a_scan_is_explained_on_its_key_slice(pooling):
    random = np.random.default_rng(0)
    Path("scans").mkdir()
    for n in range(40):
        volume = random.integers(0, 20, (32, 32, 5)).astype(np.int16)
        volume[8:24, 8:24, n % 5] += 200 * (n % 2)
        nibabel.save(nibabel.Nifti1Image(volume, np.diag([1, 1, 5, 1])), f"scans/s{n}.nii")
    frame = pd.DataFrame({"image": [f"s{n}" for n in range(40)], "Mass": [0, 1] * 20, "Clear": [1, 0] * 20})
    view = "data.slices=all", "data.window=[110,220]", f"model.pooling={pooling}"
    run = api.train("model=kernel", "encoder=tiny", "data=table", "data.images=scans", *view, labels=frame)
    found = api.predict(run, "input=scans", key_slices=True)
    assert [found["Mass (slice)"][f"s{n}"] for n in (1, 3, 5, 0)] == [1, 3, 0, pd.NA]
    assert Path(found["Mass (file)"]["s3"]).name == "s3.nii"
    drawn = np.asarray(run.model.explain("scans/s3.nii", "Mass"), dtype=float)
    assert drawn[8:24, 8:24].mean(2).min() > 90 and drawn[0].mean() < 60  # No colour is as bright over black.
    Path("one").mkdir()
    Path("one/s3.nii").write_bytes(Path("scans/s3.nii").read_bytes())
    assert np.array_equal(run.model.explain("one", "Mass"), drawn)
    assert run.model.explain("scans/s0.nii", "Mass").size == (32, 32)
    with pytest.raises(MedcapError, match=r"through data\.window"):
        run.model.predict(np.full((32, 32), 900, np.int16))
