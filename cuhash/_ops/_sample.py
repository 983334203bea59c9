"""How many keys a batch has, from a bitmap that has a bit for each whose hash is in a small range.
That does not depend on where in the batch a key is, or how often."""

import math

SAMPLE_BITS = 1 << 16
_SHORTEST_STEP = 256


def sample_step(rows: int) -> int:
    """One key in so many is sampled, which leaves over a third of the bits clear."""
    return _SHORTEST_STEP << (rows // (_SHORTEST_STEP * SAMPLE_BITS)).bit_length()


def expected_bits(keys: float, step: int) -> int:
    return int(-SAMPLE_BITS * math.expm1(-keys / step / SAMPLE_BITS))


def most_keys(bits: int, step: int) -> int:
    """More than a batch with so many bits has, but for about one seed in a million."""
    sampled = -SAMPLE_BITS * math.log1p(-bits / (SAMPLE_BITS + 1))
    return int(step * (sampled + 6 * math.sqrt(sampled) + 16))
