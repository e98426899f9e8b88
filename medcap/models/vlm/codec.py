"""A caption as the assistant's turn in a vision-language model's chat."""

from collections.abc import Sequence
from typing import Any

from medcap.contracts import Answer, Task, Truth
from medcap.errors import MedcapError, check_range
from medcap.models.encoders.base import Encoder
from medcap.models.vlm.chat import PROBE_TEXT
from medcap.models.vlm.encoder import VlmEncoder
from medcap.text.codecs import MOST_COUNT, Codec
from medcap.text.repeats import read_repeats, write_repeats

_ANSWER = "Zyzzyva"


class ChatCodec(Codec):
    """Captions in the model's own token ids. START is the prompt's last token, and END the one that closes a turn.

    Args:
        encoder: The `VlmEncoder`, which holds the tokenizer.
        max_tokens: Training captions are cut to this many tokens. None keeps them whole.
        longest: The longest training target, as a checkpoint saves it.
        repeats: The training captions' repeats, as a checkpoint saves them.
    """

    task: Task = "captions"
    shares_encoder = True

    def __init__(
        self, encoder: Encoder | None, max_tokens: int | None, longest: int = 1, repeats: str | None = None
    ) -> None:
        if not isinstance(encoder, VlmEncoder):
            raise MedcapError("model=vlm reads images with its own vision tower. Leave encoder= out.")
        check_range("codec.max_tokens", max_tokens, 1, MOST_COUNT)
        self.max_tokens, self.longest, self.cut = max_tokens, longest, ("codec.max_tokens", max_tokens)
        self.repeats = read_repeats(repeats, fitted=False)
        chat, network = encoder.chat, encoder.network
        self._chat, self._size = chat, len(network.get_output_embeddings().weight)
        self._question = chat.render(PROBE_TEXT)
        self._asked = chat.encode(self._question)
        before, _, after = chat.render(PROBE_TEXT, _ANSWER).partition(_ANSWER)
        self._joint = before.removeprefix(self._question) if before.startswith(self._question) else ""
        stops = network.generation_config.eos_token_id
        stops = chat.tokenizer.eos_token_id if stops is None else stops
        if stops is None:
            raise MedcapError(f"{encoder.base.name} has no token that ends an answer. Choose another model.")
        self.stops: list[int] = [stops] if isinstance(stops, int) else list(stops)
        """Every token at which the model's own generation stops."""
        self.start = self._asked[-1]
        self.end = next((token for token in chat.encode(after) if token in self.stops), self.stops[0])
        self.banned = tuple(sorted(t for t in {*self.stops, chat.image_token} - {self.end} if t < self._size))

    def __len__(self) -> int:
        return self._size

    def saved_settings(self) -> dict[str, Any]:
        return {"longest": self.longest, "repeats": write_repeats(self.repeats)}

    def fit(self, truths: Sequence[Truth]) -> None:
        self.measure(truths)

    def targets(self, truth: Truth) -> list[list[int]]:
        return [self._encode(caption)[: self.max_tokens] for caption in truth]

    def token(self, index: int) -> str:
        return str(self._chat.tokenizer.decode([index])).strip()

    def piece(self, index: int) -> str:
        # Some tokenizers drop the space that opens a text, so the token must not come first.
        before = self._chat.encode("a")
        return self._text([*before, index])[len(self._text(before)) :].replace("\n", " ")

    def decode(self, ids: Sequence[int]) -> Answer:
        return " ".join(self._text(ids).replace("\ufffd", "").split())  # It can stop inside a character.

    def _text(self, ids: Sequence[int]) -> str:
        return str(self._chat.tokenizer.decode(list(ids), skip_special_tokens=True))

    def _encode(self, caption: str) -> list[int]:
        """The tokens that it has after a prompt, which at its start can differ from those that it has alone."""
        answer = self._joint + " ".join(self._chat.plain(caption).split())
        ids, asked = self._chat.encode(self._question + answer), len(self._asked)
        return ids[asked:] if ids[:asked] == self._asked else self._chat.encode(answer)
