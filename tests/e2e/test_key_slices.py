"""Learnt pooling and key slices, on synthetic scans with a lesion on 3 of 36 slices."""

import base64
import csv
import io
import re
import shutil
from types import SimpleNamespace

import nibabel
import numpy as np
import pytest
import torch
from PIL import Image

import medcap
from medcap import api
from medcap.features import examples
from medcap.features.examples import Need
from medcap.inference.multiple_instance import contrast
from medcap.inference.slice_pooling import NO_NEIGHBOURS
from medcap.training import batches
from tests.analysis.browser import chromium, open_page  # noqa: F401
from tests.data.lesions import write_scans
from tests.data.scans import write_series, write_slice
from tests.quick import QUICK, metrics, rows, weights
from tests.serving.rig import TOKEN, in_thread, results

SLICES = 36
MODELS = ("tagger", "kernel")


@pytest.fixture(scope="module")
def scans(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lesions")
    lesions = write_scans(folder, {"train": 80, "val": 12, "test": 20}, SLICES, 32, radius=0.22)
    (test := folder / "test").mkdir()
    for path in folder.glob("scans/test*"):
        shutil.copy(path, test)
    data = ("encoder=tiny", "data=table", f"data.labels={folder}/labels.csv", f"data.images={folder}/scans")
    return SimpleNamespace(folder=folder, test=test, lesions=lesions, data=data)


@pytest.fixture(scope="module")
def runs(scans):
    for model in MODELS:
        api.train(
            f"model={model}", *scans.data, "data.choice_columns=[has_lesion]", f"out={scans.folder / model}"
        )
    return {model: scans.folder / model for model in MODELS}


def share_right(predictions, scans):
    return np.mean([("lesion" in found.concepts) == bool(scans.lesions[found.id]) for found in predictions])


def predicted(run, scans, **options):
    return medcap.load(run).predict(sorted(scans.test.iterdir()), **options)


@pytest.mark.parametrize("model", MODELS)
def test_a_lesion_on_a_few_slices_is_found_with_its_slice(cli, scans, runs, model, tmp_path):
    out, slices = tmp_path / "out.csv", tmp_path / "slices.csv"
    cli("predict", f"run={runs[model]}", f"input={scans.test}", f"out={out}", f"key_slices={slices}")
    found, keys = predicted(runs[model], scans), rows(slices)
    assert share_right(found, scans) >= 0.9
    assert (
        np.mean([(one.values["has_lesion"] == "yes") == bool(scans.lesions[one.id]) for one in found]) >= 0.9
    )
    assert np.mean([("wide" in one.concepts) == (int(one.id[-3:]) % 4 < 2) for one in found]) >= 0.9
    assert list(keys[0]) == ["ID", "Label", "File", "Slice"]
    assert [(row["ID"], row["Label"]) for row in keys] == [
        (one.id, label)
        for one in found
        for label in (*one.concepts, f"has_lesion: {one.values['has_lesion']}")
    ]
    assert all(row["File"] == str(scans.test / f"{row['ID']}.nii") for row in keys)
    hits = [int(row["Slice"]) in scans.lesions[row["ID"]] for row in keys if row["Label"] == "lesion"]
    assert sum(hits) >= 9


@pytest.mark.parametrize("model", MODELS)
def test_the_mean_misses_it_and_still_answers_for_the_whole_scan(cli, scans, runs, model, tmp_path):
    cli("train", f"model={model}", *scans.data, "model.pooling=mean", f"out={tmp_path / 'run'}")
    assert share_right(predicted(tmp_path / "run", scans), scans) < 0.8
    assert not weights(tmp_path / "run", prefix="pooling.")
    (found,) = medcap.load(tmp_path / "run").predict(scans.test / "test001.nii", explain=True)
    assert "wide" in found.key_slices and [one.token for one in found.evidence] == list(found.key_slices)


def test_a_label_of_the_whole_scan_gets_exactly_the_answers_of_the_mean(cli, scans, tmp_path):
    random, table = np.random.default_rng(0), rows(scans.folder / "labels.csv")
    with (tmp_path / "labels.csv").open("w", newline="") as file:
        lines = (
            (row["image"], row["split"], int(("wide" in row["labels"]) != (random.random() < 0.15)))
            for row in table
        )
        csv.writer(file).writerows([("image", "split", "wide"), *lines])
    found = {}
    for pooling in ("learnt", "mean"):
        changes = (
            f"data.labels={tmp_path / 'labels.csv'}",
            f"model.pooling={pooling}",
            f"out={tmp_path / pooling}",
        )
        cli("train", "model=kernel", *(one for one in scans.data if "data.labels" not in one), *changes)
        found[pooling] = [one.confidences for one in predicted(tmp_path / pooling, scans)]
    assert found["learnt"] == found["mean"] and weights(tmp_path / "learnt")["pooling.weights"].any()


def test_the_cache_holds_one_grid_for_a_long_scan_and_gives_the_live_answers(cli, scans, tmp_path):
    run, cache = tmp_path / "run", tmp_path / "cache"
    cli("train", "model=tagger", *scans.data, "data.limit=12", f"cache_dir={cache}", f"out={run}")
    kept = {
        kind: sum(len(np.load(one)) for one in cache.glob(f"features/*/{kind}/*.npy"))
        for kind in ("grid", "peak")
    }
    assert kept == {"grid": 24, "peak": 24 * (SLICES + 1)}
    model = medcap.load(run)
    about = api.build("model=tagger", *scans.data, "data.limit=12", f"cache_dir={cache}")[1]
    (need,), records = model.predictor.needs(), about.records["val"]
    cached = about.store.open([need], records).features(range(len(records)))
    each = [Need(need.encoder, ("grid",)).encode(record.images)["grid"] for record in records]
    torch.testing.assert_close(
        cached["grid"], torch.stack([grid.mean(0) for grid in each]), rtol=2e-3, atol=1e-4
    )
    expected = torch.cat([each[3].mean(1), each[3].amax(1)], dim=1)
    torch.testing.assert_close(cached.bags[3].vectors.float(), expected, rtol=2e-3, atol=1e-3)


def test_phase_two_encodes_a_few_slices_in_a_step_and_fits_the_pooling_again(
    cli, scans, tmp_path, monkeypatch
):
    counts, load = [], batches.TrainingSet.__getitem__

    def noting(training_set, share):
        batch = load(training_set, share)
        counts.extend(batch.images_per_example if "pixels" in batch.inputs else ())
        return batch

    monkeypatch.setattr(batches.TrainingSet, "__getitem__", noting)
    schedule = ("schedule=end_to_end", "trainer.max_epochs=1")
    cli("train", "model=tagger", *scans.data, *schedule, f"out={tmp_path / 'run'}")
    assert set(counts) == {batches.STEP_IMAGES}
    assert share_right(predicted(tmp_path / "run", scans), scans) >= 0.9


def test_a_warm_start_an_export_and_an_ensemble_keep_the_pooling(cli, scans, runs, tmp_path):
    columns = "data.choice_columns=[has_lesion]"
    cli(
        "train",
        "model=tagger",
        *scans.data,
        columns,
        f"init.model={runs['tagger']}",
        f"out={tmp_path / 'warm'}",
    )
    cli("export", f"run={runs['tagger']}", f"out={tmp_path / 'export'}")
    cli("ensemble", f"runs=[{runs['tagger']},{runs['kernel']}]", f"out={tmp_path / 'both'}")
    for name in ("warm", "export", "both"):
        found = predicted(tmp_path / name, scans, key_slices=True)
        assert share_right(found, scans) >= 0.9
        assert (
            sum(
                one.key_slices["lesion"].slice in scans.lesions[one.id]
                for one in found
                if "lesion" in one.concepts
            )
            >= 9
        )
    assert metrics(tmp_path / "both")["f1"] > 0.8


@pytest.mark.parametrize("model", MODELS)
def test_the_map_is_of_the_key_slice_and_peaks_at_the_lesion(scans, runs, model):
    distances = []
    for found in predicted(runs[model], scans, explain=True):
        if (
            "lesion" in found.concepts
            and (key := found.key_slices["lesion"]).slice in scans.lesions[found.id]
        ):
            (heat,) = (one.heatmap for one in found.evidence if one.token == "lesion")
            picture = np.asarray(medcap.data.images.load_image(key.image).convert("L"))[
                :21
            ]  # Above the spine.
            centre = np.argwhere(picture > 220).mean(0)
            # Each of the tiny encoder's cells is centred on the first pixel of its 8 x 8 square.
            distances.append(np.abs(np.array(np.unravel_index(heat.argmax(), heat.shape)) * 8 - centre).max())
    assert len(distances) >= 9 and np.median(distances) <= 8


def test_a_series_names_the_file_of_its_key_slice(cli, scans, runs, tmp_path):
    name = "test002"
    voxels = np.asarray(nibabel.load(scans.test / f"{name}.nii").dataobj)
    files = write_series(tmp_path / "export", voxels[::-1, ::-1].clip(-1024))
    arguments = (f"input={tmp_path / 'export'}", "per=study", f"key_slices={tmp_path / 'slices.csv'}")
    scout = {"SeriesInstanceUID": "1.1.2", "ImageType": ["ORIGINAL", "PRIMARY", "LOCALIZER"]}
    localiser = write_slice(tmp_path / "export" / "scout", voxels[0].clip(-1024), **scout)
    cli("predict", f"run={runs['kernel']}", *arguments, f"unused={tmp_path / 'unused.csv'}")
    assert [(row["File"], row["Slices"]) for row in rows(tmp_path / "unused.csv")] == [(str(localiser), "1")]
    (row,) = (row for row in rows(tmp_path / "slices.csv") if row["Label"] == "lesion")
    assert row["File"] in [str(files[place]) for place in scans.lesions[name]] and row["Slice"] == "0"


@pytest.mark.parametrize("model", ["tagger", "knn"])
def test_a_model_of_single_images_names_the_slice_that_it_rates_highest(cli, scans, model, tmp_path):
    cli("train", f"model={model}", "encoder=tiny", "data.size=48", f"out={tmp_path / 'run'}")
    loaded = medcap.load(tmp_path / "run")
    assert not any(loaded.predictor.poolings())
    (found,) = loaded.predict(scans.test / "test001.nii", key_slices=True)
    (images,) = loaded.grouping("file").records([scans.test / "test001.nii"], loaded.sampler()).values()
    alone = list(loaded.stream(("", image) for image in images))
    assert found.concepts and list(found.key_slices) == list(found.concepts)
    for label, key in found.key_slices.items():
        chances = [one.confidences.get(label, 0) for one in alone]
        assert chances[key.place] == pytest.approx(max(chances)) and key.image == images[key.place]


def test_options_that_cannot_take_effect_are_refused(cli, scans, tmp_path):
    cli("train", *QUICK, f"out={tmp_path / 'run'}")
    arguments = (f"run={tmp_path / 'run'}", f"input={scans.test}", f"key_slices={tmp_path / 'slices.csv'}")
    assert "model=tagger, kernel" in cli("predict", *arguments, code=2).err
    assert not (tmp_path / "slices.csv").exists()
    assert "learnt or mean" in cli("train", "model=kernel", *scans.data, "model.pooling=max", code=2).err


def test_a_long_scan_is_encoded_once_and_in_bounded_parts(scans, runs, monkeypatch):
    sizes, encode = [], Need.encode
    monkeypatch.setattr(examples, "MOST_IMAGES", 8)
    monkeypatch.setattr(
        Need, "encode", lambda need, images, flag: sizes.append(len(images)) or encode(need, images, flag)
    )
    (found,) = medcap.load(runs["tagger"]).predict(scans.test / "test002.nii", key_slices=True)
    assert sizes == [8, 8, 8, 8, 4] and found.key_slices["lesion"].slice in scans.lesions["test002"]


def pixels(uri):
    return np.asarray(
        Image.open(io.BytesIO(base64.b64decode(uri.partition(",")[2]))).convert("L").resize((32, 32))
    )


def shows_lesion(uri):
    return (pixels(uri)[:21] > 200).sum() >= 10


def test_the_report_shows_each_label_on_its_key_slice(cli, scans, runs, open_page, tmp_path):  # noqa: F811
    cli("report", f"runs={runs['kernel']}", "split=test", f"out={tmp_path / 'page.html'}")
    page = open_page(tmp_path / "page.html")
    page.fill("#query", "test002")
    card = page.locator("#cards .card")
    for label in ("has_lesion: yes", "lesion"):
        card.get_by_text(label, exact=True).click()
    number = int(re.search(r"slice (\d+) in its file", card.locator("figcaption").inner_text())[1])
    assert number in scans.lesions["test002"] and card.locator("canvas").is_visible()
    assert shows_lesion(card.locator("img").first.get_attribute("src"))


def test_the_server_and_its_page_show_the_key_slice(scans, runs, chromium):  # noqa: F811
    path, lesion = scans.test / "test002.nii", scans.lesions["test002"]
    with in_thread({"RUN": medcap.load(runs["tagger"])}) as client:
        (result,) = results(client, path, explain=True)
        (key,) = (one for one in result["answers"][0]["explanation"]["key_slices"] if one["at"] == "lesion")
        assert key["slice"] in lesion and shows_lesion(key["picture"])
        page = chromium.new_page()
        page.goto(f"{client.base_url}/?token={TOKEN}")
        page.set_input_files("input[type=file]", path)
        for label in ("has_lesion: yes", "lesion"):
            page.locator("button.row").filter(has=page.get_by_text(label, exact=True)).click()
        assert f"image {key['place'] + 1} of {SLICES}" in page.inner_text("figcaption")
        assert page.get_attribute(".frame img", "src") == key["picture"]
        page.close()


def test_an_ensemble_takes_every_slice_and_refuses_members_that_saw_other_planes(cli, scans, runs, tmp_path):
    columns = "data.choice_columns=[has_lesion]"
    cli(
        "train",
        "model=kernel",
        *scans.data,
        columns,
        "data.slices=4",
        "data.plane=null",
        f"out={tmp_path / 'few'}",
    )
    cli("ensemble", f"runs=[{tmp_path / 'few'},{runs['kernel']}]", f"out={tmp_path / 'both'}")
    assert medcap.load(tmp_path / "both").about.data["slices"] == "all"
    for path in scans.folder.glob("scans/*"):
        (tmp_path / "cubes").mkdir(exist_ok=True)
        nibabel.save(
            nibabel.Nifti1Image(np.asarray(nibabel.load(path).dataobj), np.eye(4)),
            tmp_path / "cubes" / path.name,
        )
    data = (*scans.data[:-1], f"data.images={tmp_path / 'cubes'}", "data.slices=2")
    for plane in ("axial", "coronal"):
        cli("train", "model=kernel", *data, f"data.plane={plane}", f"out={tmp_path / plane}")
    assert "data.plane" in cli("ensemble", f"runs=[{tmp_path / 'axial'},{tmp_path / 'coronal'}]", code=2).err


def test_a_slice_is_compared_only_with_its_own_stack(cli, tmp_path):
    """Each scan has a level of its own, so a lesion shows only against its neighbours."""
    random = np.random.default_rng(0)

    def write(folder, level, lesion=None, **elements):
        voxels = level + random.normal(0, 3, (16, 16, 12))
        if lesion is not None:
            voxels[4:12, 4:12, lesion] += 40
        return write_series(folder, voxels.astype(np.int16), **elements)

    lines = ["folder,split,nodule"]
    for case in range(60):
        ids = {"StudyInstanceUID": f"1.{case}", "SeriesInstanceUID": f"1.{case}.1"}
        write(tmp_path / f"scans/case{case}", random.uniform(0, 160), case % 12 if case % 2 else None, **ids)
        lines.append(f"case{case},{'train' if case < 50 else 'val'},{case % 2}")
    (tmp_path / "labels.csv").write_text("\n".join(lines))
    data = (
        "data=table",
        f"data.labels={tmp_path}/labels.csv",
        f"data.images={tmp_path}/scans",
        "data.window=[80,400]",
    )
    cli("train", "model=kernel", "encoder=tiny", *data, f"out={tmp_path / 'run'}")
    assert weights(tmp_path / "run")["pooling.contrasts"].tolist() == [1]
    files = {}
    for name, lesion in (("normal", None), ("nodule", 7)):
        files[name] = write(tmp_path / "new" / name / "a", 20, lesion)
        write(tmp_path / "new" / name / "b", 140, SeriesInstanceUID="1.1.2")
    model = medcap.load(tmp_path / "run")
    (normal,), (nodule,) = (
        model.predict(tmp_path / "new" / name, per="study", key_slices=True) for name in files
    )
    assert normal.concepts == () and nodule.key_slices["nodule"].file == str(files["nodule"][7])
    assert NO_NEIGHBOURS in model.predict(files["nodule"][7])[0].flags and NO_NEIGHBOURS not in nodule.flags


def test_a_contrast_is_the_value_less_the_mean_of_its_neighbours():
    values, stacks = torch.randn(45, 3, generator=torch.Generator().manual_seed(0)), [40, 1, 4]
    parts = values.split(stacks)
    expected = [
        part[at] - part[max(at - 12, 0) : at + 13].mean(0) for part in parts for at in range(len(part))
    ]
    torch.testing.assert_close(contrast(values, stacks), torch.stack(expected))
