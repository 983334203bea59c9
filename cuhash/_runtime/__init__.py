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
from cuhash._runtime._loader import Image, Module, load_module

__all__ = [
    "HOST",
    "LEGACY_STREAM",
    "PER_THREAD_STREAM",
    "Device",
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
