"""Examples whose features are given outright."""

from types import SimpleNamespace

import torch

from medcap.contracts import ImageRef, Record
from medcap.inference import Examples, Need
from medcap.models import Features, TinyEncoder

WIDTH = 6


def encoder():
    return TinyEncoder(16, WIDTH)


def examples(vectors, truths, *, groups=None, name="train", skip_empty=False):
    table = torch.as_tensor(vectors).float()
    records = [
        Record(
            f"{name}{row}",
            (ImageRef("", row=row),),
            concepts=tuple(truth),
            captions=(" ".join(truth), "second"),
            group=None if groups is None else str(groups[row]),
        )
        for row, truth in enumerate(truths)
    ]
    cache = SimpleNamespace(
        read=lambda images, device: Features(len(images), {"pooled": table[[image.row for image in images]]})
    )
    return Examples(records, [Need(encoder(), ("pooled",))], [cache], skip_empty=skip_empty)


def labelled(count, seed):
    """Concept j goes with a high value in dimension j."""
    random = torch.Generator().manual_seed(seed)
    vectors = torch.randn(count, WIDTH, generator=random)
    present = vectors + 0.5 * torch.randn(count, WIDTH, generator=random) > 0.7
    return vectors.double().numpy(), [tuple(f"C{j}" for j in range(WIDTH) if row[j]) for row in present]
