"""Low-rank adapters (Hu et al., 2021) on a vision-language model's language layers, through peft."""

from collections.abc import Sequence
from typing import Any

from torch import nn

from medcap.errors import MedcapError, require, suggest


def add_lora(
    network: Any, rank: int, alpha: float, dropout: float, targets: Sequence[str] | None
) -> dict[str, nn.Parameter]:
    """Adapt the linear layers whose names end in `targets`, or all. The new weights are in single precision."""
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
