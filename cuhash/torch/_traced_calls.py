"""Turns a call that is being traced into its operator. Dynamo runs this symbolically and guards on
what it reads, so it checks little: the operator raises what the eager call would."""

import os
from typing import Any

import torch
from torch.fx.experimental.symbolic_shapes import guard_or_false, has_static_value

from cuhash._api._bloom_filter import BloomFilter
from cuhash._api._calls import CALLS, Call, as_returned
from cuhash._api._hyperloglog import HyperLogLog
from cuhash._core import _dtypes
from cuhash._interop import as_array
from cuhash.torch._handles import tensors_of
from cuhash.torch._operators import ARRAYS, OPERANDS, overload_name, swapped
from cuhash.torch._untraced import never_compile

_NUMBERS = (int, float, torch.SymInt, torch.SymFloat)
# The first two choose the operator, and the last means nothing to a tensor, which has no nulls.
_FLAGS = ("return_new", "return_evicted", "nulls_equal")
_SUMS = ("atomics_add", "atomics_fetch_add")
_is_in_dynamo, _count_modes = torch.compiler.is_dynamo_compiling, torch._C._len_torch_dispatch_stack
_TRACING_MODES = (torch._C._TorchDispatchModeKey.FAKE, torch._C._TorchDispatchModeKey.PROXY)


def is_on() -> bool:
    return _is_in_dynamo() or (_count_modes() > 0 and _is_in_another_tracer())


def _is_in_another_tracer() -> bool:
    return any(torch._C._get_dispatch_mode(key) is not None for key in _TRACING_MODES)


def call(name: str, container: Any, /, **arguments: Any) -> Any:
    if arguments.get("return_new") is True:
        name += "_new"
    if arguments.get("return_evicted") is True:
        name += "_evicted"
    traced = CALLS[name]
    obstacle = _obstacle(name, traced, arguments)
    if obstacle is not None:
        if _is_in_dynamo():
            torch._dynamo.graph_break(msg=f"cuhash's {name} cannot be traced {obstacle}")
        elif _is_in_another_tracer():
            raise TypeError(f"cuhash's {name} cannot be traced {obstacle}")
        return traced.function(*[container] * (container is not None), **arguments)

    is_sized = arguments.get("size") is not None
    waits = traced.is_never_captured or arguments.get("check", False)
    is_queued = not waits and (
        _is_known(arguments["size"]) if is_sized else "size" not in arguments
    )
    given, dtypes = [], {"indices": "int64", "by": "int64"}
    if container is not None:
        handle = container._handle
        given += [*tensors_of(handle), handle.types]
        is_queued = is_queued and handle.can_be_captured
        dtypes = {"keys": handle.key_dtype}
        dtypes["values"] = dtypes["default"] = dtypes["scores"] = handle.value_dtype
    elif "target" in arguments:
        dtypes["values"] = dtypes["desired"] = str(arguments["target"].dtype).split(".")[1]
    for parameter in traced.parameters:
        argument: Any = arguments.get(parameter, "auto" if parameter == "atomics" else None)
        if parameter == "like" and argument is torch:
            argument = given[1]
        elif parameter in ARRAYS + OPERANDS:
            device = arguments[traced.parameters[0]].device
            argument = _as_operand(argument, parameter, dtypes.get(parameter), device)
        if isinstance(argument, torch.Tensor):
            is_queued = is_queued and argument.is_cuda and _is_known(argument.numel())
        if parameter in OPERANDS:
            given += [argument, 0] if isinstance(argument, torch.Tensor) else [None, argument]
        elif parameter == "other":
            given += tensors_of(argument._handle)
        elif parameter in ("dtype", "device", "bundle") and argument is not None:
            given.append(_spelled(parameter, argument))
        elif parameter == "seed" and 1 << 63 <= argument < 1 << 64:
            given.append(argument - (1 << 64))
        elif parameter != "size" or is_sized:
            given.append(argument)

    operator = getattr(getattr(torch.ops.cuhash, name), overload_name(is_sized, is_queued))
    results = swapped(operator(*given)) if name == "group_reduce" else operator(*given)
    if len(traced.results) + is_sized < 2:
        results = () if results is None else (results,)
    if arguments.get("out") is not None:
        results = _copied_to(arguments["out"], results)
    return as_returned(traced, results, is_sized)


def _as_operand(argument: Any, role: str, dtype: str | None, device: Any) -> Any:
    """`dtype` is the one that Python numbers take, if there is one."""
    if isinstance(argument, (list, tuple)):
        numbers, dtype = _read(argument, dtype, role)
        return torch.tensor(numbers, dtype=getattr(torch, dtype), device=device)
    # Dynamo compiles again for each float, unless it is only multiplied into a tensor.
    if isinstance(argument, float) and dtype and "float" in dtype and not _is_constant(argument):
        one = torch.ones((), dtype=torch.float64, device=device)
        return (one * argument).to(getattr(torch, dtype))
    return argument


def _is_known(length: Any) -> bool:
    """False for one that an earlier call waits to hear. Each would need a CUDA graph of its own."""
    return bool(guard_or_false(length < 1 << 62))


def _obstacle(name: str, traced: Call, arguments: dict[str, Any]) -> str | None:
    for parameter, argument in arguments.items():
        is_tensor = isinstance(argument, torch.Tensor)
        if parameter == "stream":
            if argument is not None:
                return "with stream=: make that stream current around the compiled function"
        elif parameter == "like":
            if not is_tensor and argument is not torch:
                return "without like=torch"
        elif parameter == "other":
            if not isinstance(argument, (HyperLogLog, BloomFilter)):
                return "with what is no sketch or filter"
        elif parameter == "out":
            outs = argument if isinstance(argument, (tuple, list)) else [argument]
            are_tensors = all(isinstance(out, torch.Tensor) for out in outs)
            if argument is not None and not (are_tensors and len(outs) == len(traced.results)):
                return "unless out has a tensor for each result"
        elif parameter in traced.parameters[:1] and parameter in ARRAYS + OPERANDS:
            if not is_tensor:
                return f"unless {parameter} is a tensor"
            if parameter == "target" and _would_lose_its_gradient(name, argument):
                return "on a target that needs a gradient: use torch.no_grad()"
        elif parameter in ARRAYS + OPERANDS:
            is_plain = isinstance(argument, _NUMBERS) if parameter in OPERANDS else argument is None
            is_plain = is_plain or (parameter == "scores" and argument is None)
            is_list = isinstance(argument, (list, tuple))
            if not (is_tensor or is_plain or (is_list and _is_constant(argument))):
                return f"unless {parameter} is a tensor, or a list that never changes"
        elif is_tensor:
            return f"with a tensor for {parameter}"
        elif parameter not in traced.parameters and parameter not in _FLAGS:
            return f"with {parameter}=, which it does not take"
        elif parameter in _FLAGS and not isinstance(argument, bool):
            return f"unless {parameter} is True or False"
    return None


def _would_lose_its_gradient(name: str, target: Any) -> bool:
    """A sum passes it on as it is. The eager call has the rules for the rest."""
    if not (target.requires_grad and torch.is_grad_enabled()):
        return False
    return (
        name not in _SUMS or target.is_leaf or (target._base is not None and target._base.is_leaf)
    )


def _is_constant(numbers: Any) -> bool:
    if isinstance(numbers, (list, tuple)):
        return all(_is_constant(number) for number in numbers)
    return isinstance(numbers, _NUMBERS) and has_static_value(numbers)


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _read(numbers: Any, dtype: str | None, role: str) -> tuple[Any, str]:
    """A list, as an eager call reads it."""
    view = as_array(numbers, _dtypes.OF_ARRAY[dtype] if dtype else None, role)
    return view.as_numpy().tolist(), view.dtype.name


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _spelled(parameter: str, argument: Any) -> str:
    if parameter == "dtype":
        return _dtypes.named(argument, "dtype", _dtypes.VALUE_DTYPES).name
    if parameter == "bundle":
        return str(os.fspath(getattr(argument, "path", argument)))
    return str(argument)


def _copied_to(out: Any, results: Any) -> Any:
    outs = out if isinstance(out, (tuple, list)) else (out,)
    for target, result in zip(outs, results, strict=True):
        if target.dtype != result.dtype:
            raise TypeError(f"out must be {result.dtype}, not {target.dtype}")
        if target.shape != result.shape:
            raise ValueError("out must have the shape of the result")
        target.copy_(result)
    return outs


never_compile(call)
