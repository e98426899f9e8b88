"""Examples whose features are given outright."""

from dataclasses import replace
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
        read_records=lambda rows, device: Features(len(rows), {"pooled": table[[one.row for (one,) in rows]]})
    )
    return Examples(records, [Need(encoder(), ("pooled",))], [cache], skip_empty=skip_empty)


def labelled(count, seed):
    """Concept j goes with a high value in dimension j."""
    random = torch.Generator().manual_seed(seed)
    vectors = torch.randn(count, WIDTH, generator=random)
    present = vectors + 0.5 * torch.randn(count, WIDTH, generator=random) > 0.7
    return vectors.double().numpy(), [tuple(f"C{j}" for j in range(WIDTH) if row[j]) for row in present]


def amended(given, **fields):
    """The same examples, with each of these fields set from a list that has a value for each record."""
    rows = zip(given.records, *fields.values(), strict=True)
    return replace(
        given, records=[replace(own, **dict(zip(fields, rest, strict=True))) for own, *rest in rows]
    )


SIDES = ["left", "right", "both"]


def with_sides(count, seed, *, blank=0.0, name="train", groups=None):
    """A choice column alone. Its true distribution is the softmax of twice the first three dimensions."""
    random = torch.Generator().manual_seed(seed)
    vectors = torch.randn(count, WIDTH, generator=random)
    sides = torch.multinomial((2 * vectors[:, :3]).softmax(1), 1, generator=random).flatten().tolist()
    blanks = (torch.rand(count, generator=random) < blank).tolist()
    choices = [
        {} if is_blank else {"side": SIDES[side]} for side, is_blank in zip(sides, blanks, strict=True)
    ]
    plain = examples(vectors, [()] * count, name=name, groups=groups)
    return vectors.double().numpy(), amended(plain, concepts=[None] * count, values=choices)
