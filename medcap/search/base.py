"""The base class of searches, with the rules on which tokens may come next.

A search keeps its sequences on the host, and waits for a GPU once in each step.
"""

from __future__ import annotations

import logging
from collections import Counter
from typing import TYPE_CHECKING, NamedTuple

import torch
from torch import Tensor

from medcap.errors import MedcapError, check_range
from medcap.text.repeats import SIZES, digest

if TYPE_CHECKING:
    from collections.abc import Iterator

    from medcap.contracts import Task
    from medcap.models import Decoder, Features
    from medcap.text import Codec

log = logging.getLogger(__name__)
MOST_STEPS = 4096
MOST_ROWS = 1024
"""The most beams or samples of one image."""


class Hypothesis(NamedTuple):
    """One answer of a search."""

    tokens: list[int]
    """Without START and END."""
    confidences: list[float]
    """One probability for each token."""


class Search:
    """Turns a decoder's probabilities into an answer. A subclass implements `__call__`.

    Args:
        max_length: The most steps. None leaves room for the longest training target.
        no_repeat_ngram: No run of this many tokens may occur twice, and 0 allows any. With None, a run of up to 4
            tokens may occur as often as it does in one training target, which still stops a loop.
    """

    tasks: tuple[Task, ...] = ("concepts", "captions")
    """The tasks that it can answer."""
    max_length = usual_length = 50
    """`make_room` may raise `max_length`. Past `usual_length`, a beam goes on only while its answer improves."""
    no_repeat_ngram = 3
    learns_length = learns_repeats = True

    def __init__(self, max_length: int | None, no_repeat_ngram: int | None) -> None:
        check_range("search.max_length", max_length, 1, MOST_STEPS)
        check_range("search.no_repeat_ngram", no_repeat_ngram, 0, MOST_STEPS)
        if max_length is not None:
            self.max_length, self.usual_length, self.learns_length = max_length, max_length, False
        if no_repeat_ngram is not None:
            self.no_repeat_ngram, self.learns_repeats = no_repeat_ngram, False

    def make_room(self, longest: int) -> None:
        """Unless `max_length` was given, allow an answer of `longest` tokens and its END.

        Args:
            longest: A number of tokens, without END.
        """
        if self.learns_length:
            self.max_length = max(self.usual_length, longest + 1)

    def adapt(self, codec: Codec) -> None:
        """Make room for the codec's training targets, and warn of each limit that still rules some out.

        Args:
            codec: A fitted codec.
        """
        if codec.task not in self.tasks:
            raise MedcapError(f"This search cannot do task={codec.task}. Use search=greedy or search=beam.")
        self.make_room(codec.longest)
        is_text = codec.task == "captions"  # A set of concepts is whole without END, and has no repeats.
        size = self.no_repeat_ngram if is_text else 0
        if (steps := codec.longest + is_text) > self.max_length:
            log.warning(
                "search.max_length=%d may cut answers short: training targets take up to %d steps. "
                "search.max_length=null makes room for them.",
                *(self.max_length, steps),
            )
        if codec.longest == codec.cut[1]:
            log.warning(
                "Training captions are cut at %s=%d. To learn them whole, train with more.", *codec.cut
            )
        if size and codec.repeats is None:
            log.warning(
                "This run does not record which words its training captions repeat, so its ban on repeating %d "
                'tokens may drop a second "No" and reverse a report. '
                "Give predict or evaluate search.no_repeat_ngram=0, or train again.",
                size,
            )
        elif (
            size and not self.learns_repeats and any(int(repeat[0]) >= size for repeat in codec.repeats or ())
        ):
            log.warning(
                "search.no_repeat_ngram=%d forbids repeats that the training captions make, which may drop a second "
                '"No" and reverse a report. search.no_repeat_ngram=null allows those.',
                size,
            )

    def __call__(self, decoder: Decoder, features: Features, codec: Codec) -> list[Hypothesis]:
        """Find an answer for each image. The other images of the batch must not affect it.

        Args:
            decoder: In evaluation mode. Drive it by `start`, `step` and `reorder`.
            features: The batch's features, on the decoder's device.
            codec: It has the ids of START and END, and those that are banned.

        Returns:
            One hypothesis for each image, in order.
        """
        raise NotImplementedError

    def allowed(self, logits: Tensor, history: Tensor, codec: Codec) -> Tensor:
        """Turn logits into log-probabilities, and rule out banned tokens and forbidden repeats.

        Args:
            logits: [rows, vocabulary], from `Decoder.step`.
            history: [rows, steps], each row's tokens so far, without START.
            codec: It has the banned ids, and the repeats that training targets make.

        Returns:
            [rows, vocabulary], with minus infinity for what may not come next. The rest is not normalised again.
        """
        scores = logits.float().log_softmax(-1)
        scores.index_fill_(
            1, to_device(torch.tensor(codec.banned, dtype=torch.long), scores.device), -torch.inf
        )
        if blocked := [row * scores.shape[1] + token for row, token in self._blocked(history.cpu(), codec)]:
            scores.view(-1).index_fill_(0, to_device(torch.tensor(blocked), scores.device), -torch.inf)
        return scores

    def _blocked(self, history: Tensor, codec: Codec) -> Iterator[tuple[int, int]]:
        """Each row and token that would repeat a run too often."""
        least = self.no_repeat_ngram
        known = (self.learns_repeats and codec.repeats) or frozenset()
        for size in range(least, SIZES.stop) if known else [least]:
            if not 0 < size <= history.shape[1]:
                break
            grams = history.unfold(1, size, 1)
            suffix = history[:, None, history.shape[1] - size + 1 :]
            rows, places = (grams[..., :-1] == suffix).all(-1).nonzero(as_tuple=True)
            uses = Counter(zip(rows.tolist(), map(tuple, grams[rows, places].tolist()), strict=True))
            yield from (
                (row, run[-1]) for (row, run), count in uses.items() if digest(run, count + 1) not in known
            )


def to_device(values: Tensor, device: torch.device) -> Tensor:
    """Copy a host tensor to `device`. The copy joins a GPU's queue, so nothing waits for it."""
    return values.to(device, non_blocking=True)


def to_host(scores: Tensor, tokens: Tensor) -> tuple[Tensor, Tensor]:
    """Copy scores and token ids of one shape to the host, by one transfer. Double precision holds both exactly."""
    both = torch.stack([scores.double(), tokens.double()]).cpu()
    return both[0].float(), both[1].long()
