"""Turns a `device=` argument into a device. Each is imported only when it may be meant."""

import functools
import re
import sys
import warnings
from typing import Any

from cuhash._core import _forks, _settings
from cuhash._core._errors import UnsupportedError
from cuhash._jit._packages import require_cuda_packages
from cuhash._jit._resolver import Card
from cuhash._runtime._interface import HOST, Device

_lock = _forks.process_lock()
_devices: dict[int, Device] = {}


def get_device(device: Any) -> Device:
    return device_at(ordinal_of(device))


def device_at(ordinal: int) -> Device:
    if ordinal not in _devices:
        with _lock:
            if ordinal not in _devices:
                _devices[ordinal] = _open(ordinal)
    return _devices[ordinal]


def _open(ordinal: int) -> Device:
    if ordinal == HOST:
        from cuhash._runtime._cpu import CpuDevice

        return CpuDevice()
    require_cuda_packages()
    from cuhash._runtime._cuda import CudaDevice

    return CudaDevice(ordinal)


def ordinal_of(device: Any) -> int:
    origin = "device"
    if device is None:
        origin, device = "CUHASH_DEVICE", _settings.text("CUHASH_DEVICE")
    if not (device is None or isinstance(device, str) or type(device).__module__ == "torch"):
        raise TypeError(f'device must be a string such as "cuda:0" or "cpu", not {device!r}')
    match = re.fullmatch(r"cpu|cuda(?::([0-9]{1,9}))?", str(device).strip().lower())
    if device is not None and not match:
        raise ValueError(f'{origin} must be "cuda", "cuda:N" or "cpu", not {device!r}')
    if match and match[0] == "cpu":
        return HOST

    from cuhash._runtime import _driver

    count = _driver.visible_gpus()
    if device is None and count == 0:
        _warn_of_no_gpu()
        return HOST
    wanted = int(match[1]) if match and match[1] else None
    if count <= (wanted or 0):
        raise UnsupportedError(
            f"{origin} is {str(device)!r}, but the number of visible GPUs is {count}. "
            'Check nvidia-smi and CUDA_VISIBLE_DEVICES, or choose "cpu".'
        )
    return _driver.current_ordinal() if wanted is None else wanted


def cards() -> list[Card]:
    """The visible GPUs, by ordinal. It makes no context."""
    from cuhash._runtime import _driver

    return [_driver.card(ordinal) for ordinal in range(_driver.visible_gpus())]


def check_driver(card: Card) -> None:
    """Raises what opening the card would, if its driver is too old. It makes no context."""
    from cuhash._runtime import _driver

    _driver.require_driver_for(card)


def ordinal_of_address(address: int | None) -> int:
    """An empty array has no address, and counts as on the current GPU."""
    from cuhash._runtime import _driver

    return _driver.ordinal_of_address(address) if address else _driver.current_ordinal()


@functools.cache
def _warn_of_no_gpu() -> None:
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("cuhash."):
        frame, level = frame.f_back, level + 1
    warnings.warn(
        'cuhash sees no GPU and will run on the CPU. Pass device="cpu" or set CUHASH_DEVICE=cpu to '
        "say that this is intended.",
        RuntimeWarning,
        stacklevel=level,
    )
