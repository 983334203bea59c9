"""Launches a kernel that is made of phases: kernels/common/phases.cuh."""

from cuhash._core._signals import signals_held_if
from cuhash._runtime import Kernel, Stream


def launch_phases(
    kernel: Kernel, blocks: int, stream: Stream, packed: bytes, is_one_change: bool = False
) -> None:
    """Runs those of up to 16 that the first argument names: in one launch if it can be. If they are
    one change to a container, no signal comes between them."""
    if blocks == 1:
        kernel.launch(stream, 0, packed, 1)
        return
    phases = packed[0] | packed[1] << 8
    has_several = phases & phases - 1
    if has_several and kernel.launch(stream, 0, packed, blocks, True):
        return
    bits = (1 << phase for phase in range(phases.bit_length()))
    launches = [bit.to_bytes(2, "little") + packed[2:] for bit in bits if phases & bit]
    with signals_held_if(is_one_change):
        kernel.launch_each(stream, blocks, launches)
