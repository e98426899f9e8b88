"""Time and memory on synthetic CT: medcap's reading against pydicom's, and `predict per=study`.

    python -m benchmarks.studies [studies=[100,1000]] [each=16] [slices=[100,2000]] [side=512]

Reading is finding the files, reading their headers, making stacks and decoding every slice to its picture. pydicom
alone is `dcmread` and `pixel_array` on the same files. Both are the processor time of one thread, and the least of
`rounds` tries. `predict` is one whole command with the tiny encoder, in a process of its own. Long scans are written
as a series, as one multi-frame file and as NIfTI. The defaults need 9 GB of disk.
"""

import shutil
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import nibabel
import numpy as np
import pydicom
import pydicom.examples
from numpy.typing import NDArray
from pydicom import Dataset

from benchmarks.table import print_headings, print_row
from medcap import api
from medcap.cli.command import run_command
from medcap.cli.options import option
from medcap.data.grouping import Grouping
from medcap.data.images import load_image
from medcap.data.images.loader import forget_files
from medcap.data.series import Sampler

_PREDICT = (
    "import sys; from benchmarks import watched; from medcap.predict import main; "
    "code = main(sys.argv[1:]); print(watched.peak_bytes()); sys.exit(code)"
)


@dataclass(frozen=True)
class Options:
    slices: tuple[int, ...] = option("the lengths of the long scans", (100, 2000))
    studies: tuple[int, ...] = option("the numbers of studies", (100, 1000))
    each: int = option("the slices in each of those studies", 16)
    side: int = option("the width and height of a slice", 512)
    rounds: int = option("how often reading is timed", 3)
    predict: bool = option("whether to run predict too", True)


def _pixels(side: int) -> NDArray[np.int16]:
    """A noisy disc of soft tissue in air, in Hounsfield units plus 1,024."""
    radius = np.hypot(*(np.indices((side, side)) / side - 0.5))
    noise = np.random.default_rng(0).integers(0, 40, radius.shape)
    return (np.where(radius < 0.4, 1044, 4) + noise).astype(np.int16)


def _dataset(pixels: NDArray[np.int16]) -> Dataset:
    """With the header of pydicom's sample slice, which a GE scanner wrote: over 250 elements, most of them private."""
    dataset = pydicom.dcmread(pydicom.examples.get_path("ct"))
    dataset.set_pixel_data(pixels, "MONOCHROME2", 16)
    dataset.WindowCenter, dataset.WindowWidth = 40, 400
    return dataset


def _write_studies(folder: Path, studies: int, slices: int, side: int) -> None:
    dataset = _dataset(_pixels(side))
    for study in range(studies):
        dataset.StudyInstanceUID, dataset.SeriesInstanceUID = f"1.{study}", f"1.{study}.1"
        dataset.PatientID = f"P{study}"
        (folder / str(study)).mkdir()
        for height in range(slices):
            dataset.SOPInstanceUID, dataset.InstanceNumber = f"1.{study}.1.{height}", height + 1
            dataset.ImagePositionPatient, dataset.SliceLocation = [-study, 0, height], height
            dataset.save_as(folder / str(study) / f"{height}.dcm", enforce_file_format=True)


def _inputs(folder: Path, options: Options) -> Iterator[tuple[str, int, int]]:
    """Write each input in turn, and yield its form, its studies and the slices of each."""
    for slices in options.slices:
        voxels = np.broadcast_to(_pixels(options.side), (slices, options.side, options.side))
        _write_studies(folder, 1, slices, options.side)
        yield "DICOM series", 1, slices
        _dataset(voxels).save_as(folder / "frames.dcm", enforce_file_format=True)
        yield "multi-frame DICOM", 1, slices
        nibabel.Nifti1Image(voxels.T, np.eye(4)).to_filename(folder / "volume.nii.gz")  # type: ignore[no-untyped-call]
        yield "NIfTI, compressed", 1, slices
    for studies in options.studies:
        _write_studies(folder, studies, options.each, options.side)
        yield "DICOM series", studies, options.each


def _read_with_medcap(folder: Path) -> None:
    forget_files()
    for images in Grouping("study").records([folder], Sampler("all", None)).values():
        for image in images:
            load_image(image)


def _read_with_pydicom(folder: Path) -> None:
    for path in folder.rglob("*.dcm"):
        _ = pydicom.dcmread(path).pixel_array


def _reading(folder: Path, rounds: int) -> tuple[str, str, str]:
    """medcap's seconds, pydicom's and their ratio. The two take turns, so that a busy spell slows both."""
    readers = [_read_with_medcap, *[_read_with_pydicom] * any(folder.rglob("*.dcm"))]
    times = [
        [timeit.timeit(partial(read, folder), "gc.enable()", time.process_time, 1) for read in readers]
        for _ in range(rounds)
    ]
    ours, *theirs = np.min(times, axis=0)
    return f"{ours:.2f}", *((f"{theirs[0]:.2f}", f"{ours / theirs[0]:.2f}") if theirs else ("-", "-"))


def _predicting(root: Path, folder: Path) -> tuple[str, str]:
    """The seconds and the peak memory of one command, with an empty cache."""
    with tempfile.TemporaryDirectory(dir=root) as cache:
        arguments = [
            f"run={root / 'run'}",
            f"input={folder}",
            f"out={cache}/out.csv",
            f"cache_dir={cache}/cache",
        ]
        start = time.perf_counter()
        said = subprocess.check_output(
            [sys.executable, "-c", _PREDICT, "per=study", *arguments], cwd=Path(__file__).parents[1]
        )
        return f"{time.perf_counter() - start:.0f}", f"{int(said.split()[-1]) / 1e6:,.0f}"


def measure(options: Options) -> None:
    with tempfile.TemporaryDirectory() as temporary:
        root = Path(temporary)
        headings = ["Input", "Studies", "Slices in each", "On disk, MB", "Reading, s", "pydicom, s", "Ratio"]
        if options.predict:
            api.train(
                "model=kernel",
                "encoder=tiny",
                "data.size=48",
                f"cache_dir={root / 'cache'}",
                f"out={root / 'run'}",
            )
            headings += ["predict, s", "Peak memory, MB"]
        print_headings(headings)
        (folder := root / "input").mkdir()
        for form, studies, slices in _inputs(folder, options):
            size = sum(path.stat().st_size for path in folder.rglob("*.*"))
            cells = [
                form,
                f"{studies:,}",
                f"{slices:,}",
                f"{size / 1e6:,.0f}",
                *_reading(folder, options.rounds),
            ]
            print_row([*cells, *(_predicting(root, folder) if options.predict else ())])
            shutil.rmtree(folder)
            folder.mkdir()


if __name__ == "__main__":
    sys.exit(run_command(Options, measure, sys.argv[1:] or [f"each={Options.each}"], __doc__))
