"""Results whose length only the device knows. This is where a function waits, if it does."""

from collections.abc import Callable, Sequence
from typing import Any

from cuhash._core import _arguments
from cuhash._core._dtypes import INT64, DType
from cuhash._core._errors import OutOfMemoryError
from cuhash._interop import Buffers, Shape, View, as_values
from cuhash._ops import _cells
from cuhash._ops._groups import Pairs
from cuhash._ops._row_table import TOO_MANY
from cuhash._ops._workspace import COUNT, WHOLE, WRITE
from cuhash._runtime import HOST, device_at

# A result of up to so many bytes is made at its largest and shortened, which saves a launch. A
# larger one is made once its length is known, so that a short result never pins much memory.
_MOST_WASTED_BYTES = 1 << 21
_MOST_WASTED_ROWS = _MOST_WASTED_BYTES // INT64.width
_LARGEST_SIZE = 1 << 48

# A result's dtype, and the axes of each of its entries.
ResultType = tuple[DType, Shape]
# run(stages, capacity, address for the length, *addresses of the results) queues an op.
Run = Callable[..., None]
# then(most entries, address of their length or 0 if that is it, addresses) follows it.
Then = Callable[[int, int, list[int]], None]


def checked_size(size: Any) -> int | None:
    return None if size is None else _arguments.integer("size", size, 0, _LARGEST_SIZE)


def checked_padding(size: Any, fill_value: Any, dtype: DType) -> tuple[int | None, int]:
    """The size, and the bits of the key that pads results to it."""
    if size is None:
        return None, 0
    bits = as_values(fill_value, dtype, None, "fill_value")
    if not isinstance(bits, int):
        raise TypeError(f"fill_value must be a number, not a {type(fill_value).__name__}")
    return checked_size(size), bits


def new_columns(
    buffers: Buffers, like: View | None, length: int, columns: Sequence[ResultType]
) -> tuple[list[Any], list[int]]:
    """The arrays, and the address at which to write each."""
    arrays, addresses = [], []
    for dtype, axes in columns:
        array, address = buffers.new(like, (length, *axes), dtype)
        arrays.append(array)
        addresses.append(address)
    return arrays, addresses


def distinct_results(
    buffers: Buffers,
    keys: View,
    size: int | None,
    columns: Sequence[ResultType],
    run: Run,
    then: Then | None = None,
) -> list[Any]:
    """Arrays with an entry for each distinct key. With a `size`, their length follows them."""
    if size is not None:
        arrays, addresses = new_columns(buffers, keys, size, columns)
        length, length_at = buffers.new(keys, (), INT64)
        run(WHOLE, size, length_at, *addresses)
        if then:
            then(min(size, keys.rows), length_at, addresses)
        return [*arrays, length]

    rows = keys.rows
    is_small = keys.nbytes <= _MOST_WASTED_BYTES and rows <= _MOST_WASTED_ROWS
    if is_small and not then and can_shorten(keys):
        arrays, addresses = new_columns(buffers, keys, rows, columns)
        word, word_at = buffers.new_word()
        run(WHOLE, rows, word_at, *addresses)
        buffers.finish()  # while the device works
        length = buffers.wait_for(word)
        return arrays if length == rows else keys.library.shortened(arrays, length)
    found = counted_results(buffers, keys, columns, run, then)
    assert found is not None
    return found


def counted_results(
    buffers: Buffers, keys: View, columns: Sequence[ResultType], run: Run, then: Then | None = None
) -> list[Any] | None:
    """The same, made once their length is known. None if `run` is a trial that gives up."""
    word, word_at = buffers.new_word()
    run(COUNT, 0, word_at)
    length = buffers.wait_for(word)
    if length == TOO_MANY:
        return None
    arrays, addresses = new_columns(buffers, keys, length, columns)
    run(WRITE, length, 0, *addresses)
    if then:
        then(length, 0, addresses)
    return arrays


def can_shorten(keys: View) -> bool:
    return keys.library.has_current_stream and keys.ordinal != HOST


def pair_results(
    buffers: Buffers,
    like: View,
    size: int | None,
    value: DType,
    padding: int,
    run: Callable[[int, Pairs], None],
) -> list[Any]:
    """Rows and values for each match. With a `size`, the rows are padded with -1 and the values
    with `padding`, and their length follows them."""
    columns = ((INT64, ()), (value, ()))
    if size is not None:
        arrays, (rows, values) = new_columns(buffers, like, size, columns)
        length, length_at = buffers.new(like, (), INT64)
        _cells.fill(buffers.loader, buffers.stream, rows, INT64.width, size, -1)
        _cells.fill(buffers.loader, buffers.stream, values, value.width, size, padding)
        run(WHOLE, Pairs(rows, values, size, length_at))
        return [*arrays, length]

    word, word_at = buffers.new_word()
    run(COUNT, Pairs(length=word_at))
    length = buffers.wait_for(word)
    nbytes = length * (INT64.width + value.width)
    devices = [buffers.device, *([device_at(HOST)] if like.ordinal == HOST else [])]
    smallest = min(devices, key=lambda device: device.total_memory)
    too_large = OutOfMemoryError(
        f"The result would have {length:,} pairs and take {nbytes:,} bytes, for which "
        f"{smallest.name} has no room, of {smallest.total_memory:,} in all. Remove repeated keys "
        "from one side, or match in smaller batches."
    )
    if nbytes > smallest.total_memory:
        raise too_large
    try:
        arrays, (rows, values) = new_columns(buffers, like, length, columns)
    except OutOfMemoryError:
        raise too_large from None
    run(WRITE, Pairs(rows, values, length))
    return arrays
