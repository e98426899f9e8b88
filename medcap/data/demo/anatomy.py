"""The four backgrounds. Each resembles a modality, but none is anatomically accurate."""

import numpy as np

from medcap.data.demo.canvas import Canvas, inside


def xray(c: Canvas) -> None:
    c.warp(0.012)
    trunk = np.maximum(c.ellipse(0, 0.35, 0.95, 1.25, soft=0.12), c.ellipse(0, -0.6, 1.2, 0.26, soft=0.16))
    trunk = np.maximum(trunk, c.ellipse(0, -0.95, 0.27, 0.4, soft=0.1))
    c.paint(trunk, 0.52 + 0.12 * c.y + 0.025 * c.texture(6))
    markings = 0.19 + 0.025 * c.texture(30, 22) + 0.16 * np.exp(-7 * c.x**2 - 3 * c.y**2)
    for side in (-1, 1):
        lung = c.ellipse(0.43 * side, 0.05, 0.33, 0.8, angle=-0.12 * side, soft=0.09)
        c.paint(lung * (1 - c.ellipse(0.42 * side, 0.88 + 0.04 * side, 0.52, 0.36, soft=0.05)), markings)
    c.paint(0.92 * c.ellipse(0.13, 0.3, 0.34, 0.27, angle=0.5, soft=0.08), 0.66)
    arch = c.y - 0.6 * (np.abs(c.x) - 0.3) ** 2
    ribs = inside(0.35 - np.sin(arch * c.between(30, 36) + c.between(0, 6)), 0.7)
    c.pixels += 0.1 * ribs * c.ellipse(0, 0.02, 0.86, 0.84, soft=0.15) * np.minimum(3 * np.abs(c.x), 1)
    clavicles = inside(np.abs(c.y + 0.55 + 0.22 * np.abs(c.x)) - 0.022, 0.025)
    c.pixels += 0.13 * clavicles * inside(np.abs(np.abs(c.x) - 0.48) - 0.38, 0.1)
    c.pixels += inside(np.abs(c.x) - 0.085, 0.06) * (0.1 + 0.03 * np.sin(48 * c.y))


def ct(c: Canvas) -> None:
    c.warp(0.022)
    body = c.ellipse(0, 0, 0.92, 0.86)
    c.paint(body, 0.25)
    c.paint(body * c.ellipse(0, 0, 0.83, 0.76), 0.46)
    cavity = body * c.ellipse(0, -0.04, 0.75, 0.65)
    c.paint(cavity, 0.29 + 0.02 * c.texture(24))
    c.paint(cavity * c.ellipse(0.2, -0.3, 0.45, 0.3) * inside(0.3 - c.texture(16), 0.4), 0.44)
    c.paint(cavity * c.ellipse(-0.46, -0.17, 0.33, 0.52, angle=0.55), 0.53 + 0.015 * c.texture(20))
    c.paint(cavity * c.ellipse(0.62, 0.14, 0.13, 0.3, angle=0.3), 0.56)
    for side in (-1, 1):
        c.paint(c.ellipse(0.34 * side, 0.33, 0.12, 0.18, angle=0.5 * side), 0.62)
        c.paint(c.ellipse(0.3 * side, 0.29, 0.05, 0.06, soft=0.04), 0.36)
        c.paint(body * c.ellipse(0.17 * side, 0.63, 0.15, 0.11), 0.46)
    c.paint(c.ellipse(0.05, 0.1, 0.045, 0.06), 0.72)
    c.paint(c.ellipse(0, 0.56, 0.035, 0.15), 0.8)
    c.paint(c.ellipse(0, 0.35, 0.115, 0.145), 0.74 + 0.04 * c.texture(70))
    c.pixels += 0.018 * body * c.texture(150, 120)


def mri(c: Canvas) -> None:
    c.warp(0.01)
    across, down = c.between(0.76, 0.84), c.between(0.9, 0.96)
    depth = 1 - np.sqrt((c.x / across) ** 2 + (c.y / down) ** 2)
    c.paint(inside(-depth, 0.02), 0.72)
    c.paint(inside(0.04 - depth, 0.025), 0.07)
    brain = inside(0.1 - depth, 0.02)
    folds = np.abs(c.texture(19)) + 3.2 * np.maximum(depth - 0.22, 0)
    c.paint(brain, 0.2 + 0.2 * inside(0.08 - folds, 0.16) + 0.15 * inside(0.6 - folds, 0.4))
    c.paint(brain * inside(np.abs(c.x) - 0.008, 0.02) * inside(0.3 - np.abs(c.y), 0.1), 0.16)
    for side in (-1, 1):
        c.paint(0.7 * c.ellipse(0.27 * side, 0, 0.1, 0.2, soft=0.07), 0.44)
        c.paint(c.ellipse(0.09 * side, -0.13, 0.045, 0.19, angle=0.35 * side, soft=0.025), 0.15)
        c.paint(c.ellipse(0.11 * side, 0.19, 0.04, 0.19, angle=-0.45 * side, soft=0.025), 0.15)
    c.pixels += 0.012 * c.texture(140)


def ultrasound(c: Canvas) -> None:
    across, down = c.x * 1.33, c.y + 1.3
    depth, bearing = np.sqrt(across**2 + down**2), np.arctan2(across, down)
    fan = inside(np.abs(depth - 1.33) - 0.9, 0.015) * inside(np.abs(bearing) - c.between(0.6, 0.66), 0.01)
    c.pixels += 0.5 - 0.09 * depth + 0.035 * c.texture(6)
    c.pixels += 0.13 * inside(depth - 0.68, 0.1) * np.sin(depth * c.between(50, 70) + c.texture(8))
    diaphragm = depth - c.between(1.9, 2.05) + c.between(-0.3, 0.3) * bearing + 0.5 * bearing**2
    c.paint(0.7 * inside(-diaphragm, 0.1), 0.15)
    c.paint(0.8 * inside(np.abs(diaphragm) - 0.02, 0.06), 0.75)
    for _ in range(2):
        x, y, angle = c.between(-0.3, 0.3), c.between(-0.3, 0.4), c.between(-1, 1)
        c.paint(0.6 * c.ellipse(x, y, 0.22, 0.035, angle=angle, soft=0.04), 0.14)
    c.pixels *= fan * (1 + 0.2 * c.texture(90, 130))


BACKGROUNDS = {"xray": xray, "ct": ct, "mri": mri, "ultrasound": ultrasound}
