"""Inductor cuts a program into CUDA graphs at each call that waits. It fails, as it does for
torch.unique, if a tuple of results would have to enter or leave one. These keep it from that, in
programs that call cuhash."""

import functools
from collections.abc import Callable
from typing import Any

from torch._inductor import config
from torch._inductor.ir import MultiOutput
from torch._inductor.scheduler import Scheduler

from cuhash._api._calls import CALLS


def _with_results_unpacked_at_once(reorder: Callable[..., list[Any]]) -> Callable[..., list[Any]]:
    """To save memory, inductor may put off taking a result from its tuple until after a cut."""

    @functools.wraps(reorder)
    def reordered(scheduler: Any, nodes: list[Any]) -> list[Any]:
        nodes = reorder(scheduler, nodes)
        operators = (getattr(node.node, "op_overload", None) for node in nodes)
        if not any(getattr(one, "namespace", None) == "cuhash" for one in operators):
            return nodes
        groups: dict[int, list[Any]] = {}
        for node in nodes:
            source = node.node.inputs[0] if isinstance(node.node, MultiOutput) else None
            if id(source) in groups:
                groups[id(source)].append(node)
            else:
                groups[id(node.node or node)] = [node]
        return [node for group in groups.values() for node in group]

    return reordered


def prepare_inductor() -> None:
    # What has a length that the host waited for stays outside too. It would need a graph for each.
    config.cudagraph_unsafe_unbacked_ops += [f"cuhash::{name}" for name in CALLS]
    Scheduler.reorder_for_partition_with_simple_dependency = _with_results_unpacked_at_once(
        Scheduler.reorder_for_partition_with_simple_dependency
    )
