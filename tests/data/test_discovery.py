import logging
import zipfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from medcap.contracts import ImageRef
from medcap.data.discovery import Entry, find_images, unique_ids
from medcap.data.images import load_image
from medcap.errors import MedcapError
from tests.data.dicom_files import write_dicom
from tests.data.layouts import image_bytes, put, zip_up


def ids(root):
    return [name for name, _ in find_images(root)]


@pytest.mark.parametrize("zipped", [False, True])
def test_an_export_with_litter(tmp_path, caplog, zipped):
    caplog.set_level(logging.INFO, "medcap")
    root, pixels = tmp_path / "export", np.ones((4, 4), np.uint8)
    for name in ("p1/IM1", "p2/IM1", "p2/1.2.840.7", "p2/x.DCM"):
        write_dicom(root / name, pixels)
    write_dicom(root / "p2/bare", pixels, preamble=False)
    put(root / "p2/cut", (root / "p1/IM1").read_bytes()[:350])
    for name in ("DICOMDIR", "p1/SR1", "p1/report.dcm"):
        write_dicom(root / name)
    for name in ("Thumbs.db", ".DS_Store", "p1/._a.jpg", "__MACOSX/a.jpg", "README", "GRP-9.001.JPG"):
        put(root / name, image_bytes(1))
    if zipped:
        zip_up(root, root := tmp_path / "export.zip")
    top = "export/" * zipped
    assert set(ids(root)) == {"1.2.840.7", "GRP-9.001", "bare", "cut", f"{top}p1/IM1", f"{top}p2/IM1", "x"}
    assert "Passed over 4 hidden or system file(s)" in caplog.text
    assert "Passed over 4 file(s)" in caplog.text


def test_one_file_and_no_file(tmp_path):
    assert ids(put(tmp_path / "a.b.png", b"")) == ["a.b"]
    with pytest.raises(MedcapError, match="nowhere does not exist"):
        find_images(tmp_path / "nowhere")


def test_ids_grow_only_as_far_as_they_must(tmp_path):
    for name in ("a/1.png", "b/1.png", "b/2.png", "b/2.jpg", "b/3.png"):
        put(tmp_path / name, b"")
    assert ids(tmp_path) == ["3", "a/1", "b/1", "b/2.jpg", "b/2.png"]


@given(
    st.sets(
        st.tuples(st.sampled_from(["", "a/", "a/a/"]), st.sampled_from(["a", "a.png", "a.jpg", "a.png.png"]))
    )
)
def test_two_images_never_share_an_id(paths):
    entries = [Entry(folder + name, ImageRef(folder + name)) for folder, name in sorted(paths)]
    assert len(set(unique_ids(entries))) == len(entries)
    assert unique_ids(entries[::-1]) == unique_ids(entries)[::-1]


def test_a_zip_is_read_in_place_whatever_its_names(tmp_path):
    path = tmp_path / "inner" / "a.zip"
    path.parent.mkdir()
    with zipfile.ZipFile(path, "w") as archive:
        for name in ("../up.jpg", "win\\back.jpg", "cXXXte.jpg"):
            archive.writestr(name, image_bytes(7))
    put(path, path.read_bytes().replace(b"cXXXte", "co\u0302te".encode()))  # As macOS writes it.
    found = find_images(path)
    assert [name for name, _ in found] == ["back", "côte", "up"]
    assert {load_image(ref).getpixel((0, 0)) for _, ref in found} == {(7, 7, 7)}
    assert sorted(tmp_path.rglob("*")) == [path.parent, path]


def test_links_are_followed_but_not_in_circles(tmp_path):
    put(tmp_path / "store/a.png", b"")
    (tmp_path / "root").mkdir()
    try:
        (tmp_path / "root/linked").symlink_to(tmp_path / "store", target_is_directory=True)
    except OSError:
        pytest.skip("this system makes no links")
    (tmp_path / "root/loop").symlink_to(tmp_path / "root", target_is_directory=True)
    (tmp_path / "root/broken.png").symlink_to(tmp_path / "gone.png")
    assert ids(tmp_path / "root") == ["a", "broken"]
