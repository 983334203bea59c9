"""The hash that Parquet and Spark use."""

from typing import Any, Unpack

from cuhash._api import _tracing
from cuhash._api._codes import Placed
from cuhash._api._functions import FunctionOptions, run_on_columns
from cuhash._core import _arguments
from cuhash._core._dtypes import INT64
from cuhash._interop import Buffers, read_keys
from cuhash._ops.columns import _hashes


def xxh64(
    keys: Any,
    seed: int = 0,
    *,
    axis: int | None = None,
    where: Any = None,
    **options: Unpack[FunctionOptions],
) -> Any:
    """Hash each key's bytes with XXH64.

    A number's bytes are those of its dtype, little-endian, and a string's are its UTF-8. As in
    Spark's ``xxhash64``, each of several columns has the hash so far as its seed, and a null leaves
    that as it is.

    Parameters
    ----------
    keys : array, column, frame or dict of columns
    seed : int, default 0
        Of 64 bits, with or without a sign.
    axis : int, optional
        Each slice along it is one key. Without it each element is.
    where : array_like of bool, optional
        One for each row. A row where it is false gets 0.
    **options
        `device`, `atomics`, `bundle` and `stream`, as for a HashMap.

    Returns
    -------
    array of int64

    Raises
    ------
    TypeError, ValueError
        If an argument has the wrong type, dtype or shape.

    Examples
    --------
    >>> [hex(number) for number in cuhash.xxh64(["", "a"]).view("uint64").tolist()]
    ['0xef46db3751d8e999', '0xd24ec4f1a98c6e5b']
    """
    if _tracing.is_on():
        return _tracing.call("xxh64", None, keys=keys, seed=seed, axis=axis, where=where, **options)
    seed = _arguments.integer("seed", seed, -(1 << 63), (1 << 64) - 1)
    seed -= (seed >= 1 << 63) << 64
    read = read_keys(keys, "keys", axis, where)

    def hash_rows(buffers: Buffers) -> Any:
        like, placed = read.like, Placed(buffers, read)
        hashes, address = buffers.new(like, like.row_shape, INT64)
        _hashes.xxh64(
            buffers.loader, buffers.stream, placed.rows, like.rows, placed.mask, seed, address
        )
        return hashes

    return run_on_columns(hash_rows, options, read)
