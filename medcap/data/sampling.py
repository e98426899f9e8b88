"""Samples that are the same in every run."""

import random


def fixed_sample(size: int, most: int) -> list[int]:
    """At most `most` indices below `size`, in order. Estimates from different runs then compare."""
    return sorted(random.Random(0).sample(range(size), min(size, most)))
