"""The images that a matrix's module stands for: every one that a call on it may load."""

import itertools
from functools import partial

from cuhash._core._dtypes import INT32, INT64, DType
from cuhash._jit._modules import (
    AGGREGATE,
    CACHE_PARTS,
    CELLS,
    CODES,
    CONVERT,
    GROUP_IDS,
    GROUPS,
    HASHES,
    RANKS,
    ROUTES,
    SCHEMES,
    SORTS,
    STRINGS,
    ModuleSpec,
    bulk_parts,
    cache_module,
    embedding_module,
    filter_module,
    group_sketches_module,
    map_module,
    map_part,
    partition_module,
    reducing_module,
    routing_module,
    row_table_module,
    scatter_module,
    sketch_module,
    sort_module,
    sparse_sketches_module,
)
from cuhash._keys import MOST_PLAIN_COLUMNS, STRING, KeyType, container_key, key_type
from cuhash.arch._matrix_modules import ContainerModule, SourceModule

_SKETCHES = (sketch_module, group_sketches_module, sparse_sketches_module)


def specs_of(module: ContainerModule | SourceModule) -> list[ModuleSpec]:
    """The first one names the module."""
    if isinstance(module, SourceModule):
        include = (module.source.parent, *module.include)
        return [ModuleSpec(module.name, module.source, module.defines, include, module.fast_math)]
    key, value = module.key, module.value
    specs = _keyed(module.container, key, value) if key else []
    if value and module.container == "atomics":
        specs += [scatter_module(value), CELLS]
    if value and module.container == "embedding":
        ids = key_type(INT64, ())
        specs += [embedding_module(value), GROUP_IDS, *_cache(ids), routing_module(ids)]
    # Any call may have to pack or cast an array.
    return [*specs, CONVERT]


def _keyed(container: str, key: KeyType, value: DType | None) -> list[ModuleSpec]:
    if container == "bloomfilter":
        chosen = key_type(INT64, ()) if key is STRING else key
        hashing = [HASHES, CODES, STRINGS, CELLS] * (key is STRING)
        return [filter_module(key), row_table_module("choose", chosen), *hashing]
    if key is STRING or (container == "functions" and key.columns > MOST_PLAIN_COLUMNS):
        return _for_columns(container, key, value)
    if container == "hyperloglog":
        return [sketch_module(key, scheme) for scheme in SCHEMES]
    if container == "multimap":
        return [*_index(key, INT64), CELLS, GROUPS]
    if container == "keyindex":
        return [*_index(key, INT64), *_index(key, INT32), CELLS]
    if container == "keycache":
        return _cache(key)
    if container == "functions":
        return _functions(key, value)
    routing = [routing_module(key)] if container == "shardedmap" else []
    return [*_table(key, value), CELLS, row_table_module("choose", key), *routing]


def _for_columns(container: str, key: KeyType, value: DType | None) -> list[ModuleSpec]:
    """Their codes are int32, or in a huge batch int64, and then take the ways of plain numbers."""
    codes = [key_type(dtype, ()) for dtype in (INT32, INT64)]
    if container == "hyperloglog":
        return [HASHES, STRINGS, CELLS, *(sketch_module(codes[1], scheme) for scheme in SCHEMES)]
    if container == "keyindex":
        numbering = [
            module(code)
            for code in codes
            for module in (partition_module, partial(row_table_module, "unique"))
        ]
        return [CODES, STRINGS, CELLS, ROUTES, *numbering]
    sketches = [] if key is STRING else [module(container_key(key)) for module in _SKETCHES]
    numbers = [spec for code in codes for spec in _functions(code, value)]
    return list(dict.fromkeys([CODES, RANKS, STRINGS, *numbers, *sketches]))


def _functions(key: KeyType, value: DType | None) -> list[ModuleSpec]:
    kernels = itertools.product(("unique", "match", "sift", "reduce"), (False, True))
    specs = [row_table_module(kernel, key, is_huge) for kernel, is_huge in kernels]
    specs += [partition_module(key), reducing_module(key)] if key.can_be_partitioned else []
    sorts = SORTS if key.can_be_sorted_whole else SORTS[:1]
    specs += [sort_module(kind, max(key.dtype.width, 4)) for kind in sorts]
    specs += [module(container_key(key)) for module in _SKETCHES]
    # The registers of sparse sketches are keys of 8 bytes.
    specs += [
        partition_module(key_type(INT64, ())),
        ROUTES,
        CELLS,
        GROUPS,
        CODES,
        HASHES,
        AGGREGATE,
    ]
    return [*dict.fromkeys(specs), *([scatter_module(value)] if value else [])]


def _table(key: KeyType, value: DType | None) -> list[ModuleSpec]:
    core = map_module(key, value)
    return [core, *(map_part(core, part) for part in ("map_upkeep", *bulk_parts(key)))]


def _cache(key: KeyType) -> list[ModuleSpec]:
    parts = [cache_module(key, part) for part in CACHE_PARTS]
    return [*parts, CELLS, row_table_module("choose", key)]


def _index(key: KeyType, ids: DType) -> list[ModuleSpec]:
    return [*_table(key, ids), map_part(map_module(key, ids), "index")]
