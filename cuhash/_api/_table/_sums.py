"""Gives the write of a float sum its remainders, so that each key's value is rounded about once."""

from collections.abc import Iterator

from cuhash._api._remainders import MOST_BYTES_PER_TERM, Remainders
from cuhash._api._table._rows import Rows
from cuhash._api._table._slots import Slots
from cuhash._interop import Call

# Each piece of a batch rounds a value once more, so no limit on scratch makes one shorter.
_SHORTEST_PIECE = 1 << 20


def pieces(call: Call, slots: Slots, rows: Rows) -> Iterator[Rows]:
    """The caller writes each before it asks for the next. Any other write is one piece."""
    if not rows.is_float_sum:
        yield rows
        return
    cells, step = slots.layout.all_slots, rows.length
    budget = slots.settings.scratch_limit // 2  # the rest is for the paths
    if Remainders.sized(cells, step).nbytes > budget:
        step = min(step, max(budget // MOST_BYTES_PER_TERM, _SHORTEST_PIECE))
    with call.scratch_scope():
        remainders, step = Remainders.allocated(call, cells, step)
        # One for each slot serves any number of rows, and a mask's rows cannot be cut.
        if rows.only or not remainders.is_hashed:
            step = rows.length
        for first in range(0, rows.length, step):
            remainders.reset(call, slots.settings.loader)
            piece = rows.part(first, min(step, rows.length - first), slots.settings)
            yield piece._replace(remainders=remainders)
            slots.settle_sums(call, remainders)
