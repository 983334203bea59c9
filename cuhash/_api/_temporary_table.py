"""The table of a function whose batch is so long that partitioning beats a table of row numbers."""

import math

from cuhash._api._table import Table
from cuhash._api._table_options import Options, chosen_path, hash_seed, open_table
from cuhash._core._dtypes import DType
from cuhash._interop import Buffers
from cuhash._keys import KeyType
from cuhash._ops.table._rows import Rows
from cuhash._ops.table._upkeep import QUICK_PRECISION

# Up to here a table of row numbers is as quick.
LONG_BATCH = 1 << 24
_MAX_LOAD = 0.55
_SAMPLED_SHARE = 16
# A sample that has this many rows for each of its keys has met nearly all keys of the batch.
_ROWS_PER_SAMPLED_KEY = 3
_MARGIN = 1.1


def is_worthwhile(buffers: Buffers, key: KeyType, rows: int) -> bool:
    return rows > LONG_BATCH and not (key.is_wide or buffers.is_capturing)


def table_of(
    buffers: Buffers, key: KeyType, value: DType, rows: Rows, may_wait: bool = True
) -> Table:
    """With the rows written to it. A long batch waits for an estimate of its keys from a sample,
    and the table grows if that misleads. Any other gets room for every row."""
    options = Options(0, _MAX_LOAD, True, hash_seed(None), None, chosen_path())
    table = open_table(buffers, key, value, options, is_temporary=True)
    if rows.length <= LONG_BATCH or not may_wait:
        table.reserve(buffers, rows.length)
    else:
        sample = Rows(rows.keys, rows.length // _SAMPLED_SHARE)
        estimate = math.ceil(table.estimate(buffers, sample, QUICK_PRECISION, only_new=False))
        table.expects_growth = estimate * _ROWS_PER_SAMPLED_KEY > sample.length
        table.reserve(buffers, 0 if table.expects_growth else int(estimate * _MARGIN))
    if rows.length:
        table.write(buffers, rows)
    return table
