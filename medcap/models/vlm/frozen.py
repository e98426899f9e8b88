"""Keeps a base model's weights out of checkpoints."""

from typing import Any

from torch import nn


def leave_network_unsaved(module: nn.Module) -> None:
    """`module.network` gets no entry in a `state_dict`, and loading one leaves it as it is."""
    module.register_state_dict_post_hook(_drop)
    module.register_load_state_dict_pre_hook(_fill)


def _drop(module: nn.Module, state: dict[str, Any], prefix: str, metadata: object) -> None:
    for key in [key for key in state if key.startswith(f"{prefix}network.")]:
        del state[key]


def _fill(module: nn.Module, state: dict[str, Any], prefix: str, *unused: object) -> None:
    """Each tensor is loaded from itself, which copies nothing."""
    state.update(module.get_submodule("network").state_dict(prefix=f"{prefix}network."))
