"""Files as scanners write them, sorted into stacks. Each slice shows a number, by which the tests know it."""

import gzip
import io
import itertools
import struct
import zipfile

import nibabel
import numpy as np
import pydicom
import pytest
from PIL import Image
from pydicom import DataElement, uid
from pydicom.encaps import encapsulate

from medcap.contracts import cover_of
from medcap.data.grouping import Grouping
from medcap.data.images import load_image, stored_index
from medcap.data.series import Sampler
from medcap.errors import MedcapError
from tests.data.dicom_files import item, write_dicom
from tests.data.scans import AXIAL_PLANE, at, body, marked, nifti, write_files

DOWNWARDS = [3, 2, 1, 0]
MAGNITUDE = ["ORIGINAL", "PRIMARY", "M", "ND"]


def found(root, per="study", **settings):
    return Grouping(per).records([root], Sampler(**{"slices": "all", "window": None} | settings))


def grey(image):
    return np.asarray(load_image(image))[..., 0]


def seen(root, per="study", **settings):
    """The numbers of the one record's slices, which must be upright."""
    (images,) = found(root, per, **settings).values()
    pictures = list(map(grey, images))
    assert all(picture[0, 1] == 255 for picture in pictures)
    return [int(picture[-1, -1]) for picture in pictures]


def stacks(*firsts):
    return [first + z for first in firsts for z in DOWNWARDS]


def volumes(*kinds, shift=0.0):
    """Four slices for each pair of a first number and fields."""
    return [
        (first + z, at(z + shift * index) | fields)
        for index, (first, fields) in enumerate(kinds)
        for z in range(4)
    ]


def private(group, creator, element, vr, value, block=0x10):
    return {
        f"creator {creator}": DataElement((group, block), "LO", creator),
        f"value {creator}": DataElement((group, block << 8 | element), vr, value),
    }


def csa(**values):
    """A Siemens CSA header of the second kind."""
    content = b"SV10\4\3\2\1" + struct.pack("<2I", len(values), 77)
    for name, numbers in values.items():
        content += struct.pack("<64si4s3i", name.encode(), len(numbers), b"DS", 3, len(numbers), 77)
        content += b"".join(struct.pack("<4i", 8, 8, 77, 8) + f"{n:<7}\0".encode() for n in numbers)
    return private(0x29, "SIEMENS CSA HEADER", 0x10, "OB", content)


def write_enhanced(path, frames):
    """Each frame is its number, its height and its further functional groups."""
    groups = [
        item(
            PlanePositionSequence=[item(ImagePositionPatient=[0, 0, 5 * z])],
            **{name: [item(**fields)] for name, fields in further.items()},
        )
        for _, z, further in frames
    ]
    return write_dicom(
        path,
        np.stack([marked(number) for number, *_ in frames]),
        Modality="MR",
        StudyInstanceUID="1.1",
        SharedFunctionalGroupsSequence=[
            item(PlaneOrientationSequence=[item(ImageOrientationPatient=AXIAL_PLANE)])
        ],
        PerFrameFunctionalGroupsSequence=groups,
    )


@pytest.mark.parametrize("shift", [0, 0.002])
@pytest.mark.parametrize("field", ["EchoNumbers", "EchoTime"])
def test_each_echo_is_a_stack(tmp_path, field, shift):
    write_files(tmp_path, volumes((20, {field: 2}), (10, {field: 1}), shift=shift))
    assert seen(tmp_path) == stacks(10, 20)
    assert seen(tmp_path, slices=2) == [12, 10, 22, 20]
    assert seen(tmp_path, split_series=False) == stacks(10)


@pytest.mark.parametrize(
    "other",
    [
        {"ImageType": ["ORIGINAL", "PRIMARY", "P", "ND"]},
        {"ImageType": ["ORIGINAL", "PRIMARY", "R_FFE", "R", "FFE"]},
        {"ImageType": ["ORIGINAL", "PRIMARY", "PHASE MAP"]},
        {"ComplexImageComponent": "IMAGINARY"},
        private(0x43, "GEMS_PARM_01", 0x2F, "SS", 1),
    ],
)
def test_only_the_magnitude_of_a_series_is_used(tmp_path, other):
    write_files(tmp_path / "both", volumes((20, other), (10, {"ImageType": MAGNITUDE})))
    assert seen(tmp_path / "both") == stacks(10)
    write_files(tmp_path / "alone", volumes((20, other)))
    assert seen(tmp_path / "alone") == stacks(20)


@pytest.mark.parametrize(
    "kinds",
    [
        [{"ImageType": ["DERIVED", "PRIMARY", "DIXON", kind]} for kind in ("FAT", "WATER")],
        [{"Modality": "CT", "ConvolutionKernel": kernel} for kernel in ("B30f", "B70f")],
        [{"InversionTime": time} for time in (100, 900)],
        [{"SeriesInstanceUID": "", "SeriesNumber": number} for number in (1, 2)],
        [{"SeriesInstanceUID": "", "RepetitionTime": time} for time in (400, 900)],
    ],
)
def test_other_contrasts_at_the_same_positions_are_stacks(tmp_path, kinds):
    write_files(tmp_path, volumes(*zip((10, 20), kinds, strict=True)))
    assert seen(tmp_path) == stacks(10, 20)


def test_series_with_no_uid_get_an_answer_each(tmp_path):
    write_files(tmp_path, volumes(*((10 * n, {"SeriesInstanceUID": "", "SeriesNumber": n}) for n in (1, 2))))
    numbers = [[grey(image)[-1, -1] for image in images] for images in found(tmp_path, "series").values()]
    assert numbers == [stacks(10), stacks(20)]


def test_a_uid_for_each_slice_makes_one_series_and_lone_images_stay_apart(tmp_path):
    slices = [(z, at(z) | {"SeriesInstanceUID": f"1.1.{z * 3 % 8}", "SeriesNumber": 2}) for z in range(8)]
    write_files(tmp_path / "one", slices)
    assert seen(tmp_path / "one", slices=2) == seen(tmp_path / "one", "series", slices=2) == [5, 1]
    write_files(tmp_path / "eight", [(z, fields | {"SeriesNumber": z}) for z, fields in slices])
    assert len(found(tmp_path / "eight", "series")) == 8


@pytest.mark.parametrize(
    ("field", "shift"),
    [
        ("TemporalPositionIdentifier", 0),
        ("TemporalPositionIdentifier", 0.06),
        ("AcquisitionNumber", 0.002),
        ("TriggerTime", 0),
        ("FrameReferenceTime", 0.002),
    ],
)
def test_the_header_tells_the_first_time_point(tmp_path, field, shift):
    write_files(tmp_path, volumes((30, {field: 3}), (10, {field: 1}), (20, {field: 2}), shift=shift))
    assert seen(tmp_path) == stacks(10)


def test_two_phases_that_cover_different_lengths_are_not_mixed(tmp_path):
    late = [(20 + z, at(z) | {"AcquisitionNumber": 2}) for z in range(6)]
    write_files(tmp_path, [*volumes((10, {"AcquisitionNumber": 1})), *late])
    assert seen(tmp_path) == stacks(10)


@pytest.mark.parametrize(
    "fields",
    [
        lambda z: {"AcquisitionNumber": z % 2},
        lambda z: {"TemporalPositionIdentifier": z * 3 % 8, "EchoTime": 10 + z / 10, "TriggerTime": z},
        lambda z: at(z / 250),
        lambda z: {"ImagePositionPatient": [400 * z, 0, 0]},
    ],
    ids=["interleaved", "drifting", "thin", "stations"],
)
def test_no_slice_of_one_volume_is_lost(tmp_path, fields):
    write_files(tmp_path, [(z, at(z) | fields(z)) for z in range(8)])
    assert sorted(seen(tmp_path)) == list(range(8))


@pytest.mark.parametrize(
    ("group", "values", "expected"),
    [
        ("FrameContentSequence", [{"TemporalPositionIndex": n} for n in (1, 2, 3)], [10]),
        ("FrameContentSequence", [{"DimensionIndexValues": [1, n]} for n in (1, 2, 3)], [10]),
        ("MREchoSequence", [{"EffectiveEchoTime": n} for n in (5.0, 10.0, 15.0)], [10, 20, 30]),
        ("MRDiffusionSequence", [{"DiffusionBValue": n} for n in (0.0, 500.0, 1000.0)], [10, 30]),
        (
            "MRImageFrameTypeSequence",
            [{"ComplexImageComponent": n} for n in ("MAGNITUDE", "REAL", "PHASE")],
            [10],
        ),
    ],
)
def test_an_enhanced_file_is_read_by_its_functional_groups_in_any_order(tmp_path, group, values, expected):
    frames = [(10 * n + z, z, {group: fields}) for n, fields in enumerate(values, 1) for z in range(4)]
    for order in (frames[::-1], [frames[5 * n % 12] for n in range(12)]):
        path = write_enhanced(tmp_path / f"{order[0][0]}.dcm", order)
        assert seen(path) == stacks(*expected)
        (images,) = found(path).values()
        assert [order[stored_index(image)][0] for image in images] == stacks(*expected)


@pytest.mark.parametrize("syntax", [uid.ImplicitVRLittleEndian, uid.ExplicitVRLittleEndian])
@pytest.mark.parametrize(
    "b_value",
    [
        lambda b: {"DiffusionBValue": float(b)},
        lambda b: private(0x19, "SIEMENS MR HEADER", 0x0C, "IS", b, block=0x11),
        lambda b: csa(B_value=[b]) | {"ImageType": ["ORIGINAL", "PRIMARY", "DIFFUSION"]},
        lambda b: {"SequenceName": f"*ep_b{b}t"},
        lambda b: private(0x43, "GEMS_PARM_01", 0x39, "IS", [b + 10**9 * (b == 500), 8, 0, 0]),
        lambda b: private(0x2001, "Philips Imaging DD 001", 0x03, "FL", b),
        lambda b: private(0x65, "Image Private Header", 0x09, "FD", b),
    ],
    ids=["standard", "Siemens", "CSA", "name", "GE", "Philips", "UIH"],
)
def test_diffusion_gives_its_lowest_and_highest_b_value(tmp_path, b_value, syntax):
    kinds = ((first, b_value(b)) for first, b in ((10, 0), (20, 500), (30, 1000), (40, 1000)))
    write_files(tmp_path, volumes(*kinds), syntax=syntax)
    assert seen(tmp_path) == stacks(10, 30)
    assert seen(tmp_path, split_series=False) == stacks(10)


@pytest.mark.parametrize("per", ["study", "series", "folder"])
@pytest.mark.parametrize(
    "people",
    [
        [{"PatientID": name} for name in "AB"],
        [{"PatientID": "anonymous", "PatientName": name} for name in ("Ash^A", "Elm^B")],
    ],
)
def test_two_patients_get_no_common_answer(tmp_path, per, people):
    write_files(tmp_path / "case", volumes(*zip((10, 20), people, strict=True)))
    with pytest.raises(MedcapError, match=r"^(case|1\.1|1\.1\.1) has images of 2 patients"):
        found(tmp_path, per)


def test_a_patient_may_change_her_name(tmp_path):
    kinds = (
        (10 * n, {"PatientName": name, "SeriesInstanceUID": f"1.{n}"}) for n, name in ((1, "Ash"), (2, "Elm"))
    )
    write_files(tmp_path, volumes(*kinds))
    assert seen(tmp_path) == stacks(10, 20)


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        (private(0x19, "SIEMENS MR HEADER", 0x0A, "US", 7), range(7, 0, -1)),
        (csa(NumberOfImagesInMosaic=[7], SliceNormalVector=[0, 0, -1]), range(1, 8)),
        ({"AcquisitionMatrix": [4, 0, 0, 4]}, range(7, 0, -1)),
        ({}, None),
    ],
)
def test_a_mosaic_gives_its_tiles(tmp_path, fields, expected):
    for time in (1, 0):
        tiles = [marked(100 * time + number) for number in range(1, 8)] + [0 * marked(0)] * 2
        sheet = np.block([tiles[:3], tiles[3:6], tiles[6:]])
        usual = {"ImageType": [*MAGNITUDE, "MOSAIC"], "SpacingBetweenSlices": 5, "AcquisitionNumber": time}
        write_files(tmp_path / str(time), [(sheet, at(time / 10) | usual | fields)])
    if expected is None:
        with pytest.raises(MedcapError, match="mosaic whose header does not say"):
            seen(tmp_path)
        return
    assert seen(tmp_path) == list(expected)
    assert [stored_index(image) + 1 for image in found(tmp_path)["1.1"]] == list(expected)


@pytest.mark.parametrize(("spacing", "expected"), [(-5, DOWNWARDS), (5, DOWNWARDS[::-1])])
def test_spect_is_placed_by_its_detector(tmp_path, spacing, expected):
    fields = {
        "Modality": "NM",
        "ImageType": ["ORIGINAL", "PRIMARY", "RECON GATED TOMO", "EMISSION"],
        "DetectorInformationSequence": [
            item(ImageOrientationPatient=[1, 0, 0, 0, -1, 0], ImagePositionPatient=[0, 0, 0])
        ],
        "SliceVector": [1, 2, 3, 4] * 2,
        "TimeSlotVector": [2] * 4 + [1] * 4,
        "SpacingBetweenSlices": spacing,
    }
    write_files(tmp_path, [(np.stack([marked(n)[::-1] for n in (9, 9, 9, 9, 0, 1, 2, 3)]), fields)])
    assert seen(tmp_path) == expected


@pytest.mark.parametrize(
    ("options", "background"),
    [({"subsampling": 1}, 200), ({"subsampling": 0}, 0), ({"subsampling": 0, "keep_rgb": True}, 200)],
)
@pytest.mark.parametrize("is_bare", [True, False])
def test_a_jpeg_labelled_rgb_keeps_its_colours(tmp_path, options, background, is_bare):
    pixels = np.zeros((32, 32, 3), np.uint8)
    pixels[..., 2], pixels[16:, 16:] = background, (220, 30, 30)
    Image.fromarray(pixels).save(stream := io.BytesIO(), "JPEG", quality=95, **options)
    coded = stream.getvalue()
    coded = coded[:2] + coded[4 + int.from_bytes(coded[4:6]) :] if is_bare else coded
    dataset = pydicom.dcmread(path := write_dicom(tmp_path / "a.dcm", pixels, "RGB"))
    dataset.file_meta.TransferSyntaxUID, dataset.PixelData = uid.JPEGBaseline8Bit, encapsulate([coded])
    dataset.save_as(path)
    ((image,),) = found(path, "file").values()
    np.testing.assert_allclose(np.asarray(load_image(image))[4::20, 4::20], pixels[4::20, 4::20], atol=4)


def test_every_clip_and_still_is_seen(tmp_path):
    clips = [np.stack([marked(first + frame) for frame in range(40)]) for first in (0, 100)]
    write_files(tmp_path, [(pixels, {"Modality": "US"}) for pixels in (clips[0], 201, clips[1], 202)])
    assert sorted(seen(tmp_path, slices=2)) == [10, 30, 110, 130, 201, 202]


def capture(*kind, **fields):
    usual = {"SOPClassUID": uid.SecondaryCaptureImageStorage, "SeriesInstanceUID": "1.1.9", "Modality": "CT"}
    return usual | {"ImageType": ["DERIVED", "SECONDARY", *kind], "ConversionType": "WSD"} | fields


@pytest.mark.parametrize(
    ("fields", "is_image"),
    [
        (capture("OTHER", "CT_SOM5 PROT"), False),
        (capture("PATIENT_INFO"), False),
        (capture("REF_SURVIEW", **at(0)), False),
        (capture(Modality="OT", ConversionType="SD"), False),
        (capture(SeriesDescription="Dosisbericht"), False),
        (capture(SOPClassUID=uid.CTImageStorage, SeriesDescription="Patient Protocol"), False),
        (capture(Modality="US", SeriesDescription="Report page"), False),
        (capture(Modality="SEG"), False),
        (capture("REFORMATTED"), True),
        (capture(SeriesDescription="Results MPR", **at(0)), True),
        (capture(Modality="US", BurnedInAnnotation="YES"), True),
        (capture(Modality="OT", ConversionType="DF"), True),
    ],
)
def test_screens_are_left_out_unless_they_are_alone(tmp_path, fields, is_image):
    write_files(tmp_path / "scan", volumes((10, {"Modality": "CT"})))
    write_files(tmp_path / "other", [(99, fields)])
    assert seen(tmp_path) == stacks(10) + [99] * is_image
    assert seen(tmp_path / "other") == [99]


def test_the_cover_is_the_middle_of_a_scan(tmp_path):
    for first in (10, 20):
        write_files(tmp_path / str(first), volumes((first, {"SeriesInstanceUID": f"1.{first}"})))
    assert grey(cover_of(found(tmp_path)["1.1"]))[-1, -1] == 11


SCAN = np.abs(body(shape=(24, 24, 4)))
REGIONS = np.indices(SCAN.shape)[1].astype(np.int16)


@pytest.mark.parametrize(
    ("name", "voxels", "is_mask"),
    [
        ("a_seg", REGIONS // 12, True),
        ("b", 0 * REGIONS, True),
        ("liver", REGIONS // 12 * 255, True),
        ("organs", (4 * REGIONS).astype(np.float32), True),
        ("aparc+aseg", 80 * REGIONS, True),
        ("soft_mask", np.where(REGIONS > 12, 0.99, 0.01), True),
        ("t2", SCAN[::-1], False),
        ("brain_masked", SCAN * (REGIONS > 6), False),
        ("roi_8_bits", (SCAN // 8).astype(np.uint8), False),
        ("roi_normalised", SCAN / 1000, False),
    ],
)
def test_masks_beside_a_volume_are_left_out(tmp_path, name, voxels, is_mask):
    nifti(SCAN).to_filename(tmp_path / "t1.nii.gz")
    nifti(voxels).to_filename(tmp_path / f"{name}.nii.gz")
    (images,) = found(tmp_path, "folder").values()
    assert len(images) == (4 if is_mask else 8) and any(image.path.endswith("t1.nii.gz") for image in images)
    assert len(found(tmp_path / f"{name}.nii.gz", "file")[name]) == 4


def test_a_mask_picture_is_left_out(tmp_path):
    for name, pixels in {
        "a": SCAN[..., 0],
        "a_mask": 255 * (REGIONS[..., 0] > 9),
        "lesion": SCAN[..., 1],
    }.items():
        Image.fromarray(pixels.astype(np.uint8)).save(tmp_path / f"{name}.png")
    (images,) = found(tmp_path, "folder").values()
    assert [image.path for image in images] == [str(tmp_path / f"{name}.png") for name in ("a", "lesion")]


@pytest.mark.parametrize(
    ("plane", "axes"), [("axial", (2, 1, 0)), ("coronal", (1, 2, 0)), ("sagittal", (0, 2, 1))]
)
def test_an_isotropic_volume_is_cut_alike_however_it_is_stored(tmp_path, monkeypatch, plane, axes):
    monkeypatch.setattr("medcap.data.images.nifti._VOXELS_IN_A_PASS", 400)
    voxels = (body() % 256).astype(np.int16)
    expected = voxels[:, :, ::-1].transpose(axes)
    for case, layout in enumerate(
        itertools.product(itertools.permutations(range(3)), ((1, 1, 1), (-1, 1, -1)))
    ):
        volume = nifti(voxels, (1, 1, 1.1)).as_reoriented(np.transpose(layout))
        volume.to_filename(path := tmp_path / f"{case}.nii.gz")
        (images,) = found(path, "file", plane=plane, window=[128, 256]).values()
        np.testing.assert_array_equal(list(map(grey, images)), expected)
        stored = np.take(volume.dataobj, stored_index(images[1]), layout[0][axes[0]])
        assert sorted(stored.ravel()) == sorted(expected[1].ravel())


def test_several_windows_are_the_colour_channels(tmp_path):
    voxels = body()
    nifti(voxels).to_filename(tmp_path / "volume.nii")
    write_files(tmp_path, [(voxels[..., z].T, at(z) | {"Modality": "CT"}) for z in range(8)])
    units = voxels[:, :, ::-1].transpose(2, 1, 0)
    lung, soft, bone = (
        np.clip(((units - centre + 0.5) / (width - 1) + 0.5) * 255, 0, 255)
        for centre, width in ((-600, 1500), (40, 400), (400, 1800))
    )
    cases = (
        (["lung", "soft_tissue", [400, 1800]], (lung, soft, bone)),
        (["bone", "lung"], (bone, lung, lung)),
    )
    for window, channels in cases:
        records = found(tmp_path, window=window)
        assert len(records) == 2
        for images in records.values():
            np.testing.assert_allclose([load_image(i) for i in images], np.stack(channels, -1), atol=0.501)
            np.testing.assert_allclose(
                load_image(cover_of(images)), np.dstack([channels[0][4]] * 3), atol=0.501
            )
    with pytest.raises(MedcapError, match=r"has 4 windows.*Keep three at most"):
        Sampler("all", ["lung", "bone", "brain", "liver"])


def chest():
    radius = np.hypot(*(np.indices((32, 32, 4))[:2] - 15.5))
    return (
        np.select([radius < 5, radius < 7, radius < 14], [-800, 600, 40], -1000)
        + body(shape=(32, 32, 4)) // 100
    )


@pytest.mark.parametrize(
    ("voxels", "is_flagged"),
    [
        (chest(), False),
        (chest().clip(20), False),
        (np.where(abs(chest()) < 100, chest(), 0), False),
        (chest() + 1024, True),
        (np.where(np.indices((32, 32, 4))[0] < 3, -2000, chest() + 1000), True),
        ((chest() + 1000).clip(0, 1200) * 255 // 1200, True),
        (chest() / 1000, True),
    ],
    ids=["sound", "no air", "stripped", "offset", "padded", "8 bits", "normalised"],
)
def test_a_named_window_flags_values_that_are_not_hounsfield_units(tmp_path, voxels, is_flagged):
    nifti(voxels.astype(np.float32)).to_filename(tmp_path / "volume.nii")
    if voxels.dtype.kind == "i":
        write_files(
            tmp_path, [(voxels[..., z].astype(np.int16), at(z) | {"Modality": "CT"}) for z in range(4)]
        )
    for window, expected in (("lung", is_flagged), ([-600, 1500], False)):
        for images in found(tmp_path, window=window).values():
            load_image(images[0], (flags := []).append)
            assert flags == ["CT window: the values are not Hounsfield units"] * expected


def test_a_slice_of_air_is_black_and_raises_no_flag(tmp_path):
    voxels = chest().astype(np.int16)
    voxels[..., 3] = body(shape=(32, 32)) // 100 - 1000
    window = {"Modality": "CT", "WindowCenter": 40, "WindowWidth": 400}
    write_files(tmp_path, [(voxels[..., z], at(z) | window) for z in range(4)])
    assert load_image(found(tmp_path)["1.1"][0], (flags := []).append).getbbox() is None and not flags


@pytest.mark.parametrize(
    "form", ["volume.nii.gz", "native.dcm", "fragments.dcm", "deflated.zip", "stored.zip"]
)
def test_a_long_scan_is_read_in_a_few_passes(tmp_path, monkeypatch, form):
    """It is stored from the feet, so it is read backwards."""
    voxels = np.random.default_rng(0).integers(0, 256, (300, 64, 64), np.uint8)
    path = tmp_path / form
    if form.endswith(".gz"):
        nifti(voxels.T).to_filename(path)
    else:
        groups = [item(PlanePositionSequence=[item(ImagePositionPatient=[0, 0, z])]) for z in range(300)]
        fields = {"PerFrameFunctionalGroupsSequence": groups, "ImageOrientationPatient": AXIAL_PLANE}
        dataset = pydicom.dcmread(write_dicom(tmp_path / "native.dcm", voxels, **fields))
    if form == "fragments.dcm":
        frames = [io.BytesIO() for _ in voxels]
        for pixels, frame in zip(voxels, frames, strict=True):
            Image.fromarray(pixels).save(frame, "JPEG2000", no_jp2=True)
        dataset.PixelData = encapsulate([frame.getvalue() for frame in frames], 2, has_bot=False)
        dataset.file_meta.TransferSyntaxUID = uid.JPEG2000Lossless
        dataset.save_as(path)
    elif form.endswith(".zip"):
        with zipfile.ZipFile(path, "w", getattr(zipfile, f"ZIP_{path.stem.upper()}")) as archive:
            archive.write(tmp_path / "native.dcm", "native.dcm")
    monkeypatch.setattr("medcap.data.images.storage._IN_MEMORY_BYTES", 1000)
    for name, value in {
        "_CHUNK_BYTES": 10_000,
        "_READ_BYTES": 500,
        "_LANDMARK_CHUNKS": 8,
        "_RECENT_MARKS": 16,
    }.items():
        monkeypatch.setattr(f"medcap.data.images.seeking.{name}", value)
    (images,) = found(path, "file", window=[128, 256]).values()
    lengths = []

    class Counted(io.FileIO):
        def read(self, size=-1):
            lengths.append(len(content := super().read(size)))
            return content

    monkeypatch.setattr("medcap.data.images.storage.Path.open", lambda self, mode: Counted(self))
    pictures = list(map(grey, images))
    monkeypatch.undo()
    np.testing.assert_array_equal(pictures, voxels[::-1])
    assert 0.9 < sum(lengths) / path.stat().st_size < 5


def test_a_volume_of_several_gzip_members(tmp_path):
    content = nifti(voxels := (body() % 256).astype(np.int16)).to_bytes()
    (tmp_path / "a.nii.gz").write_bytes(gzip.compress(content[:999]) + gzip.compress(content[999:]))
    np.testing.assert_array_equal(list(map(grey, found(tmp_path, window=[128, 256])["a"])), voxels.T[::-1])


def test_the_real_philips_study_gives_its_axial_slices_alone(shared):
    folder = shared / "data/scanner_dicom/philips"
    (images,) = found(folder).values()
    assert [image.path for image in images] == [str(folder / f"axial/I{n}") for n in (150, 140, 130, 120)]
    assert cover_of(images) in images


@pytest.mark.parametrize("name", ["ax_asc_35sl_6", "ax_desc_36sl_10", "cor_int_35sl_18", "sag_asc_35sl_22"])
def test_a_real_mosaic_equals_dcm2niixs_volume(shared, name):
    folder = shared / "data/scanner_dicom"
    reference = nibabel.as_closest_canonical(nibabel.load(folder / f"reference/{name}.nii.gz"))
    axes = {"ax": (2, 1, 0), "cor": (1, 2, 0), "sag": (0, 2, 1)}[name.partition("_")[0]]
    for time, path in ((0, folder / "mosaics" / name), (1, folder / "mosaics" / name / "2.dcm")):
        expected = reference.get_fdata()[::-1, ::-1, ::-1, time].transpose(axes)
        (images,) = found(path, window=[1024, 2048]).values()
        np.testing.assert_allclose(list(map(grey, images)), (expected * 255 / 2047).clip(0, 255), atol=0.501)
