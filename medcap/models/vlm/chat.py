"""From a prompt and a picture's size to the tokens that the model's own processor and chat template give."""

import inspect
import re
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from PIL import Image
from torch import Tensor

from medcap.errors import MedcapError
from medcap.models.vlm.loading import BaseModel

Size = tuple[int, int]
PROBE_TEXT = "Describe it."
_TILE_SWITCHES = ("do_image_splitting", "do_pan_and_scan", "crop_to_patches")
_TOKENIZER = threading.Lock()  # A processor's call changes its tokenizer's settings.


class Layout(NamedTuple):
    """Where a picture of one size sits among a prompt's tokens, measured with `PROBE_TEXT` as the text."""

    ids: list[int]
    head: int
    """The number of tokens up to the picture's last."""
    image_tokens: int
    marks: dict[str, list[int]]
    """The processor's other values for each token, such as `token_type_ids`."""
    positions: Tensor
    """[T], or [axes, T] for a model whose positions have rows and columns."""

    def marks_for(self, name: str, length: int) -> list[int]:
        """One of `marks`, for `length` tokens that begin with this picture and go on with text."""
        return self.marks[name][: self.head] + self.marks[name][-1:] * (length - self.head)

    def positions_for(self, length: int) -> Tensor:
        """The position ids, [length] or [axes, length], of tokens that begin with this picture and go on with text."""
        text = torch.arange(self.head, length) + self.positions[..., -1:] - (len(self.ids) - 1)
        return torch.cat([self.positions[..., : self.head], text], dim=-1)


def call_with(function: Callable[..., Any], inputs: Mapping[str, Any], **given: Any) -> Any:
    """Call `function` with `given`, and with those of a processor's `inputs` that its signature names."""
    names = inspect.signature(function).parameters
    return function(**{key: value for key, value in inputs.items() if key in names}, **given)


class Chat:
    """Tokenizes a chat whose user's turn is a picture and then a text.

    Args:
        base: The model, whose processor and chat template are used.
        tiles: Whether the processor also shows enlarged tiles. None leaves its own setting.
    """

    def __init__(self, base: BaseModel, tiles: bool | None) -> None:
        self.base, self.tokenizer = base, base.processor.tokenizer
        switches = [key for key in _TILE_SWITCHES if hasattr(base.processor.image_processor, key)]
        if tiles and not switches:
            raise MedcapError(
                f"The processor of {base.name} has no switch for tiles. Leave encoder.tiles out."
            )
        self._options = {} if tiles is None else dict.fromkeys(switches, tiles)
        self.image_token: int = base.network.config.image_token_id
        added = (token.content for token in self.tokenizer.added_tokens_decoder.values() if token.special)
        reserved = {*added, self.tokenizer.convert_ids_to_tokens(self.image_token)}
        self._reserved = re.compile("|".join(map(re.escape, sorted(reserved, key=len, reverse=True))))
        self._layouts: dict[Size, Layout] = {}
        self._probe = self.encode(self.render(PROBE_TEXT))

    def plain(self, text: str) -> str:
        """The text without anything that spells a special token, which would be read as one."""
        return self._reserved.sub(" ", text).strip()

    def encode(self, text: str) -> list[int]:
        """The token ids of a text, with no special tokens added."""
        with _TOKENIZER:
            return list(self.tokenizer.encode(text, add_special_tokens=False))

    def render(self, text: str, answer: str | None = None) -> str:
        """The chat template's text for a question and its `answer`. With no answer, it ends where one would begin."""
        turns = [{"role": "user", "content": [{"type": "image"}, {"type": "text", "text": text}]}]
        if answer is not None:
            turns.append({"role": "assistant", "content": [{"type": "text", "text": answer}]})
        return str(self.base.processor.apply_chat_template(turns, add_generation_prompt=answer is None))

    def process(self, picture: Image.Image, text: str = PROBE_TEXT) -> Any:
        """The network's inputs, as the processor makes them."""
        content = [{"type": "image", "image": picture}, {"type": "text", "text": text}]
        with _TOKENIZER:
            return self.base.processor.apply_chat_template(
                [{"role": "user", "content": content}],
                add_generation_prompt=True,
                tokenize=True,
                return_dict=True,
                return_tensors="pt",
                processor_kwargs=dict(self._options),
            )

    def layout(self, size: Size) -> Layout:
        """The layout for a picture of this width and height. It is measured once for each size."""
        if size not in self._layouts:
            inputs = self.process(Image.new("RGB", size))
            ids, model = inputs["input_ids"][0].tolist(), self.base.network.base_model
            places = [place for place, token in enumerate(ids) if token == self.image_token]
            marks = {key: value[0].tolist() for key, value in inputs.items() if key.endswith("type_ids")}
            positions = torch.arange(len(ids))
            if hasattr(model, "get_rope_index"):
                positions = call_with(model.get_rope_index, inputs)[0][:, 0]
            self._layouts[size] = Layout(ids, places[-1] + 1, len(places), marks, positions)
        return self._layouts[size]

    def prompt(self, size: Size, text: str) -> list[int]:
        """Tokenize a prompt as the processor would, if possible without processing a picture.

        Args:
            size: The picture's width and height.
            text: The user's text.

        Returns:
            The token ids up to where the answer begins, with placeholders for the picture.
        """
        layout, ids = self.layout(size), self.encode(self.render(text))
        shared = shared_length(ids, self._probe)
        kept = len(layout.ids) - (len(self._probe) - shared)
        if kept >= layout.head and layout.ids[kept:] == self._probe[shared:]:
            return layout.ids[:kept] + ids[shared:]
        return list(self.process(Image.new("RGB", size), text)["input_ids"][0].tolist())


def shared_length(first: Sequence[object], second: Sequence[object]) -> int:
    """The length of the longest start that they share."""
    pairs = enumerate(zip(first, second, strict=False))
    return next((place for place, (a, b) in pairs if a != b), min(len(first), len(second)))
