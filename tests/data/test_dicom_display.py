"""Synthetic ramps through every stage of DICOM's display pipeline."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydicom import uid

from medcap.contracts import ImageRef
from medcap.data.images import load_image, loader
from medcap.errors import MedcapError
from tests.data.dicom_files import item, lookup_table, write_dicom

RAMP = np.arange(4096, dtype=np.uint16).reshape(64, 64)
SYNTAXES = [
    uid.ImplicitVRLittleEndian,
    uid.ExplicitVRLittleEndian,
    uid.ExplicitVRBigEndian,
    uid.DeflatedExplicitVRLittleEndian,
]
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:pydicom")


@pytest.fixture(autouse=True)
def no_earlier_warnings():
    loader._warned.clear()


def shown(path):
    return np.asarray(load_image(ImageRef(str(path)))).reshape(-1, 3).astype(int)


def assert_ramp(found, within=1):
    assert np.abs(found - np.linspace(0, 255, len(found))[:, None]).max() <= within


@st.composite
def rising_tables(draw, low, high, syntax, *, narrow):
    """A table from `low` to `high` in any of its encodings, and its largest entry."""
    used = draw(st.integers(8, 16))
    bits = draw(st.sampled_from([used, 16])) if narrow else used
    form = draw(st.sampled_from(["words", "numbers", "packed"] if bits == 8 else ["words", "numbers"]))
    entries = np.linspace(0, 2**used - 1, high - low + 1).round()
    form = "words" if form == "numbers" and len(entries) > 4096 else form
    return lookup_table(entries, low, bits, form, syntax), 2**used - 1


@settings(max_examples=400)
@given(st.data())
def test_a_rising_ramp_stays_a_rising_ramp(tmp_path, data):
    def choose(*choices):
        return data.draw(st.sampled_from(choices))

    bits, signed, syntax = data.draw(st.integers(8, 16)), choose(False, True), choose(*SYNTAXES)
    low = -(2 ** (bits - 1)) * signed
    high = low + 2**bits - 1
    kind = f"{'i' if signed else 'u'}{choose(1, 2) if bits == 8 else 2}"
    ramp = np.linspace(low, high, 256).round().astype(kind).reshape(16, 16)
    elements = {"BitsStored": bits, "HighBit": bits - 1}

    if (modality := choose("none", "rescale", "table")) == "rescale":
        slope, intercept = choose(1, 2, -1, 0.25, 1e-3), choose(0, -1024, -32768, 32768, 100)
        elements |= {"RescaleSlope": slope, "RescaleIntercept": intercept}
        low, high = sorted([low * slope + intercept, high * slope + intercept])
        ramp = ramp[::-1, ::-1] if slope < 0 else ramp
    elif modality == "table":
        elements["ModalityLUTSequence"], high = data.draw(rising_tables(low, high, syntax, narrow=False))
        low = 0

    span = high - low
    fits_a_table = 255 <= span < 2**16 and low == int(low) and -(2**15) <= low < 2**16
    voi = choose(
        "none", "LINEAR_EXACT", "SIGMOID", *["LINEAR"] * (span >= 255), *["table"] * 3 * fits_a_table
    )
    if voi == "table":
        elements["VOILUTSequence"], _ = data.draw(rising_tables(int(low), int(high), syntax, narrow=True))
    elif voi != "none":
        width = span + (voi == "LINEAR")
        window = {"WindowCenter": f"{low + width / 2:.10g}", "WindowWidth": f"{width:.10g}"}
        elements |= {**window, "VOILUTFunction": voi}

    photometric, frames = (
        choose("MONOCHROME2", "MONOCHROME1"),
        choose(ramp, np.stack([0 * ramp, ramp, 0 * ramp])),
    )
    found = shown(write_dicom(tmp_path / "a", frames, photometric, syntax=syntax, **elements))[:, 0]
    found = 255 - found if photometric == "MONOCHROME1" else found
    line = np.linspace(0, 1, 256)
    expected = 255 / (1 + np.exp(2 - 4 * line)) if voi == "SIGMOID" else 255 * line
    assert (np.diff(found) >= 0).all()
    assert np.abs(found - expected).max() <= 2


@pytest.mark.parametrize("relationship", ["LOG", "DISP"])
def test_an_angiograms_modality_table_is_not_for_display(tmp_path, relationship):
    table = lookup_table(np.exp(RAMP.ravel() / 400), 0, 16)
    elements = {"ModalityLUTSequence": table, "WindowCenter": 2048, "WindowWidth": 4096}
    assert_ramp(shown(write_dicom(tmp_path / "a", RAMP, PixelIntensityRelationship=relationship, **elements)))
    assert (
        shown(write_dicom(tmp_path / "b", RAMP, PixelIntensityRelationship="LIN", **elements))[2048, 0] < 20
    )


@pytest.mark.parametrize(
    ("kind", "padding", "vr", "ends"),
    [
        ("i2", (-30000, -29000), "SS", (-30000, -29000)),
        ("u2", (60000, 65535), "US", (65535, 60000)),
        ("i2", (-2000, -1990), "US", (63536, 63546)),
    ],
)
def test_a_range_of_padding_is_ignored(tmp_path, kind, padding, vr, ends):
    values = np.concatenate([np.linspace(*padding, 64)[None], RAMP]).astype(kind)
    header = item()
    for keyword, value in zip(["PixelPaddingValue", "PixelPaddingRangeLimit"], ends, strict=True):
        header.add_new(keyword, vr, value)
    elements = {element.keyword: element for element in header}
    assert_ramp(
        shown(write_dicom(tmp_path / "a", values, syntax=uid.ExplicitVRLittleEndian, **elements))[64:]
    )


@pytest.mark.parametrize(
    "elements",
    [
        {"WindowCenter": -900, "WindowWidth": 400},
        {"WindowCenter": 9000, "WindowWidth": 1},
        {"WindowCenter": 30000, "WindowWidth": 400, "VOILUTFunction": "SIGMOID"},
        {"WindowCenter": 32768, "WindowWidth": 65536},
        {"VOILUTSequence": lookup_table(RAMP.ravel(), 8000, 12)},
        {"ModalityLUTSequence": lookup_table(RAMP.ravel(), 8000, 16)},
    ],
    ids=["below", "above", "sigmoid", "too wide", "table", "modality table"],
)
def test_a_window_that_misses_the_data_gives_way_with_a_warning(tmp_path, caplog, elements):
    values = np.concatenate([np.full((1, 64), 60000, np.uint16), RAMP])
    path = write_dicom(tmp_path / "missed.dcm", values, PixelPaddingValue=60000, **elements)
    for _ in range(2):
        assert_ramp(shown(path)[64:])
    assert caplog.text.count("misses the pixel values") == 1 and str(path) in caplog.text


def test_a_black_marker_does_not_hide_a_missed_window(tmp_path, caplog):
    values = RAMP + 4000
    values[0, 0] = 0
    assert len(np.unique(shown(write_dicom(tmp_path / "a", values, WindowCenter=900, WindowWidth=400)))) > 100
    assert "misses" in caplog.text


def test_a_threshold_a_narrow_window_and_a_flat_image_are_left_alone(tmp_path, caplog):
    threshold = shown(write_dicom(tmp_path / "a", RAMP, WindowCenter=1023.5, WindowWidth=1))[:, 0]
    assert threshold.tolist() == [0] * 1024 + [255] * 3072
    assert_ramp(shown(write_dicom(tmp_path / "b", RAMP, WindowCenter=1040, WindowWidth=80))[1000:1080])
    assert (shown(write_dicom(tmp_path / "c", 0 * RAMP + 900, WindowCenter=40, WindowWidth=80)) == 255).all()
    assert caplog.text == ""


@pytest.mark.parametrize(
    ("photometric", "shape", "warns"),
    [
        ("MONOCHROME2", "INVERSE", True),
        ("MONOCHROME1", "IDENTITY", True),
        ("MONOCHROME1", "INVERSE", False),
        ("MONOCHROME2", "IDENTITY", False),
    ],
)
def test_a_contradicting_presentation_shape_only_warns(tmp_path, caplog, photometric, shape, warns):
    values = RAMP if photometric == "MONOCHROME2" else 4095 - RAMP
    assert_ramp(shown(write_dicom(tmp_path / "a", values, photometric, PresentationLUTShape=shape)))
    assert ("negative" in caplog.text) == warns


@pytest.mark.parametrize("syntax", SYNTAXES[:3])
@pytest.mark.parametrize(
    ("white", "bits", "form"),
    [(65535, 16, "words"), (255, 16, "words"), (255, 8, "words"), (255, 8, "packed")],
)
def test_a_palette_keeps_its_brightness(tmp_path, syntax, white, bits, form):
    elements = {}
    for colour, share in (("Red", 0.5), ("Green", 0.25), ("Blue", 0)):
        (table,) = lookup_table(np.linspace(0, share * white, 4096).round(), 0, bits, form, syntax)
        elements[f"{colour}PaletteColorLookupTableDescriptor"] = table.LUTDescriptor
        elements[f"{colour}PaletteColorLookupTableData"] = table.LUTData
    found = shown(write_dicom(tmp_path / "a", RAMP, "PALETTE COLOR", syntax=syntax, **elements))
    assert np.abs(found - np.linspace(0, [127.5, 63.75, 0], 4096)).max() <= 1


def test_a_segmented_palette_keeps_its_brightness(tmp_path):
    segments = np.array([0, 1, 0, 1, 4095, 32768], "<u2").tobytes()  # One entry of 0, then a straight line.
    elements = {}
    for colour in ("Red", "Green", "Blue"):
        elements[f"{colour}PaletteColorLookupTableDescriptor"] = [4096, 0, 16]
        elements[f"Segmented{colour}PaletteColorLookupTableData"] = segments
    assert_ramp(2 * shown(write_dicom(tmp_path / "a", RAMP, "PALETTE COLOR", **elements)), within=2)


@pytest.mark.parametrize(("top", "bits", "brightest"), [(32768, 16, 128), (2048, 12, 128), (4095, 16, 255)])
def test_deep_colour_keeps_its_brightness(tmp_path, top, bits, brightest):
    values = np.dstack([np.linspace(0, top, 64)[None]] * 3).astype(np.uint16)
    assert shown(write_dicom(tmp_path / "a", values, "RGB", BitsStored=bits)).max() == brightest


def test_a_short_table_is_refused(tmp_path):
    table = lookup_table(np.arange(100), 0, 16)
    table[0].LUTDescriptor[0] = 4096
    with pytest.raises(MedcapError, match="100 of 4,096 entries"):
        shown(write_dicom(tmp_path / "a", RAMP, VOILUTSequence=table))


def test_loading_many_doubtful_files_names_only_a_few(tmp_path, caplog):
    for number in range(12):
        shown(write_dicom(tmp_path / str(number), RAMP, PresentationLUTShape="INVERSE"))
    assert caplog.text.count("negative") == 5 and caplog.text.count("Further images") == 1


def test_a_command_warns_once_for_all_files_and_again_from_its_cache(cli, tmp_path):
    for number in range(30):
        write_dicom(
            tmp_path / "scans" / f"s{number}.dcm", np.roll(RAMP, number), WindowCenter=-900, WindowWidth=400
        )
    rows = "".join(f"s{number}.dcm,{'AB'[number % 2]}\n" for number in range(30))
    (tmp_path / "labels.csv").write_text(f"image,labels\n{rows}", encoding="utf-8")
    data = ("data=table", f"data.labels={tmp_path / 'labels.csv'}", f"data.images={tmp_path / 'scans'}")
    done = cli("train", "model=knn", "encoder=tiny", *data, f"out={tmp_path / 'run'}")
    assert done.err.count("misses the pixel values") == 1
    for _ in range(2):
        done = cli(
            "predict", f"run={tmp_path / 'run'}", f"input={tmp_path / 'scans'}", f"out={tmp_path / 'p.csv'}"
        )
        warning, flags = (line for line in done.err.splitlines() if "misses the pixel values" in line)
        assert "30 of 30 inputs are flagged" in flags
        assert "s0.dcm" in warning and "and 25 more" in warning


@pytest.mark.parametrize(
    ("pixels", "elements"),
    [
        (RAMP * 2, {"RescaleSlope": 1e-4, "RescaleIntercept": 1, "WindowCenter": 1.41, "WindowWidth": 0.82}),
        (RAMP * 4, {"RescaleSlope": 1e-4, "RescaleIntercept": 0, "WindowCenter": 0.82, "WindowWidth": 1.64}),
        (RAMP << 4, {"BitsStored": 12, "HighBit": 15, "WindowCenter": 2048, "WindowWidth": 4096}),
        (RAMP, {"BitsStored": 12, "HighBit": 15, "WindowCenter": 2048, "WindowWidth": 4096}),
        (np.arange(20, 200, dtype=np.uint8).reshape(10, 18), {"WindowCenter": 2048, "WindowWidth": 4096}),
        (
            RAMP,
            {"BitsStored": 12, "HighBit": 11, "WindowCenter": 8192, "WindowWidth": 16384}
            | {
                "PixelIntensityRelationship": "LOG",
                "ModalityLUTSequence": lookup_table(RAMP.ravel() * 4, 0, 16),
            },
        ),
    ],
    ids=["below one", "fractions", "high bits", "claimed high bits", "stale window", "window after a table"],
)
def test_a_ramp_under_an_unusual_header(tmp_path, pixels, elements):
    assert_ramp(shown(write_dicom(tmp_path / "a", pixels, **elements)))
