"""From a logit for every concept to an answer: calibration, then thresholds or the best expected F1."""

from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import sparse, special
from torch import Tensor, nn
from torch.nn.functional import softplus

from medcap.contracts import Prediction, Truth
from medcap.errors import MedcapError
from medcap.search import ExpectedF1Search, Search
from medcap.text import Codec, ConceptCodec
from medcap.text.codecs import SPECIALS

SOFTNESS = 0.02
RATED = 100
"""An image's likeliest concepts, which get a confidence and can pass a threshold."""
THRESHOLDS = torch.arange(1, 100) / 100
FEWEST_POSITIVES = 10
"""Among the tuning images, for a concept to get a threshold of its own."""


class Ratings(NamedTuple):
    """Each image's `RATED` likeliest concepts, likeliest first."""

    logits: Tensor
    concepts: Tensor

    @classmethod
    def of(cls, logits: Tensor) -> "Ratings":
        return cls(*(part.cpu() for part in logits.topk(min(RATED, logits.shape[1]))))

    @classmethod
    def join(cls, batches: Iterable["Ratings"]) -> "Ratings":
        return cls(*(torch.cat(parts) for parts in zip(*batches, strict=True)))


class ConceptDecision(nn.Module):
    """Turns logits into concept sets. Concepts are numbered as in the codec, less its special tokens.

    `thresholds` is `shared` or `per_concept`. They decide when there is no search.
    """

    platt: Tensor
    """The slope and intercept that turn logits into calibrated ones."""
    thresholds: Tensor
    never_empty: Tensor

    def __init__(self, codec: Codec, search: Search | None, thresholds: str) -> None:
        super().__init__()
        if not isinstance(codec, ConceptCodec):
            raise MedcapError("This model needs a codec of concepts. Leave codec= out.")
        if search is not None and not isinstance(search, ExpectedF1Search):
            raise MedcapError(
                "This model writes no sequence. Use search=expected_f1, or search=none for thresholds."
            )
        if thresholds not in ("shared", "per_concept"):
            raise MedcapError(f"model.thresholds={thresholds} is not a choice. Use shared or per_concept.")
        if search is not None:
            search.adapt(codec)
        self.codec, self.search, self.per_concept = codec, search, thresholds == "per_concept"
        self.names = codec.tokens
        self.register_buffer("platt", torch.tensor([1.0, 0.0]))
        self.register_buffer("thresholds", torch.full((len(self.names),), 0.5))
        self.register_buffer("never_empty", torch.tensor(0.0))  # Not a bool, which weight averaging refuses.

    def incidence(self, truths: Sequence[Collection[str]]) -> sparse.csr_array:
        """[images, concepts], with 1 where the image has the concept."""
        columns = {name.upper(): column for column, name in enumerate(self.names)}
        rows = [
            sorted(columns[key] for key in columns.keys() & set(map(str.upper, truth))) for truth in truths
        ]
        found = np.array([column for row in rows for column in row], dtype=np.int64)
        starts = np.cumsum([0, *map(len, rows)])
        return sparse.csr_array((np.ones(len(found)), found, starts), shape=(len(rows), len(self.names)))

    def presence(self, ids: Tensor) -> Tensor:
        """The same for a training batch's codec ids [B, T], whose padding is a special token."""
        present = torch.zeros(len(ids), len(self.codec), dtype=torch.bool, device=ids.device)
        return present.scatter_(1, ids, True)[:, len(SPECIALS) :]

    def fit(
        self,
        ratings: Ratings,
        truths: Sequence[Truth],
        *,
        skip_empty: bool,
        unknown: Sequence[Collection[str]] = (),
    ) -> None:
        """Fit Platt scaling and thresholds. The ratings must come from a model that never saw these images.

        `unknown` has each image's concepts that are neither present nor absent.
        """
        images, concepts = np.arange(len(truths))[:, None], ratings.concepts.numpy().copy()

        def among(sets: Sequence[Collection[str]]) -> Tensor:
            return torch.from_numpy(self.incidence(sets)[images, concepts].toarray()).bool()

        hits = among(truths)
        known = ~among(unknown) if any(unknown) else torch.ones_like(hits)
        self.never_empty.fill_(skip_empty)
        self.platt.copy_(fit_logistic(ratings.logits[known][:, None], hits[known]))
        chances = self._chances(ratings.logits)
        sizes = torch.tensor([len(set(map(str.upper, truth))) for truth in truths])
        self.thresholds.copy_(self._tuned(chances, ratings.concepts, hits, known, sizes))

    def probabilities(self, logits: Tensor, keys: Sequence[str]) -> NDArray[np.float32]:
        """[images, keys] for the concepts with these upper-case names, and 0 for any other name."""
        columns = {name.upper(): column for column, name in enumerate(self.names[: logits.shape[1]])}
        chances = np.pad(self._chances(logits).float().cpu().numpy(), ((0, 0), (0, 1)))
        return chances[:, [columns.get(key, -1) for key in keys]]

    def named_thresholds(self) -> dict[str, float]:
        return dict(zip(self.names, self.thresholds.tolist(), strict=True)) if self.search is None else {}

    def forward(self, logits: Tensor) -> list[Prediction]:
        if not self.names:
            return [Prediction(concepts=())] * len(logits)
        most = max(RATED, self.codec.longest if self.search is None else self.search.max_length)
        # Sorting a large vocabulary whole is slow. Among those kept, a tie goes to the commoner concept.
        kept = logits.topk(min(most, logits.shape[1])).indices.sort(dim=1).values
        ordered, places = logits.gather(1, kept).sort(dim=1, descending=True, stable=True)
        concepts, chances = kept.gather(1, places), self._chances(ordered)
        if self.search is None:
            chosen = self._passing(chances, self.thresholds[concepts])
        else:
            counts = self.search.from_probabilities(self._chances(logits), allow_empty=not self.never_empty)
            chosen = torch.arange(kept.shape[1], device=counts.device) < counts[:, None]
        predictions = []
        for row in zip(concepts.tolist(), chances.tolist(), chosen.tolist(), strict=True):
            rated = {self.names[concept]: chance for concept, chance in zip(row[0], row[1], strict=True)}
            answer = tuple(name for name, taken in zip(rated, row[2], strict=True) if taken)
            predictions.append(Prediction(concepts=answer, confidences=rated))
        return predictions

    def _chances(self, logits: Tensor) -> Tensor:
        slope, intercept = self.platt.tolist()
        return (logits.double() * float(slope) + float(intercept)).sigmoid()

    def _passing(self, chances: Tensor, thresholds: Tensor) -> Tensor:
        chosen = chances >= thresholds
        if self.never_empty:
            chosen[:, 0] |= ~chosen.any(1)
        return chosen

    def _tuned(self, chances: Tensor, concepts: Tensor, hits: Tensor, known: Tensor, sizes: Tensor) -> Tensor:
        """The thresholds with the best mean F1: one for all, then one pass over the common concepts."""

        def quality(rows: Tensor | slice, thresholds: Tensor) -> float:
            chosen = self._passing(chances[rows], thresholds) & known[rows]
            both = (chosen.sum(1) + sizes[rows]).double()
            scores = torch.where(both > 0, 2 * (chosen & hits[rows]).sum(1) / both, 1)
            return round(float(scores.sum()), 9)

        def middle_best(scores: list[float]) -> Tensor:
            """The middle one of the thresholds with the best score, because it has the widest margin."""
            return THRESHOLDS[torch.tensor(scores, dtype=torch.float64) == max(scores)].median()

        shared = middle_best([quality(slice(None), value) for value in THRESHOLDS])
        thresholds = shared.repeat(len(self.names))
        common = concepts[hits].bincount() >= FEWEST_POSITIVES
        for concept in common.nonzero().flatten().tolist() if self.per_concept else ():
            rows = (concepts == concept).any(1).nonzero().squeeze(1)
            is_concept, present = concepts[rows] == concept, thresholds[concepts[rows]]
            scores = [quality(rows, torch.where(is_concept, value, present)) for value in THRESHOLDS]
            if max(scores) > quality(rows, present):
                thresholds[concept] = middle_best(scores)
        return thresholds


def log_odds(scores: Tensor) -> Tensor:
    """The log-odds of a regression's scores. A soft clamp to between 0 and 1 keeps the order of those outside."""
    scores = scores.double() / SOFTNESS
    return softplus(scores).log() - softplus(1 / SOFTNESS - scores).log()


def fit_logistic(logits: Tensor, hits: Tensor) -> Tensor:
    """A slope for each column of `logits`, then the intercept. With one column this is Platt scaling.

    A weak prior, at the first column as it is, keeps them finite on few images.
    """
    from scipy import optimize

    inputs, wanted = logits.double().numpy(), hits.numpy()
    unchanged = np.eye(inputs.shape[1] + 1)[0]

    def cost(line: np.ndarray) -> tuple[float, np.ndarray]:
        scores, pull = inputs @ line[:-1] + line[-1], line - unchanged
        errors = special.expit(scores) - wanted
        total = np.logaddexp(0, scores).sum() - scores[wanted].sum() + pull @ pull / 2
        return float(total), np.append(errors @ inputs, errors.sum()) + pull

    bounds = [(0.05, None), *[(None, None)] * inputs.shape[1]]  # A positive slope keeps the concepts' order.
    return torch.from_numpy(optimize.minimize(cost, unchanged, jac=True, bounds=bounds).x)
