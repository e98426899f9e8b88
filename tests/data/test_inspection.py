import hashlib
import io
import logging
import os
import shutil
import zipfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image

from medcap.contracts import ImageRef
from medcap.data import inspection
from medcap.data.discovery import find_images
from medcap.data.inspection import inspect_images
from tests.data.layouts import image_bytes, put, zip_up


@pytest.fixture
def refs(tmp_path):
    return [ImageRef(str(put(tmp_path / "images" / f"{n}.jpg", image_bytes(n * 9)))) for n in range(20)]


def digests(refs):
    return {ref: hashlib.sha256(image_bytes(n * 9)).hexdigest() for n, ref in enumerate(refs)}


def test_every_bad_image_gets_its_reason(tmp_path, refs):
    stream = io.BytesIO()
    Image.fromarray(np.random.default_rng(0).integers(0, 256, (64, 64), np.uint8)).save(stream, "JPEG")
    contents = {
        "cut short": stream.getvalue()[: stream.tell() * 6 // 10],
        "empty": b"",
        "web page": b"<html>",
    }
    wanted = {
        ImageRef(str(put(tmp_path / f"{n}.jpg", data))): why for n, (why, data) in enumerate(contents.items())
    }
    wanted[ImageRef(str(tmp_path / "gone.jpg"))] = "missing"
    for _ in range(2):
        good, bad = inspect_images([*wanted, *refs, *refs], tmp_path / "cache")
        assert good == digests(refs)
        assert list(bad) == list(wanted) and all(why in bad[ref] for ref, why in wanted.items())


def test_only_a_changed_file_is_decoded_again(tmp_path, refs, monkeypatch):
    inspect_images(refs, tmp_path / "cache")
    decoded, decode = [], inspection.decode
    monkeypatch.setattr(inspection, "decode", lambda file, warn: decoded.append(file.name) or decode(file))
    os.utime(put(tmp_path / "images/3.jpg", image_bytes(1)), ns=(5, 5))
    good, _ = inspect_images(refs, tmp_path / "cache")
    assert decoded == [refs[3].path]
    assert good == digests(refs) | {refs[3]: hashlib.sha256(image_bytes(1)).hexdigest()}


@pytest.mark.parametrize("replace", [shutil.copy2, os.replace])
@pytest.mark.parametrize("zipped", [False, True])
def test_a_replacement_of_the_same_size_and_time_is_seen(cli, tmp_path, replace, zipped):
    model = tmp_path / "run"
    cli("train", "model=knn", "encoder=tiny", "data.size=40", f"out={model}")
    paths = [tmp_path / folder / ("a.zip" if zipped else "a.bmp") for folder in ("old", "new")]
    for path, shade in zip(paths, (0, 200), strict=True):
        put(path, data := image_bytes(shade, "BMP"))
        if zipped:
            with zipfile.ZipFile(path, "w") as archive:
                archive.writestr("a.bmp", data)
        os.utime(path, ns=(5, 5))
    assert paths[0].stat().st_size == paths[1].stat().st_size

    def confidences(path):
        cli(
            "predict",
            f"run={model}",
            f"input={path}",
            f"out={tmp_path / 'p.csv'}",
            f"confidences={tmp_path / 'c.csv'}",
        )
        return (tmp_path / "c.csv").read_bytes()

    old, new = map(confidences, paths)
    replace(paths[1], paths[0])
    assert confidences(paths[0]) == new != old


def test_concurrent_runs_on_a_zip_agree_with_the_loose_files(tmp_path, refs, caplog):
    caplog.set_level(logging.WARNING, "medcap")  # On a slow machine, progress is logged too.
    zip_up(tmp_path / "images", tmp_path / "images.zip")
    members = [ref for _, ref in sorted(find_images(tmp_path / "images.zip"), key=lambda pair: int(pair[0]))]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda _: inspect_images(members, tmp_path / "cache"), range(4)))
    assert results == [(digests(members), {})] * 4
    assert caplog.text == ""


def test_a_damaged_memory_costs_only_a_warning(tmp_path, refs, caplog):
    put(tmp_path / "cache/images.sqlite", b"not a database" * 100)
    assert inspect_images(refs, tmp_path / "cache") == (digests(refs), {})
    assert caplog.text.count("Delete it") == 1


def test_a_large_set_is_remembered_whole_until_one_file_changes(tmp_path, refs, monkeypatch, caplog):
    monkeypatch.setattr(inspection, "ROWS_AT_ONCE", 5)
    decode = inspection.decode

    def warning_of_one(file, warn):
        if file.name == refs[7].path:
            warn("is odd")
        return decode(file, warn)

    monkeypatch.setattr(inspection, "decode", warning_of_one)
    inspect_images(refs, tmp_path / "cache")
    caplog.clear()
    with monkeypatch.context() as patch:
        patch.delattr(inspection, "_inspect_new")
        good, bad = inspect_images(refs, tmp_path / "cache")
    assert (list(good.items()), bad) == (list(digests(refs).items()), {})
    assert "is odd" in caplog.text and "7.jpg" in caplog.text
    assert list(inspect_images(refs[::-1], tmp_path / "cache")[0].items()) == list(good.items())[::-1]
    put(tmp_path / "images/3.jpg", image_bytes(1))
    good[refs[3]] = hashlib.sha256(image_bytes(1)).hexdigest()
    assert inspect_images(refs, tmp_path / "cache") == (good, {})
    (tmp_path / "images/3.jpg").unlink()
    assert list(inspect_images(refs, tmp_path / "cache")[1]) == [refs[3]]
