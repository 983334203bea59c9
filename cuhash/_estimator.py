"""Ertl's improved HyperLogLog estimator (arXiv 1702.01284). It needs no bias table."""

import math
from typing import Any

import numpy as np

_HASH_BITS = 64


def relative_error(precision: int) -> float:
    """The standard deviation of the estimate over the true count."""
    return 1.04 / math.sqrt(1 << precision)


def estimate(registers: np.ndarray[Any, Any]) -> float:
    size = len(registers)
    saturated = _HASH_BITS - (size.bit_length() - 1) + 1
    histogram: list[int] = np.bincount(registers, minlength=saturated + 1).tolist()
    if histogram[0] == size:
        return 0.0
    total = size * _sigma(histogram[0] / size)
    total += sum(histogram[rank] * 0.5**rank for rank in range(1, saturated))
    total += size * _tau(1 - histogram[saturated] / size) * 0.5 ** (saturated - 1)
    return size * size / (2 * math.log(2) * total) if total else 2.0**_HASH_BITS


# Both series have fallen below a double's precision well before their 64th term.


def _sigma(x: float) -> float:
    """Corrects for the registers that are still zero."""
    return x + sum(math.pow(x, 2.0**k) * 2.0 ** (k - 1) for k in range(1, 64))


def _tau(x: float) -> float:
    """Corrects for the registers that have run out of hash bits."""
    if x in (0.0, 1.0):
        return 0.0
    return (1 - x - sum((1 - math.pow(x, 0.5**k)) ** 2 * 0.5**k for k in range(1, 64))) / 3
