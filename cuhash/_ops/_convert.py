"""Packs, unpacks and casts arrays: kernels/common/convert.cu."""

import itertools
import math
from typing import Annotated, Any

from cuhash._core._dtypes import DType
from cuhash._jit._modules import CONVERT
from cuhash._runtime import Loader, Pointer, Stream, entry_point

_KERNEL_AXES = 6
Axes = Annotated[tuple[int, int, int, int, int, int], "Axes"]


@entry_point
def convert(
    *,
    strided: Pointer,
    strided_dtype: int,
    packed: Pointer,
    packed_dtype: int,
    count: int,
    to_strided: bool,
    extents: Axes,
    strides: Axes,
) -> None: ...
@entry_point
def cast_keys(
    *, source: Pointer, given: int, keys: Pointer, wanted: int, count: int, misfit: int, spare: int
) -> None: ...


def run(
    loader: Loader,
    stream: Stream,
    strided: int,
    strided_dtype: DType,
    axes: list[tuple[int, int]],
    packed: int,
    packed_dtype: DType,
    to_strided: bool = False,
) -> None:
    """Copies between an array of any layout and packed memory. `axes` has the extent and the stride
    in bytes of each, the fastest first."""
    inner: Any = zip(*(axes + [(1, 0)] * _KERNEL_AXES)[:_KERNEL_AXES], strict=True)
    extents, strides = inner
    count = math.prod(extents)
    outer = [[step * stride for step in range(extent)] for extent, stride in axes[_KERNEL_AXES:]]
    for index, steps in enumerate(itertools.product(*reversed(outer))):
        arguments = convert(
            strided=strided + sum(steps),
            strided_dtype=strided_dtype.cast_code,
            packed=packed + index * count * packed_dtype.width,
            packed_dtype=packed_dtype.cast_code,
            count=count,
            to_strided=to_strided,
            extents=extents,
            strides=strides,
        )
        loader(CONVERT).launch(stream, count, arguments)


def to_exact_keys(
    loader: Loader,
    stream: Stream,
    source: int,
    given: DType,
    keys: int,
    wanted: DType,
    count: int,
    misfit: int,
    spare: int,
) -> None:
    """Between dtypes of 64 bits. cuhash/_api/_sides.py explains `misfit` and `spare`."""
    arguments = cast_keys(
        source=source,
        given=given.code,
        keys=keys,
        wanted=wanted.code,
        count=count,
        misfit=misfit,
        spare=spare,
    )
    loader(CONVERT).launch(stream, count, arguments)
