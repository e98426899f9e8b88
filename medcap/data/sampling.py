"""Samples that are the same in every run."""

import random


def fixed_sample(size: int, most: int) -> list[int]:
    """A sorted sample of at most `most` indices below `size`. It never varies, so that runs' estimates compare."""
    return sorted(random.Random(0).sample(range(size), min(size, most)))
