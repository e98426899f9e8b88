"""Draws one demo case's picture: a background, and its findings."""

import math

import numpy as np
from PIL import Image

from medcap.data.demo.anatomy import BACKGROUNDS
from medcap.data.demo.canvas import Canvas, inside, turn
from medcap.data.demo.cases import MODALITIES, Case


def cyst(c: Canvas) -> None:
    c.paint(c.ellipse(0, 0, 0.9, 0.9, soft=0.1), 0.85)
    c.paint(c.ellipse(0, 0, 0.77, 0.77, soft=0.08), 0.02)


def nodule(c: Canvas) -> None:
    c.paint(0.6 * c.ellipse(0, 0, 0.88, 0.88, soft=0.24), 0.2)
    c.paint(c.ellipse(0, 0, 0.74, 0.74, soft=0.1), 1 - 0.25 * (c.x**2 + c.y**2))


def abscess(c: Canvas) -> None:
    radius = np.sqrt(c.x**2 + c.y**2) + 0.015 * c.texture(5)
    c.paint(inside(radius - 0.92, 0.1), 0.53 + 0.42 * np.cos(radius * 16))


def tumour(c: Canvas) -> None:
    radius, bearing = np.sqrt(c.x**2 + c.y**2), np.arctan2(c.y, c.x)
    spikes = (1 - np.abs(np.sin(4.5 * bearing + c.between(0, math.pi) + 0.2 * c.texture(4)))) ** 1.3
    c.paint(0.75 * inside(radius - 0.85, 0.3), 0.14)
    c.paint(inside(radius - 0.42 - 0.56 * spikes, 0.14), 0.9 + 0.05 * c.texture(9))


def calcification(c: Canvas) -> None:
    c.paint(0.75 * c.ellipse(0, 0, 0.88, 0.88, soft=0.24), 0.17)
    start = c.between(0, math.tau)
    for index in range(14):
        reach, bearing = 0.21 * math.sqrt(index + 0.4), start + 2.4 * index  # A sunflower's even spacing.
        size = c.between(0.08, 0.13)
        c.paint(c.ellipse(reach * math.cos(bearing), reach * math.sin(bearing), size, size, soft=0.07), 1.0)


def stent(c: Canvas) -> None:
    along, across = turn(c.x, c.y, c.between(0, math.pi))
    tube = inside(np.maximum(np.abs(along) - 0.85, np.abs(across) - 0.46), 0.06)
    wires = np.minimum(np.abs(np.sin(7.5 * (along + across))), np.abs(np.sin(7.5 * (along - across))))
    c.paint(tube, 0.1 + 0.88 * np.maximum(inside(wires - 0.33, 0.4), inside(0.38 - np.abs(across), 0.06)))


LESIONS = {painter.__name__: painter for painter in (cyst, nodule, abscess, tumour, calcification, stent)}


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
