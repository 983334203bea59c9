"""order="sorted", by a radix sort of the results or of the whole batch: kernels/sort/."""

import secrets
from collections.abc import Callable
from typing import NamedTuple

from cuhash._core._dtypes import DType
from cuhash._jit._modules import sort_module
from cuhash._ops._row_table import Batch, remembered
from cuhash._ops._sample import SAMPLE_BITS, sample_step
from cuhash._ops._workspace import offsets
from cuhash._runtime import Arguments, Kernel, Loader, Module, Pointer, Stream, entry_point

# A position has 32 bits, with room for a tile past the end, and for a tile's state.
MOST_SORTED = (1 << 32) - (1 << 24)

# As in kernels/sort/radix.cuh and sorter.cuh.
_SHARED_BYTES, _SHORTEST_TILE, _DIGITS = 45 << 10, 2048, 256
_HEADER_BYTES = 128 + SAMPLE_BITS // 8 + 8 * 4 * (_DIGITS + 1)
_SURVEYING_STEPS = 2


class SortBuffers(NamedTuple):
    header: int
    progress: int
    other_progress: int
    words: int
    other_words: int
    payloads: int
    other_payloads: int


class Results(NamedTuple):
    keys: int
    dtype: int
    columns: int
    first: int
    first_width: int
    second: int
    second_width: int
    capacity: int
    length: int
    inverse: int
    rows: int


@entry_point
def sort_results(
    *, first_step: int, end_step: int, buffers: SortBuffers, results: Results
) -> None: ...
@entry_point
def sort_batch(
    *,
    first_step: int,
    end_step: int,
    buffers: SortBuffers,
    keys: Pointer,
    count: int,
    dtype: int,
    seed: int,
    sample_limit: int,
    findings: Pointer,
    values: Pointer,
    counts: Pointer,
    indices: Pointer,
    inverse: Pointer,
) -> None: ...


class SortPlan(NamedTuple):
    kernel: Kernel
    blocks: int
    word_bytes: int
    parts: tuple[int, ...]
    workspace_bytes: int
    seed: int

    def buffers_in(self, workspace: int) -> SortBuffers:
        return SortBuffers._make(map(workspace.__add__, self.parts))

    def launch(self, stream: Stream, steps: range, arguments: Callable[..., Arguments]) -> None:
        """In one launch if it can be. `arguments` takes the first and the end step."""
        _, packed = arguments(first_step=steps.start, end_step=steps.stop)
        if not self.kernel.launch(stream, 0, packed, self.blocks, self.blocks > 1):
            launches = [arguments(first_step=step, end_step=step + 1)[1] for step in steps]
            self.kernel.launch_each(stream, self.blocks, launches)


@remembered
def plan(
    loader: Loader, kind: str, dtype: DType, length: int, rows: int = 0, widest: int = 0
) -> SortPlan:
    """`kind` is one of SORTS, for up to `length` keys. Results may have an inverse of up to `rows`,
    and their `widest` column has so many bytes."""
    word = max(dtype.width, 4)
    module = loader(sort_module(kind, word))
    entry = sort_results if kind == "results" else sort_batch
    work = max(length, rows // 4)
    return plan_on(module, entry, word, length, work, max(word, widest), kind != "keys")


def plan_on(
    module: Module,
    entry_point: Callable[..., Arguments],
    word: int,
    length: int,
    work: int,
    cell_bytes: int,
    has_payloads: bool,
) -> SortPlan:
    """For any kernel with a Sorter, on a grid for `work` items. A word has `cell_bytes` of room."""
    kernel = module.kernel(entry_point, _SHARED_BYTES)
    blocks = min(kernel.blocks(work), work // _SHORTEST_TILE + 1)
    words, payloads = cell_bytes * length, 4 * length * has_payloads
    # Once the passes are over, these have 8 bytes for each warp, and for each 256 words.
    progress = 4 * _DIGITS * max(length // _SHORTEST_TILE + 2, blocks)
    *parts, end = offsets(_HEADER_BYTES, progress, progress, words, words, payloads, payloads)
    return SortPlan(kernel, blocks, word, tuple(parts), end, secrets.randbits(63))


def run_on_results(plan: SortPlan, stream: Stream, workspace: int, results: Results) -> None:
    buffers = plan.buffers_in(workspace)
    stream.zero(buffers.header, _HEADER_BYTES)
    steps = results.columns * (2 + plan.word_bytes) + 2 * (results.columns + 2)
    plan.launch(
        stream, range(steps), lambda **run: sort_results(**run, buffers=buffers, results=results)
    )


class BatchSort:
    """Of keys of 4 or 8 bytes, with no mask. Its methods come in this order."""

    def __init__(
        self, plan: SortPlan, stream: Stream, workspace: int, batch: Batch, dtype: DType
    ) -> None:
        self._plan, self._stream, self._batch, self._dtype = plan, stream, batch, dtype
        self._buffers = plan.buffers_in(workspace)
        self._last_step = _SURVEYING_STEPS + plan.word_bytes + 2
        self.sample_step = sample_step(batch.rows)

    def survey(self, sampled: int) -> None:
        """`sampled` gets the bits that a sample of the keys has set."""
        self._stream.zero(self._buffers.header, _HEADER_BYTES)
        self._launch(range(_SURVEYING_STEPS), sampled)

    def count(self, length: int) -> None:
        self._launch(range(_SURVEYING_STEPS, self._last_step), length)

    def write(self, values: int, counts: int, indices: int, inverse: int) -> None:
        """The last two need a plan for rows."""
        self._launch(
            range(self._last_step, self._last_step + 1), 0, (values, counts, indices, inverse)
        )

    def _launch(self, steps: range, findings: int, results: tuple[int, ...] = (0,) * 4) -> None:
        values, counts, indices, inverse = results

        def arguments(**run: int) -> Arguments:
            return sort_batch(
                **run,
                buffers=self._buffers,
                keys=self._batch.keys,
                count=self._batch.rows,
                dtype=self._dtype.cast_code,
                seed=self._plan.seed,
                sample_limit=(1 << 32) // self.sample_step,
                findings=findings,
                values=values,
                counts=counts,
                indices=indices,
                inverse=inverse,
            )

        self._plan.launch(self._stream, steps, arguments)
