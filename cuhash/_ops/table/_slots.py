"""One allocation of a table."""

from typing import Any

from cuhash._ops.table._kernels import Map
from cuhash._ops.table._layout import COUNTERS, Layout
from cuhash._ops.table._paths import fewest_lookups
from cuhash._ops.table._settings import Settings
from cuhash._runtime import Memory, Stream


class Slots:
    """The memory is as it came: clear(), copy_from() or a rehash comes first."""

    def __init__(self, settings: Settings, layout: Layout, memory: Memory) -> None:
        self.settings = settings
        self.layout = layout
        self.memory = memory
        self.map = Map(memory.address, layout.buckets, settings.seed)
        self.fewest_lookups = fewest_lookups(settings.loader.device, settings.path, layout)
        # Of recent large batches, since working one out takes as long as several launches.
        self.partitionings: dict[tuple[object, ...], Any] = {}

    def counter(self, name: str) -> int:
        return self.memory.address + 8 * COUNTERS.index(name)

    def clear(self, stream: Stream) -> None:
        stream.zero(self.memory.address, self.layout.nbytes)

    def copy_from(self, stream: Stream, other: "Slots") -> None:
        stream.copy(self.memory.address, other.memory.address, self.layout.nbytes)
