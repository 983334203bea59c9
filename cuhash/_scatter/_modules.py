"""The modules of a scatter. They are remembered here, because reading the matrix and a bundle's
manifest again takes longer than a small call."""

import functools
import os
from collections.abc import Callable
from typing import Any, NamedTuple

from cuhash._bundle import manifest_of
from cuhash._compile._modules import CONVERT, scatter_module
from cuhash._dtypes import DType
from cuhash._runtime import Device, Module, load_module

# These choose the code. The other settings say only where it comes from.
_DECIDING = ("CUHASH_ATOMICS", "CUHASH_TARGET", "CUHASH_BUNDLE", "CUHASH_MATRIX")


class Modules(NamedTuple):
    scatter: Module
    converter: Callable[[], Module]


def modules_for(device: Device, dtype: DType, atomics: str, bundle: Any) -> Modules:
    return _load(device, dtype, atomics, bundle, *map(os.environ.get, _DECIDING))


@functools.lru_cache(maxsize=256)
def _load(device: Device, dtype: DType, atomics: str, bundle: Any, *_settings: Any) -> Modules:
    manifest = manifest_of(bundle)
    converter = functools.cache(functools.partial(load_module, device, CONVERT, "cas", manifest))
    return Modules(load_module(device, scatter_module(dtype), atomics, manifest), converter)
