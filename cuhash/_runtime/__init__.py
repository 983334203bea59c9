"""The CUDA and CPU devices, behind the one small interface in _interface.py."""

from cuhash._runtime._devices import (
    cards,
    check_driver,
    device_at,
    get_device,
    ordinal_of,
    ordinal_of_address,
)
from cuhash._runtime._interface import (
    HOST,
    LEGACY_STREAM,
    PER_THREAD_STREAM,
    Device,
    Grid,
    Kernel,
    Memory,
    Stream,
)
from cuhash._runtime._loading import Loader, shared_loader
from cuhash._runtime._module import Image, Module, load_module
from cuhash._runtime._signatures import Arguments, Pointer, entry_point

__all__ = [
    "HOST",
    "LEGACY_STREAM",
    "PER_THREAD_STREAM",
    "Arguments",
    "Device",
    "Loader",
    "Pointer",
    "entry_point",
    "shared_loader",
    "Grid",
    "Image",
    "Kernel",
    "Memory",
    "Module",
    "Stream",
    "cards",
    "check_driver",
    "device_at",
    "get_device",
    "load_module",
    "ordinal_of",
    "ordinal_of_address",
]
