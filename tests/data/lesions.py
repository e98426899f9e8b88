"""Synthetic scans of a body with organs, half of which have a small bright lesion on three slices."""

import csv

import nibabel
import numpy as np

LESION_SLICES = 3


def scan(random, slices, side, *, has_lesion, is_wide, radius=0.1, spine=True):
    """Voxels in Hounsfield units, and the slices that the lesion lies on."""
    x, y, z = np.meshgrid(*(np.linspace(-1, 1, count) for count in (side, side, slices)), indexing="ij")
    width, depth = random.uniform(0.65, 0.72) + 0.2 * is_wide, random.uniform(0.55, 0.7)
    body = (x / width) ** 2 + (y / depth) ** 2 < 1
    voxels = np.where(body, 20.0, -1000.0)
    for _ in range(12):
        centre, radii = random.uniform((-0.45, -0.4, -1), (0.45, 0.4, 1)), random.uniform(0.1, 0.35, 3)
        organ = sum(
            ((axis - at) / size) ** 2 for axis, at, size in zip((x, y, z), centre, radii, strict=True)
        )
        voxels[body & (organ < 1)] = random.uniform(-300, 250)
    if spine:  # It looks like a lesion, and no slice's range then gives the real one away.
        voxels[x**2 + (y + 0.75 * depth) ** 2 < 0.1**2] = 900
    first = int(random.integers(slices - LESION_SLICES + 1))
    places = range(first, first + LESION_SLICES) if has_lesion else range(0)
    across, down = random.uniform((-0.4, -0.15), (0.4, 0.35))
    for place in places:
        voxels[..., place][(x[..., 0] - across) ** 2 + (y[..., 0] - down) ** 2 < radius**2] = 800
    return (voxels + random.normal(0, 20, voxels.shape)).astype(np.int16), places


def write_scans(folder, sizes, slices, side, seed=0, **lesion):
    """Write the scans of each split as NIfTI, with `labels.csv`. Returns each scan's lesion, as stored slices."""
    random, lesions = np.random.default_rng(seed), {}
    (folder / "scans").mkdir(parents=True)
    with (folder / "labels.csv").open("w", newline="") as file:
        table = csv.writer(file)
        table.writerow(("image", "split", "labels", "has_lesion"))
        for split, count in sizes.items():
            for number in range(count):
                name, has_lesion, is_wide = f"{split}{number:03}", number % 2 == 0, number % 4 < 2
                voxels, lesions[name] = scan(
                    random, slices, side, has_lesion=has_lesion, is_wide=is_wide, **lesion
                )
                # Every third scan is stored from the head down.
                affine = np.diag([1.0, 1.0, -3.0 if number % 3 == 0 else 3.0, 1.0])
                nibabel.save(nibabel.Nifti1Image(voxels, affine), folder / "scans" / f"{name}.nii")
                labels = ["lesion"] * has_lesion + ["wide"] * is_wide
                table.writerow((name, split, ";".join(labels), "yes" if has_lesion else "no"))
    return lesions
