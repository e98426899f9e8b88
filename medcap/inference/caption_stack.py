"""Sharpens a model's concept scores with the training captions, through an encoder that also reads text."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn
from torch.nn.functional import normalize

from medcap.contracts import Record
from medcap.inference.decision import RATED, fit_logistic, log_odds
from medcap.inference.groups import group_numbers
from medcap.inference.memory import shuffled_order

PENALTY = 10.0
TEMPERATURE = 0.07
LEAST_VOTE, LEAST_FREQUENCY = 0.002, 0.001
"""These four were chosen by cross-validation on ROCO figures, with SigLIP-base."""


class CaptionStack(nn.Module):
    """A logistic regression over four estimates of each concept's presence.

    They are the model's own score; a ridge regression that is fitted on captions and applied to images; a vote of
    the captions that match the image best; and the concept's frequency. Images and captions are each centred on
    their own mean, which closes the gap between the two towers. Its state is empty until it is fitted.
    """

    def __init__(self) -> None:
        super().__init__()
        self.state: dict[str, Tensor] = {}

    def __len__(self) -> int:
        return len(self.state.get("captions", ()))

    def learn_captions(self, captions: Tensor, images: Tensor, targets: sparse.csr_array) -> None:
        """Store the training captions' vectors, and fit the ridge regression from them to the concepts.

        Each argument has a row for each captioned record. `images` are their pooled features.
        """
        captions = normalize(captions)
        captions = normalize(captions - captions.mean(0)).half().float()
        frequencies = torch.from_numpy(targets.mean(axis=0)).float()
        moments = torch.from_numpy(targets.T @ captions.numpy()).float().T
        moments -= captions.sum(0)[:, None] * frequencies
        self.state = {
            "captions": captions,
            "centre": normalize(images).mean(0),
            "frequencies": frequencies,
            "regression": _inverse_scatter(captions) @ moments,
            "labels": torch.from_numpy(np.stack(targets.nonzero())).long(),
        }

    def learn_weights(
        self,
        scores: Tensor,
        images: Tensor,
        targets: Tensor,
        records: Sequence[Record],
        captioned: Sequence[Record],
    ) -> Tensor:
        """Fit on `records` with held-out `scores`, and return their logits. `targets` is NaN where unknown."""
        estimates, votes = self.held_out(images, records, captioned)
        inputs = self._inputs(scores, estimates, votes)
        likely = (scores + estimates + votes).topk(min(RATED, scores.shape[1])).indices
        hits = targets.gather(1, likely)
        chosen = inputs.take_along_dim(likely[..., None], dim=1)[~hits.isnan()]
        self.state["weights"] = fit_logistic(chosen, hits[~hits.isnan()].bool())
        return self._weigh(inputs)

    def held_out(
        self, images: Tensor, records: Sequence[Record], captioned: Sequence[Record]
    ) -> tuple[Tensor, Tensor]:
        """The regression's and the vote's estimates for training records, as if their groups had no captions."""
        captions, (rows, columns) = self.state["captions"], self.state["labels"]
        groups, theirs = group_numbers([*records, *captioned]).split([len(records), len(captioned)])
        directions, inverse = self._directions(images), _inverse_scatter(captions)
        estimates, errors = self._regress(directions), -self._regress(captions)
        errors[rows, columns] += 1
        for group in groups.unique():  # The Woodbury identity takes a group's captions out of the fit.
            in_group, left_out = groups == group, captions[theirs == group]
            spread = inverse @ left_out.T
            lost = torch.linalg.solve(torch.eye(len(left_out)) - left_out @ spread, errors[theirs == group])
            estimates[in_group] -= directions[in_group] @ spread @ lost
        matches = (directions @ captions.T).masked_fill_(groups[:, None] == theirs, -1e4)
        return estimates, self._vote(matches)

    def forward(self, scores: Tensor, images: Tensor) -> Tensor:
        """[B, V] logits, from the model's own scores."""
        self.state = {name: tensor.to(images.device) for name, tensor in self.state.items()}
        directions = self._directions(images)
        votes = self._vote(directions @ self.state["captions"].T)
        return self._weigh(self._inputs(scores, self._regress(directions), votes))

    def _weigh(self, inputs: Tensor) -> Tensor:
        weights = self.state["weights"].float()
        return (inputs * weights[:-1]).sum(-1) + weights[-1]

    def _inputs(self, scores: Tensor, estimates: Tensor, votes: Tensor) -> Tensor:
        frequencies = (self.state["frequencies"] + LEAST_FREQUENCY).log().expand_as(votes)
        odds = [log_odds(estimate).float() for estimate in (scores, estimates)]
        return torch.stack([*odds, (votes + LEAST_VOTE).log(), frequencies], dim=-1)

    def _directions(self, images: Tensor) -> Tensor:
        return normalize(normalize(images.float()) - self.state["centre"])

    def _regress(self, directions: Tensor) -> Tensor:
        return torch.addmm(self.state["frequencies"], directions, self.state["regression"])

    def _vote(self, matches: Tensor) -> Tensor:
        (rows, columns), shares = self.state["labels"], (matches / TEMPERATURE).softmax(1)
        votes = shares.new_zeros(len(self.state["frequencies"]), len(shares))
        for own_rows, own_columns in zip(rows.split(4096), columns.split(4096), strict=True):
            votes.index_add_(0, own_columns, shares.T[own_rows])
        return votes.T

    def shuffle_cases(self) -> None:
        if self:
            rows, columns = self.state["labels"]
            order = torch.tensor(
                shuffled_order(self.state["captions"], [None] * len(self)), device=rows.device
            )
            labels = torch.stack([order.argsort()[rows], columns])
            self.state |= {"captions": self.state["captions"][order], "labels": labels.unique(dim=1)}

    def get_extra_state(self) -> Any:
        return {name: tensor.cpu() for name, tensor in self.state.items()}

    def set_extra_state(self, state: Any) -> None:
        self.state = dict(state)


def _inverse_scatter(captions: Tensor) -> Tensor:
    return (captions.T @ captions + PENALTY * torch.eye(captions.shape[1])).inverse()
