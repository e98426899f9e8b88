import subprocess
import sys
from pathlib import Path

import numpy as np
import pydicom
import pytest

from medcap.contracts import ImageRef
from medcap.data.images import load_image
from medcap.errors import MedcapError
from tests.data.dicom_files import item, write_dicom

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
