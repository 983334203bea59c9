"""Ertl's improved HyperLogLog estimator (arXiv 1702.01284). It needs no bias table."""

import math
from typing import Any

import numpy as np

_HASH_BITS = 64


def relative_error(precision: int) -> float:
    """The standard deviation of the estimate over the true count."""
    return 1.04 / math.sqrt(1 << precision)


def highest_rank(precision: int) -> int:
    """Where one hash gives both the register and the rank."""
    return _HASH_BITS - precision + 1


def estimate(registers: np.ndarray[Any, Any], saturated: int = 0) -> float:
    """`saturated` is the highest rank, if it is not the usual one."""
    size = len(registers)
    saturated = saturated or highest_rank(size.bit_length() - 1)
    histogram: list[int] = np.bincount(registers, minlength=saturated + 1).tolist()
    if histogram[0] == size:
        return 0.0
    total = sum(histogram[rank] * 0.5**rank for rank in range(1, saturated))
    total += size * _tau(1 - histogram[saturated] / size) * 0.5 ** (saturated - 1)
    if not (total or histogram[0]):
        return 2.0**_HASH_BITS
    return size * size / (2 * math.log(2) * (size * _sigma(histogram[0] / size) + total))


# Both series have fallen below a double's precision before their last term.


def _sigma(x: float) -> float:
    """Corrects for the registers that are still zero."""
    total = x
    for k in range(1, 32):
        x = x * x
        total = total + x * 2.0 ** (k - 1)
    return total


def _tau(x: float) -> float:
    """Corrects for the registers that have run out of hash bits."""
    if x in (0.0, 1.0):
        return 0.0
    return (1 - x - sum((1 - math.pow(x, 0.5**k)) ** 2 * 0.5**k for k in range(1, 64))) / 3
