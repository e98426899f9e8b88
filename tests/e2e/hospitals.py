"""Synthetic CT exports, nested as a PACS writes them, and the facts that their sheets list."""

import random
from dataclasses import dataclass

import numpy as np
from pydicom import uid

from tests.data.dicom_files import write_dicom


@dataclass(frozen=True)
class Case:
    accession: str
    patient: str
    part: str
    nodule: bool
    sex: str
    age: int

    @property
    def row(self):
        return [self.accession, self.part, "Nodule" if self.nodule else None, self.sex, self.age]


HEADER = ["Accession number", "Body part", "Findings", "Sex", "Age"]


def cases(site, count):
    """Each patient has two studies, of which one shows a nodule."""
    return [
        Case(
            f"{site}{n:05d}",
            f"P{site}-{n // 2}",
            ("chest", "abdomen")[n // 2 % 2],
            nodule=n % 2 == 0,
            sex="FM"[n // 2 % 3 == 0],
            age=20 + n // 2 * 7 % 60,
        )
        for n in range(count)
    ]


def write_export(root, studies, slices, *, scramble=False):
    """`scramble` gives the same slices random names and instance numbers, and random folders."""
    names = random.Random(0)
    for case in studies:
        study, noise = f"1.2.{case.accession}", np.random.default_rng(int(case.accession))
        for z in range(slices):
            pixels = noise.normal(-100 if case.part == "chest" else 40, 8, (24, 24)) + 40 * z / slices
            pixels[4:16, 4:16] += 150 * case.nodule * (z >= slices / 2)
            path = f"{case.patient}/ST{case.accession}/SE1/IM{z}"
            write_dicom(
                root / (f"{names.randrange(4)}/{names.getrandbits(48):x}.dcm" if scramble else path),
                pixels.astype(np.int16),
                SOPClassUID=uid.CTImageStorage,
                SOPInstanceUID=f"{study}.1.{z}",
                Modality="CT",
                PatientID=case.patient,
                AccessionNumber=case.accession,
                StudyInstanceUID=study,
                SeriesInstanceUID=f"{study}.1",
                InstanceNumber=names.randrange(1000) if scramble else z + 1,
                ImageOrientationPatient=[1, 0, 0, 0, 1, 0],
                ImagePositionPatient=[0, 0, 5 * z],
                RescaleSlope=1,
                RescaleIntercept=0,
                WindowCenter=40,
                WindowWidth=400,
            )
