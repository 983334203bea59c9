"""The entry points of kernels/table/."""

from typing import NamedTuple

from cuhash._ops._remainders import Remainders
from cuhash._ops._row_table import RowTableShape
from cuhash._ops._workspace import Values
from cuhash._runtime import Pointer, entry_point


class Map(NamedTuple):
    counters: int
    buckets: int
    seed: int


class Bins(NamedTuple):
    records: int
    fills: int
    capacity: int


class Leftovers(NamedTuple):
    records: int = 0
    length: int = 0
    mask: int = 0


@entry_point
def map_write(
    *,
    map: Map,
    keys: Pointer,
    count: int,
    values: Values,
    how: int,
    limit: int,
    when: int,
    only: Pointer,
    is_new: Pointer,
    remainders: Remainders,
    prepare: bool,
) -> None: ...
@entry_point
def map_fold_sums(*, map: Map, remainders: Remainders) -> None: ...
@entry_point
def map_find(
    *,
    map: Map,
    keys: Pointer,
    count: int,
    where: Pointer,
    defaults: Values,
    values: Pointer,
    found: Pointer,
    when: int,
) -> None: ...


@entry_point
def map_mark_absent(
    *, map: Map, keys: Pointer, count: int, only: Pointer, absent: Pointer
) -> None: ...
@entry_point
def map_erase(*, map: Map, keys: Pointer, count: int, where: Pointer) -> None: ...
@entry_point
def map_rehash_in_place(*, map: Map, tolerated: int) -> None: ...
@entry_point
def map_sweep(*, map: Map) -> None: ...
@entry_point
def map_rehash(*, map: Map, old: Map, leftovers: Pointer) -> None: ...
@entry_point
def map_list(
    *,
    map: Map,
    stride: int,
    tallies: Pointer,
    keys: Pointer = 0,
    values: Pointer = 0,
    length: int = 0,
    is_exact: bool = False,
) -> None: ...
@entry_point
def map_sketch_batch(
    *,
    map: Map,
    keys: Pointer,
    count: int,
    only: Pointer,
    only_new: bool,
    step: int,
    registers: Pointer,
    precision: int,
) -> None: ...


@entry_point
def map_sample(
    *, map: Map, keys: Pointer, count: int, samples: int, some: int, many: int
) -> None: ...
@entry_point
def map_write_combined(
    *,
    map: Map,
    keys: Pointer,
    count: int,
    values: Values,
    how: int,
    limit: int,
    when: int,
    shared_buckets: int,
    give_up: int,
    fills: Pointer,
    bins: int,
    only: Pointer,
    first_pass: Leftovers,
    second_pass: Leftovers,
    remainders: Remainders,
    prepare: bool,
) -> None: ...
@entry_point
def map_tally(
    *,
    map: Map,
    keys: Pointer,
    count: int,
    value_scalar: int,
    limit: int,
    when: int,
    shared_buckets: int,
    give_up: int,
    fills: Pointer,
    bins: int,
) -> None: ...


@entry_point
def map_zero_scratch(*, map: Map, scratch: Pointer, count: int) -> None: ...
@entry_point
def map_partition_keys(
    *,
    map: Map,
    keys: Pointer,
    input_fills: Pointer,
    input_capacity: int,
    input_bins: int,
    bins: Bins,
    shift: int,
    fan: int,
    tile_rows: int,
    leftovers: Pointer = 0,
    places: Pointer = 0,
    runs: Pointer = 0,
) -> None: ...
@entry_point
def map_partition_rows(
    *,
    map: Map,
    keys: Pointer,
    input_fills: Pointer,
    input_capacity: int,
    input_bins: int,
    bins: Bins,
    shift: int,
    fan: int,
    tile_rows: int,
    leftovers: Pointer,
    value_array: Pointer,
    value_step: int,
) -> None: ...
@entry_point
def map_write_segments_keys(
    *,
    map: Map,
    bins: Bins,
    how: int,
    limit: int,
    is_empty: int,
    leftovers: Pointer,
    value_scalar: int,
) -> None: ...
@entry_point
def map_write_segments_rows(
    *,
    map: Map,
    bins: Bins,
    how: int,
    limit: int,
    is_empty: int,
    leftovers: Pointer,
    value_array: Pointer,
) -> None: ...
@entry_point
def map_find_records(
    *,
    map: Map,
    records: Pointer,
    fills: Pointer,
    capacity: int,
    bin_count: int,
    default_scalar: int,
    found: Pointer,
) -> None: ...
@entry_point
def map_gather(
    *,
    map: Map,
    keys: Pointer,
    count: int,
    fan: int,
    tile_rows: int,
    places: Pointer,
    runs: Pointer,
    records: Pointer,
    records_found: Pointer,
    defaults: Values,
    values: Pointer,
    found: Pointer,
) -> None: ...
@entry_point
def map_rehash_segments(*, map: Map, old_map: Map, leftovers: Pointer) -> None: ...


@entry_point
def index_add(
    *,
    phases: int,
    workspace: Pointer,
    shape: RowTableShape,
    map: Map,
    keys: Pointer,
    count: int,
    where: Pointer,
    limit: int,
    veto: Pointer,
    ids: Pointer,
) -> None: ...
@entry_point
def index_list(*, map: Map, keys: Pointer, length: int) -> None: ...
