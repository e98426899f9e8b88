"""Synthetic Parquet shards: their encodings, shuffled reading, and repeats that hide a shard's size."""

import random

import pyarrow
import pytest
from pyarrow.parquet import ParquetFile, read_metadata, write_table

from medcap.data.images import parquet
from medcap.data.images.limits import Unreadable
from medcap.data.images.storage import open_bytes
from medcap.errors import MedcapError
from tests.data.layouts import source

IMAGES = [random.Random(number).randbytes(300) for number in range(40)]
PLAIN = {"use_dictionary": False}
REPEATING = [{}, PLAIN | {"column_encoding": "DELTA_BYTE_ARRAY"}]


@pytest.fixture
def shard(tmp_path):
    def load(images, caption="Clear.", **options):
        (tmp_path / "set/data").mkdir(parents=True, exist_ok=True)
        rows = [
            {"image": {"bytes": image}, "image_id": f"i{number:03d}", "caption": caption, "cui": ["C1", "C2"]}
            for number, image in enumerate(images)
        ]
        path = tmp_path / "set/data/train-00000-of-00001.parquet"
        write_table(pyarrow.Table.from_pylist(rows), path, **options)
        splits = source("rocov2", root=tmp_path / "set").load(tmp_path / "cache").splits
        records = sorted(splits["train"] + splits["val"], key=lambda record: record.id)
        assert {(record.captions, record.concepts) for record in records} == {((caption,), ("C1", "C2"))}
        return [record.images[0] for record in records]

    return load


def read(images):
    return [open_bytes(image).read() for image in images]


@pytest.mark.parametrize(
    "options", [PLAIN, PLAIN | {"column_encoding": "DELTA_LENGTH_BYTE_ARRAY"}, *REPEATING]
)
def test_every_encoding_gives_the_same_images(shard, options):
    assert read(shard(IMAGES, row_group_size=7, **options)) == IMAGES


def test_shuffled_passes_stop_decoding_groups_and_mend_a_damaged_copy(shard, tmp_path, monkeypatch):
    images, decoded, batches = shard(IMAGES, row_group_size=4), [], ParquetFile.iter_batches
    monkeypatch.setattr(ParquetFile, "iter_batches", lambda *a, **k: decoded.extend(a[2]) or batches(*a, **k))
    for _ in range(3):
        assert read(images) == IMAGES
    assert not list(tmp_path.glob("cache/parquet/*/*"))
    for seed in range(5):
        order = random.Random(seed).sample(range(40), 40)
        assert read(images[row] for row in order) == [IMAGES[row] for row in order]
    assert sorted(decoded) == sorted([*range(10)] * 4)
    for row, copy in enumerate(sorted(tmp_path.glob("cache/parquet/*/*"))):
        data = copy.read_bytes()
        copy.write_bytes([b"", data[:99], data[:99] + bytes(20) + data[119:]][row % 3])
    assert row == 39 and read(images) == IMAGES
    monkeypatch.undo()
    assert read(shard(IMAGES[::-1], row_group_size=4)) == IMAGES[::-1]


@pytest.mark.parametrize("options", REPEATING)
def test_a_repeated_image_cannot_pass_the_limit_on_a_row(shard, monkeypatch, options):
    monkeypatch.setattr(parquet, "MAX_ROW_BYTES", 5000)
    images = shard([b"x" * 5001] * 40, **options)
    assert read_metadata(images[0].path).row_group(0).total_byte_size < 40 * 5000
    with pytest.raises(Unreadable, match=r"over the limit .* save the images as files"):
        read(images[:1])
    monkeypatch.setattr(parquet, "MAX_GROUP_BYTES", 100)
    with pytest.raises(MedcapError, match=r"rows over the limit .* Save its images as files"):
        shard([b"x" * 5001] * 40, **options)


def test_a_group_cannot_hide_its_size(shard, monkeypatch):
    monkeypatch.setattr(parquet, "MAX_GROUP_BYTES", 50_000)
    first, *_, last = read(shard([b"x" * 5000] * 40))
    assert first is last
    images = shard([b"x" * 5000 + bytes([number]) for number in range(40)], **REPEATING[1])
    with pytest.raises(Unreadable, match="far more than it states"):
        read(images[:1])


@pytest.mark.parametrize("options", REPEATING)
@pytest.mark.parametrize(("name", "limit"), [("MAX_ANSWER_BYTES", 20_000), ("MAX_SHARD_VALUES", 159)])
def test_repeated_text_cannot_pass_the_limits(shard, monkeypatch, options, name, limit):
    monkeypatch.setattr(parquet, name, limit)
    with pytest.raises(MedcapError, match=rf"limit of {limit:,} \w+. Split it"):
        shard(IMAGES, "x" * 1000, **options)
