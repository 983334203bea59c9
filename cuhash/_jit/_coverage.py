"""The images that a matrix's module stands for: every one that a call on it may load."""

import itertools

from cuhash._core._dtypes import INT32, INT64, DType
from cuhash._jit._modules import (
    CELLS,
    CONVERT,
    GROUPS,
    ROUTES,
    SCHEMES,
    SORTS,
    ModuleSpec,
    bulk_parts,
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
from cuhash._keys import KeyType, container_key, key_type
from cuhash.arch._matrix_modules import ContainerModule, SourceModule


def specs_of(module: ContainerModule | SourceModule) -> list[ModuleSpec]:
    """The first one names the module."""
    if isinstance(module, SourceModule):
        include = (module.source.parent, *module.include)
        return [ModuleSpec(module.name, module.source, module.defines, include, module.fast_math)]
    key, value = module.key, module.value
    specs = _keyed(module.container, key, value) if key else []
    if value and module.container == "atomics":
        specs += [scatter_module(value), CELLS]
    # Any call may have to pack or cast an array.
    return [*specs, CONVERT]


def _keyed(container: str, key: KeyType, value: DType | None) -> list[ModuleSpec]:
    if container == "hyperloglog":
        return [sketch_module(key, scheme) for scheme in SCHEMES]
    if container == "multimap":
        return [*_index(key, INT64), CELLS, GROUPS]
    if container == "keyindex":
        return [*_index(key, INT64), *_index(key, INT32), CELLS]
    if container == "functions":
        return _functions(key, value)
    routing = [routing_module(key)] if container == "shardedmap" else []
    return [*_table(key, value or key.free_value), CELLS, row_table_module("choose", key), *routing]


def _functions(key: KeyType, value: DType | None) -> list[ModuleSpec]:
    kernels = itertools.product(("unique", "match", "sift", "reduce"), (False, True))
    specs = [row_table_module(kernel, key, is_huge) for kernel, is_huge in kernels]
    specs += [partition_module(key), reducing_module(key)] if key.can_be_partitioned else []
    sorts = SORTS if key.can_be_sorted_whole else SORTS[:1]
    specs += [sort_module(kind, max(key.dtype.width, 4)) for kind in sorts]
    sketches = (sketch_module, group_sketches_module, sparse_sketches_module)
    specs += [module(container_key(key)) for module in sketches]
    # The registers of sparse sketches are keys of 8 bytes.
    specs += [partition_module(key_type(INT64, ())), ROUTES, CELLS, GROUPS]
    return [*dict.fromkeys(specs), *([scatter_module(value)] if value else [])]


def _table(key: KeyType, value: DType) -> list[ModuleSpec]:
    core = map_module(key, value)
    return [core, *(map_part(core, part) for part in ("map_upkeep", *bulk_parts(key)))]


def _index(key: KeyType, ids: DType) -> list[ModuleSpec]:
    return [*_table(key, ids), map_part(map_module(key, ids), "index")]
