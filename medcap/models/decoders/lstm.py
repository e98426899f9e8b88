"""The NIC language model of Lyndon, Kumar and Kim (ImageCLEF 2017), section 3.2."""

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence

from medcap.errors import MedcapError
from medcap.models.decoders.base import Decoded, Decoder, DecoderState, Step
from medcap.models.decoders.recurrence import Packing, packed_lstm, run_lstm
from medcap.models.features import EncoderSpec, Features
from medcap.models.limits import LARGEST_WIDTH, check_sizes, check_stack
from medcap.models.standardiser import Standardiser


class LstmDecoder(Decoder):
    """An LSTM whose first input is the image, which it does not see again. That step's output is not scored.

    Args:
        spec: The encoder's shapes.
        vocabulary: The number of tokens.
        source: The kind of feature that it reads: `pooled` or `logits`.
        embedding_size: The width of a token's embedding, and of the image's.
        hidden_size: The width of the LSTM.
        layers: The number of LSTM layers.
        dropout: The rate on the LSTM's output.
        standardise: Scale each feature channel by its training mean and spread.
        init_range: First weights are uniform within plus or minus this. None keeps PyTorch's.
    """

    def __init__(
        self,
        spec: EncoderSpec,
        vocabulary: int,
        source: str,
        embedding_size: int,
        hidden_size: int,
        layers: int,
        dropout: float,
        standardise: bool,
        init_range: float | None,
    ) -> None:
        super().__init__()
        if source not in ("pooled", "logits"):
            raise MedcapError(f"decoder.source={source} is not a choice. Use pooled or logits.")
        check_sizes("decoder", LARGEST_WIDTH, embedding_size=embedding_size)
        check_stack(layers, hidden_size)
        self.kinds = (source,)
        width = spec.width(source)
        self.standardise = Standardiser(source, width) if standardise else nn.Identity()
        self.image_embedding = nn.Linear(width, embedding_size)
        self.embedding = nn.Embedding(vocabulary, embedding_size)
        self.lstm = nn.LSTM(embedding_size, hidden_size, layers, batch_first=True)
        self.dropout = nn.Dropout(dropout)
        self.reduce = nn.Linear(hidden_size, embedding_size)
        self.project = nn.Linear(embedding_size, vocabulary)
        if init_range is not None:
            for parameter in self.parameters():
                nn.init.uniform_(parameter, -init_range, init_range)

    def start(self, features: Features) -> DecoderState:
        return _state(*run_lstm(self.lstm, self._image(features))[1])

    def step(self, state: DecoderState, tokens: Tensor) -> Step:
        before = tuple(state.rows[name].transpose(0, 1).contiguous() for name in ("hidden", "memory"))
        output, after = run_lstm(self.lstm, self.embedding(tokens)[:, None], before)
        return Step(self._logits(output[:, 0]), _state(*after))

    def forward(self, features: Features, inputs: Tensor, lengths: Tensor) -> Decoded:
        sequence = torch.cat([self._image(features), self.embedding(inputs)], dim=1)
        packing = Packing.of(lengths + 1, sequence.shape[1])
        output = packed_lstm(self.lstm, PackedSequence(sequence.flatten(0, 1)[packing.places], packing.sizes))
        words = slice(len(inputs), None)  # The first time step holds the images.
        return Decoded(self._logits(output.data[words][packing.places[words].argsort()]))

    def _image(self, features: Features) -> Tensor:
        embedded: Tensor = self.image_embedding(self.standardise(features[self.kinds[0]]))
        return embedded[:, None].to(self.embedding.weight.dtype)

    def _logits(self, output: Tensor) -> Tensor:
        logits: Tensor = self.project(self.reduce(self.dropout(output)))
        return logits


def _state(hidden: Tensor, memory: Tensor) -> DecoderState:
    return DecoderState({"hidden": hidden.transpose(0, 1), "memory": memory.transpose(0, 1)}, {})
