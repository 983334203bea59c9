"""The CUDA driver's own calls, for what cuda.core lacks or does too slowly for every call."""

import re
from typing import Any

from cuda import bindings
from cuda.bindings import driver

from cuhash._core import _forks
from cuhash._core._errors import Error, OutOfMemoryError, UnsupportedError
from cuhash._jit._resolver import Card
from cuhash.arch._capabilities import dotted

Result = driver.CUresult

# The first call loads the library. In older cuda-bindings a second one meanwhile finds it empty.
_loading = _forks.process_lock()


FORKED = (
    "A process that was forked after CUDA started cannot use the GPU. Start it with "
    'multiprocessing.get_context("spawn"), or pass device="cpu".'
)


def check(returned: tuple[Any, ...]) -> Any:
    """The last value that a driver call returned, unless it failed."""
    if returned[0]:
        raise _failure(returned[0].name)
    return returned[-1]


def translated(error: Exception) -> Exception:
    """cuhash's own error for one of cuda.core's, whose class is private. Any other stays."""
    named = re.search(r"CUDA_ERROR_\w+", str(error))
    return _failure(named[0]) if named and not isinstance(error, Error) else error


def _failure(name: str) -> Error:
    # A kernel's code is loaded when it is first asked about, and the second is how that fails.
    if name in ("CUDA_ERROR_OUT_OF_MEMORY", "CUDA_ERROR_FUNCTION_NOT_LOADED"):
        return OutOfMemoryError(
            "The GPU has no room for a kernel's code or the driver's own needs. Free other arrays "
            "and their library's cache."
        )
    return Error(
        f"CUDA failed with {name}. If an earlier kernel faulted, restart the process; otherwise "
        "check the GPU with nvidia-smi."
    )


def visible_gpus() -> int:
    """Zero where there is no driver or no GPU. A GPU that is there but fails to start raises."""
    try:
        with _loading:
            (result,) = driver.cuInit(0)
    except RuntimeError:  # the driver's library is not installed
        return 0
    if result in (Result.CUDA_ERROR_NO_DEVICE, Result.CUDA_ERROR_STUB_LIBRARY):
        return 0
    if result:
        raise Error(
            f"The CUDA driver failed to start ({result.name}). Check the GPU with nvidia-smi. "
            + FORKED
        )
    return int(check(driver.cuDeviceGetCount()))


def card(ordinal: int) -> Card:
    """Needs no context."""
    attributes = driver.CUdevice_attribute
    major, minor = (
        check(driver.cuDeviceGetAttribute(attribute, ordinal))
        for attribute in (
            attributes.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
            attributes.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
        )
    )
    version = check(driver.cuDriverGetVersion())
    name = check(driver.cuDeviceGetName(256, ordinal)).partition(b"\0")[0].decode()
    return Card(10 * major + minor, (version // 1000, version % 1000 // 10), name)


def require_driver_for(card: Card) -> None:
    if int(bindings.__version__.split(".")[0]) > card.driver[0]:
        raise UnsupportedError(
            f"The driver is for CUDA {dotted(card.driver)}, and cuda-bindings is "
            f"{bindings.__version__}. Install the extra cuhash[cu12], or upgrade the driver."
        )


def current_ordinal() -> int:
    has_context = int(check(driver.cuCtxGetCurrent()) or 0)
    return int(check(driver.cuCtxGetDevice())) if has_context else 0


def ordinal_of_address(address: int) -> int:
    attribute = driver.CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL
    result, ordinal = driver.cuPointerGetAttribute(attribute, address)
    if result:
        raise ValueError(f"the array's address {address:#x} is not GPU memory ({result.name})")
    return int(ordinal)


def is_pinned(host_address: int) -> bool:
    # The plural call answers 0 for pageable memory, where the singular one fails.
    attribute = driver.CUpointer_attribute.CU_POINTER_ATTRIBUTE_MEMORY_TYPE
    return bool(check(driver.cuPointerGetAttributes(1, [attribute], host_address))[0])
