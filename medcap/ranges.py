"""The check of a numeric option's range."""

from medcap.errors import MedcapError


def check_range(option: str, value: object, low: float, high: float) -> None:
    """Refuse anything but a number from `low` to `high`, which NaN is not. None means unset, and passes."""
    if value is not None and not (isinstance(value, int | float) and low <= value <= high):
        raise MedcapError(f"{option}={value} is not valid. Give {low:,} or more, and at most {high:,}.")
