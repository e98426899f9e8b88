"""A small private data set, whose names and ids an export must not give away, and outside parts to train on it."""

import csv
import hashlib
import json
import re

import numpy as np
import safetensors.numpy
import torch
from PIL import Image

from medcap.inference import KernelPredictor, PriorPredictor
from medcap.models import TinyEncoder

OWNER = "dr_quenby"
PATIENTS = [f"PAT55{number:03d}" for number in range(16)]
IDS = [f"ACC70{number:03d}" for number in range(32)]
COLUMNS = {"id_column": "Wardfile", "label_columns": "Wardcodes", "caption_columns": "Wardnote"}
COLUMNS |= {"group_column": "Wardperson"}
DATA = ("data=table", "data.labels=labels.csv", "data.images=scans")
DATA += tuple(f"data.{key}={name}" for key, name in COLUMNS.items())
CAPTIONS = [
    "CT of the chest showing a nodule.",
    "MRI of the brain showing a cyst.",
    "CT of the abdomen showing a mass.",
    "Ultrasound of the liver showing an abscess.",
]
TINY = ("encoder=tiny", "encoder.image_size=16", "encoder.width=8")


def data_in(folder):
    return DATA[0], f"data.labels={folder}/labels.csv", f"data.images={folder}/scans", *DATA[3:]


def write_clinic(folder, note=""):
    """Each patient has two images, and twelve of the sixteen are for training."""
    (folder / "scans").mkdir(parents=True)
    random = np.random.default_rng(0)
    looks = random.integers(40, 216, (4, 3, 3, 3))
    with (folder / "labels.csv").open("w", encoding="utf-8", newline="") as file:
        table = csv.writer(file)
        table.writerow([*COLUMNS.values(), "plane", "split"])
        for number, name in enumerate(IDS):
            kind = number // 2 % 4
            pixels = (looks[kind] + random.integers(-35, 35, (3, 3, 3))).astype(np.uint8)
            Image.fromarray(pixels).resize((32, 32)).save(folder / "scans" / f"{name}.png")
            labels = f"sign{kind};side{kind % 2}"
            answers = [name, labels, CAPTIONS[kind] + note, PATIENTS[number // 2]]
            table.writerow([*answers, ("axial", "coronal")[kind // 2], "train" if number < 24 else "val"])
    return folder


def secrets(folder):
    """Names, and the digests by which a guessed image or patient could be confirmed."""
    digests = [hashlib.sha256(f"group {name.casefold()}".encode()).hexdigest()[:12] for name in PATIENTS]
    for checkpoint in folder.glob("*/checkpoints/best.ckpt"):
        about = torch.load(checkpoint, weights_only=True)["medcap"]["about"]
        digests += re.findall(r"[0-9a-f]{12,}", str(about["provenance"]).replace("\\n", " "))
    return {OWNER, folder.parent.name, "labels.csv", *IDS, *PATIENTS, *COLUMNS.values(), *digests}


def found_in(folder, wanted):
    """Those of `wanted` that a folder's bytes hold in any case or encoding, or its tensors as code points."""
    blobs = [path.read_bytes() for path in folder.iterdir() if path.is_file()]
    blobs += [repr(json.loads(path.read_bytes())).encode() for path in folder.glob("*.json")]
    for path in folder.glob("*.safetensors"):
        tensors = safetensors.numpy.load_file(path).values()
        blobs += [own.astype(float).clip(0, 255).astype(np.uint8).tobytes() for own in tensors]
    raw = b"".join(blobs)
    text = raw.replace(b"\0", b"").lower()  # Without its zeros, UTF-16 or UTF-32 reads as ASCII.
    packed = {
        name for name in wanted if re.fullmatch(r"([0-9a-f]{2}){6,}", name) and bytes.fromhex(name) in raw
    }
    return packed | {name for name in wanted if name.lower().encode() in text}


class OwnModel(KernelPredictor):
    """Its state has all that JSON cannot say."""

    STATE = {1: (2.5, float("inf")), "$tensor": [b"raw", {"a"}], ("b", 2): None}  # noqa: RUF012

    def get_extra_state(self):
        return self.STATE, torch.arange(6).view(2, 3).T

    def set_extra_state(self, state):
        assert state[0] == self.STATE
        assert state[1].tolist() == [[0, 3], [1, 4], [2, 5]] and state[1].stride() == (1, 3)


class OwnEncoder(TinyEncoder):
    def __init__(self, image_size, width, resize=None, table_file=None):
        super().__init__(image_size, width, resize)


class Hoarder(PriorPredictor):
    holds_training_data = True
