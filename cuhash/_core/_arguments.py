"""Checks on plain Python arguments."""

import operator
from collections.abc import Collection
from typing import Any

import numpy as np

_FLAGS = (bool, np.bool_)


def integer(name: str, value: Any, lowest: int | None = None, highest: int | None = None) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"{name} must be an integer, not {value!r}")
    number = operator.index(value)
    if lowest is not None and number < lowest:
        raise ValueError(f"{name} must be at least {lowest}, not {number}")
    if highest is not None and number > highest:
        raise ValueError(f"{name} must be at most {highest}, not {number}")
    return number


def real(name: str, value: Any, lowest: float, below: float) -> float:
    """A tensor of one number will do, as torch takes for a learning rate."""
    if isinstance(value, _FLAGS) or not hasattr(value, "__float__"):
        raise TypeError(f"{name} must be a number, not {value!r}")
    if not lowest <= float(value) < below:
        raise ValueError(f"{name} must be at least {lowest} and below {below}, not {value}")
    return float(value)


def choice(name: str, value: Any, choices: Collection[str]) -> str:
    """Returns `value` as `choices` spells it."""
    if not isinstance(value, str):
        raise TypeError(f"{name} must be a string, not {value!r}")
    if type(value) is str and value in choices:
        return value
    cleaned = value.strip().lower()
    if cleaned not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")
    return cleaned


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, _FLAGS):
        raise TypeError(f"{name} must be True or False, not {value!r}")
    return bool(value)
