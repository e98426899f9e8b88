"""Which slices of a series or volume are shown, and how. Expected pictures are cut straight from the voxels."""

import itertools
import logging
import tracemalloc
import zipfile
from pathlib import Path

import nibabel
import numpy as np
import pydicom
import pytest

from medcap.contracts import ImageRef, Record
from medcap.data.discovery import list_images
from medcap.data.images import load_image
from medcap.data.inspection import inspect_images
from medcap.data.series import Sampler
from medcap.errors import MedcapError
from tests.data.dicom_files import write_dicom
from tests.data.scans import X, Y, Z, body, cut, nifti, write_enhanced, write_series, write_slice

BODY = body()
UPRIGHT = [  # Sagittal from right to left, coronal from front to back, axial from head to feet.
    BODY[:, :, ::-1].transpose(0, 2, 1),
    BODY[:, :, ::-1].transpose(1, 2, 0),
    BODY[:, :, ::-1].transpose(2, 1, 0),
]
AXIAL = UPRIGHT[2]
SAMPLES = Path(pydicom.__file__).parent / "data" / "test_files"


def lung(values):
    """The LINEAR window of DICOM PS3.3 C.11.2.1.2.1, at -600 and 1500."""
    return np.clip(((values - (-600 - 0.5)) / (1500 - 1) + 0.5) * 255, 0, 255)


def sampled(root, slices=100, window="lung"):
    files = (
        [ImageRef(str(root))]
        if root.suffix in (".nii", ".gz", ".dcm")
        else [e.ref for e in list_images(root)]
    )
    sampler = Sampler(slices, window)
    (record,) = sampler.sample_records([Record("case", tuple(files))])
    sampler.report()
    return record.images


def pictures(root, slices=100, window="lung"):
    return np.stack([np.asarray(load_image(image))[..., 0] for image in sampled(root, slices, window)])


def assert_shows(root, values, slices=100):
    np.testing.assert_allclose(pictures(root, slices), lung(values), atol=0.501)


@pytest.mark.parametrize("axis", range(3))
def test_every_stored_orientation_of_a_series_comes_upright_and_in_order(tmp_path, axis):
    planes = itertools.permutations(np.delete([X, Y, Z], axis, 0))
    for case, ((across, down), one, other) in enumerate(itertools.product(planes, (1, -1), (1, -1))):
        write_series(tmp_path / str(case), BODY, one * across, other * down, seed=case)
        assert_shows(tmp_path / str(case), UPRIGHT[axis])
        assert_shows(
            write_enhanced(tmp_path / f"{case}.dcm", BODY, one * across, other * down), UPRIGHT[axis]
        )


@pytest.mark.parametrize("axis", range(3))
def test_a_volume_looks_like_its_series_however_nibabel_lays_it_out(tmp_path, axis):
    write_series(tmp_path / "series", BODY, *np.delete([X, Y, Z], axis, 0))
    expected = {window: pictures(tmp_path / "series", 3, window) for window in ("lung", "range", None)}
    volume = nifti(BODY, np.where(np.arange(3) == axis, 3, 1))
    layouts = itertools.product(itertools.permutations(range(3)), itertools.product((1, -1), repeat=3))
    for case, layout in enumerate(layouts):
        volume.as_reoriented(np.transpose(layout)).to_filename(
            path := tmp_path / f"{case}.nii{'.gz' * (case % 2)}"
        )
        for window, own in expected.items():
            np.testing.assert_array_equal(pictures(path, 3, window), own)


def test_slices_are_spread_evenly(tmp_path):
    write_series(tmp_path, BODY)
    assert_shows(tmp_path, AXIAL[[1, 3, 5, 7]], 4)
    assert_shows(tmp_path, AXIAL[[4]], 1)


def test_scaled_4d_big_endian_and_version_2_volumes_also_from_a_zip(tmp_path):
    scaled = nifti(np.stack([(BODY + 1024) * 2, BODY * 0], axis=3))
    scaled.header.set_slope_inter(0.5, -1024)
    swapped = nibabel.Nifti1Image(BODY, scaled.affine, nifti(BODY).header.as_byteswapped())
    for name, volume in {"a": scaled, "b": swapped, "c": nifti(BODY, kind=nibabel.Nifti2Image)}.items():
        volume.to_filename(path := tmp_path / f"{name}.nii.gz")
        assert_shows(path, AXIAL)
    with zipfile.ZipFile(tmp_path / "volumes.zip", "w") as archive:
        archive.write(path, path.name)
    assert_shows(tmp_path / "volumes.zip", AXIAL)
    assert_shows(path, AXIAL[[4]], slices=None)


def test_bad_volumes_are_explained(tmp_path):
    nifti(BODY).to_filename(tmp_path / "whole.nii.gz")
    (tmp_path / "short.nii.gz").write_bytes((tmp_path / "whole.nii.gz").read_bytes()[:900])
    nifti(BODY.astype(np.complex64)).to_filename(tmp_path / "complex.nii")
    (tmp_path / "text.nii").write_text("not a volume", encoding="ascii")
    huge = nifti(BODY).header
    huge.set_data_shape((30_000, 30_000, 30_000))
    (tmp_path / "huge.nii").write_bytes(huge.binaryblock)
    reasons = {
        "short.nii.gz": "cut short",
        "complex.nii": "complex",
        "text.nii": "NIfTI",
        "huge.nii": "limit",
    }
    for name, reason in reasons.items():
        with pytest.raises(MedcapError, match=f"{name}: .*{reason}"):
            pictures(tmp_path / name)


def test_a_volume_with_no_orientation_says_so(tmp_path):
    nibabel.Nifti1Image(BODY, None).to_filename(tmp_path / "bare.nii")
    flags = []
    load_image(sampled(tmp_path / "bare.nii")[0], flags.append)
    assert flags == ["NIfTI fallback: the orientation is unknown"]


def test_a_study_keeps_each_series_and_drops_localisers_and_reports(tmp_path, caplog):
    write_series(tmp_path / "b", BODY)
    write_series(tmp_path / "a", BODY, X, -Z, SeriesInstanceUID="1.1.2")
    write_slice(
        tmp_path / "a" / "guide",
        BODY[0],
        SeriesInstanceUID="1.1.2",
        ImageOrientationPatient=[1, 0, 0, 0, 1, 0],
    )
    write_slice(
        tmp_path / "c" / "1",
        BODY[0],
        SeriesInstanceUID="1.1.3",
        ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"],
    )
    write_slice(tmp_path / "c" / "2", BODY[0], SeriesInstanceUID="1.1.4", SeriesDescription="Dose Report")
    write_dicom(tmp_path / "report.dcm")
    with caplog.at_level(logging.INFO):
        images = sampled(tmp_path, 2)
    for reason in ("a localiser", "a screen, a report", "one of a few slices in another plane"):
        assert f"Left out 1 image(s) of 1 record(s), each {reason}" in caplog.text
    for image, values in zip(images, [*AXIAL[[2, 6]], *UPRIGHT[1][[2, 7]]], strict=True):
        np.testing.assert_allclose(np.asarray(load_image(image))[..., 0], lung(values), atol=0.501)
    assert len(sampled(tmp_path / "c")) == 2  # With nothing else, they are all that there is to see.


def test_repeated_positions_give_the_first_time_point_and_a_cine_loop_every_frame(tmp_path):
    for time, voxels in ((2, body(1)), (1, BODY), (3, body(2))):
        write_series(tmp_path / "dynamic" / str(-time), voxels, seed=time, TemporalPositionIdentifier=time)
    assert_shows(tmp_path / "dynamic", AXIAL)
    place = {"ImageOrientationPatient": [1, 0, 0, 0, 1, 0], "ImagePositionPatient": [0, 0, 0]}
    for number, pixels in enumerate(AXIAL):
        write_slice(tmp_path / "cine" / f"{number * 3 % 8}", pixels, InstanceNumber=number + 5, **place)
    assert_shows(tmp_path / "cine", AXIAL)
    assert_shows(write_slice(tmp_path / "clip.dcm", AXIAL), AXIAL[[2, 6]], 2)


@pytest.mark.parametrize("field", ["SliceLocation", "InstanceNumber"])
def test_without_positions_the_order_is_the_next_best(tmp_path, caplog, field):
    for number, pixels in enumerate(AXIAL):
        write_slice(tmp_path / f"{number * 3 % 8}", pixels, **{"InstanceNumber": -number, field: number + 5})
    assert_shows(tmp_path, AXIAL)
    assert "lack positions" in caplog.text


def test_names_never_decide_even_when_the_headers_say_nothing(tmp_path):
    for folder, step in (("a", 3), ("b", 5)):
        for number, pixels in enumerate(AXIAL):
            path = write_slice(tmp_path / folder / f"{number * step % 8}", pixels)
            dataset = pydicom.dcmread(path)
            dataset.SOPInstanceUID = dataset.file_meta.MediaStorageSOPInstanceUID = "1.2"
            dataset.save_as(path)
    np.testing.assert_array_equal(pictures(tmp_path / "a", 3), pictures(tmp_path / "b", 3))


def test_slices_with_no_series_uid_go_by_their_folder(tmp_path):
    write_series(tmp_path, BODY, SeriesInstanceUID="")
    assert_shows(tmp_path, AXIAL[[2, 6]], 2)


def test_only_the_images_that_change_get_another_cache_key(tmp_path):
    def digests(folder, slices, window):
        return set(inspect_images(sampled(tmp_path / folder, slices, window), tmp_path / "cache")[0].values())

    write_series(tmp_path / "ct", BODY)
    write_series(tmp_path / "mr", BODY, Modality="MR")
    write_series(tmp_path / "prone", BODY, -X, -Y)
    plain = {folder: digests(folder, None, None) for folder in ("ct", "mr", "prone")}
    assert digests("ct", 4, None) < plain["ct"] and digests("mr", 4, "lung") < plain["mr"]
    changed = [
        digests("ct", 4, "lung"),
        digests("ct", 4, "bone"),
        digests("mr", 4, [9, 99]),
        digests("prone", 4, None),
    ]
    assert len(set().union(*changed, *plain.values())) == 4 * 4 + 3 * 8
    assert digests("ct", 4, [-600, 1500]) == changed[0] < digests("ct", 8, "lung")


def test_a_window_that_changes_nothing_is_reported(tmp_path, caplog):
    write_series(tmp_path, BODY, Modality="MR")
    sampled(tmp_path)
    assert "data.window changes none of these images" in caplog.text


@pytest.mark.parametrize(
    ("slices", "window"), [(0, None), (4, "lungs"), (4, [40]), (4, [40, 0]), (4, 40), (4, ["a", 1])]
)
def test_bad_settings(slices, window):
    with pytest.raises(MedcapError, match=r"data\.(window|slices)="):
        Sampler(slices, window)


def test_real_files_against_pydicom():
    from pydicom.pixels import apply_rescale

    dataset = pydicom.dcmread(SAMPLES / "CT_small.dcm")
    assert_shows(SAMPLES / "CT_small.dcm", apply_rescale(dataset.pixel_array, dataset)[None])
    frames = pydicom.dcmread(SAMPLES / "examples_ybr_color.dcm").pixel_array
    shown = [np.asarray(load_image(image)) for image in sampled(SAMPLES / "examples_ybr_color.dcm", 3)]
    np.testing.assert_array_equal(shown, frames[[5, 15, 25]])
    images = sampled(SAMPLES / "dicomdirtests" / "98892001" / "CT5N")
    heights = [pydicom.dcmread(image.path).ImagePositionPatient[2] for image in images]
    assert len(heights) == 5 and heights == sorted(heights, reverse=True)


@pytest.mark.parametrize("name", ["series", "frames.dcm", "volume.nii.gz"])
def test_memory_for_a_long_scan_is_far_below_its_pixels(tmp_path, name):
    voxels = np.broadcast_to(body(shape=(256, 256, 1)), (256, 256, 400))
    if name == "series":
        ((_, pixels),) = cut(voxels[..., :1])
        dataset = pydicom.dcmread(
            write_slice(tmp_path / "one", pixels, ImageOrientationPatient=[1, 0, 0, 0, 1, 0])
        )
        (tmp_path / name).mkdir()
        for height in range(400):
            dataset.ImagePositionPatient = [0, 0, height]
            dataset.save_as(tmp_path / name / f"{height}.dcm")
    elif name == "frames.dcm":
        write_slice(tmp_path / name, voxels.T)
    else:
        nifti(voxels * 0).to_filename(tmp_path / name)
    pictures(SAMPLES / "CT_small.dcm")  # Its imports are not counted.
    tracemalloc.start()
    try:
        images = sampled(tmp_path / name, 16)
        assert len(inspect_images(images, tmp_path / "cache")[0]) == 16
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < voxels.nbytes / 8
