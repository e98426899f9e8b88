"""The base class of searches, with the rules on which tokens may come next."""

from __future__ import annotations

import logging
from collections import Counter
from typing import TYPE_CHECKING, NamedTuple

import torch
from torch import Tensor

from medcap.ranges import check_range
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
    tokens: list[int]
    """Without START and END."""
    confidences: list[float]
    """One probability for each token."""


class Search:
    """`max_length` counts steps. `no_repeat_ngram=n` lets no run of n tokens occur twice, and 0 is off.

    With None, each follows the training targets. There is room for the longest of them, and a run of
    `no_repeat_ngram` to 4 tokens may occur as often as it does in one of them, which still stops a loop.
    """

    tasks: tuple[Task, ...] = ("concepts", "captions")
    max_length = usual_length = 50
    """`max_length` may grow past `usual_length`, where a search goes on only while its answer improves."""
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
        """Unless `max_length` was given, allow an answer of `longest` tokens and its END."""
        if self.learns_length:
            self.max_length = max(self.usual_length, longest + 1)

    def adapt(self, codec: Codec) -> None:
        """Make room for the codec's training targets, and warn of each limit that still rules some out."""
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
                'tokens may drop a second "No" and reverse a report. Add search.no_repeat_ngram=0, or train again.',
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
        """One result for each image, which the other images of the batch do not affect."""
        raise NotImplementedError

    def allowed(self, logits: Tensor, history: Tensor, codec: Codec) -> Tensor:
        """Log-probabilities [rows, V], with minus infinity for what may not follow `history` [rows, steps]."""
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
    """Host values on `device`. The copy joins a GPU's queue, so nothing waits for it."""
    return values.to(device, non_blocking=True)


def to_host(scores: Tensor, tokens: Tensor) -> tuple[Tensor, Tensor]:
    """Both on the host, by one copy. Double precision holds either exactly."""
    both = torch.stack([scores.double(), tokens.double()]).cpu()
    return both[0].float(), both[1].long()
