"""Soft-edged grey shapes, painted in coordinates that run from -1 to 1 across and down."""

import math
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from PIL import Image

Plane: TypeAlias = NDArray[np.floating[Any]]


class Canvas:
    """Paints in place on `pixels`, whose tones run from 0 (black) to 1 (white)."""

    def __init__(self, pixels: Plane, random: np.random.Generator, sway: float = 0.0) -> None:
        """`sway` moves and resizes each ellipse a little, so that no two patients look the same."""
        self.pixels, self.random, self.sway = pixels, random, sway
        height, width = pixels.shape
        self.x: Plane = np.broadcast_to(np.linspace(-1, 1, width, dtype=np.float32), pixels.shape)
        self.y: Plane = np.broadcast_to(np.linspace(-1, 1, height, dtype=np.float32)[:, None], pixels.shape)
        self._slack = 0.0

    def between(self, low: float, high: float) -> float:
        return float(self.random.uniform(low, high))

    def warp(self, amount: float) -> None:
        """Bend the coordinates, which turns later ellipses into organ-like outlines."""
        self.x = self.x + amount * self.texture(5)
        self.y = self.y + amount * self.texture(5)
        self._slack = 4 * amount

    def ellipse(
        self, x: float, y: float, across: float, down: float, *, angle: float = 0.0, soft: float = 0.015
    ) -> Plane:
        x, y = (centre + self.sway * self.between(-0.3, 0.3) for centre in (x, y))
        across, down = (radius * (1 + self.sway * self.between(-1, 1)) for radius in (across, down))
        # Most shapes are small, so only their surroundings are worked out.
        reach = max(across, down) * (1 + soft / min(across, down) / 2) + self._slack
        near = tuple(
            slice(max(int((centre - reach + 1) * length / 2), 0), int((centre + reach + 1) * length / 2) + 2)
            for centre, length in zip((y, x), self.pixels.shape, strict=True)
        )
        u, v = turn(self.x[near] - x, self.y[near] - y, angle)
        mask = np.zeros_like(self.pixels)
        mask[near] = inside(np.sqrt((u / across) ** 2 + (v / down) ** 2) - 1, soft / min(across, down))
        return mask

    def texture(self, cells: int, rows: int | None = None) -> Plane:
        """Smooth noise of about unit spread, with this many bumps across."""
        coarse = self.random.standard_normal((rows or cells, cells), dtype=np.float32)
        height, width = self.pixels.shape
        return np.asarray(Image.fromarray(coarse).resize((width, height), Image.Resampling.BICUBIC))

    def paint(self, mask: Plane, tone: float | Plane) -> None:
        self.pixels += mask * (tone - self.pixels)


def inside(distance: Plane, soft: float) -> Plane:
    """1 where the signed distance is negative and 0 where it is positive, with an edge `soft` wide."""
    return np.asarray(np.clip(0.5 - distance / soft, 0, 1), dtype=np.float32)


def turn(x: Plane, y: Plane, angle: float) -> tuple[Plane, Plane]:
    cos, sin = math.cos(angle), math.sin(angle)
    return (x * cos + y * sin, y * cos - x * sin) if angle else (x, y)
