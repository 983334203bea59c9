"""The CUDA and CPU devices, behind the one small interface in _interface.py."""

from cuhash._runtime._devices import device_at, get_device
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
    "device_at",
    "get_device",
    "load_module",
]
