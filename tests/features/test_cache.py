import os
import shutil
import zlib
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from PIL import Image

from medcap import MedcapError
from medcap.contracts import ImageRef, Record
from medcap.data.inspection import inspect_images
from medcap.features import cache, encoding
from medcap.features.examples import FeatureStore
from medcap.inference import Need
from medcap.models import TinyEncoder


class Counting(TinyEncoder):
    def __init__(self, image_size=16, resize=None, fail_after=None):
        super().__init__(image_size, 8, resize)
        self.notes = SimpleNamespace(seen=0, fail_after=fail_after)  # A plain attribute is part of the key.

    @property
    def seen(self):
        return self.notes.seen

    def forward(self, images, kinds):
        if self.notes.fail_after is not None and self.seen >= self.notes.fail_after:
            raise KeyboardInterrupt
        self.notes.seen += len(images)
        return super().forward(images, kinds)


def draw(path, seed):
    Image.fromarray(np.random.default_rng(seed).integers(256, size=(20, 24), dtype=np.uint8)).save(path)
    return ImageRef(str(path))


@pytest.fixture
def records(tmp_path):
    return [Record(str(n), (draw(tmp_path / f"{n}.png", n),)) for n in range(10)]


@pytest.fixture
def grids(tmp_path):
    def read(encoder, records, cache=True):
        digests, _ = inspect_images(
            [image for record in records for image in record.images], tmp_path / "cache"
        )
        examples = FeatureStore(tmp_path / "cache", digests).open(
            [Need(encoder, ("grid",))], records, cache=cache
        )
        return examples.features(range(len(records)))["grid"]

    return read


def test_an_image_is_encoded_once_and_reads_back_as_the_live_encoder_gives_it(grids, records, tmp_path):
    first, second = Counting(), Counting()
    assert torch.equal(grids(first, records), grids(Counting(), records, cache=False))
    moved = Record("moved", (ImageRef(str(shutil.copy(records[3].images[0].path, tmp_path / "moved.png"))),))
    assert torch.equal(grids(second, [*records[::-1], moved]), grids(first, [*records[::-1], records[3]]))
    assert (first.seen, second.seen) == (10, 0)


def test_the_key_covers_weights_statistics_preprocessing_and_content(grids, records):
    grids(Counting(), records)
    changed = [Counting(), Counting(), Counting(), Counting(image_size=24), Counting(resize=20)]
    changed[0].blocks[2][0].weight.data[0, 0, 0, 0] += 1
    changed[1].blocks[0][1].running_mean += 1
    changed[2].std *= 2
    for encoder in changed:
        grids(encoder, records)
    assert [encoder.seen for encoder in changed] == [10] * 5
    os.utime(draw(records[0].images[0].path, seed=99).path, ns=(1, 1))
    encoder = Counting()
    assert torch.equal(grids(encoder, records[:1]), grids(Counting(), records[:1], cache=False))
    assert encoder.seen == 1


def test_a_record_is_the_mean_of_its_images(grids, records):
    study = Record("study", records[0].images + records[1].images)
    single = grids(Counting(), records[:3])
    torch.testing.assert_close(
        grids(Counting(), [study, records[2]]), torch.stack([single[:2].mean(0), single[2]])
    )


def test_an_interrupted_build_keeps_its_whole_shards_and_a_damaged_one_is_rebuilt(
    grids, records, tmp_path, monkeypatch
):
    monkeypatch.setattr(cache, "SHARD_IMAGES", 4)
    with pytest.raises(KeyboardInterrupt):
        grids(Counting(fail_after=8), records)
    expected, resumed, mended = grids(Counting(), records, cache=False), Counting(), Counting()
    torch.testing.assert_close(grids(resumed, records), expected, rtol=2e-3, atol=1e-4)
    shard = max((tmp_path / "cache").rglob("grid/*.npy"), key=lambda path: path.stat().st_size)
    shard.write_bytes(shard.read_bytes()[:-10])
    torch.testing.assert_close(grids(mended, records), expected, rtol=2e-3, atol=1e-4)
    assert (resumed.seen, mended.seen) == (2, 4)


def test_a_slow_pass_saves_its_work_before_a_shard_is_full(grids, records, monkeypatch):
    monkeypatch.setattr(cache, "SHARD_SECONDS", 0)
    monkeypatch.setattr(encoding, "ENCODER_BATCH", 3)
    with pytest.raises(KeyboardInterrupt):
        grids(Counting(fail_after=6), records)
    expected, resumed = grids(Counting(), records, cache=False), Counting()
    torch.testing.assert_close(grids(resumed, records), expected, rtol=2e-3, atol=1e-4)
    assert resumed.seen == 4


def test_concurrent_builds_agree_and_do_the_work_once(grids, records):
    encoders = [Counting() for _ in range(4)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda encoder: grids(encoder, records), encoders))
    assert all(torch.equal(result, grids(Counting(), records, cache=False)) for result in results)
    assert sum(encoder.seen for encoder in encoders) == 10


def test_too_little_disk_is_reported_before_any_image_is_encoded(grids, records, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: type("Usage", (), {"free": 100}))
    encoder = Counting()
    with pytest.raises(MedcapError, match=r"10 images needs .* GB.*cache_dir"):
        grids(encoder, records)
    assert encoder.seen == 0


def test_only_the_shards_that_are_read_stay_open(tmp_path):
    shards = cache.Shards(tmp_path, (2,))
    for number in range(5):
        shards.add([str(number)], np.full((1, 2), number, np.float16))
    shards.refresh()
    assert shards.read(["3"]).tolist() == [[3, 3]]
    assert len(shards._maps) == 1


def overwrite(path, start, data):
    """The time is moved, as a later write would move it: a test is quicker than the clock's tick."""
    before = path.stat()
    with path.open("rb+") as file:
        file.seek(start)
        file.write(data)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns - 1))


def swap_first_lines(path):
    first, second, *rest = path.read_text(encoding="ascii").split()
    path.write_text("\n".join([second, first, *rest]), encoding="ascii")


DAMAGE = {
    "second half": lambda path: overwrite(path, (half := path.stat().st_size // 2), bytes(half)),
    "one value": lambda path: overwrite(path, 200, b"\x01\x23"),
    "header": lambda path: overwrite(path, 30, bytes(40)),
    "list": lambda path: swap_first_lines(path.with_suffix(".txt")),
    "gone": lambda path: path.unlink(),
}


@pytest.mark.parametrize(("damage", "checksum"), [*((name, True) for name in DAMAGE), ("second half", False)])
def test_a_shard_damaged_within_is_rebuilt_once(grids, records, tmp_path, damage, checksum, caplog):
    expected = grids(Counting(), records)
    (shard,) = (tmp_path / "cache").rglob("grid/*.npy")
    if not checksum:
        shard.with_suffix(".sum").unlink()
    DAMAGE[damage](shard)
    encoders = [Counting(), Counting()]
    assert all(torch.equal(grids(encoder, records), expected) for encoder in encoders)
    assert [encoder.seen for encoder in encoders] == [10, 0]
    assert caplog.text.count("is damaged") == 1 and not shard.exists()


def test_a_sound_shard_is_read_in_full_only_after_its_file_changes(grids, records, tmp_path, monkeypatch):
    def full_reads():
        read, encoder = [], Counting()
        with monkeypatch.context() as patch:
            patch.setattr(zlib, "crc32", lambda data, *start: read.append(data) or crc32(data, *start))
            grids(encoder, records)
        assert encoder.seen == 0
        return sum(isinstance(data, np.ndarray) for data in read)

    crc32 = zlib.crc32
    grids(Counting(), records)
    (shard,) = (tmp_path / "cache").rglob("grid/*.npy")
    assert full_reads() == 0
    os.utime(shard, ns=(1, 1))
    assert (full_reads(), full_reads()) == (1, 0)
    shard.with_suffix(".sum").unlink()  # As the first release left its shards.
    assert (full_reads(), full_reads()) == (1, 0)


def test_an_encoder_s_extra_state_is_part_of_the_key():
    class Noted(TinyEncoder):
        def get_extra_state(self):
            return self.notes.state

    def key(window, table):
        encoder = Noted(16, 8)
        encoder.notes = SimpleNamespace(state={"window": [window, None], "table": table})
        return cache.encoder_key(encoder)

    table = torch.zeros(5000)
    changed = table.index_fill(0, torch.tensor(2500), 1)
    assert key("lung", table) == key("lung", table.clone())
    assert len({key("lung", table), key("bone", table), key("lung", changed)}) == 3
