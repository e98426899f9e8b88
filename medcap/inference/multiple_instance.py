"""Multiple-instance learning: linear detectors for single images, from labels that only whole records have.

The loss has many poor minima, so a detector is the weighted mean of several fits, which start from the images that
best tell the records apart. It scores either an image itself or its contrast with its neighbours, which takes out what
a patient's slices share. Everything is cross-validated by patient, and runs on the CPU.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, normalize, pad

from medcap.features.examples import Examples
from medcap.inference.decision import fit_logistic
from medcap.inference.groups import group_numbers
from medcap.models import Standardiser
from medcap.models.features import Bag
from medcap.progress import track

FOLDS = 5
FEWEST_RECORDS = 5
"""With a label and without it, for the label to get a detector."""
CONTEXT = 12
"""An image's neighbours are those of its stack up to this many places before and after it."""
FEWEST_SLICES, MOST_STACKED = 5, 0.95
"""Contrasts are tried only if this share of the records has a stack of so many slices."""
COMPONENTS = 384
COVARIANCE_IMAGES = 16_384
SHRINKAGE = 3.0
"""Is added to each principal component's variance before whitening, which spares the small ones."""
CANDIDATES, NEIGHBOURS, STARTS = 512, 10, 4
STEPS, RATE, START_LENGTH, PENALTY = 40, 0.25, 5.0, 0.1
RIDGE_PENALTIES = tuple(10 ** (power / 2) for power in range(11))
LEAST_GAIN, LEAST_SHARE = 1.5, 0.1
"""A label is focal if the soft maximum cuts its held-out log loss by so many nats, and by this share of what the mean
has cut or has left, whichever is less. So little is asked where the mean knows nothing, and has nothing to lose."""


class Detectors(NamedTuple):
    """As in `SlicePooling`, for the `roots` of the images' vectors."""

    weights: Tensor
    contrasts: Tensor
    mean_weights: Tensor
    scales: Tensor
    offsets: Tensor


def has_neighbours(bag: Bag) -> bool:
    """Whether a record has a stack that is long enough for a slice to stand out in it."""
    return max(bag.stacks) >= FEWEST_SLICES


def roots(vectors: Tensor) -> Tensor:
    """Signed square roots, which the detectors read. They keep a few very active channels from drowning the rest."""
    values = vectors.float()
    return values.sign() * values.abs().sqrt()


def contrast(values: Tensor, stacks: list[int]) -> Tensor:
    """One record's values [images, any], each less its mean over the image and its neighbours. A lone image gets 0."""
    parts = []
    for part in values.split(stacks):
        places = torch.arange(len(part), device=part.device)
        first, end = (places - CONTEXT).clamp(min=0), (places + CONTEXT + 1).clamp(max=len(part))
        centred = part - part.mean(0)
        sums = pad(centred.cumsum(0), (0, 0, 1, 0))
        parts.append(centred - (sums[end] - sums[first]) / (end - first)[:, None])
    return torch.cat(parts)


@dataclass(frozen=True)
class Bags:
    """Training records as bags of images. An image is `(vector - centre) @ basis`, whose mean square length is 1."""

    images: Tensor  # [images, components], record after record
    sizes: Tensor  # [records]
    centre: Tensor
    basis: Tensor

    @property
    def owners(self) -> Tensor:
        """[images]: each image's record."""
        return torch.repeat_interleave(self.sizes)

    def soft_maximum(self, scores: Tensor) -> Tensor:
        """From each image's scores [images, fits] to the log of each record's mean exponential, [records, fits]."""
        owners, peaks = self.owners, torch.segment_reduce(scores.detach(), "max", lengths=self.sizes)
        sums = torch.zeros_like(peaks).index_add(0, owners, (scores - peaks[owners]).exp())
        return peaks + (sums / self.sizes[:, None]).log()


@dataclass(frozen=True)
class Sample:
    """What the detectors learn from."""

    views: list[Bags]
    """The images themselves, and for scans their contrasts, in half precision."""
    means: Tensor  # [records, width]: each record's mean vector
    folds: Tensor  # [records]

    @classmethod
    def of(cls, examples: Examples) -> Sample:
        sizes = torch.tensor([len(record.images) for record in examples.records])
        few = examples.sample(math.ceil(len(examples) * min(1, COVARIANCE_IMAGES / int(sizes.sum()))))
        some = [bag for bags in few.map(lambda found: found.bags, "Sampling slices") for bag in bags]
        views: list[Callable[[Bag], Tensor]] = [lambda bag: roots(bag.vectors)]
        if sum(map(has_neighbours, some)) >= MOST_STACKED * len(some):
            views.append(lambda bag: contrast(roots(bag.vectors), bag.stacks))
        spaces = [_whitening(torch.cat([view(bag) for bag in some])) for view in views]

        def read(bag: Bag) -> list[Tensor]:
            pairs = zip(views, spaces, strict=True)
            return [
                roots(bag.vectors).mean(0),
                *(((view(bag) - centre) @ basis).half() for view, (centre, basis) in pairs),
            ]

        batches = examples.map(lambda found: list(map(read, found.bags)), "Reading slices")
        means, *images = zip(*(row for batch in batches for row in batch), strict=True)
        groups = group_numbers(examples.records)
        if groups.max() < FOLDS:  # Too few groups would leave nothing to fit on.
            groups = torch.arange(len(groups))
        folds = torch.randperm(int(groups.max()) + 1, generator=_random())[groups] % FOLDS
        bags = [Bags(torch.cat(part), sizes, *space) for part, space in zip(images, spaces, strict=True)]
        return cls(bags, torch.stack(means), folds)


def fit_detectors(sample: Sample, presence: Tensor) -> tuple[Detectors, Tensor]:
    """Fit each label's detector, and combine it with a ridge regression on the mean where that does better.

    Args:
        sample: The training records.
        presence: [records, labels], of 1, 0, and NaN for unknown.

    Returns:
        The detectors, and each record's held-out logits [records, labels].
    """
    labels, width = presence.shape[1], sample.means.shape[1]
    found = Detectors(*(torch.zeros(labels, *shape) for shape in ((width,), (), (width,), (), ())))
    held_out, ridge, gains = torch.zeros_like(presence), _Ridge(sample), [-math.inf] * labels
    for is_contrast, view in enumerate(sample.views):
        bags = replace(view, images=view.images.float())
        for label in track(range(labels), "Learning which slices matter", labels):
            known, has = ~presence[:, label].isnan(), presence[:, label] == 1
            if min(int(has.sum()), int((known & ~has).sum())) < FEWEST_RECORDS:
                continue
            # Fit k lacks fold k, and the last lacks none.
            rows = known[:, None] & (sample.folds[:, None] != torch.arange(FOLDS + 1))
            detectors = _fit(bags, has, rows)
            pooled = bags.soft_maximum(bags.images @ detectors)
            centres = (pooled * rows).sum(0) / rows.sum(0).clamp(min=1)
            soft = (pooled - centres).gather(1, sample.folds[:, None])[:, 0]
            on_mean, constant, estimates = ridge.fit(has, rows)
            gain, (scale, slope, offset) = _combination(soft[known], estimates[known], has[known])
            # Where neither view gains, the image itself is the better guide to the key slice.
            if is_contrast and gain <= max(gains[label], 0):
                continue
            gains[label], found.contrasts[label] = gain, is_contrast
            found.weights[label] = bags.basis @ detectors[:, -1]
            if gain > 0:
                held_out[:, label] = scale * soft + slope * estimates + offset
                found.scales[label], found.mean_weights[label] = scale, slope * on_mean
                shift = bags.centre @ found.weights[label] + centres[-1]
                found.offsets[label] = offset + slope * constant - scale * shift
    return found, held_out


def _random() -> torch.Generator:
    return torch.Generator().manual_seed(0)


def _whitening(vectors: Tensor) -> tuple[Tensor, Tensor]:
    """The centre and the basis of `Bags`."""
    scaler = Standardiser("", vectors.shape[1])
    scaler.fit(vectors.split(1024))
    rows = scaler(vectors.float())
    variances, axes = torch.linalg.eigh((rows.T @ rows).double() / len(rows))
    variances, axes = variances[-COMPONENTS:].clamp(min=0), axes[:, -COMPONENTS:]
    length = (variances / (variances + SHRINKAGE)).sum().sqrt().clamp(min=1e-6)
    return scaler.mean, scaler.scale[:, None] * (axes / (variances + SHRINKAGE).sqrt() / length).float()


def _fit(bags: Bags, has: Tensor, rows: Tensor) -> Tensor:
    """A detector [components, fits] for each column of `rows` [records, fits], which says what it learns from."""
    with torch.enable_grad():
        weights = _starts(bags, has, rows).flatten(1).clone().requires_grad_()
        offsets = torch.zeros(weights.shape[1], requires_grad=True)
        counted = rows.repeat_interleave(STARTS + 1, dim=1).float()
        wanted, share = has.float()[:, None].expand_as(counted), counted / counted.sum(0).clamp(min=1)
        prior = (wanted * share).sum(0).logit(1e-3)
        optimiser = torch.optim.Adam([weights, offsets], RATE, betas=(0.7, 0.99))
        schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0, STEPS)
        for _ in range(STEPS):
            optimiser.zero_grad()
            pooled = bags.soft_maximum(bags.images @ weights)
            logits = pooled - (pooled * share).sum(0) + prior + offsets
            errors = binary_cross_entropy_with_logits(logits, wanted, counted, reduction="none")
            losses = errors.sum(0) + PENALTY * weights.square().sum(0) / 2
            losses.sum().backward()
            optimiser.step()
            schedule.step()
    merits: Tensor = (-losses.detach() / 2).view(-1, STARTS + 1).softmax(1)
    return (weights.detach().view(-1, *merits.shape) * merits).sum(2)


def _starts(bags: Bags, has: Tensor, rows: Tensor) -> Tensor:
    """[components, fits, 1 + STARTS]: zero, and then clusters of images that only records with the label come near."""
    owners = bags.owners
    places = has[owners].nonzero().flatten()
    places = places[torch.randperm(len(places), generator=_random())[:CANDIDATES]]
    candidates = normalize(bags.images[places], dim=1)
    nearness = torch.stack([(bag @ candidates.T).amax(0) for bag in bags.images.split(bags.sizes.tolist())])
    starts = torch.zeros(candidates.shape[1], rows.shape[1], 1 + STARTS)
    for fit, counted in enumerate(rows.T):
        if not (own := counted[owners[places]]).any() or has[counted].all():
            continue
        ranks, similar = (
            nearness[counted][:, own].argsort(0).argsort(0).float(),
            candidates[own] @ candidates[own].T,
        )
        clusters = similar.topk(min(NEIGHBOURS, len(similar))).indices
        merits = (ranks[has[counted]].mean(0) - ranks[~has[counted]].mean(0))[clusters].mean(1)
        for start in range(1, 1 + STARTS):
            best = merits.argmax()
            starts[:, fit, start] = START_LENGTH * normalize(candidates[own][clusters[best]].mean(0), dim=0)
            merits[clusters[best]] = merits[similar[best] > 0.5] = -math.inf
    return starts


class _Ridge:
    """Ridge regression on the records' mean vectors: what a label's soft maximum has to beat."""

    def __init__(self, sample: Sample) -> None:
        self.folds, self.scaler = sample.folds, Standardiser("", sample.means.shape[1])
        self.scaler.fit([sample.means])
        self.inputs = self.scaler(sample.means)
        self._rows = torch.empty(0)
        self._factors: list[tuple[Tensor, Tensor, Tensor]] = []

    def fit(self, has: Tensor, rows: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The last fit's weights and constant, and each record's held-out estimate, at the best penalty."""
        if not torch.equal(rows, self._rows):
            self._rows, self._factors = rows, [self._factorised(counted) for counted in rows.T]
        penalties, estimates = torch.tensor(RIDGE_PENALTIES), torch.zeros(len(has), len(RIDGE_PENALTIES))
        for fit, (counted, (centre, variances, axes)) in enumerate(zip(rows.T, self._factors, strict=True)):
            moments = axes.T @ ((self.inputs[counted] - centre).T @ has[counted].float())
            weights = axes @ (moments[:, None] / (variances[:, None] + penalties))
            estimates[self.folds == fit] = (self.inputs[self.folds == fit] - centre) @ weights
        known = rows[:, -1]
        wanted = has[known].float() - has[known].float().mean()
        best = (estimates[known] - wanted[:, None]).square().sum(0).argmin()
        spread = estimates[known, best].std().clamp(min=1e-6)
        on_mean = weights[:, best] * self.scaler.scale / spread
        return (
            on_mean,
            -on_mean @ self.scaler.mean - centre @ weights[:, best] / spread,
            estimates[:, best] / spread,
        )

    def _factorised(self, counted: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        centre = self.inputs[counted].mean(0).nan_to_num()
        _, values, axes = torch.linalg.svd(self.inputs[counted] - centre, full_matrices=False)
        return centre, values.square(), axes.T


def _combination(soft: Tensor, estimates: Tensor, has: Tensor) -> tuple[float, list[float]]:
    """Combine the soft maximum and the mean's estimate by logistic regression.

    Returns:
        By how much the gain exceeds what makes a label focal, and the two weights with the offset.
    """

    def fitted(*columns: Tensor) -> tuple[Tensor, float]:
        inputs = torch.stack(columns, dim=1).double()
        line = fit_logistic(inputs, has)
        logits = inputs @ line[:-1] + line[-1]
        return line, float(binary_cross_entropy_with_logits(logits, has.double(), reduction="sum"))

    spread = float(soft.std().clamp(min=1e-6))
    (line, both), (_, alone) = fitted(soft / spread, estimates), fitted(estimates)
    share = has.double().mean()
    blind = float(binary_cross_entropy_with_logits(share.logit(), share)) * len(has)
    scale, slope, offset = line.tolist()
    asked = max(LEAST_GAIN, LEAST_SHARE * min(blind - alone, alone))
    return alone - both - asked, [scale / spread, slope, offset]
