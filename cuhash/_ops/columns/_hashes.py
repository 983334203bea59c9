"""XXH64 of rows, and sketches of them: kernels/columns/hashes.cu."""

from cuhash._jit._modules import HASHES, SCHEMES
from cuhash._ops.columns._fields import KeyColumn, KeyRows
from cuhash._runtime import Loader, Pointer, Stream, entry_point


@entry_point
def xxh64_rows(
    *, rows: KeyRows, count: int, where: Pointer, seed: int, hashes: Pointer
) -> None: ...
@entry_point
def stand_in_for_rows(*, rows: KeyRows, count: int, integers: Pointer) -> None: ...
@entry_point
def sketch_add_strings(
    *,
    registers: Pointer,
    precision: int,
    scheme: int,
    column: KeyColumn,
    count: int,
    where: Pointer,
) -> None: ...


def xxh64(
    loader: Loader, stream: Stream, rows: KeyRows, count: int, where: int, seed: int, hashes: int
) -> None:
    hashing = xxh64_rows(rows=rows, count=count, where=where, seed=seed, hashes=hashes)
    loader(HASHES).launch(stream, count, hashing)


def stand_ins(loader: Loader, stream: Stream, rows: KeyRows, count: int, integers: int) -> None:
    """Writes an int64 for each row, for a sketch to count in its place."""
    loader(HASHES).launch(
        stream, count, stand_in_for_rows(rows=rows, count=count, integers=integers)
    )


def sketch_strings(
    loader: Loader,
    stream: Stream,
    registers: int,
    precision: int,
    scheme: str,
    column: KeyColumn,
    count: int,
    where: int,
) -> None:
    adding = sketch_add_strings(
        registers=registers,
        precision=precision,
        scheme=SCHEMES.index(scheme),
        column=column,
        count=count,
        where=where,
    )
    loader(HASHES).launch(stream, count, adding)
