"""The peak memory of `predict per=study`, on synthetic CT with the tiny encoder.

    python -m benchmarks.studies [slices=[100,2000]] [studies=[100,10000]]

Each row is one whole command in a process of its own. Long scans have 512 x 512 slices, and are written as a
series, as one multi-frame file and as NIfTI. The many studies have small slices, to spare the disk.
"""

import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import nibabel
import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset, uid

from benchmarks.table import print_headings, print_row
from medcap import api
from medcap.cli.command import run_command
from medcap.cli.options import option

_PREDICT = (
    "import sys; from benchmarks import watched; from medcap.predict import main; "
    "code = main(sys.argv[1:]); print(watched.peak_bytes()); sys.exit(code)"
)


@dataclass(frozen=True)
class Options:
    slices: tuple[int, ...] = option("the lengths of the long scans", (100, 2000))
    studies: tuple[int, ...] = option("the numbers of studies", (100, 10_000))
    each: int = option("the slices in each of those studies", 4)


def _pixels(side: int) -> NDArray[np.int16]:
    return (np.indices((side, side)).sum(0) * 2000 // (2 * side) - 1000).astype(np.int16)


def _dataset(pixels: NDArray[np.int16]) -> Dataset:
    dataset = Dataset()
    dataset.set_pixel_data(pixels, "MONOCHROME2", 16)
    dataset.SOPClassUID, dataset.Modality = uid.CTImageStorage, "CT"
    dataset.ImageOrientationPatient = [1, 0, 0, 0, 1, 0]
    dataset.StudyInstanceUID, dataset.SeriesInstanceUID = "1.0", "1.0.1"
    return dataset


def _write_studies(folder: Path, studies: int, slices: int, side: int) -> None:
    dataset = _dataset(_pixels(side))
    for study in range(studies):
        dataset.StudyInstanceUID, dataset.SeriesInstanceUID = f"1.{study}", f"1.{study}.1"
        (folder / str(study)).mkdir()
        for height in range(slices):
            dataset.ImagePositionPatient = [0, 0, height]
            dataset.save_as(folder / str(study) / f"{height}.dcm", enforce_file_format=True)


def _inputs(folder: Path, options: Options) -> Iterator[tuple[str, int, int]]:
    """Write each input in turn, and yield its form, its studies and the slices of each."""
    for slices in options.slices:
        voxels = np.broadcast_to(_pixels(512), (slices, 512, 512))
        _write_studies(folder, 1, slices, 512)
        yield "DICOM series", 1, slices
        _dataset(voxels).save_as(folder / "frames.dcm", enforce_file_format=True)
        yield "multi-frame DICOM", 1, slices
        nibabel.Nifti1Image(voxels.T, np.eye(4)).to_filename(folder / "volume.nii.gz")  # type: ignore[no-untyped-call]
        yield "NIfTI, compressed", 1, slices
    for studies in options.studies:
        _write_studies(folder, studies, options.each, 32)
        yield "DICOM series", studies, options.each


def measure(options: Options) -> None:
    with tempfile.TemporaryDirectory() as temporary:
        root = Path(temporary)
        folder, cache = root / "input", f"cache_dir={root / 'cache'}"
        api.train("model=kernel", "encoder=tiny", "data.size=48", cache, f"out={root / 'run'}")
        predict = [f"run={root / 'run'}", f"input={folder}", "per=study", f"out={root / 'out.csv'}", cache]
        print_headings(("Input", "Studies", "Slices in each", "On disk", "Peak memory"))
        folder.mkdir()
        for form, studies, slices in _inputs(folder, options):
            size = sum(path.stat().st_size for path in folder.rglob("*.*"))
            said = subprocess.check_output(
                [sys.executable, "-c", _PREDICT, *predict], cwd=Path(__file__).parents[1]
            )
            megabytes = (f"{count / 1e6:,.0f} MB" for count in (size, int(said.split()[-1])))
            print_row((form, f"{studies:,}", f"{slices:,}", *megabytes))
            shutil.rmtree(folder)
            folder.mkdir()


if __name__ == "__main__":
    sys.exit(run_command(Options, measure, sys.argv[1:] or [f"each={Options.each}"], __doc__))
