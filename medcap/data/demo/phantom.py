"""Draws one demo case's picture."""

import numpy as np
from PIL import Image

from medcap.data.demo.anatomy import BACKGROUNDS
from medcap.data.demo.canvas import Canvas
from medcap.data.demo.cases import MODALITIES, Case
from medcap.data.demo.lesions import LESIONS


def draw_phantom(case: Case, seed: int) -> Image.Image:
    random = np.random.default_rng(seed)
    width, height = MODALITIES[case.modality].size
    pixels = np.zeros((height, width), dtype=np.float32)
    BACKGROUNDS[case.modality](Canvas(pixels, random, sway=0.06))
    pixels *= random.uniform(0.88, 1.12)
    for kind, (left, top, right, bottom) in case.findings.items():
        window = pixels[
            round(top * height) : round(bottom * height), round(left * width) : round(right * width)
        ]
        lesion = Canvas(window.copy(), random)
        LESIONS[kind](lesion)
        window += 0.8 * (lesion.pixels - window)  # The tissue's grain shows through.
    return Image.fromarray((np.clip(pixels, 0, 1) * 255).astype(np.uint8))
