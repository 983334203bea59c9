"""An operator for each call of _api/_calls.py, which runs that call.

Each has up to four overloads. One whose name has "sized" takes a `size`, and returns the length
too. One whose name has "queued" never waits, and only those may enter a CUDA graph.
"""

import itertools
from typing import Any

import torch
from torch.utils._pytree import _register_namedtuple

from cuhash._api import _aggregate_arguments, _gradients
from cuhash._api._calls import CALLS, COUNT, Call, described
from cuhash._core import _dtypes
from cuhash._interop import Effect, View
from cuhash._interop._torch import TorchLibrary
from cuhash._keys import named_key
from cuhash.torch._handles import container_named
from cuhash.torch._untraced import never_compile

ARRAYS = (
    "x",
    "keys",
    "test",
    "left",
    "right",
    "by",
    "indices",
    "ids",
    "first_rows",
    "like",
    "target",
    "where",
)
# Each is a tensor or a number, and so two arguments.
OPERANDS = ("values", "default", "desired", "scores")
_TYPES = {
    **dict.fromkeys(ARRAYS, "Tensor"),
    **dict.fromkeys(("order", "op", "how", "keep", "atomics"), "str"),
    **dict.fromkeys(("dtype", "device", "bundle"), "str?"),
    **dict.fromkeys(
        ("invert", "check", "return_new", "return_evicted", "dropna", "skipna"), "bool"
    ),
    "target": "Tensor(a!)",
    "where": "Tensor?",
    "axis": "int?",
    "precision": "int",
    "seed": "int",
    **dict.fromkeys(("size", "protect", "before", "since"), "SymInt"),
    "fill_value": "Scalar",
}
# The schema's parser knows this word.
_SPELLINGS = {"default": "fallback"}
library = torch.library.Library("cuhash", "DEF")


class _Dispatched(TorchLibrary):
    """Within an operator torch keeps the tensors alive, tracks writes and begins any capture. A
    CUDA graph refuses to have its intermediates held any longer."""

    lends_to_graphs = True

    def view(self, array: Any, role: str = "a result") -> View:
        view = super().view(array, role)
        view.array = None
        return view

    def note_write(self, array: Any, effect: Effect) -> None:
        pass


view_in_order = _Dispatched(torch).view


def overload_name(is_sized: bool, is_queued: bool) -> str:
    if is_sized:
        return "sized_queued" if is_queued else "sized"
    return "queued" if is_queued else "default"


class _Operator:
    def __init__(self, name: str, call: Call, is_sized: bool, is_queued: bool) -> None:
        self.call, self.is_sized, self.is_queued = call, is_sized, is_queued
        self.name = f"{name}.{overload_name(is_sized, is_queued)}".removesuffix(".default")
        # For each parameter of the call: its name, and the position of its first argument.
        self.places: list[tuple[str, int]] = []
        self.declared = ["Tensor(a!) token", "Tensor name", "str types"] * call.has_container
        for parameter in call.parameters:
            if parameter != "size" or is_sized:
                self.places.append((parameter, len(self.declared)))
                self.declared += _declared(parameter)

    def register(self) -> None:
        call, qualified = self.call, f"cuhash::{self.name}"
        returns = ", ".join(["Tensor"] * (len(call.results) + self.is_sized))
        returns = "SymInt" if call.results == (COUNT,) else returns
        tags = [torch.Tag.pt2_compliant_tag, *[torch.Tag.cudagraph_unsafe] * (not self.is_queued)]
        library.define(f"{self.name}({', '.join(self.declared)}) -> ({returns})", tags=tags)
        library.impl(self.name, self.run, "CompositeExplicitAutograd")
        torch.library.register_fake(qualified, self.describe, lib=library)
        self.register_autograd()

    def register_autograd(self) -> None:
        library.impl(self.name, torch.library.fallthrough_kernel, "Autograd")

    def by_name(self, given: tuple[Any, ...]) -> dict[str, Any]:
        return {
            name: given[place + (name in OPERANDS and given[place] is None)]
            for name, place in self.places
        }

    def run(self, *given: Any) -> Any:
        arguments = {}
        for name, place in self.places:
            argument = given[place]
            if argument is None:
                argument = given[place + 1] if name in OPERANDS else None
            elif name == "other":
                argument = container_named(given[place + 1], False)
            elif isinstance(argument, torch.Tensor):
                argument = view_in_order(argument, name)
            arguments[name] = argument
        if self.call.has_container:
            return self.call.function(container_named(given[1], self.is_queued), **arguments)
        return self.call.function(**arguments)

    def describe(self, *given: Any) -> Any:
        call, arguments, types = self.call, self.by_name(given), None
        if call.results == (COUNT,):
            return torch.library.get_ctx().new_dynamic_size()
        if call.has_container:
            key, value, columns = given[2].split(",")
            key_type = named_key((key, int(columns)) if columns else key, "types")
            types = key_type, _dtypes.OF_ARRAY[value]
        if isinstance(arguments.get("values"), torch.SymInt | torch.SymFloat):
            arguments["values"] = arguments["values"].node.pytype()
        length = arguments.get("size")
        if length is None and any(result.extent == "length" for result in call.results):
            length = torch.library.get_ctx().new_dynamic_size()
        results = [
            torch.empty(
                shape,
                dtype=getattr(torch, dtype.name),
                device=arguments[call.parameters[0]].device,
            )
            for shape, dtype in described(call, arguments, length, types)
        ]
        return tuple(results) if len(results) > 1 else next(iter(results), None)


class _Scatter(_Operator):
    def register_autograd(self) -> None:
        super().register_autograd()
        packet = getattr(torch.ops.cuhash, self.name.partition(".")[0])
        self.operator = getattr(packet, overload_name(self.is_sized, self.is_queued))
        library.impl(self.name, self.count_write, "ADInplaceOrView", with_keyset=True)

    def count_write(self, keyset: Any, target: Any, *others: Any) -> Any:
        """So that autograd notices if it has saved the target."""
        torch.autograd.graph.increment_version(target)
        with torch._C._AutoDispatchBelowADInplaceOrView():
            after = keyset & torch._C._after_ADInplaceOrView_keyset
            return self.operator.redispatch(after, target, *others)


class _GroupReduce(_Operator):
    """Its values come before its keys, since opcheck adds up all results in the first's dtype."""

    def run(self, *given: Any) -> Any:
        return swapped(super().run(*given))

    def describe(self, *given: Any) -> Any:
        return swapped(super().describe(*given))

    def register_autograd(self) -> None:
        torch.library.register_autograd(
            f"cuhash::{self.name}", self.differentiate, setup_context=self.remember, lib=library
        )

    def remember(self, ctx: Any, inputs: tuple[Any, ...], output: tuple[Any, ...]) -> None:
        arguments, (reduced, distinct, *length) = self.by_name(inputs), output
        op, values = _dtypes.reduction(arguments["op"], "mean"), arguments["values"]
        flows = _gradients.flows(op, arguments["keys"], values)
        ctx.mark_non_differentiable(distinct, *length, *[reduced] * (not flows))
        if flows:
            ctx.save_for_backward(arguments["keys"], arguments["where"], distinct, *length)
            options = {name: arguments[name] for name in ("axis", "atomics", "device", "bundle")}
            ctx.of_values = _gradients.gradient_of_values(op, values, options)

    def differentiate(self, ctx: Any, gradient: Any, *_: Any) -> tuple[Any, ...]:
        found = ctx.of_values(gradient, *ctx.saved_tensors)
        return (None, found, *[None] * (len(self.declared) - 2))


class _Aggregate(_Operator):
    def register_autograd(self) -> None:
        torch.library.register_autograd(
            f"cuhash::{self.name}", self.differentiate, setup_context=self.remember, lib=library
        )

    def remember(self, ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        arguments = self.by_name(inputs)
        ctx.op, ctx.skipna = (
            _aggregate_arguments.checked_operation(arguments["op"]),
            arguments["skipna"],
        )
        if ctx.op in ("sum", "mean"):
            ctx.save_for_backward(
                arguments["ids"], _gradients.kept_of(arguments["values"], ctx.skipna)
            )
        else:
            ctx.mark_non_differentiable(output)

    def differentiate(self, ctx: Any, gradient: Any) -> tuple[Any, ...]:
        found = _gradients.gradient_of_aggregate(ctx.op, ctx.skipna, gradient, *ctx.saved_tensors)
        return (found, *[None] * (len(self.declared) - 1))


def swapped(results: Any) -> tuple[Any, ...]:
    return (results[1], results[0], *results[2:])


def _declared(parameter: str) -> list[str]:
    name = _SPELLINGS.get(parameter, parameter)
    if parameter in OPERANDS:
        return [f"Tensor? {name}", f"Scalar{'?' * (name == 'scores')} {name}_number"]
    if parameter == "other":
        return ["Tensor(b!) other_token", "Tensor other_name"]
    return [f"{_TYPES[parameter]} {name}"]


def _register_all() -> None:
    for entered in (_Operator.run, _GroupReduce.run, _Scatter.count_write):
        never_compile(entered)
    for holder in {holder for call in CALLS.values() for holder in call.tuples if holder}:
        _register_namedtuple(holder, serialized_type_name=f"cuhash.{holder.__name__}")
    for name, call in CALLS.items():
        kind = _Scatter if "target" in call.parameters else _Operator
        kind = {"group_reduce": _GroupReduce, "aggregate": _Aggregate}.get(name, kind)
        has_size = "size" in call.parameters
        for is_sized, is_queued in itertools.product({False, has_size}, (False, True)):
            if not (is_queued and (call.is_never_captured or has_size != is_sized)):
                kind(name, call, is_sized, is_queued).register()


_register_all()
