"""A module of the matrix stands for every image that a call on it loads."""

import numpy as np
import pytest
from support import drawn

import cuhash
from cuhash._jit._coverage import specs_of
from cuhash._runtime._loading import Loader
from cuhash.arch._matrix import load_matrix


def use_a_map(key, keys):
    m = cuhash.HashMap(key, "int64")
    m.assign(keys, np.arange(len(keys)), keep="last")
    m.accumulate(keys)


def use_a_map_of_floats(key, keys):
    cuhash.HashMap(key, "float32").accumulate(keys)


def use_a_set(key, keys):
    cuhash.HashSet(key).insert(keys, keep="first", return_new=True)


def use_an_index(key, keys):
    for id_dtype in ("int32", "int64"):
        cuhash.KeyIndex(key, id_dtype=id_dtype).add(keys)


def use_a_cache(key, keys):
    cache = cuhash.KeyCache(key, 100, policy="score")
    cache.add(keys, 1)
    cache.items(size=5)


def use_a_filter(key, keys):
    cuhash.BloomFilter(key, 100).add(keys, return_new=True)


def use_a_multimap(key, keys):
    mm = cuhash.MultiMap(key, "int64")
    mm.insert(keys, 1)
    mm.items()


def use_the_sketches(key, keys):
    for scheme in ("xxh64", "datasketches"):
        cuhash.HyperLogLog(key, scheme=scheme).add(keys)


def use_the_functions(key, keys):
    cuhash.unique_all(keys, axis=0)
    cuhash.isin(keys, keys, axis=0)
    cuhash.join(keys, keys, axis=0)
    cuhash.join(keys[:2], keys, axis=0)
    cuhash.approx_distinct(keys, axis=0)
    cuhash.approx_distinct(keys, axis=0, by=np.arange(len(keys)))
    cuhash.approx_distinct(keys, axis=0, by=np.arange(len(keys)) % 2)
    for order in ("first", "any", "sorted"):
        cuhash.unique_counts(keys, axis=0, order=order)
        cuhash.group_reduce(keys, 1, axis=0, order=order)
    cuhash.group_by(keys, dropna=True, axis=0).agg(a=(keys, "min"), b=(keys, "nunique"))
    cuhash.join(keys, keys[:9], "semi", axis=0)
    cuhash.xxh64(keys)


@pytest.fixture
def assert_covers(tmp_path, monkeypatch, force_path):
    """Whether a module with those lines has every image that was loaded."""
    loaded, load = set(), Loader.__call__
    monkeypatch.setattr(Loader, "__call__", lambda self, spec: loaded.add(spec) or load(self, spec))
    monkeypatch.setattr("cuhash._api._partitions.LONG_BATCH", 100)
    monkeypatch.setenv("CUHASH_DEVICE", "cpu")
    force_path("partitioned")

    def check(lines):
        (matrix := tmp_path / "matrix.toml").write_text(f"modules = [{{ {lines} }}]")
        assert len(loaded) > 2
        assert loaded <= set(specs_of(load_matrix(matrix).modules[0]))

    return check


@pytest.mark.parametrize(
    ("container", "use"),
    [
        ("KeyIndex", use_an_index),
        ("BloomFilter", use_a_filter),
        ("HyperLogLog", use_the_sketches),
        ("functions", use_the_functions),
    ],
)
def test_every_image_for_strings_is_covered(container, use, assert_covers):
    use("string", drawn(20_000, 10_000).astype(str))
    assert_covers(f'container = "{container}", key = "string"')


@pytest.mark.parametrize("columns", [1, 3])
@pytest.mark.parametrize(
    ("lines", "use"),
    [
        ('container = "HashMap", value = "int64"', use_a_map),
        ('container = "HashMap", value = "float32"', use_a_map_of_floats),
        ('container = "HashSet"', use_a_set),
        ('container = "KeyIndex"', use_an_index),
        ('container = "KeyCache"', use_a_cache),
        ('container = "BloomFilter"', use_a_filter),
        ('container = "MultiMap", value = "int64"', use_a_multimap),
        ('container = "HyperLogLog"', use_the_sketches),
        ('container = "functions"', use_the_functions),
    ],
)
def test_every_image_is_covered(lines, use, columns, assert_covers):
    key = "int32" if columns == 1 else ("int32", columns)
    use(key, drawn(20_000, 10_000, key)[::-1])
    assert_covers(f'{lines}, key = "int32", columns = {columns}')


def test_every_image_of_an_embedding_is_covered(traced, assert_covers):
    # A width that no other test has, so that nothing is remembered for it.
    bags, keys = cuhash.torch.EmbeddingBag(100, 19), traced.arange(77)
    bags.assign(keys, traced.ones(77, 19))
    bags(keys, keys[:3]).sum().backward()
    cuhash.torch.optim.SGD(bags.parameters()).step()
    assert_covers('container = "Embedding", value = "float32"')
