"""An embedding's lookup, with its gradient: by autograd in eager code, and as operators in traced.

A compiled graph cannot give a sparse gradient. There the backward operator adds it to the weight's
itself, and stays in the graph by giving a gradient to the module's `anchor`.
"""

import weakref
from typing import Any, NamedTuple

import torch

from cuhash._core._errors import Error
from cuhash.torch._handles import container_named
from cuhash.torch._operators import library, view_in_order
from cuhash.torch._rows import Bags, kernels_for, real_type
from cuhash.torch._untraced import never_compile
from cuhash.torch._weights import Notes, is_reached

# By the KeyCache, which is what an operator can name.
MODULES: "weakref.WeakKeyDictionary[Any, weakref.ref[Any]]" = weakref.WeakKeyDictionary()


class Source(NamedTuple):
    """Where a lookup's ids came from: the add that stamped them, and the adds by then."""

    cache: Any
    used_at: int
    adds: int

    def still_held(self, keys: Any, ids: Any) -> Any:
        """With -1 where a row has gone to another key, which must not get this one's gradient."""
        return ids.where(self.cache.get(view_in_order(keys)) == ids, -1)


class Lookup(torch.autograd.Function):  # type: ignore[misc]
    """`scales` are the bags', apart so that autograd sees them. There are no keys and no Source for
    a table that is not a weight."""

    @staticmethod
    def forward(
        ctx: Any, table: Any, scales: Any, given: tuple[Any, Any, Bags | None, Notes, Source | None]
    ) -> Any:
        keys, ids, bags, notes, source = given
        trains_table, trains_scales, _ = ctx.needs_input_grad
        ctx.save_for_backward(keys, scales, table if trains_scales else None)
        if bags is not None:
            ctx.bags = bags._replace(scales=None)
        rows, grouped = notes.kernels.look_up(table, ids, bags, trains_table)
        ctx.given = table, ids, bags is not None, notes, source, notes.kernels, grouped
        return rows

    @staticmethod
    def backward(ctx: Any, gradient: Any) -> tuple[Any, ...]:
        if gradient.requires_grad and torch.is_grad_enabled():
            raise RuntimeError("an embedding of cuhash's has no second derivative")
        table, ids, is_pooled, notes, source, kernels, grouped = ctx.given
        keys, scales, saved = ctx.saved_tensors
        bags = of_table = of_scales = None
        gradient = gradient.to_dense() if gradient.is_sparse else gradient
        if source and notes.hold.may_have_lost(source.used_at, source.adds):
            ids = source.still_held(keys, ids)
            grouped = grouped and kernels.group(ids, table.shape[0])
        if is_pooled:
            bags = ctx.bags._replace(scales=scales)
            if saved is not None:
                rows, _ = kernels.look_up(saved, ids, None)
                of_scales = _gradient_of_scales(gradient, rows, bags.of_keys)
        if grouped is not None:
            of_table = notes.gradient(table, *kernels.sum_by_id(gradient, grouped, bags))
            if source:
                notes.hold.take_gradient(source.used_at)
        return of_table, of_scales, None


def _gradient_of_scales(gradient: Any, rows: Any, bag_of_keys: Any) -> Any:
    real = real_type(rows.dtype)
    return (rows.to(real) * gradient[bag_of_keys]).sum(1, dtype=real)


def _module_named(name: Any) -> Any:
    found = MODULES.get(container_named(name, False))
    if found is None or found() is None:
        raise Error(
            "The embedding that this graph was traced with is gone. Keep a reference to it, and "
            "call eval() before torch.export."
        )
    return found()


def _admit(token: Any, name: Any, keys: Any, scores: Any, after: Any) -> tuple[Any, Any]:
    ids, used_at = _module_named(name)._admit(keys, scores)
    return ids, ids.new_full((), used_at)


def _look_up(
    table: Any, scales: Any, anchor: Any, ids: Any, bags: Any, length: int, bundle: Any, *_: Any
) -> Any:
    # A program that was exported and loaded has a plain copy of what was pinned.
    table = table if is_reached(table, ids.device) else table.to(ids.device).contiguous()
    kernels = kernels_for(ids.device, table.dtype, table.shape[1], bundle)
    return kernels.look_up(table, ids, None if bags is None else Bags(bags, scales, length))[0]


def _add_gradient(
    name: Any, gradient: Any, keys: Any, used_at: Any, ids: Any, bags: Any, scales: Any
) -> Any:
    module = _module_named(name)
    weight, notes = module.weight, module._notes()
    pooled = None if bags is None else Bags(bags, scales, len(gradient))
    source = Source(module.cache, 0 if used_at is None else int(used_at), 0)
    if notes.hold.may_have_lost(source.used_at, source.adds):
        ids = source.still_held(keys, ids)
    grouped = notes.kernels.group(ids, len(weight))
    notes.hold.take_gradient(source.used_at)
    found = notes.gradient(weight, *notes.kernels.sum_by_id(gradient, grouped, pooled))
    found = found.to(weight.grad_dtype)
    weight.grad = found if weight.grad is None else weight.grad + found
    return ids.new_zeros((), dtype=torch.float32)


def find_bags(
    offsets: Any, count: int, is_closed: bool, is_mean: bool, dtype: Any, bundle: str | None
) -> tuple[Any, Any]:
    return kernels_for(offsets.device, dtype, 1, bundle).find_bags(
        offsets, count, is_closed, is_mean
    )


def _remember(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
    table, scales, _, ids, bags, _, ctx.bundle, *origin = inputs
    ctx.save_for_backward(table if ctx.needs_input_grad[1] else None, scales, ids, bags, *origin)


def _differentiate(ctx: Any, gradient: Any) -> tuple[Any, ...]:
    table, scales, ids, bags, name, *origin = ctx.saved_tensors
    operators, of_scales, of_anchor = torch.ops.cuhash, None, None
    if table is not None:
        rows = operators.embedding_rows(table, None, None, ids, None, 0, ctx.bundle, *[None] * 3)
        of_scales = _gradient_of_scales(gradient, rows, bags)
    if ctx.needs_input_grad[2]:
        of_anchor = operators.embedding_gradient(name, gradient, *origin, ids, bags, scales)
    return None, of_scales, of_anchor, *[None] * 7


def _described_rows(
    table: Any, scales: Any, anchor: Any, ids: Any, bags: Any, length: Any, *_: Any
) -> Any:
    shape = ids.shape if bags is None else (length,)
    return ids.new_empty((*shape, table.shape[1]), dtype=table.dtype)


def _described_bags(offsets: Any, count: Any, _: bool, is_mean: bool, dtype: Any, *__: Any) -> Any:
    return offsets.new_empty(count), offsets.new_empty(
        count if is_mean else 0, dtype=real_type(dtype)
    )


def _define(schema: str, run: Any, describe: Any, is_captured: bool = False) -> None:
    name = schema.partition("(")[0]
    tags = [torch.Tag.pt2_compliant_tag, *[torch.Tag.cudagraph_unsafe] * (not is_captured)]
    library.define(schema, tags=tags)
    library.impl(name, run, "CompositeExplicitAutograd")
    torch.library.register_fake(f"cuhash::{name}", describe, lib=library)
    never_compile(run)
    if name != "embedding_rows":
        library.impl(name, torch.library.fallthrough_kernel, "Autograd")


_define(
    "embedding_bags(Tensor offsets, SymInt count, bool is_closed, bool is_mean, ScalarType dtype, "
    "str? bundle) -> (Tensor, Tensor)",
    find_bags,
    _described_bags,
)
# `after` is what has to be checked before anything changes. A replay would not know which rows are
# held, nor which optimizers there are.
_define(
    "embedding_admit(Tensor(a!) token, Tensor name, Tensor keys, Tensor? scores, Tensor? after) "
    "-> (Tensor, Tensor)",
    _admit,
    lambda token, name, keys, *_: (keys.new_empty(keys.shape), keys.new_empty(())),
)
# The last three are for the gradient.
_define(
    "embedding_rows(Tensor table, Tensor? scales, Tensor? anchor, Tensor ids, Tensor? bags, "
    "SymInt length, str? bundle, Tensor? name, Tensor? keys, Tensor? used_at) -> Tensor",
    _look_up,
    _described_rows,
    is_captured=True,
)
_define(
    "embedding_gradient(Tensor name, Tensor gradient, Tensor keys, Tensor? used_at, Tensor ids, "
    "Tensor? bags, Tensor? scales) -> Tensor",
    _add_gradient,
    lambda name, gradient, keys, *_: keys.new_empty((), dtype=torch.float32),
)
# It does nothing, but keeps the reading of rows that nothing holds before the next admission.
_define("embedding_fence(Tensor(a!) token, Tensor rows) -> ()", lambda *_: None, lambda *_: None)
torch.library.register_autograd(
    "cuhash::embedding_rows", _differentiate, setup_context=_remember, lib=library
)
