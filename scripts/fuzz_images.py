"""Fuzz the image loader: every input must give a picture or a MedcapError, with no crash, hang or memory bomb.

    pip install atheris
    python scripts/fuzz_images.py CORPUS -max_total_time=600

CORPUS is a folder, which is seeded with synthetic files and pydicom's small samples. Other arguments go to
libFuzzer, which saves a failing input in the current folder.
"""

import logging
import shutil
import sys
import tempfile
from pathlib import Path

import atheris
import numpy as np
import pydicom
from PIL import Image

with atheris.instrument_imports(include=["medcap"]):
    from medcap.contracts import ImageRef
    from medcap.data.images import load_image, quiet_decoders
    from medcap.data.images.dicom import holds_no_image
    from medcap.errors import MedcapError

LARGEST_SEED = 12_000
RAMP = np.arange(256, dtype=np.uint8).reshape(16, 16)
MODES = {"png": "1 L LA P RGBA I;16", "tif": "L RGB CMYK F I;16", "jpg": "L RGB", "jp2": "L RGB"}


def seed(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    exif = Image.Exif()
    exif[0x0112] = 6
    for suffix, modes in (MODES | dict.fromkeys(["bmp", "gif", "webp", "ppm"], "RGB")).items():
        for number, mode in enumerate(modes.split()):
            Image.fromarray(RAMP).convert(mode).save(folder / f"{number}.{suffix}", exif=exif)
    samples = Path(pydicom.__file__).parent / "data" / "test_files"
    for path in samples.glob("*.dcm"):
        if path.stat().st_size <= LARGEST_SEED:
            shutil.copy(path, folder)
    table = pydicom.Dataset()
    table.add_new("LUTDescriptor", "US", [256, 0, 16])
    table.add_new("LUTData", "OW", (words := RAMP.astype("<u2").tobytes()))
    palette = {
        f"{colour}PaletteColorLookupTable{part}": value
        for colour in ("Red", "Green", "Blue")
        for part, value in (("Descriptor", [256, 0, 16]), ("Data", words))
    }
    headers = [
        {"VOILUTSequence": [table], "RescaleSlope": 1, "RescaleIntercept": -9},
        {"ModalityLUTSequence": [table], "PixelPaddingValue": 0, "PixelPaddingRangeLimit": 3},
        {"WindowCenter": 99, "WindowWidth": 50, "VOILUTFunction": "SIGMOID"},
        {"PhotometricInterpretation": "PALETTE COLOR", **palette},
    ]
    for number, header in enumerate(headers):
        dataset = pydicom.Dataset()
        dataset.set_pixel_data(np.stack([RAMP] * 3).astype(np.uint16), "MONOCHROME2", 12)
        dataset.update({"SOPClassUID": pydicom.uid.CTImageStorage, **header})
        dataset.save_as(folder / f"{number}.dcm", enforce_file_format=True)


def main() -> None:
    logging.disable(logging.CRITICAL)
    with quiet_decoders(), tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "input"

        def load(data: bytes) -> None:
            path.write_bytes(data)
            with path.open("rb") as stream:
                holds_no_image(stream)
            try:
                picture = load_image(ImageRef(str(path)))
            except MedcapError:
                return
            assert picture.mode == "RGB" and min(picture.size) > 0

        if not Path(sys.argv[1]).is_file():  # A file is a failing input to run again.
            seed(Path(sys.argv[1]))
        atheris.Setup([sys.argv[0], "-timeout=10", "-rss_limit_mb=2560", *sys.argv[1:]], load)
        atheris.Fuzz()


if __name__ == "__main__":
    main()
