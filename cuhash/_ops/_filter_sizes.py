"""How many keys a split-block filter's blocks hold at a false positive rate, and how many its bits
stand for."""

import functools
import math

import numpy as np

_WORDS, _WORD_BITS = 8, 32
# So that a filter's measured rate, which varies with its keys, is below the one asked for.
_SPARE = 1.025
# At the upper end no bit is left clear.
_FEWEST_KEYS_PER_BLOCK, _MOST_KEYS_PER_BLOCK = 1e-100, 1000


def false_positive_rate(keys_per_block: float) -> float:
    """A block's keys are Poisson's. A stranger passes if each of its bits is set, and also if it
    shares with one of them the 32 bits of the hash that choose those."""
    keys = np.arange(1, 2 * keys_per_block + 100)
    chances = np.exp(keys * math.log(keys_per_block) - keys_per_block - np.log(keys).cumsum())
    passing = (1 - (1 - 1 / _WORD_BITS) ** keys) ** _WORDS
    return float(chances @ passing) + keys_per_block / 2**32


@functools.lru_cache(maxsize=64)
def keys_per_block(error_rate: float) -> float:
    """The most that stay within the rate, less some to spare."""
    low, high = _FEWEST_KEYS_PER_BLOCK, float(_MOST_KEYS_PER_BLOCK)
    while high > low * 1.0001:
        middle = math.sqrt(low * high)
        low, high = (middle, high) if false_positive_rate(middle) <= error_rate else (low, middle)
    return low / _SPARE


def blocks_for(capacity: int, error_rate: float) -> int:
    """Rounding up does not come on top of what is spare."""
    wanted = capacity / keys_per_block(error_rate)
    return max(int(wanted), math.ceil(wanted / _SPARE), 1)


def capacity_of(blocks: int, error_rate: float) -> int:
    """One for which blocks_for() gives so many, where there is one."""
    keys = math.ceil(blocks * keys_per_block(error_rate))
    return keys if blocks_for(keys, error_rate) == blocks else keys - 1


def estimated_keys(set_bits: int, blocks: int) -> int:
    """Each key sets one bit among those of each word of all blocks. A filter with no clear bit
    counts as having half of one."""
    bits = blocks * _WORDS * _WORD_BITS
    clear = max(bits - set_bits, 0.5) / bits
    return round(math.log(clear) / math.log1p(-1 / (blocks * _WORD_BITS)))
