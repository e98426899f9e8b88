"""Limits on a network's sizes, so that a slip of the keyboard is refused before it exhausts the memory."""

from medcap.errors import MedcapError

LARGEST_IMAGE = 4096
LARGEST_WIDTH = 8192
MOST_LAYERS = 64
LONGEST_PREFIX = 512
LARGEST_STACK = 2**27
"""Of layers times the square of their width, such as 32 layers of 2,048: one to two billion parameters."""


def check_sizes(group: str, most: int, **sizes: int | None) -> None:
    """Refuse a size outside 1 to `most`.

    Args:
        group: The config group, for the message.
        most: The largest size allowed.
        **sizes: Values by their options' names. None is not checked.
    """
    for name, size in sizes.items():
        if size is not None and not 1 <= size <= most:
            raise MedcapError(
                f"{group}.{name}={size} is not valid. It must be 1 or more, and at most {most:,}."
            )


def check_stack(layers: int, hidden_size: int) -> None:
    """Refuse a decoder whose `layers` and `hidden_size` are too large, alone or together."""
    check_sizes("decoder", MOST_LAYERS, layers=layers)
    check_sizes("decoder", LARGEST_WIDTH, hidden_size=hidden_size)
    if layers * hidden_size**2 > LARGEST_STACK:
        raise MedcapError(
            f"decoder.layers={layers} with decoder.hidden_size={hidden_size} is over a billion parameters. "
            f"Lower hidden_size, or use at most {LARGEST_STACK // hidden_size**2} layers."
        )
