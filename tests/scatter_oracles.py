"""What scattered updates must leave behind, worked out with NumPy alone.

Each check takes a function with the signature of the one in cuhash.atomics.
"""

import numpy as np
from support import bits, numpy_dtype, random_bits

UFUNCS = {
    "add": np.add,
    "min": np.minimum,
    "max": np.maximum,
    "and_": np.bitwise_and,
    "or_": np.bitwise_or,
    "xor": np.bitwise_xor,
}


def is_float(dtype):
    return "float" in str(dtype)


def reductions_of(dtype):
    return list(UFUNCS)[: 3 if is_float(dtype) else 6]


def operands(op, count, dtype, seed):
    """Any bits, except in a float sum, which must be exact in every order."""
    if op == "add" and is_float(dtype):
        steps = np.random.default_rng(seed).choice([-1, 0, 1], count, p=[0.1, 0.8, 0.1])
        return steps.astype(numpy_dtype(dtype))
    values = random_bits(count, dtype, seed)
    if is_float(dtype):
        # Few enough NaNs that most cells get none, and some zeros and subnormals of each sign.
        with np.errstate(invalid="ignore"):
            values[np.isnan(values)] = 1
        bits(values)[::7] &= bits(np.array(-0.0, values.dtype)) | 1
        values[seed::997] = np.nan
        values[seed::1994] = -values[seed::1994]
    return values


def reduced(op, target, indices, values):
    result = target.copy()
    with np.errstate(invalid="ignore"):
        UFUNCS[op].at(result, indices, values)
    if op != "add" and is_float(target.dtype):
        # NumPy leaves the order of the two zeros open.
        winner = np.array(-0.0 if op == "min" else 0.0, target.dtype)
        has_winner = bits(target) == bits(winner)
        np.logical_or.at(
            has_winner, indices, bits(np.asarray(values, target.dtype)) == bits(winner)
        )
        result[has_winner & (result == 0)] = winner
    return result


def assert_same(actual, expected):
    """Bit for bit, except that any NaN is as good as another."""
    with np.errstate(invalid="ignore"):
        is_nan = expected != expected
        np.testing.assert_array_equal(actual != actual, is_nan)
    np.testing.assert_array_equal(bits(actual)[~is_nan], bits(expected)[~is_nan])


def check_reduction(function, op, dtype, cells, count):
    target, values = operands(op, cells, dtype, 1), operands(op, count, dtype, 2)
    indices = np.random.default_rng(3).integers(0, cells, count)
    expected = reduced(op, target, indices, values)
    function(target, indices, values)
    assert_same(target, expected)


def _turns(cells, each, dtype):
    """`each` updates for every cell, half of them side by side, and each one's number from 1."""
    order = np.arange(cells * each)
    np.random.default_rng(4).shuffle(order[len(order) // 2 :])
    return order // each, (order % each + 1).astype(numpy_dtype(dtype)), np.argsort(order)


def check_fetch_add(function, dtype, cells):
    """In the order of what they found, a cell's updates form one chain."""
    indices, values, by_cell = _turns(cells, 15, dtype)
    target = np.ones(cells, values.dtype)
    old = function(target, indices, values)
    found, added = (array[by_cell].reshape(cells, -1).astype(int) for array in (old, values))
    chain = np.sort(np.column_stack([np.ones(cells), found + added]))
    np.testing.assert_array_equal(np.sort(found), chain[:, :-1])
    assert (target == 121).all()


def check_exchange(function, dtype, cells):
    """Every value that enters a cell leaves it once, or stays."""
    indices, values, by_cell = _turns(cells, 100, dtype)
    target = np.zeros(cells, values.dtype)
    old = function(target, indices, values)
    left = np.column_stack([old[by_cell].reshape(cells, -1), target]).astype(int)
    assert (np.sort(left) == np.arange(101)).all()


def check_compare_exchange(function, dtype, cells):
    """One update wins each cell that held the expected bits, and the others see what it wrote."""
    indices, values, _ = _turns(cells, 100, dtype)
    target = np.zeros(cells, values.dtype)
    # In a float these are the bits of -0.0, which equals what is expected and is not it.
    bits(target)[::3] = 1 << 8 * target.itemsize - 1
    was_expected, before = bits(target) == 0, target.copy()
    old = function(target, indices, np.zeros_like(values), values)
    won = bits(old) == 0
    np.testing.assert_array_equal(np.bincount(indices[won], minlength=cells), was_expected)
    before[indices[won]] = values[won]
    assert_same(target, before)
    assert_same(old[~won], target[indices[~won]])


FETCH_CHECKS = {
    "fetch_add": check_fetch_add,
    "exchange": check_exchange,
    "compare_exchange": check_compare_exchange,
}
