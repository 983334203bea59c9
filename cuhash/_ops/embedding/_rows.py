"""Starts, gathers, sums and updates rows: kernels/embedding/embedding.cu."""

import functools
import struct
from typing import NamedTuple

from cuhash._core._dtypes import FLOAT32, FLOAT64, DType
from cuhash._jit._modules import embedding_module
from cuhash._ops._phases import launch_phases
from cuhash._ops._row_table import remembered
from cuhash._runtime import Kernel, Loader, Module, Pointer, Stream, entry_point

# In the order of `Rule`.
RULES = ("sgd", "adagrad", "adam")
MOST_COLUMNS = 1 << 24

_CHUNK_TERMS, _PIECE_NUMBERS, _PIECE_ALIGNMENT = 32, 4, 16


class States(NamedTuple):
    first: int = 0
    second: int = 0
    initial: int = 0


class Update(NamedTuple):
    rule: int
    rate: int
    sign: int
    epsilon: int
    first_share: int
    second_share: int


class Scatter(NamedTuple):
    deviation: int
    seed: int


class Terms(NamedTuple):
    runs: int
    order: int
    rows: int
    scales: int
    length: int


@entry_point
def rows_start(
    *,
    weights: Pointer,
    dim: int,
    scatter: Scatter,
    states: States,
    keys: Pointer,
    ids: Pointer,
    fresh: Pointer,
    count: int,
) -> None: ...
@entry_point
def rows_gather(
    *, source: Pointer, dim: int, is_aligned: bool, ids: Pointer, count: int, target: Pointer
) -> None: ...
@entry_point
def rows_put(
    *, source: Pointer, dim: int, ids: Pointer, count: int, only: Pointer, target: Pointer
) -> None: ...
@entry_point
def rows_sum(
    *,
    phases: int,
    workspace: Pointer,
    terms: Terms,
    source: Pointer,
    stride: int,
    dim: int,
    is_aligned: bool,
    sums: Pointer,
) -> None: ...
@entry_point
def rows_update(
    *,
    weights: Pointer,
    capacity: int,
    dim: int,
    is_aligned: bool,
    states: States,
    ids: Pointer,
    gradients: Pointer,
    count: int,
    how: Update,
) -> None: ...
@entry_point
def bags_find(
    *,
    offsets: Pointer,
    bag_count: int,
    is_closed: bool,
    count: int,
    bags: Pointer,
    shares: Pointer,
    fault: Pointer,
) -> None: ...


def bits_of(number: float) -> int:
    """A float64, as a field of a kernel's struct."""
    return int.from_bytes(struct.pack("<d", number), "little", signed=True)


@functools.lru_cache(maxsize=16)
def update_by(rule: str, *numbers: float) -> Update:
    """From the other fields of Update."""
    return Update(RULES.index(rule), *map(bits_of, numbers))


def real_dtype(value: DType) -> DType:
    """`Real`: that of scales, partial sums and an optimizer's state."""
    return FLOAT64 if value is FLOAT64 else FLOAT32


class SumPlan(NamedTuple):
    kernel: Kernel
    blocks: int
    phases: int
    workspace_bytes: int


class Rows(NamedTuple):
    """The launches on packed rows of `dim` numbers."""

    module: Module
    dtype: DType
    dim: int

    @classmethod
    def load(cls, loader: Loader, dtype: DType, dim: int) -> "Rows":
        return cls(loader(embedding_module(dtype)), dtype, dim)

    def start(
        self,
        stream: Stream,
        weights: int,
        scatter: Scatter,
        states: States,
        keys: int,
        ids: int,
        fresh: int,
        count: int,
    ) -> None:
        arguments = rows_start(
            weights=weights,
            dim=self.dim,
            scatter=scatter,
            states=states,
            keys=keys,
            ids=ids,
            fresh=fresh,
            count=count,
        )
        self.module.launch(stream, 4 * count, arguments)

    def gather(self, stream: Stream, source: int, ids: int, count: int, target: int) -> None:
        is_aligned = self._is_aligned(source | target)
        arguments = rows_gather(
            source=source, dim=self.dim, is_aligned=is_aligned, ids=ids, count=count, target=target
        )
        self.module.launch(stream, count * self.dim // 16, arguments)

    def put(
        self, stream: Stream, source: int, ids: int, count: int, only: int, target: int
    ) -> None:
        arguments = rows_put(
            source=source, dim=self.dim, ids=ids, count=count, only=only, target=target
        )
        self.module.launch(stream, count * self.dim, arguments)

    def sum(
        self,
        plan: SumPlan,
        stream: Stream,
        workspace: int,
        terms: Terms,
        source: int,
        stride: int,
        sums: int,
    ) -> None:
        _, packed = rows_sum(
            phases=plan.phases,
            workspace=workspace,
            terms=terms,
            source=source,
            stride=stride,
            dim=self.dim,
            is_aligned=self._is_aligned(source | sums) and not stride % _PIECE_NUMBERS,
            sums=sums,
        )
        launch_phases(plan.kernel, plan.blocks, stream, packed)

    def update(
        self,
        stream: Stream,
        weights: int,
        capacity: int,
        states: States,
        ids: int,
        gradients: int,
        count: int,
        how: Update,
    ) -> None:
        arguments = rows_update(
            weights=weights,
            capacity=capacity,
            dim=self.dim,
            is_aligned=self._is_aligned(weights | states.first | states.second | gradients),
            states=states,
            ids=ids,
            gradients=gradients,
            count=count,
            how=how,
        )
        self.module.launch(stream, count * self.dim // _PIECE_NUMBERS, arguments)

    def find_bags(
        self,
        stream: Stream,
        offsets: int,
        bag_count: int,
        is_closed: bool,
        count: int,
        bags: int,
        shares: int,
        fault: int,
    ) -> None:
        """`fault` is the address of a zero, which is set if the offsets are not in order."""
        arguments = bags_find(
            offsets=offsets,
            bag_count=bag_count,
            is_closed=is_closed,
            count=count,
            bags=bags,
            shares=shares,
            fault=fault,
        )
        self.module.launch(stream, max(count, bag_count), arguments)

    def _is_aligned(self, addresses: int) -> bool:
        return not (self.dim % _PIECE_NUMBERS or addresses % _PIECE_ALIGNMENT)


@remembered
def plan_sum(rows: Rows, terms: int) -> SumPlan:
    """For up to so many terms."""
    kernel, row_bytes = rows.module.kernel(rows_sum), rows.dim * real_dtype(rows.dtype).width
    carries = [-(-terms // _CHUNK_TERMS)]
    while carries[-1] > 1:
        carries.append(-(-carries[-1] // _CHUNK_TERMS))
    # Each level's runs and rows are padded to a whole piece.
    nbytes = sum(count * (8 + row_bytes) + 64 for count in carries)
    blocks = kernel.blocks(carries[0] * -(-rows.dim // _PIECE_NUMBERS))
    return SumPlan(kernel, blocks, (1 << len(carries)) - 1, nbytes)
