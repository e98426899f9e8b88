"""A pretrained causal language model, which reads the image as a prefix of learnt embeddings."""

import copy
import inspect
from collections.abc import Container
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from medcap.errors import MedcapError, listing
from medcap.models.decoders.base import Decoded, Decoder, DecoderState, Step
from medcap.models.features import EncoderSpec, Features
from medcap.models.hub import accept_older_weights, failing_as, plain_config, quiet_transformers
from medcap.models.limits import LONGEST_PREFIX, check_sizes
from medcap.models.standardiser import Standardiser
from medcap.text import Codec, SubwordCodec

TRAINS = ("prefix", "layers", "all")
LENGTH_GROUPS = 4
# transformers has renamed this argument within the versions that medcap supports.
_CACHE_NAMES = ("cache", "past_key_values", "cache_params")


@dataclass
class CachedState(DecoderState):
    """A state with a transformers key-value cache of `length` tokens."""

    cache: Any
    length: int

    def copy_cache(self) -> Any:
        """A copy of the key-value cache. transformers updates it in place, and a search may reuse a state."""
        layers = getattr(self.cache, "layers", ())
        # Keys and values are replaced and never overwritten, so copies can share them.
        shared = (getattr(layer, name, None) for layer in layers for name in ("keys", "values"))
        return copy.deepcopy(self.cache, {id(tensor): tensor for tensor in shared})


def cache_argument(arguments: Container[str]) -> str:
    """Which of a network's arguments takes its key-value cache. It is empty if none does."""
    return next((name for name in _CACHE_NAMES if name in arguments), "")


class PretrainedDecoder(Decoder):
    """A causal language model, with a learnt projection from the pooled features to a prefix of embeddings.

    Args:
        spec: The encoder's shapes.
        codec: A `SubwordCodec` of the same model. The token tables are cut down to its tokens.
        name: A model on the Hugging Face hub, or its folder.
        pretrained: Whether to load its weights. Otherwise they are random.
        prefix_length: How many tokens stand for the image.
        trains: `prefix` (the projection alone), `layers` (all but the token tables) or `all`.
        dropout: The rate on the image's features.
        config: The architecture, as a checkpoint saves it. With it, and `pretrained=False`, `name` is not read.
    """

    looked_up = ("config",)

    def __init__(
        self,
        spec: EncoderSpec,
        codec: Codec,
        name: str,
        pretrained: bool,
        prefix_length: int,
        trains: str,
        dropout: float,
        config: dict[str, Any] | None = None,
    ) -> None:
        super().__init__()
        if trains not in TRAINS:
            raise MedcapError(f"decoder.trains={trains} is not a choice. Use {listing(TRAINS)}.")
        check_sizes("decoder", LONGEST_PREFIX, prefix_length=prefix_length)
        if not isinstance(codec, SubwordCodec):
            raise MedcapError(
                "A pretrained decoder needs its own tokenizer. Use task=captions codec=subwords."
            )
        self.name = name
        with quiet_transformers("model=pretrained_lm") as library:
            self.language, self._config = _create(library, name, config, pretrained)
            _keep_tokens(self.language, name, codec.kept)
        accept_older_weights(self.language)
        embedding = self.language.get_input_embeddings()
        size = embedding.weight.shape[1]
        self._parameter_names = set(inspect.signature(self.language.forward).parameters)
        self._cache_name = cache_argument(self._parameter_names)
        if not self._cache_name or "inputs_embeds" not in self._parameter_names:
            raise MedcapError(f"{name} cannot take a prefix or keep a cache. Choose another decoder.name.")
        self.language.requires_grad_(trains != "prefix")
        if trains == "layers":
            for table in (embedding, self.language.get_output_embeddings()):
                table.requires_grad_(False)

        self.standardise = Standardiser("pooled", spec.width("pooled"))
        self.project = nn.Sequential(
            nn.Dropout(dropout),
            nn.Linear(spec.width("pooled"), prefix_length * size),
            nn.Unflatten(-1, (prefix_length, size)),
            nn.LayerNorm(size),
        )
        with torch.no_grad():  # The prefix starts at the scale of the model's own tokens.
            self.project[-1].get_parameter("weight").fill_(embedding(torch.arange(len(codec))).std())

    def saved_settings(self) -> dict[str, Any]:
        """The arguments with which a checkpoint rebuilds it offline."""
        return {"config": self._config}

    def start(self, features: Features) -> DecoderState:
        prefix = self._prefix(features)
        return CachedState({}, {}, self._run(prefix, 1, use_cache=True)[self._cache_name], prefix.shape[1])

    def step(self, state: DecoderState, tokens: Tensor) -> Step:
        assert isinstance(state, CachedState)
        self._check_length(state.length + 1, "search.max_length")
        embedded = self.language.get_input_embeddings()(tokens[:, None])
        output = self._run(embedded, 1, use_cache=True, **{self._cache_name: state.copy_cache()})
        after = CachedState({}, {}, output[self._cache_name], state.length + 1)
        return Step(output.logits[:, -1], after)

    def reorder(self, state: DecoderState, rows: Tensor, images: Tensor | None = None) -> DecoderState:
        assert isinstance(state, CachedState)
        cache = state.copy_cache()
        cache.reorder_cache(rows)
        return CachedState({}, {}, cache, state.length)

    def forward(self, features: Features, inputs: Tensor, lengths: Tensor) -> Decoded:
        """Teacher forcing. Rows of similar length run together, which about halves the work on padding.

        Padding comes last, where a causal model never looks, so it needs no mask.
        """
        prefix, sizes = self._prefix(features), lengths.tolist()
        self._check_length(prefix.shape[1] + max(sizes), "codec.max_tokens")
        logits: dict[int, Tensor] = {}
        for part in torch.tensor(sizes).argsort().chunk(LENGTH_GROUPS):
            rows, group = part.tolist(), part.to(inputs.device, non_blocking=True)
            steps = sizes[rows[-1]]
            embedded = self.language.get_input_embeddings()(inputs[group, :steps])
            output = self._run(torch.cat([prefix[group], embedded], dim=1), steps, use_cache=False)
            for row, row_logits in zip(rows, output.logits[:, -steps:].unbind(), strict=True):
                logits[row] = row_logits[: sizes[row]]
        return Decoded(torch.cat([logits[row] for row in range(len(sizes))]))

    def _prefix(self, features: Features) -> Tensor:
        return self.project(self.standardise(features["pooled"])).float()  # type: ignore[no-any-return]

    def _run(self, embedded: Tensor, scored: int, **arguments: Any) -> Any:
        if "logits_to_keep" in self._parameter_names:
            arguments["logits_to_keep"] = scored
        return self.language(inputs_embeds=embedded, return_dict=True, **arguments)

    def _check_length(self, length: int, option: str) -> None:
        most = getattr(self.language.config, "max_position_embeddings", None)
        if most is not None and 0 < most < length:
            raise MedcapError(
                f"{self.name} reads at most {most} tokens, the prefix included. "
                f"Lower {option} or decoder.prefix_length."
            )


def _keep_tokens(network: Any, name: str, kept: list[int]) -> None:
    """Cut the token tables down to the codec's rows, in its order. Tables that were tied stay tied."""
    embedding, head = network.get_input_embeddings(), network.get_output_embeddings()
    if max(kept) >= len(embedding.weight):
        raise MedcapError(f"The tokenizer has tokens that {name} lacks. Leave codec.name as it is.")
    tables = {embedding.weight, *head.parameters()}
    cut = {table: nn.Parameter(table.detach()[kept]) for table in tables}
    for module in network.modules():
        for key, parameter in list(module.named_parameters(recurse=False)):
            if parameter in cut:
                setattr(module, key, cut[parameter])
    embedding.padding_idx = None


def _create(library: Any, name: str, config: dict[str, Any] | None, pretrained: bool) -> tuple[Any, Any]:
    """The network in single precision, and its architecture as plain values."""
    advice = "Check the name and the network, or give the model's folder as decoder.name."
    if config is None:
        with failing_as(f"Cannot read the language model '{name}'", advice):
            config = library.AutoConfig.from_pretrained(name, trust_remote_code=False).to_dict()
    config = plain_config(config)
    kind = str(config.get("model_type"))
    settings = (
        library.CONFIG_MAPPING[kind].from_dict(dict(config)) if kind in library.CONFIG_MAPPING else None
    )
    # BERT and its like have a causal class too, but their weights were trained to look ahead.
    if (
        type(settings) not in library.MODEL_FOR_CAUSAL_LM_MAPPING
        or type(settings) in library.MODEL_FOR_MASKED_LM_MAPPING
        or config.get("is_encoder_decoder")
    ):
        raise MedcapError(
            f"{name} is a {kind} model, not a causal language model. "
            "Choose one such as decoder.name=distilbert/distilgpt2."
        )
    maker, options = library.AutoModelForCausalLM, {"dtype": torch.float32, "trust_remote_code": False}
    if not pretrained:
        return maker.from_config(settings, **options), config
    with failing_as(f"Cannot get the weights of {name}", advice):
        # On a GPU, transformers would otherwise fetch kernels from the hub at the next train() or eval().
        network, report = maker.from_pretrained(
            name, config=settings, output_loading_info=True, use_kernels=False, **options
        )
    if report["missing_keys"]:
        raise MedcapError(
            f"The weights of {name} lack {listing(sorted(report['missing_keys']), 3)}. "
            "Choose a model that was saved with its language-modelling head."
        )
    return network.train(), config
