import subprocess
import sys
import tracemalloc
import zipfile
from pathlib import Path

import numpy as np
import pydicom
import pytest
from pydicom import uid
from pydicom.encaps import encapsulate, get_frame

from medcap.contracts import ImageRef
from medcap.data.images import elements, load_image, storage
from medcap.errors import MedcapError
from tests.data.dicom_files import item, lookup_table, write_dicom

# Only the samples inside the package: pydicom's own look-up would download the others.
SAMPLES = Path(pydicom.__file__).parent / "data" / "test_files"
STORED = np.array([[0, 964, 1014, 1064, 1164, 3000]], np.uint16)
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:pydicom")


def pixels(path):
    return np.asarray(load_image(ImageRef(str(path))))


def row(path):
    return pixels(path)[0, :, 0].tolist()


@pytest.mark.parametrize(("kind", "top"), [(np.uint8, 255), (np.uint16, 4095)])
def test_monochrome1_is_the_same_picture(tmp_path, kind, top):
    values = np.random.default_rng(0).integers(0, top + 1, (64, 64)).astype(kind)
    plain = write_dicom(tmp_path / "2", values)
    inverted = write_dicom(tmp_path / "1", top - values, "MONOCHROME1")
    assert np.array_equal(pixels(plain), pixels(inverted))
    assert np.corrcoef(pixels(plain)[..., 0].ravel(), values.ravel())[0, 1] > 0.999


# Less 1024, STORED is -1024, -60, -10, 40, 140 and 1976. The values follow DICOM PS3.3, C.11.2.1.
@pytest.mark.parametrize(
    ("elements", "expected"),
    [
        ({}, [0, 64, 96, 128, 192, 255]),
        ({"WindowCenter": [40, -600], "WindowWidth": [400, 1500]}, [0, 64, 96, 128, 192, 255]),
        ({"WindowWidth": 3}, [0, 0, 0, 191, 255, 255]),
        (
            {"WindowWidth": 250, "WindowCenter": 65, "VOILUTFunction": "LINEAR_EXACT"},
            [0, 0, 51, 102, 204, 255],
        ),
        ({"VOILUTFunction": "SIGMOID"}, [0, 69, 96, 128, 186, 255]),
        ({"PhotometricInterpretation": "MONOCHROME1"}, [255, 191, 159, 127, 63, 0]),
        ({"WindowWidth": 0}, [0, 82, 86, 90, 99, 255]),
        ({"WindowWidth": None, "RescaleSlope": -2}, [255, 173, 169, 165, 156, 0]),
    ],
)
def test_rescale_and_window(tmp_path, elements, expected):
    usual = {"RescaleSlope": 1, "RescaleIntercept": -1024, "WindowCenter": 40, "WindowWidth": 400}
    assert row(write_dicom(tmp_path / "IM1", STORED, **usual | elements)) == expected


def test_a_lookup_table_stands_in_for_a_window(tmp_path):
    table = item()
    table.add_new("LUTDescriptor", "US", [3, 1, 16])
    table.add_new("LUTData", "US", [0, 257 * 200, 65535])
    values = np.array([[0, 1, 2, 3, 9]], np.uint16)
    assert row(write_dicom(tmp_path / "a", values, VOILUTSequence=[table])) == [0, 0, 200, 255, 255]


def test_without_a_window_8_bits_stay_and_padding_is_ignored(tmp_path):
    assert row(write_dicom(tmp_path / "a", np.array([[20, 90]], np.uint8))) == [20, 90]
    padded = np.array([[-2000, 0, 200, 1000]], np.int16)
    assert row(write_dicom(tmp_path / "b", padded, PixelPaddingValue=-2000)) == [0, 0, 51, 255]


def test_the_middle_frame_is_taken_with_its_own_window(tmp_path):
    frames = np.stack([STORED * 0, STORED, STORED * 0])
    windows = [item(FrameVOILUTSequence=[item(WindowCenter=c, WindowWidth=400)]) for c in (900, 40, 900)]
    rescale = item(PixelValueTransformationSequence=[item(RescaleSlope=1, RescaleIntercept=-1024)])
    groups = {"PerFrameFunctionalGroupsSequence": windows, "SharedFunctionalGroupsSequence": [rescale]}
    assert row(write_dicom(tmp_path / "a", frames, **groups)) == [0, 64, 96, 128, 192, 255]


def test_a_file_with_no_preamble(tmp_path):
    path = write_dicom(tmp_path / "a", np.array([[20, 90]], np.uint8), preamble=False)
    assert b"DICM" not in path.read_bytes()
    assert row(path) == [20, 90]


def test_a_cut_or_oversized_file_is_refused(tmp_path):
    path = write_dicom(tmp_path / "a", np.ones((64, 64), np.uint16))
    path.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(MedcapError, match="cut short"):
        pixels(path)
    with pytest.raises(MedcapError, match="150 megapixels"):
        pixels(write_dicom(tmp_path / "b", STORED, Rows=20_000, Columns=20_000))


@pytest.mark.parametrize("form", ["plain", "compressed", "zipped"])
def test_only_the_middle_frame_is_read(tmp_path, monkeypatch, form):
    frames = np.random.default_rng(0).integers(0, 256, (401, 128, 512), np.uint8)
    ref = ImageRef(str(path := write_dicom(tmp_path / "a", frames)))
    if form == "compressed":
        dataset = pydicom.dcmread(path)
        # RLE: a header for one segment, then literal runs of 128 bytes.
        header, runs = np.array([1, 64, *[0] * 14], "<u4").tobytes(), frames.reshape(401, -1, 128)
        dataset.PixelData = encapsulate([header + np.insert(run, 0, 127, 1).tobytes() for run in runs])
        dataset["PixelData"].VR, dataset.file_meta.TransferSyntaxUID = "OB", uid.RLELossless
        dataset.save_as(path, implicit_vr=False)
    elif form == "zipped":
        monkeypatch.setattr(storage, "_IN_MEMORY_BYTES", 1000)
        monkeypatch.setattr(zipfile.ZipExtFile, "MAX_SEEK_READ", 2**16)
        with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
            archive.write(path, "a")
        ref = ImageRef(str(tmp_path / "a.zip"), "a")
    tracemalloc.start()
    try:
        assert np.array_equal(np.asarray(load_image(ref))[..., 0], frames[200])
        assert tracemalloc.get_traced_memory()[1] < frames.nbytes / 5
    finally:
        tracemalloc.stop()
    path.write_bytes(path.read_bytes()[:-5000])
    with pytest.raises(MedcapError, match="cut short"):
        pixels(path)


@pytest.mark.parametrize("in_memory", [0, 2**20])
def test_a_large_table_is_read_from_a_zip(tmp_path, monkeypatch, in_memory):
    monkeypatch.setattr(storage, "_IN_MEMORY_BYTES", in_memory)
    table = lookup_table(np.arange(2**16).clip(max=1000) * 65.535, 0, 16)
    path = write_dicom(tmp_path / "a", np.array([[0, 200, 3000]], np.uint16), VOILUTSequence=table)
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(path, "a")
    assert np.asarray(load_image(ImageRef(str(tmp_path / "a.zip"), "a")))[0, :, 0].tolist() == [0, 51, 255]


def test_a_deflated_file_has_a_limit(tmp_path, monkeypatch):
    path = write_dicom(
        tmp_path / "a", np.eye(2048, dtype=np.uint8), syntax=uid.DeflatedExplicitVRLittleEndian
    )
    assert np.array_equal(pixels(path)[..., 0], np.eye(2048))
    monkeypatch.setattr(elements, "MAX_DEFLATED_BYTES", 2 * 1024**2)
    with pytest.raises(MedcapError, match="over the limit of 2 MiB; export it uncompressed"):
        pixels(path)


@pytest.mark.parametrize(
    ("name", "marker", "offset"),
    [
        ("SC_rgb_jpeg_gdcm", b"\xff\xc3", 5),
        ("MR_small_jpeg_ls_lossless", b"\xff\xf7", 5),
        ("MR_small_jp2klossless", b"\xff\x4f\xff\x51", 10),
    ],
)
def test_a_frame_that_claims_a_huge_size_is_not_decoded(tmp_path, name, marker, offset):
    dataset = pydicom.dcmread(SAMPLES / f"{name}.dcm")
    frame = bytearray(get_frame(dataset.PixelData, 0, number_of_frames=1))
    frame[frame.index(marker) + offset] = 0xF0
    dataset.PixelData = encapsulate([bytes(frame)])
    dataset.save_as(tmp_path / "a")
    with pytest.raises(MedcapError, match="larger than its DICOM header says"):
        pixels(tmp_path / "a")


@pytest.mark.parametrize(
    ("name", "function"),
    [("MR_small", "numpy.frombuffer"), ("MR_small_RLE", "pydicom.pixels.decoders.rle._rle_decode_frame")],
)
def test_a_lack_of_memory_is_not_called_damage(monkeypatch, name, function):
    def fail(*arguments, **options):
        raise MemoryError

    monkeypatch.setattr(function, fail)
    with pytest.raises(MedcapError, match="too little memory"):
        pixels(SAMPLES / f"{name}.dcm")


def test_pydicoms_samples_load_or_are_refused_with_a_reason():
    refused = {}
    paths = sorted(SAMPLES.glob("*.dcm"))
    for path in paths:
        try:
            assert pixels(path).std() > 0, path.name
        except MedcapError as error:
            refused[path.stem] = str(error)
    assert len(paths) - len(refused) >= 58
    assert "not an image (12-lead ECG" in refused["waveform_ecg"]
    assert "cut short" in refused["MR_truncated"]
    with_pixels = {name for name in refused if "Rows" in pydicom.dcmread(SAMPLES / f"{name}.dcm", force=True)}
    # pydicom keeps these four as examples of damage.
    assert with_pixels <= {"MR_truncated", "badVR", "JPEG-lossy", "JPEG2000-embedded-sequence-delimiter"}


@pytest.mark.parametrize("form", ["RLE", "bigendian", "implicit", "jp2klossless", "jpeg_ls_lossless"])
def test_lossless_forms_give_the_same_pixels(form):
    assert np.array_equal(pixels(SAMPLES / f"MR_small_{form}.dcm"), pixels(SAMPLES / "MR_small.dcm"))


@pytest.mark.parametrize(
    "name", ["rgb_rle", "rgb_rle_16bit", "rgb_jpeg_gdcm", "rgb_jpeg_dcmtk", "ybr_full_422_uncompressed"]
)
def test_colour_bars_are_red_green_and_blue(name):
    bars = pixels(SAMPLES / f"SC_{name}.dcm")[[5, 25, 45], 50].astype(int)
    assert np.abs(bars - 255 * np.eye(3)).max() <= 6


def test_a_missing_decoder_names_its_extra():
    code = (
        "import sys; sys.modules.update(dict.fromkeys(['pylibjpeg', 'libjpeg', 'openjpeg', 'gdcm']))\n"
        "from medcap.contracts import ImageRef; from medcap.data.images import load_image\n"
        "load_image(ImageRef(sys.argv[1]))"
    )
    command = [sys.executable, "-c", code, str(SAMPLES / "SC_rgb_jpeg_gdcm.dcm")]
    done = subprocess.run(command, capture_output=True, cwd=Path(__file__).parents[2])
    assert b'pip install ".[dicom]"' in done.stderr.splitlines()[-1]


def test_pydicoms_warnings_stay_off_the_terminal():
    """In a process of its own, because pytest replaces the warning filters."""
    with pytest.warns(UserWarning, match="padding"):
        pydicom.dcmread(SAMPLES / "MR_small_padded.dcm").pixel_array  # noqa: B018
    code = (
        "import sys, pathlib; from medcap.data.discovery import find_images\n"
        "from medcap.data.images import quiet_decoders; from medcap.data.inspection import _inspect\n"
        "with quiet_decoders():\n"
        "    print(sum(not _inspect(ref)[1] for _, ref in find_images(pathlib.Path(sys.argv[1]))))"
    )
    done = subprocess.run([sys.executable, "-c", code, SAMPLES], capture_output=True, text=True, check=True)
    assert int(done.stdout) >= 58
    assert "Warning" not in done.stderr
