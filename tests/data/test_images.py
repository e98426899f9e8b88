import io
import struct
import subprocess
import sys
import zipfile
import zlib

import numpy as np
import pytest
from PIL import Image

from medcap.contracts import ImageRef
from medcap.data.images import load_image, parquet, storage
from medcap.errors import MedcapError
from tests.data import layouts
from tests.data.layouts import put

PICTURE = np.kron(np.array([[0, 50, 100], [150, 200, 255]], np.uint8), np.ones((16, 16), np.uint8))
RAMP = np.arange(4096, dtype=np.uint16)[None].repeat(2, 0)


def pixels(path):
    picture = load_image(ImageRef(str(path)))
    assert picture.mode == "RGB"
    return np.asarray(picture).astype(int)


def assert_picture(found, within=0):
    assert found.shape == (*PICTURE.shape, 3)
    assert np.abs(found - PICTURE[..., None]).max() <= within


def assert_ramp(found):
    assert np.abs(found[0] - np.arange(4096)[:, None] * 255 / 4095).max() <= 0.501


def png(width, height, depth, colour_type, rows):
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    header = struct.pack(">IIBBBBB", width, height, depth, colour_type, 0, 0, 0)
    data = zlib.compress(b"".join(b"\0" + row for row in rows))
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", data) + chunk(b"IEND", b"")


def tiff16(values, order, *, photometric, deflate=False, planar=1):
    """Pillow cannot write these."""
    data = values.astype(f"{order}u2").tobytes()
    data = zlib.compress(data) if deflate else data
    height, width, samples = values.shape
    tags = {256: width, 257: height, 258: 16, 259: 8 if deflate else 1, 262: photometric, 273: 256}
    tags |= {277: samples, 278: height, 279: len(data), 284: planar}
    fields = b"".join(struct.pack(f"{order}HHIHH", tag, 3, 1, value, 0) for tag, value in tags.items())
    head = (b"II" if order == "<" else b"MM") + struct.pack(f"{order}HIH", 42, 8, len(tags)) + fields
    return head.ljust(256, b"\0") + data


@pytest.mark.parametrize(
    ("suffix", "modes"),
    [
        ("png", "L LA P RGB RGBA"),
        ("tif", "L LA P PA RGB RGBA CMYK YCbCr"),
        ("bmp", "L P RGB RGBA"),
        ("jpg", "L RGB CMYK"),
    ],
)
def test_every_colour_mode_gives_the_same_picture(tmp_path, suffix, modes):
    for mode in modes.split():
        picture = Image.fromarray(PICTURE).convert(mode)
        picture.save(
            tmp_path / f"{mode}.{suffix}", **({"compression": "tiff_lzw"} if suffix == "tif" else {})
        )
        assert_picture(pixels(tmp_path / f"{mode}.{suffix}"), within=2 * (suffix == "jpg"))
        assert_picture(np.asarray(load_image(picture)).astype(int))


def test_one_bit_and_transparent_pixels(tmp_path):
    Image.fromarray(np.array([[False, True]])).save(tmp_path / "bits.png")
    assert pixels(tmp_path / "bits.png")[0, :, 0].tolist() == [0, 255]
    Image.fromarray(np.array([[[200, 0], [200, 51], [200, 255]]], np.uint8)).save(tmp_path / "clear.png")
    assert pixels(tmp_path / "clear.png")[0, :, 0].tolist() == [0, 40, 200]


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_rotation_is_undone_once(tmp_path, suffix, orientation):
    p = PICTURE
    stored = [p, p[:, ::-1], p[::-1, ::-1], p[::-1], p.T, np.rot90(p), p[::-1, ::-1].T, np.rot90(p, -1)]
    exif = Image.Exif()
    exif[0x0112] = orientation
    path = tmp_path / f"turned.{suffix}"
    Image.fromarray(stored[orientation - 1].copy()).save(path, exif=exif)
    assert_picture(pixels(path), within=2)
    with Image.open(io.BytesIO(path.read_bytes())) as opened:
        for given in (opened, opened, load_image(ImageRef(str(path)))):
            assert_picture(np.asarray(load_image(given)).astype(int), within=2)


@pytest.mark.parametrize(
    ("suffix", "values"),
    [
        ("png", RAMP),
        ("tif", RAMP),
        ("tif", RAMP.astype(">u2")),
        ("tif", RAMP.astype("i4") - 1024),
        ("tif", RAMP / np.float32(4095)),
    ],
)
def test_a_12_bit_ramp_keeps_its_levels(tmp_path, suffix, values):
    Image.fromarray(values).save(tmp_path / f"ramp.{suffix}")
    assert_ramp(pixels(tmp_path / f"ramp.{suffix}"))


@pytest.mark.parametrize(("colour_type", "colours", "alpha"), [(2, 3, 0), (4, 1, 1), (6, 3, 1)])
def test_16_bit_colour_png(tmp_path, colour_type, colours, alpha):
    values = np.dstack([RAMP] * colours + [np.full_like(RAMP, 65535)] * alpha).astype(">u2")
    assert_ramp(pixels(put(tmp_path / "a.png", png(4096, 2, 16, colour_type, [r.tobytes() for r in values]))))


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("deflate", [False, True])
def test_16_bit_colour_tiff(tmp_path, order, deflate):
    data = tiff16(np.dstack([RAMP] * 3), order, photometric=2, deflate=deflate)
    assert_ramp(pixels(put(tmp_path / "a.tif", data)))


def test_a_16_bit_tiff_whose_zero_is_white(tmp_path):
    assert_ramp(pixels(put(tmp_path / "a.tif", tiff16(4095 - RAMP[..., None], "<", photometric=0))))


def test_flat_and_undefined_values_are_black():
    assert load_image(Image.fromarray(np.full((2, 2), 900, np.uint16))).getpixel((0, 0)) == (0, 0, 0)
    floats = Image.fromarray(np.array([[np.nan, 1, 2, 6]], np.float32))
    assert np.asarray(load_image(floats))[0, :, 0].tolist() == [0, 0, 51, 255]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (png(13_000, 12_000, 8, 0, []), "13,000 x 12,000 is over the limit of 150 megapixels"),
        (png(60_000, 60_000, 8, 0, []), "over the limit of 150 megapixels"),
        (png(9, 9, 8, 0, [bytes(9)])[:-20], "cut short"),
        (tiff16(np.zeros((2, 2, 3)), "<", photometric=2, planar=2), "separate colour planes"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (b"%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 9 9\n", "not a readable JPEG"),
    ],
    ids=["large", "huge", "cut", "planar", "lfs", "eps"],
)
@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_refusals_name_the_file_and_the_cause(tmp_path, content, message):
    with pytest.raises(MedcapError, match=f"bad.png: .*{message}"):
        pixels(put(tmp_path / "bad.png", content))


def test_the_largest_image_loads_quietly_and_importing_changes_nothing(tmp_path):
    Image.new("1", (15_000, 10_000)).save(tmp_path / "large.png")
    code = (
        "import sys, warnings, numpy; from PIL import Image\n"
        "before = [*warnings.filters], Image.MAX_IMAGE_PIXELS\n"
        "from medcap.contracts import ImageRef; from medcap.data.images import load_image\n"
        "from medcap.data.images import quiet_decoders\n"
        "with quiet_decoders(): print(*load_image(ImageRef(sys.argv[1])).size)\n"
        "assert before == (warnings.filters, Image.MAX_IMAGE_PIXELS)"
    )
    done = subprocess.run(
        [sys.executable, "-c", code, tmp_path / "large.png"], capture_output=True, text=True
    )
    assert (done.stdout.split(), done.stderr) == (["15000", "10000"], "")


def test_a_zip_member_has_a_limit_and_a_replaced_zip_is_read_afresh(tmp_path, monkeypatch):
    ref = ImageRef(str(tmp_path / "a.zip"), "a.png")
    for shade, padding in ((10, 0), (20, 2000)):
        with zipfile.ZipFile(ref.path, "w") as archive:
            archive.writestr("a.png", layouts.image_bytes(shade, "PNG") + bytes(padding))
        assert load_image(ref).getpixel((0, 0))[0] == shade
    monkeypatch.setattr(storage, "MAX_MEMBER_BYTES", 2000)
    with pytest.raises(MedcapError, match=r"a.zip \(a.png\): it unpacks to 2,\d+ bytes.*unpack it"):
        load_image(ref)


def test_parquet_reads_each_row_group_once(tmp_path, monkeypatch):
    from pyarrow.parquet import ParquetFile

    rows, groups, read = layouts.figures("{n}")["train"], [], ParquetFile.iter_batches
    path = layouts.put_shard(tmp_path / "train.parquet", rows, group_size=4)
    monkeypatch.setattr(ParquetFile, "iter_batches", lambda *a, **k: groups.extend(a[2]) or read(*a, **k))
    shades = [load_image(ImageRef(str(path), row=n)).getpixel((0, 0))[:1] for n in range(10)]
    assert (shades, groups) == ([row.shades for row in rows], [0, 1, 2])


def test_parquet_rows_have_a_limit(tmp_path, monkeypatch):
    path = layouts.put_shard(tmp_path / "train.parquet", layouts.figures("{n}")["train"], group_size=10)
    monkeypatch.setattr(parquet, "MAX_ROW_BYTES", 10)
    with pytest.raises(
        MedcapError, match=r"train.parquet has rows over the limit .* Save its images as files"
    ):
        parquet.with_small_groups(path, tmp_path / "cache")


def test_huge_row_groups_are_copied_into_small_ones(tmp_path, monkeypatch):
    from pyarrow.parquet import read_metadata

    rows = layouts.figures("{n}")["train"]
    path = layouts.put_shard(tmp_path / "train.parquet", rows, group_size=10)
    assert parquet.with_small_groups(path, tmp_path / "cache") == path
    monkeypatch.setattr(parquet, "MAX_GROUP_BYTES", 100)
    monkeypatch.setattr(parquet, "REGROUPED_ROWS", 3)
    copy = parquet.with_small_groups(path, tmp_path / "cache")
    assert read_metadata(copy).num_row_groups == 4
    assert load_image(ImageRef(str(copy), row=7)).getpixel((0, 0))[:1] == rows[7].shades
