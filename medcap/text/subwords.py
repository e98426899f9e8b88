"""A pretrained language model's own tokenizer, as a codec."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

from medcap.contracts import Answer, Task, Truth
from medcap.errors import MedcapError, check_range, require
from medcap.text.codecs import MOST_COUNT, Codec
from medcap.text.repeats import read_repeats, write_repeats

AUTO_TOKENS = 512


class SubwordCodec(Codec):
    """`name` is a model on the hub, or a folder. There is no padding token, and START may be END.

    Its ids number `kept`, the tokenizer's ids that are in use. With `prune` those are the training captions'
    tokens, the single characters and the special tokens. `tokenizer` is the whole tokenizer, as a checkpoint
    saves it. With it, `name` is not read. `max_tokens="auto"` is `AUTO_TOKENS`, or as many as the model can read after
    `prefix_length` tokens if that is fewer.
    """

    task: Task = "captions"
    looked_up = ("tokenizer",)

    def __init__(
        self,
        name: str,
        prune: bool,
        max_tokens: int | str | None,
        tokenizer: dict[str, Any] | None = None,
        kept: Sequence[int] = (),
        longest: int = 1,
        repeats: str | None = None,
        prefix_length: int = 0,
    ) -> None:
        check_range("codec.max_tokens", None if max_tokens == "auto" else max_tokens, 1, MOST_COUNT)
        check_range("codec.prefix_length", prefix_length, 0, MOST_COUNT)
        self._saved = tokenizer or _fetch(name)
        if isinstance(max_tokens, str):
            room = (self._saved.get("positions") or MOST_COUNT) - prefix_length - 1  # START takes one.
            max_tokens = max(min(AUTO_TOKENS, room), 1)
        self.max_tokens, self.longest, self.cut = max_tokens, longest, ("codec.max_tokens", max_tokens)
        self.repeats = read_repeats(repeats, fitted=bool(kept))
        self._tokenizer = require("tokenizers", "hf", "codec=subwords").Tokenizer.from_str(
            self._saved["json"]
        )
        self._tokenizer.no_padding()
        self._tokenizer.no_truncation()
        self._tokenizer.encode_special_tokens = True  # A caption that spells one out is still text.
        added = self._tokenizer.get_added_tokens_decoder()
        self._special = {index for index, token in added.items() if token.special}
        always = {
            index for token, index in self._tokenizer.get_vocab().items() if not prune or _is_atom(token)
        }
        self._keep(kept or {*always, *self._special, self._saved["start"], self._saved["end"]})

    def __len__(self) -> int:
        return len(self.kept)

    def saved_settings(self) -> dict[str, Any]:
        repeats = write_repeats(self.repeats)
        return {"tokenizer": self._saved, "kept": self.kept, "longest": self.longest, "repeats": repeats}

    def fit(self, truths: Sequence[Truth]) -> None:
        used = {index for truth in truths for caption in truth for index in self._encode(caption)}
        self._keep({*self.kept, *used})
        self.longest, self.repeats = 1, None
        self.measure(truths)

    def targets(self, truth: Truth) -> list[list[int]]:
        return [
            [kept_id for index in self._encode(caption) for kept_id in self._spell(index)][: self.max_tokens]
            for caption in truth
        ]

    def token(self, index: int) -> str:
        return str(self._tokenizer.decode([self.kept[index]], skip_special_tokens=False)).strip()

    def piece(self, index: int) -> str:
        # Some tokenizers drop the space that opens a text, so the token must not come first.
        before = self._encode("a")
        return str(self._tokenizer.decode([*before, self.kept[index]])[len(self._tokenizer.decode(before)) :])

    def decode(self, ids: Sequence[int]) -> Answer:
        text = self._tokenizer.decode([self.kept[index] for index in ids])
        return " ".join(text.replace("\ufffd", "").split())  # A model of bytes can stop inside a character.

    def _keep(self, ids: Iterable[int]) -> None:
        self.kept = sorted(ids)
        self._own = {index: kept_id for kept_id, index in enumerate(self.kept)}
        self.start, self.end = self._own[self._saved["start"]], self._own[self._saved["end"]]
        self.banned = tuple(sorted({self._own[index] for index in self._special} - {self.end}))

    def _encode(self, caption: str) -> list[int]:
        return list(self._tokenizer.encode(" ".join(caption.split()), add_special_tokens=False).ids)

    def _spell(self, index: int) -> list[int]:
        """A token that was pruned, as can happen to a run that starts from another's weights, is spelt out."""
        if index in self._own:
            return [self._own[index]]
        token = self._tokenizer.id_to_token(index)
        letters = [self._tokenizer.token_to_id(letter) for letter in token]
        if None in letters:
            raise MedcapError(
                f"The model's pruned vocabulary cannot spell '{token}'. Start from a run with codec.prune=false."
            )
        return [self._own[letter] for letter in letters]


def _is_atom(token: str) -> bool:
    """A single character, or SentencePiece's name for a byte."""
    return len(token) == 1 or token.startswith("<0x")


def _fetch(name: str) -> dict[str, Any]:
    library = require("transformers", "hf", "model=pretrained_lm")
    try:
        found = library.AutoTokenizer.from_pretrained(name, trust_remote_code=False)
        text = found.backend_tokenizer.to_str()
    except Exception as error:  # The hub client raises many kinds, by version and by fault.
        raise MedcapError(
            f"Cannot read the tokenizer of '{name}': {error}\nCheck the name and the network, or give as "
            "decoder.name a folder that holds the model and its tokenizer.json."
        ) from error
    if len(found) <= len(found.all_special_ids):  # What the library makes of a folder with no tokenizer.
        raise MedcapError(f"'{name}' has no tokenizer. Save it beside the model, with save_pretrained.")
    if found.eos_token_id is None:
        raise MedcapError(
            f"The tokenizer of '{name}' has no end-of-text token. "
            "Choose a causal language model, such as decoder.name=distilbert/distilgpt2."
        )
    start = found.eos_token_id if found.bos_token_id is None else found.bos_token_id
    positions = None
    with suppress(OSError, ValueError):  # A folder may hold the tokenizer alone.
        config = library.AutoConfig.from_pretrained(name, trust_remote_code=False)
        positions = getattr(config, "max_position_embeddings", None)
    return {"json": text, "start": start, "end": found.eos_token_id, "positions": positions}
