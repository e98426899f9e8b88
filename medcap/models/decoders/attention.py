"""The attention LSTM of Maksoud, Wiliem and Lovell (ImageCLEF 2019), section 3."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import embedding, linear

from medcap.models.decoders.base import Decoded, Decoder, DecoderState, Step
from medcap.models.decoders.energy import fast_energy, into_powers, plain_energy, ragged_energy, shared_energy
from medcap.models.decoders.recurrence import Packing, lstm_update, shared_linear
from medcap.models.features import EncoderSpec, Features
from medcap.models.limits import LARGEST_WIDTH, check_sizes, check_stack
from medcap.models.standardiser import Standardiser


class AttentionDecoder(Decoder):
    """An LSTM that attends to the image's regions at each step.

    Args:
        spec: The encoder's shapes.
        vocabulary: The number of tokens.
        embedding_size: The width of a token's embedding.
        hidden_size: The width of the LSTM.
        attention_size: The width of the attention's keys and queries.
        gate: Scale the attended features by a learnt scalar.
        dropout: The rate on the LSTM's output.
        standardise: Scale each feature channel by its training mean and spread.
        channel_dropout: The rate at which whole channels of an image's features are dropped.
        prior_bias: Start the output's biases at the tokens' log-frequencies.
    """

    kinds = ("grid",)
    attends = True

    def __init__(
        self,
        spec: EncoderSpec,
        vocabulary: int,
        embedding_size: int,
        hidden_size: int,
        attention_size: int,
        gate: bool,
        dropout: float,
        standardise: bool,
        channel_dropout: float = 0.0,
        prior_bias: bool = False,
    ) -> None:
        super().__init__()
        check_sizes("decoder", LARGEST_WIDTH, embedding_size=embedding_size, attention_size=attention_size)
        check_stack(1, hidden_size)
        width = spec.width("grid")
        self.standardise = Standardiser("grid", width) if standardise else nn.Identity()
        self.embedding = nn.Embedding(vocabulary, embedding_size)
        self.first_input = nn.Linear(width, width + embedding_size)
        self.key = nn.Linear(width, attention_size, bias=False)
        self.query = nn.Linear(hidden_size, attention_size)
        self.energy = nn.Linear(attention_size, 1, bias=False)
        self.gate = nn.Linear(hidden_size, 1) if gate else None
        self.cell = nn.LSTMCell(width + embedding_size, hidden_size)
        self.dropout = nn.Dropout(dropout)
        self.channel_dropout, self.prior_bias = nn.Dropout(channel_dropout), prior_bias
        self.reduce = nn.Linear(hidden_size, embedding_size)
        self.project = nn.Linear(embedding_size, vocabulary)
        # The embedding is added to the output, where the default unit variance would drown the LSTM.
        nn.init.uniform_(self.embedding.weight, -0.1, 0.1)

    def fit(self, targets: Iterable[Sequence[int]]) -> None:
        if self.prior_bias:
            tokens = torch.tensor([token for target in targets for token in target], dtype=torch.long)
            counts = tokens.bincount(minlength=self.project.out_features) + 0.1
            self.project.bias.detach().copy_((counts / counts.sum()).log())

    def start(self, features: Features) -> DecoderState:
        grid, hidden, memory = self._first_step(features)
        keys = self.key(grid)
        powers = into_powers(keys) if _fast(keys) else None
        shared = {"keys": keys} if powers is None else {"powers": powers}
        return DecoderState({"hidden": hidden, "memory": memory}, {"grid": grid, **shared})

    def step(self, state: DecoderState, tokens: Tensor) -> Step:
        """As in `Decoder`. Beams with one parent share a hidden state, so what follows from it is computed once."""
        hidden, embedded = state.rows["hidden"], self.embedding(tokens)
        powers = "powers" in state.images
        keys, vector = state.images["powers" if powers else "keys"], self.energy.weight[0]
        unique = _unique_rows(hidden, len(keys)) if _fast(keys) else None
        queries = self.query(hidden[unique.first] if unique else hidden)
        if unique:
            energies = ragged_energy(keys, queries, unique.counts, vector, powers=powers)[unique.inverse]
        elif powers or _fast(keys):
            energies = fast_energy(keys, queries.view(len(keys), -1, len(vector)), vector, powers=powers)
        else:
            energies = plain_energy(keys, queries.view(len(keys), -1, len(vector)), vector)
        energies = energies.view(len(keys), -1, keys.shape[1])
        context, attention, gate = self._attend(state.images["grid"], energies, hidden)
        if unique:
            context, hidden = context[unique.first], hidden[unique.first]
        # Calling `self.cell` would hide its products from `fast_products`.
        of_context, of_token = self._input_weights()
        gates = linear(context, of_context).add_(linear(hidden, self.cell.weight_hh))
        gates = gates.index_select(0, unique.inverse) if unique else gates
        hidden, memory = lstm_update(gates.add_(self._from_tokens(tokens, of_token)), state.rows["memory"])
        state = DecoderState({"hidden": hidden, "memory": memory}, state.images)
        return Step(self._logits(hidden, embedded), state, attention, gate)

    def forward(self, features: Features, inputs: Tensor, lengths: Tensor) -> Decoded:
        """Teacher forcing: the same arithmetic as `step`, rearranged for speed.

        Rows are sorted by length and dropped as they end. What does not depend on the recurrence, which is the
        embeddings' share of the LSTM and the output layers, is done once, for the real steps alone.
        """
        batch, steps = inputs.shape
        order, sizes, places, by_image = Packing.of(lengths, steps)
        grid, hidden, memory = self._first_step(features.select(order))
        tokens = inputs.flatten()[places]
        of_context, of_token = self._input_weights()
        from_context, from_hidden, query = (
            shared_linear(weight, len(sizes))
            for weight in (of_context, self.cell.weight_hh, self.query.weight)
        )
        known, energy = (
            self._from_tokens(tokens, of_token),
            shared_energy(self.key(grid), self.energy.weight[0]),
        )
        hiddens, attentions, gates = [], [], []
        for current in known.split(sizes.tolist()):
            if (live := len(current)) < len(hidden):
                # Slice the last slice: slicing the first would allocate a full-size gradient at every step.
                grid, hidden, memory = grid[:live], hidden[:live], memory[:live]
            context, attention, gate = self._attend(
                grid, energy(query(hidden) + self.query.bias)[:, None], hidden
            )
            hidden, memory = lstm_update(current + from_context(context) + from_hidden(hidden), memory)
            hiddens.append(hidden)
            attentions.append(attention)
            gates += [] if gate is None else [gate]

        def padded(values: list[Tensor]) -> Tensor:
            flat = torch.cat(values)
            whole = flat.new_zeros(batch * steps, *flat.shape[1:]).index_copy_(0, places, flat)
            return whole.view(batch, steps, *flat.shape[1:])

        logits = self._logits(torch.cat(hiddens)[by_image], self.embedding(tokens[by_image]))
        return Decoded(logits, padded(attentions), padded(gates) if gates else None)

    def _first_step(self, features: Features) -> tuple[Tensor, Tensor, Tensor]:
        """The grid, and the LSTM's hidden state and memory after it has seen the mean feature."""
        grid = self.standardise(features["grid"])
        if self.channel_dropout.training and self.channel_dropout.p:
            # One mask serves all of an image's regions.
            grid = grid * self.channel_dropout(torch.ones_like(grid[:, :1]))
        # From a zero state the recurrent weights add nothing, so their product is skipped.
        first = linear(
            self.first_input(grid.mean(1)), self.cell.weight_ih, self.cell.bias_ih + self.cell.bias_hh
        )
        # Autocast would make, and keep for the backward pass, a copy of the grid at every step.
        return grid.to(first.dtype), *lstm_update(first, grid.new_zeros(()))

    def _from_tokens(self, tokens: Tensor, weight: Tensor) -> Tensor:
        """Their share of the LSTM's gates, with the biases. A CPU works it out once for each distinct token."""
        bias = self.cell.bias_ih + self.cell.bias_hh
        if not tokens.is_cpu:
            return linear(self.embedding(tokens), weight, bias)
        distinct, inverse = tokens.unique(return_inverse=True)
        return embedding(inverse, linear(self.embedding(distinct), weight, bias))

    def _input_weights(self) -> Sequence[Tensor]:
        """The LSTM's weights for the context, and for the token."""
        return torch.split(self.cell.weight_ih, [self.key.in_features, self.embedding.embedding_dim], dim=1)

    def _attend(self, grid: Tensor, energies: Tensor, hidden: Tensor) -> tuple[Tensor, Tensor, Tensor | None]:
        """From energies [B, K, N] to each row's gated context, attention and gate."""
        attention = energies.float().softmax(-1)
        # The paper says "average", but the work that it cites for this step takes the weighted sum.
        context = torch.bmm(attention, grid).flatten(0, 1)
        if self.gate is None:
            return context, attention.flatten(0, 1), None
        gate = self.gate(hidden).sigmoid()
        return gate * context, attention.flatten(0, 1), gate[:, 0]

    def _logits(self, hidden: Tensor, embedded: Tensor) -> Tensor:
        logits: Tensor = self.project(self.reduce(self.dropout(hidden)).relu() + embedded)
        return logits


def _fast(keys: Tensor) -> bool:
    return keys.is_cpu and not torch.is_grad_enabled()


class _UniqueRows(NamedTuple):
    """Which of each image's rows are equal, as a beam's children and samples with one beginning are."""

    first: Tensor
    """The index of the first of each set of equal rows, image by image."""
    counts: list[int]
    """How many of those each image has."""
    inverse: Tensor
    """`rows[first][inverse]` equals `rows`."""


def _unique_rows(rows: Tensor, images: int) -> _UniqueRows | None:
    """Find the equal rows among [images * K, D], on a CPU. None if there is nothing to share."""
    if len(rows) == images:
        return None
    places = torch.arange(len(rows))
    owners, sums = places // (len(rows) // images), rows.sum(1, dtype=torch.float32).view(torch.int32)
    hashes, inverse = (owners * 2**32 + sums).unique(return_inverse=True)
    if len(hashes) == len(rows):
        return None
    first = torch.empty_like(hashes).scatter_reduce_(0, inverse, places, "amin", include_self=False)
    if not torch.equal(rows[first[inverse]], rows):  # Different rows can have one sum.
        return None
    return _UniqueRows(first, owners[first].bincount().tolist(), inverse)
