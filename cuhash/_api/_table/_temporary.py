"""A table that serves one call, sized for that call's keys."""

import math

from cuhash._api._loading import Loader
from cuhash._api._table._options import Options, chosen_path, hash_seed, open_table
from cuhash._api._table._rows import Rows
from cuhash._api._table._settings import Settings
from cuhash._api._table._slots import QUICK_SURVEY
from cuhash._api._table._table import Table
from cuhash._core._dtypes import DType
from cuhash._interop import Call
from cuhash._keys import KeyType

# Clearing room for so many rows takes less time than estimating their keys.
SMALL_BATCH = 1 << 19

_MAX_LOAD = 0.55
_SAMPLED_SHARE = 16
# A sample that has this many rows for each of its keys has met nearly all keys of the batch.
_ROWS_PER_SAMPLED_KEY = 3
_MARGIN = 1.1


def is_small(rows: Rows) -> bool:
    return rows.length <= SMALL_BATCH


def temporary_table(
    call: Call,
    loader: Loader,
    key: KeyType,
    value: DType,
    rows: Rows,
    may_wait: bool = True,
    parent: Settings | None = None,
) -> tuple[Table, int]:
    """The table, and about how many keys it will get. It grows if that is wrong."""
    has_room_for_all = is_small(rows) or not may_wait
    limit, path = (parent.scratch_limit, parent.path) if parent else (None, chosen_path())
    capacity = rows.length * has_room_for_all
    options = Options(capacity, _MAX_LOAD, True, hash_seed(None), limit, path, is_temporary=True)
    table = open_table(call, loader, key, value, options)
    if has_room_for_all:
        return table, rows.length
    sample = Rows(rows.keys, rows.length // _SAMPLED_SHARE)
    estimate = math.ceil(table.slots.survey(call, sample, QUICK_SURVEY, only_new=False))
    if estimate * _ROWS_PER_SAMPLED_KEY > sample.length:
        table.expects_growth = True
        return table, rows.length
    table.reserve(call, int(estimate * _MARGIN))
    return table, estimate
