"""The attention LSTM of Maksoud, Wiliem and Lovell (ImageCLEF 2019), section 3."""

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence

from medcap.models.decoders.base import Decoded, Decoder, DecoderState, Step, step_mask
from medcap.models.features import EncoderSpec, Features
from medcap.models.standardiser import Standardiser


class AttentionDecoder(Decoder):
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
    ) -> None:
        super().__init__()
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
        self.reduce = nn.Linear(hidden_size, embedding_size)
        self.project = nn.Linear(embedding_size, vocabulary)
        # The embedding is added to the output, where the default unit variance would drown the LSTM.
        nn.init.uniform_(self.embedding.weight, -0.1, 0.1)

    def start(self, features: Features) -> DecoderState:
        grid = self.standardise(features["grid"])
        hidden, memory = self.cell(self.first_input(grid.mean(1)))
        return DecoderState({"hidden": hidden, "memory": memory}, {"grid": grid, "keys": self.key(grid)})

    def step(self, state: DecoderState, tokens: Tensor) -> Step:
        embedded = self.embedding(tokens)
        state, attention, gate = self._advance(state, embedded)
        return Step(self._logits(state.rows["hidden"], embedded), state, attention, gate)

    def forward(self, features: Features, inputs: Tensor, lengths: Tensor) -> Decoded:
        """Rows are sorted by length and dropped as they end, and only real steps reach the vocabulary."""
        batch, steps = inputs.shape
        places = torch.arange(batch * steps, device=inputs.device).view(batch, steps)
        packed = pack_padded_sequence(places, lengths.cpu(), batch_first=True, enforce_sorted=False)
        assert packed.sorted_indices is not None
        state = self.start(features.select(packed.sorted_indices))
        embedded = self.embedding(inputs.flatten()[packed.data])
        hiddens, attentions, gates = [], [], []
        for current in embedded.split(packed.batch_sizes.tolist()):
            if len(current) < len(state.rows["hidden"]):
                # Slice the last slice: slicing the first would allocate a full-size gradient at every step.
                rows, images = (
                    {k: v[: len(current)] for k, v in part.items()} for part in (state.rows, state.images)
                )
                state = DecoderState(rows, images)
            state, attention, gate = self._advance(state, current)
            hiddens.append(state.rows["hidden"])
            attentions.append(attention)
            gates.append(gate)
        by_image = packed.data.argsort()
        real = step_mask(lengths, steps)

        def padded(values: list[Tensor]) -> Tensor:
            flat = torch.cat(values)
            return flat.new_zeros(batch, steps, *flat.shape[1:]).index_put((real,), flat[by_image])

        logits = self._logits(torch.cat(hiddens)[by_image], embedded[by_image])
        return Decoded(
            logits, padded(attentions), padded([g for g in gates if g is not None]) if self.gate else None
        )

    def _advance(self, state: DecoderState, embedded: Tensor) -> tuple[DecoderState, Tensor, Tensor | None]:
        grid, keys, hidden = state.images["grid"], state.images["keys"], state.rows["hidden"]
        queries = self.query(hidden).view(len(keys), -1, 1, keys.shape[-1])  # [B, K, 1, A]
        attention = (
            self.energy((keys[:, None] + queries).tanh_()).squeeze(-1).float().softmax(-1)
        )  # [B, K, N]
        # The paper says "average", but the work that it cites for this step takes the weighted sum.
        context = torch.bmm(attention, grid).flatten(0, 1)
        gate = None if self.gate is None else self.gate(hidden).sigmoid()
        joined = torch.cat([context if gate is None else gate * context, embedded], dim=-1)
        hidden, memory = self.cell(joined, (hidden, state.rows["memory"]))
        state = DecoderState({"hidden": hidden, "memory": memory}, state.images)
        return state, attention.flatten(0, 1), None if gate is None else gate.squeeze(-1)

    def _logits(self, hidden: Tensor, embedded: Tensor) -> Tensor:
        logits: Tensor = self.project(self.reduce(self.dropout(hidden)).relu() + embedded)
        return logits
