"""What there is to compile. Python passes -D values from the dtype table and writes no
kernel."""

import functools
import hashlib
from dataclasses import dataclass, field, replace
from pathlib import Path

from cuhash._core._dtypes import DType
from cuhash._core._resources import SOURCES
from cuhash._jit._includes import digest_with_headers
from cuhash._keys import STRING, KeyType


@dataclass(frozen=True)
class ModuleSpec:
    """One translation unit. Dtypes that compile to the same code give equal specs."""

    name: str
    source: Path
    defines: tuple[str, ...] = ()
    # Only a project's own modules have these two.
    include: tuple[Path, ...] = ()
    fast_math: bool = False
    uses_atomics: bool = True
    uses_cub: bool = False
    # A user's kernel is this text, and `source` only names it.
    text: str | None = None
    # For messages: what a user calls it, and how a matrix asks for it.
    title: str = field(default="", compare=False)
    matrix_lines: str = field(default="", compare=False)

    def __hash__(self) -> int:
        # Every call looks modules up, and hashing each field would take as long as a launch.
        return hash(self.name)

    def defines_for(self, atomics: str) -> tuple[str, ...]:
        if not self.uses_atomics:
            return self.defines
        return (*self.defines, f"CUHASH_ATOMIC_REF={int(atomics == 'atomic_ref')}")

    def needs_toolkit(self, atomics: str) -> bool:
        return (
            bool(self.include) or self.uses_cub or (self.uses_atomics and atomics == "atomic_ref")
        )

    def read(self) -> str:
        return read_source(self.source) if self.text is None else self.text

    def digest(self) -> str:
        if not self.include:
            return sources_digest()
        return digest_with_headers(self.source, self.read(), (*self.include, SOURCES))


def read_source(file: Path) -> str:
    return file.read_text(encoding="utf-8-sig", errors="replace")


# The kernels of a map that only large batches need. Each is built when it is first used.
MAP_PARTS = ("map_combined", "map_partitioned")
CACHE_PARTS = ("cache_add", "cache")

# Those that work on a table of row numbers, each with its folder.
ROW_TABLE_KERNELS = {
    "unique": "unique",
    "choose": "unique",
    "match": "join",
    "sift": "join",
    "reduce": "group",
}
# Of a job's results, of a batch's keys alone, and of those with their rows.
SORTS = ("results", "keys", "rows")
# In the order of `Scheme` in nvrtc_src/cuhash/sketch.cuh.
SCHEMES = ("xxh64", "datasketches")

CONVERT = ModuleSpec(
    "cuhash.convert",
    SOURCES / "kernels" / "common" / "convert.cu",
    uses_atomics=False,
    title="array conversion kernel",
    matrix_lines="any container",
)


CELLS = ModuleSpec(
    "cuhash.cells",
    SOURCES / "kernels" / "common" / "cells.cu",
    uses_atomics=False,
    title="kernels for plain arrays",
    matrix_lines="any container but a HyperLogLog",
)

GROUPS = ModuleSpec(
    "cuhash.groups",
    SOURCES / "kernels" / "join" / "groups.cu",
    title="grouping kernel",
    matrix_lines='container = "functions" or "MultiMap"',
)

# A partition's atomics are nearly all on shared memory, so it has one image for both strategies.
ROUTES = ModuleSpec(
    "cuhash.routes",
    SOURCES / "kernels" / "partition" / "routes.cu",
    uses_atomics=False,
    title="kernels for long batches",
    matrix_lines='container = "functions"',
)


GROUP_IDS = ModuleSpec(
    "cuhash.group_ids",
    SOURCES / "kernels" / "embedding" / "group_ids.cu",
    ("CUHASH_WORD=u32",),
    uses_atomics=False,
    uses_cub=True,
    title="gradients of embeddings",
    matrix_lines='container = "Embedding" and a value',
)


def _for_columns(file: str, title: str, uses_atomics: bool) -> ModuleSpec:
    """Dtypes and layouts are their arguments, so one image serves every kind of key."""
    source, lines = SOURCES / "kernels" / file, 'container = "functions", key = "string"'
    return ModuleSpec(
        f"cuhash.{source.stem}", source, uses_atomics=uses_atomics, title=title, matrix_lines=lines
    )


CODES = _for_columns("columns/codes.cu", "table for columns", True)
RANKS = _for_columns("columns/ranks.cu", 'order="sorted" on columns', False)
STRINGS = _for_columns("columns/strings.cu", "kernels for strings", False)
HASHES = _for_columns("columns/hashes.cu", "hashes of columns", True)
AGGREGATE = _for_columns("group/aggregate.cu", "aggregates of group_by", True)


@functools.cache
def partition_module(key: KeyType) -> ModuleSpec:
    name, defines, lines = _key_options(key, _without_sign(key.dtype))
    return ModuleSpec(
        f"cuhash.partition.{name}",
        SOURCES / "kernels" / "partition" / "partition.cu",
        (*defines, f"CUHASH_RECORD_BYTES={key.record_bytes}"),
        uses_atomics=False,
        title=f"functions on long batches of {key}",
        matrix_lines=f'container = "functions", {lines}',
    )


@functools.cache
def reducing_module(key: KeyType) -> ModuleSpec:
    splitting = partition_module(key)
    source = SOURCES / "kernels" / "group" / "reduce_pieces.cu"
    return replace(splitting, name=splitting.name.replace("partition", source.stem), source=source)


@functools.cache
def sort_module(kind: str, word_bytes: int) -> ModuleSpec:
    """`kind` is one of SORTS."""
    return ModuleSpec(
        f"cuhash.sort_{kind}.u{8 * word_bytes}",
        SOURCES
        / "kernels"
        / "sort"
        / ("sort_results.cu" if kind == "results" else "sort_batch.cu"),
        (f"CUHASH_WORD=u{8 * word_bytes}", f"CUHASH_HAS_ROWS={int(kind != 'keys')}"),
        uses_atomics=False,
        uses_cub=True,
        title='order="sorted"',
        matrix_lines=f'container = "functions", key = "int{8 * word_bytes}"',
    )


@functools.cache
def map_module(key: KeyType, value: DType | None) -> ModuleSpec:
    """With no `value`, a set's."""
    name, defines, lines = _key_options(key, _without_sign(key.dtype))
    source = SOURCES / "kernels" / "table" / "map.cu"
    if value is None:
        title, lines = f"HashSet({key})", f'container = "HashSet", {lines}'
        return ModuleSpec(f"cuhash.map.{name}", source, defines, title=title, matrix_lines=lines)
    return ModuleSpec(
        f"cuhash.map.{name}.{value.c_type}",
        source,
        (*defines, f"CUHASH_VALUE={value.c_type}"),
        title=f"HashMap({key}, {value})",
        matrix_lines=f'container = "HashMap", {lines}, value = "{value}"',
    )


@functools.cache
def map_part(core: ModuleSpec, part: str) -> ModuleSpec:
    name, source = core.name.replace(".map.", f".{part}."), core.source.with_stem(part)
    return replace(core, name=name, source=source)


@functools.cache
def cache_module(key: KeyType, part: str) -> ModuleSpec:
    """`part` is one of CACHE_PARTS."""
    name, defines, lines = _key_options(key, _without_sign(key.dtype))
    return ModuleSpec(
        f"cuhash.{part}.{name}",
        SOURCES / "kernels" / "cache" / f"{part}.cu",
        defines,
        title=f"KeyCache({key})",
        matrix_lines=f'container = "KeyCache", {lines}',
    )


@functools.cache
def embedding_module(value: DType) -> ModuleSpec:
    return ModuleSpec(
        f"cuhash.embedding.{value.c_type}",
        SOURCES / "kernels" / "embedding" / "embedding.cu",
        (f"CUHASH_VALUE={value.c_type}",),
        uses_atomics=False,
        title=f"embeddings of {value}",
        matrix_lines=f'container = "Embedding", value = "{value}"',
    )


def bulk_parts(key: KeyType) -> tuple[str, ...]:
    """A wide key fits in no record and no slot of shared memory, so it goes direct."""
    return () if key.is_wide else MAP_PARTS


@functools.cache
def sketch_module(key: KeyType, scheme: str = "xxh64") -> ModuleSpec:
    name, defines, lines = _key_options(key, _as_hashed(key.dtype, 4 if scheme == "xxh64" else 8))
    return ModuleSpec(
        f"cuhash.hyperloglog.{name}" + ("" if scheme == "xxh64" else f".{scheme}"),
        SOURCES / "kernels" / "sketch" / "hyperloglog.cu",
        (*defines, f"CUHASH_SCHEME={scheme}"),
        title=f"HyperLogLog({key})",
        matrix_lines=f'container = "HyperLogLog", {lines}',
    )


@functools.cache
def filter_module(key: KeyType) -> ModuleSpec:
    """Strings are hashed by another module, and this one takes their hashes."""
    source, title = SOURCES / "kernels" / "filter" / "filter.cu", f"BloomFilter({key})"
    c_type = _as_hashed(key.dtype, 1 if key.columns > 1 else 4)
    name, defines, lines = _key_options(key, c_type)
    if key is STRING:
        name, lines = "hashes", 'key = "string"'
        defines = ("CUHASH_KEY=u64", "CUHASH_COLUMNS=1", "CUHASH_IS_HASHED")
    lines = f'container = "BloomFilter", {lines}'
    return ModuleSpec(f"cuhash.filter.{name}", source, defines, title=title, matrix_lines=lines)


@functools.cache
def routing_module(key: KeyType) -> ModuleSpec:
    name, defines, lines = _key_options(key, _as_hashed(key.dtype, 4))
    return ModuleSpec(
        f"cuhash.routing.{name}",
        SOURCES / "kernels" / "routing" / "routing.cu",
        defines,
        uses_atomics=False,
        title=f"ShardedMap of {key}",
        matrix_lines=f'container = "ShardedMap", {lines} and a value',
    )


@functools.cache
def group_sketches_module(key: KeyType) -> ModuleSpec:
    name, defines, lines = _key_options(key, _as_hashed(key.dtype, 4))
    return ModuleSpec(
        f"cuhash.group_sketches.{name}",
        SOURCES / "kernels" / "sketch" / "group_sketches.cu",
        defines,
        title=f"approx_distinct of {key} by group",
        matrix_lines=f'container = "functions", {lines}',
    )


@functools.cache
def sparse_sketches_module(key: KeyType) -> ModuleSpec:
    dense = group_sketches_module(key)
    return replace(
        dense,
        name=dense.name.replace(".group_", ".sparse_"),
        source=dense.source.with_stem("sparse_sketches"),
        defines=(*dense.defines, "CUHASH_RECORD_BYTES=8"),
        uses_atomics=False,
    )


def _as_hashed(dtype: DType, least_width: int) -> str:
    """A narrower key is widened before it is hashed, so its sign matters."""
    return dtype.c_type if dtype.width < least_width else _without_sign(dtype)


@functools.cache
def row_table_module(kernel: str, key: KeyType, is_huge: bool = False) -> ModuleSpec:
    """`kernel` is one of ROW_TABLE_KERNELS. A batch that `is_huge` numbers its rows in 64 bits."""
    name, defines, lines = _key_options(key, _without_sign(key.dtype))
    container = "HashSet" if kernel == "choose" else "functions"
    return ModuleSpec(
        f"cuhash.{kernel}.{name}" + ".huge" * is_huge,
        SOURCES / "kernels" / ROW_TABLE_KERNELS[kernel] / f"{kernel}.cu",
        (*defines, *("CUHASH_ROW=u64",) * is_huge),
        title=f"{'keep=' if kernel == 'choose' else 'functions'} on {key}",
        matrix_lines=f'container = "{container}", {lines}',
    )


def _key_options(key: KeyType, c_type: str) -> tuple[str, tuple[str, ...], str]:
    """Its part of a module's name, its defines, and its lines in a matrix."""
    defines = (f"CUHASH_KEY={c_type}", f"CUHASH_COLUMNS={key.columns}")
    if key.columns == 1:
        return c_type, defines, f'key = "{key.dtype}"'
    return f"{c_type}x{key.columns}", defines, f'key = "{key.dtype}", columns = {key.columns}'


@functools.cache
def scatter_module(value: DType) -> ModuleSpec:
    return ModuleSpec(
        f"cuhash.atomics.{value.c_type}",
        SOURCES / "kernels" / "scatter" / "scatter.cu",
        (f"CUHASH_VALUE={value.c_type}",),
        title=f"atomics on {value}",
        matrix_lines=f'container = "atomics", value = "{value}"',
    )


def _without_sign(dtype: DType) -> str:
    return dtype.c_type if dtype.is_float else f"u{8 * dtype.width}"


@functools.cache
def sources_digest() -> str:
    """Identifies cuhash's kernels and headers, wherever they are installed."""
    digest = hashlib.sha256()
    for file in sorted([*SOURCES.rglob("*.cu"), *SOURCES.rglob("*.cuh")]):
        name = str(file).removeprefix(f"{SOURCES}/")  # relative_to() takes longer than the read
        digest.update(repr((name, file.read_bytes())).encode())
    return digest.hexdigest()
