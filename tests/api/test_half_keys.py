"""float16 and bfloat16 as keys give what float32 gives."""

import numpy as np
import pytest
from containers import every_kind, keys_of, make, put
from numpy.testing import assert_array_equal
from support import bits, factorized, in_order, numpy_dtype, random_bits

import cuhash

pytestmark = [
    pytest.mark.parametrize("dtype", ["float16", "bfloat16"]),
    pytest.mark.filterwarnings("ignore:invalid value encountered"),
]


def some_halves(dtype, shape=(30_000,)):
    halves = random_bits(np.prod(shape), dtype)
    halves[:4] = [0.0, -0.0, np.nan, -np.nan]
    return halves.reshape(shape)


@pytest.mark.parametrize("columns", [(), (2,), (5,)])
def test_the_unique_functions(device, dtype, columns):
    x = np.concatenate([some_halves(dtype, (20_000, *columns))] * 2)
    ids, firsts = factorized(x.astype("float32"))
    values, indices, inverse, counts = cuhash.unique_all(x, axis=0, device=device)
    assert values.dtype == numpy_dtype(dtype)
    assert_array_equal(values.astype("float32"), x[firsts].astype("float32"))
    assert_array_equal(
        np.concatenate([indices, inverse, counts]), [*firsts, *ids, *np.bincount(ids)]
    )
    unordered = cuhash.unique_counts(x, axis=0, order="any", device=device)
    assert in_order(bits(unordered.values), unordered.counts) == in_order(bits(values), counts)


def test_the_other_functions(device, dtype):
    def answers(x):
        return [
            cuhash.isin(x, x[:999], device=device).tolist(),
            in_order(*cuhash.join(x[:999], x, device=device)),
            cuhash.group_reduce(x, 1, device=device).values.tolist(),
            cuhash.approx_distinct(x, 8, device=device),
            cuhash.approx_distinct(x, by=np.arange(len(x)) % 2, device=device).tolist(),
        ]

    x = some_halves(dtype)
    assert answers(x) == answers(x.astype("float32"))


@every_kind
def test_a_container_of_float32(device, dtype, kind):
    x = some_halves(dtype)
    container, ids = make(kind, "float32", device=device), factorized(x.astype("f4"))[0]
    put(container, x[:9000])
    assert_array_equal(container.contains(x), ids <= ids[:9000].max())
    assert len(set(bits(keys_of(container)).tolist())) == ids[:9000].max() + 1


def test_a_tensor(torch, dtype):
    x = torch.tensor([1.5, -0.0, 1.5, 0.0], dtype=getattr(torch, dtype))
    values, counts = cuhash.unique_counts(x, device="cpu")
    assert (values.dtype, values.tolist(), counts.tolist()) == (x.dtype, [1.5, 0], [2, 2])
