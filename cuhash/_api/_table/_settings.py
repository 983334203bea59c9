"""What stays the same when a table grows."""

from dataclasses import dataclass

from cuhash._api._loading import Loader
from cuhash._jit._modules import ModuleSpec, map_part
from cuhash._runtime import Module


@dataclass(frozen=True)
class Settings:
    loader: Loader
    spec: ModuleSpec
    module: Module
    # The modules that only large batches need, if the key can use them.
    bulk_parts: tuple[str, ...]
    key_bytes: int
    value_bytes: int
    seed: int
    path: str
    scratch_limit: int
    # The table ends with the call that made it.
    is_temporary: bool

    def part(self, name: str) -> Module:
        return self.loader(map_part(self.spec, name))
