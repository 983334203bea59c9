"""The images that a matrix's module stands for: every one that a call on it may load."""

from cuhash._core._dtypes import INT32, INT64, DType
from cuhash._jit._modules import (
    CELLS,
    CONVERT,
    GROUPS,
    SCHEMES,
    ModuleSpec,
    bulk_parts,
    fingerprint_module,
    group_sketches_module,
    map_module,
    map_part,
    routing_module,
    scatter_module,
    sketch_module,
)
from cuhash._keys import FINGERPRINT, KeyType, container_key
from cuhash.arch._matrix_modules import ContainerModule, SourceModule


def specs_of(module: ContainerModule | SourceModule) -> list[ModuleSpec]:
    """The first one names the module."""
    if isinstance(module, SourceModule):
        include = (module.source.parent, *module.include)
        return [ModuleSpec(module.name, module.source, module.defines, include, module.fast_math)]
    key, value = module.key, module.value
    specs = _keyed(module.container, key, value) if key else []
    if value and module.container in ("atomics", "functions"):
        specs += [scatter_module(value), CELLS]
    # Any call may have to pack or cast an array.
    return [*specs, CONVERT]


def _keyed(container: str, key: KeyType, value: DType | None) -> list[ModuleSpec]:
    if container == "hyperloglog":
        return [sketch_module(key, scheme) for scheme in SCHEMES]
    if container == "multimap":
        return [*_numbered(key, INT64), CELLS, GROUPS]
    if container == "keyindex":
        return [*_numbered(key, INT64), *_numbered(key, INT32), CELLS]
    # keep= numbers the batch in a table of its own.
    specs = [*(_table(key, value) if value else []), *_numbered(key, key.free_value)]
    if value and value.is_float:  # a sum's remainders
        specs += [CELLS]
    if container == "shardedmap":
        specs += [routing_module(key), CELLS]
    if container == "functions":
        specs += [*_numbered(key, INT64), CELLS, GROUPS, scatter_module(INT64)]
        specs += [sketch_module(container_key(key)), group_sketches_module(container_key(key))]
        specs += [fingerprint_module(key), *_numbered(FINGERPRINT, INT64)] if key.is_wide else []
    return specs


def _table(key: KeyType, value: DType) -> list[ModuleSpec]:
    core = map_module(key, value)
    return [core, *(map_part(core, part) for part in bulk_parts(key))]


def _numbered(key: KeyType, ids: DType) -> list[ModuleSpec]:
    return [*_table(key, ids), map_part(map_module(key, ids), "numbering")]
