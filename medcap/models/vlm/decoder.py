"""A vision-language model's language model, which reads stored image tokens inside its chat template."""

import copy
import inspect
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn.functional import pad

from medcap.errors import MedcapError, check_range, require, suggest
from medcap.models.cpu_kernels import inferring
from medcap.models.decoders.base import Decoded, Decoder, DecoderState, Step
from medcap.models.decoders.pretrained import LENGTH_GROUPS, CachedState, cache_argument
from medcap.models.encoders.base import Encoder
from medcap.models.features import Features
from medcap.models.hub import failing_as
from medcap.models.vlm.chat import Layout
from medcap.models.vlm.codec import ChatCodec
from medcap.models.vlm.encoder import VlmEncoder
from medcap.models.vlm.loading import leave_network_unsaved
from medcap.text import Codec

ADAPTER_FORMAT = 1
TOLERANCES = {torch.float32: 1e-3, torch.bfloat16: 0.1, torch.float16: 0.1}
"""As shares of the range of the logits."""
_ARCHITECTURE_REMEDY = "medcap cannot run this architecture. Choose another decoder.name."


@dataclass
class _Prompt:
    layout: Layout
    ids: list[int]
    """Without the last, which is the codec's START."""


class VlmDecoder(Decoder):
    """The encoder's language model, with a LoRA adapter. Only the adapter is trained and saved.

    Args:
        encoder: The `VlmEncoder`, whose weights it shares.
        codec: The `ChatCodec` of that encoder.
        name: The same as the encoder's.
        revision: The same as the encoder's.
        dtype: The same as the encoder's.
        prompt: What each image is asked, after its text in `Features.contexts` if it has one.
        rank: Of the adapter. With 0 there is none.
        alpha: The adapter's output is scaled by `alpha / rank`.
        dropout: The rate on the adapter's input.
        targets: The linear layers to adapt, such as `q_proj`. None means all those of the language model.
    """

    kinds = ("grid", "pooled", "size")
    shares_encoder = True
    needs_contexts = False

    def __init__(
        self,
        encoder: Encoder,
        codec: Codec,
        name: str,
        revision: str | None,
        dtype: str,
        prompt: str,
        rank: int,
        alpha: float,
        dropout: float,
        targets: Sequence[str] | None,
    ) -> None:
        super().__init__()
        if not isinstance(encoder, VlmEncoder) or not isinstance(codec, ChatCodec):
            raise MedcapError(
                "decoder=vlm has its own vision tower and tokenizer. Leave encoder= and codec= out."
            )
        if encoder.asked != (name, revision, dtype):
            raise MedcapError(
                "The encoder and the decoder are one model, so they need the same name, revision and dtype. "
                "Set those of the decoder alone, or with a saved config those of both."
            )
        check_range("decoder.rank", rank, 0, 1024)
        check_range("decoder.alpha", alpha, 1e-3, 4096)
        check_range("decoder.dropout", dropout, 0, 0.9)
        if not prompt.strip() or encoder.chat.plain(prompt) != prompt.strip():
            raise MedcapError(
                "decoder.prompt must be plain words. The chat template adds the image and the special tokens."
            )
        if not rank and (dropout or targets is not None):
            raise MedcapError("decoder.rank=0 has no adapter. Leave decoder.dropout and decoder.targets out.")
        self.prompt, self.codec, self.chat, self.base = prompt.strip(), codec, encoder.chat, encoder.base
        self._sizes, self._image_outputs = encoder.sizes, encoder.image_outputs
        # The copy shares every weight, and leaves the encoder's network without adapters for the next decoder.
        network = copy.deepcopy(encoder.network, {id(p): p for p in encoder.network.parameters()})
        added = _add_lora(network, rank, alpha, dropout, targets) if rank else {}
        # The adapter comes first, so that its weights go by these names.
        self.adapter = nn.ParameterDict({key.replace(".", "/"): value for key, value in added.items()})
        self.network: Any = network
        leave_network_unsaved(self)
        arguments = inspect.signature(network.forward).parameters
        self._cache_name, self._keeps_logits = cache_argument(arguments), "logits_to_keep" in arguments

    def saved_settings(self) -> dict[str, Any]:
        return {"name": self.base.name, "revision": self.base.revision}

    def get_extra_state(self) -> Any:
        return {"format": ADAPTER_FORMAT, "revision": self.base.revision}

    def set_extra_state(self, state: Any) -> None:
        if state["format"] > ADAPTER_FORMAT:
            raise MedcapError("This adapter was saved by a later medcap. Upgrade medcap.")
        if state["revision"] != self.base.revision:
            raise MedcapError(
                f"These weights belong to revision {state['revision']} of their base model, and {self.base.name} "
                f"is at {self.base.revision}. Give their run's decoder.name, and that decoder.revision."
            )

    def start(self, features: Features) -> DecoderState:
        """Shorter prompts are padded on the left, so that every row's next token has the same place."""
        prompts = self._prompts(features)
        longest, device = max(len(prompt.ids) for prompt in prompts), features["grid"].device
        gaps = [longest - len(prompt.ids) for prompt in prompts]
        ids = torch.tensor(
            [[self.codec.end] * gap + prompt.ids for gap, prompt in zip(gaps, prompts, strict=True)]
        )
        inputs = self._inputs(features["grid"], prompts, gaps, longest)
        output = self._run(ids.to(device), 1, use_cache=True, **inputs)
        rows = {"mask": inputs["attention_mask"], "position": inputs["position_ids"][..., -1].movedim(-1, 0)}
        return CachedState(rows, {}, output[self._cache_name], longest)

    def step(self, state: DecoderState, tokens: Tensor) -> Step:
        assert isinstance(state, CachedState)
        self._check_length(state.length + 1, "search.max_length")
        rows = {"mask": pad(state.rows["mask"], (0, 1), value=1), "position": state.rows["position"] + 1}
        output = self._run(
            tokens[:, None],
            1,
            use_cache=True,
            attention_mask=rows["mask"],
            position_ids=rows["position"].movedim(0, -1)[..., None],
            **{self._cache_name: state.copy_cache()},
        )
        after = CachedState(rows, {}, output[self._cache_name], state.length + 1)
        return Step(self._with_one_end(output.logits[:, -1]), after)

    def reorder(self, state: DecoderState, rows: Tensor, images: Tensor | None = None) -> DecoderState:
        assert isinstance(state, CachedState)
        cache = state.copy_cache()
        cache.reorder_cache(rows)
        return CachedState(super().reorder(state, rows).rows, {}, cache, state.length)

    def forward(self, features: Features, inputs: Tensor, lengths: Tensor) -> Decoded:
        """Teacher forcing. Rows of similar length run together, and are padded on the right."""
        prompts, answers, steps = self._prompts(features), inputs.tolist(), lengths.tolist()
        ids = [
            prompt.ids + answer[:count] for prompt, answer, count in zip(prompts, answers, steps, strict=True)
        ]
        self._check_length(max(map(len, ids)), "codec.max_tokens")
        logits: dict[int, Tensor] = {}
        for part in torch.tensor(list(map(len, ids))).argsort().chunk(LENGTH_GROUPS):
            rows = part.tolist()
            longest, group = len(ids[rows[-1]]), [prompts[row] for row in rows]
            padded = torch.tensor([ids[row] + [self.codec.end] * (longest - len(ids[row])) for row in rows])
            given = self._inputs(features["grid"][part.to(inputs.device)], group, [0] * len(rows), longest)
            scored = longest - min(len(prompt.ids) for prompt in group)
            output = self._run(padded.to(inputs.device), scored, use_cache=False, **given)
            for row, found in zip(rows, output.logits.unbind(), strict=True):
                logits[row] = found[len(prompts[row].ids) - longest :][: steps[row]]
        return Decoded(torch.cat([logits[row] for row in range(len(ids))]))

    def _prompts(self, features: Features) -> list[_Prompt]:
        if self.needs_contexts and not features.contexts:
            raise MedcapError(
                "Here the prompt would lack its retrieved captions and concepts. "
                "Use a run with model.examples=0 and model.concepts=0."
            )
        contexts = features.contexts or [""] * features.size
        texts = [self.chat.plain(f"{context}\n{self.prompt}") for context in contexts]
        return [
            _Prompt(self.chat.layout(size), self.chat.prompt(size, text)[:-1])
            for size, text in zip(self._sizes(features), texts, strict=True)
        ]

    def _inputs(
        self, grid: Tensor, prompts: Sequence[_Prompt], gaps: Sequence[int], length: int
    ) -> dict[str, Any]:
        """All but the ids, for rows of `length` tokens that begin with `gaps` of padding."""
        pairs = [(prompt.layout, gap) for prompt, gap in zip(prompts, gaps, strict=True)]
        positions = [pad(layout.positions_for(length - gap), (gap, 0)) for layout, gap in pairs]
        inputs = {
            "attention_mask": (torch.arange(length) >= torch.tensor(gaps)[:, None]).long(),
            "position_ids": torch.stack(positions, dim=-2),
        }
        for name in pairs[0][0].marks:
            inputs[name] = torch.tensor(
                [[0] * gap + layout.marks_for(name, length - gap) for layout, gap in pairs]
            )
        images = self._image_outputs(grid, [layout.image_tokens for layout, _ in pairs])
        moved = {name: tensor.to(grid.device) for name, tensor in inputs.items()}
        return {**moved, "mm_encoder_outputs": {"image": images}}

    def _run(self, ids: Tensor, scored: int, **arguments: Any) -> Any:
        if self._keeps_logits:
            arguments["logits_to_keep"] = scored
        return self.network(input_ids=ids, return_dict=True, **arguments)

    def _with_one_end(self, logits: Tensor) -> Tensor:
        """In a search, END stands for whichever of the model's stopping tokens is likeliest."""
        if len(stops := self.codec.stops) == 1:
            return logits
        merged = logits.clone()
        merged[:, stops] = torch.finfo(logits.dtype).min
        merged[:, self.codec.end] = logits[:, stops].amax(1)
        return merged

    def _check_length(self, length: int, option: str) -> None:
        most = getattr(self.network.config.get_text_config(), "max_position_embeddings", None)
        if most is not None and 0 < most < length:
            raise MedcapError(
                f"{self.base.name} reads at most {most} tokens, the image and the prompt included. "
                f"Lower {option} or model.examples."
            )


def _add_lora(
    network: Any, rank: int, alpha: float, dropout: float, targets: Sequence[str] | None
) -> dict[str, nn.Parameter]:
    """Add low-rank adapters (Hu et al., 2021) to the language layers, and return their single-precision weights."""
    peft = require("peft", "vlm", "LoRA")
    inside = set(network.get_decoder().modules()) - {network.get_output_embeddings()}
    names = [name for name, part in network.named_modules() if part in inside and isinstance(part, nn.Linear)]
    if targets is not None:
        known = {name.rpartition(".")[2] for name in names}
        if isinstance(targets, str) or not isinstance(targets, Sequence) or not targets:
            raise MedcapError(
                "decoder.targets takes a list of layers' names, such as [q_proj,v_proj], or null."
            )
        for target in sorted(set(map(str, targets)) - known):
            raise MedcapError(
                f"decoder.targets: this model has no layer '{target}'. {suggest(target, known)}"
            )
        names = [name for name in names if name.rpartition(".")[2] in targets]
    config = peft.LoraConfig(r=rank, lora_alpha=alpha, lora_dropout=dropout, target_modules=names)
    peft.inject_adapter_in_model(config, network)
    added = {name: parameter for name, parameter in network.named_parameters() if parameter.requires_grad}
    for parameter in added.values():
        parameter.data = parameter.data.float()
    return added


def check_agreement(encoder: VlmEncoder, decoder: VlmDecoder) -> None:
    """Check that a model answers through medcap's encoder and decoder as it does when transformers runs it whole.

    It compares the first token's logits for one made-up picture.

    Args:
        encoder: The model's vision tower.
        decoder: Its language model. The adapter must be untrained.

    Raises:
        MedcapError: The logits differ.
    """
    picture = encoder.fitted(Image.radial_gradient("L").crop((0, 0, 256, 192)).convert("RGB"))
    network, name = encoder.network, encoder.base.name
    with failing_as(f"Cannot run {name}", _ARCHITECTURE_REMEDY), inferring(encoder), inferring(decoder):
        inputs = encoder.chat.process(picture, decoder.prompt).to(network.device, dtype=network.dtype)
        wanted = network(**inputs).logits[0, -1].float()
        start = torch.tensor([decoder.codec.start], device=network.device)
        found = decoder.step(decoder.start(encoder.features_of(picture)), start).logits[0].float()
    gaps = (found - wanted).abs()
    gaps[decoder.codec.stops] = 0
    if not gaps.max() <= TOLERANCES[network.dtype] * (wanted.max() - wanted.min()):
        raise MedcapError(f"{name} answers differently from stored image features. {_ARCHITECTURE_REMEDY}")
