"""How a container enters one of torch's graphs, whose inputs are tensors.

It has two. Every operator claims to write its `token`, so torch keeps the calls and their order.
A backend may hand over a copy of what is written, so a second tensor, its `name`, says which
container is meant. Both are inputs, so a compiled function serves any container of the same types.

In an exported program the name is the container's saved file instead, which is loaded when an
operator first meets it.
"""

import contextlib
import io
import secrets
import threading
import weakref
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch._guards import TracingContext
from torch.utils._python_dispatch import _disable_current_modes

from cuhash._api._container import Container, load
from cuhash._core._errors import Error, FormatError
from cuhash._runtime import HOST

_NAME_BYTES = 16
_containers: "weakref.WeakValueDictionary[str, Container]" = weakref.WeakValueDictionary()
# A CUDA graph knows its container by the address of the name, so no other may ever have that.
_captured_names: dict[int, Any] = {}
_exported: "weakref.WeakKeyDictionary[Any, dict[str, Any]]" = weakref.WeakKeyDictionary()
_loading = threading.Lock()


class Handle:
    """Dynamo guards on the fields that it reads."""

    def __init__(self, container: Container) -> None:
        self.id = secrets.token_hex(_NAME_BYTES)
        key = container._key
        self.types = f"{key.dtype},{container._value},{key.columns if key.axes else ''}"
        self.key_dtype, self.value_dtype = key.dtype.name, container._value.name
        self.modules: weakref.WeakSet[Any] = weakref.WeakSet()
        _containers[self.id] = container
        self.token: Any = None
        self.rename(container)

    def rename(self, container: Container) -> None:
        """A new name makes torch record its CUDA graphs again."""
        # Closing must not fail for want of the memory that it is about to free.
        is_on_gpu = container._loader.device.ordinal != HOST and not container._timeline.closed
        is_on_gpu = is_on_gpu and torch.cuda.is_available()
        device = torch.device(container.device if is_on_gpu else "cpu")
        self.can_be_captured = is_on_gpu and container._timeline.capturable
        self.name = _static(torch.frombuffer(bytearray.fromhex(self.id), dtype=torch.uint8), device)
        self.name.untyped_storage().cuhash_container = weakref.ref(container)
        if self.token is None or self.token.device != device:
            self.token = _static(torch.zeros(1, dtype=torch.uint8, device="cpu"), device)
        for module in self.modules:
            module.token = self.token


def renew(container: Container) -> None:
    with untraced():
        if container._handle is None:
            container._handle = Handle(container)
        else:
            container._handle.rename(container)


@contextlib.contextmanager
def untraced() -> Iterator[None]:
    """For real work on ordinary tensors, whatever the caller is in the middle of."""
    with _disable_current_modes(), torch.inference_mode(False):
        yield


def _static(contents: Any, device: Any) -> Any:
    """A CUDA graph uses it in place."""
    tensor = contents.to(device, non_blocking=True, copy=True)
    torch._dynamo.mark_static_address(tensor, guard=False)
    return tensor


def tensors_of(handle: Handle) -> tuple[Any, Any]:
    """The token and the name, for a call that is being traced."""
    token = handle.token
    if not torch.compiler.is_dynamo_compiling():
        # Other tracers put a stand-in in the place of a module's buffer.
        token = next((one.token for one in handle.modules if one.token is not token), token)
    return token, _exported_name(handle.id) if is_exporting() else handle.name


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def is_exporting() -> bool:
    """Asked directly, torch 2.11's Dynamo says yes under torch.compile too."""
    return bool(torch.compiler.is_exporting())


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _exported_name(container_id: str) -> Any:
    names = _exported.setdefault(TracingContext.get(), {})
    if container_id not in names:
        container = _containers[container_id]
        with untraced():
            names[container_id] = saved(container).to(container._handle.token.device)
    return names[container_id]


def saved(container: Container) -> Any:
    """The bytes of its saved file."""
    file = io.BytesIO()
    with untraced():
        container.save(file)
        return torch.from_numpy(np.frombuffer(file.getbuffer(), np.uint8))


def loaded(tensor: Any, device: str, **options: Any) -> Any:
    if not isinstance(tensor, torch.Tensor) or tensor.dtype != torch.uint8 or tensor.ndim != 1:
        found = f"{tensor.dtype} of shape {tuple(tensor.shape)}" if torch.is_tensor(tensor) else ""
        raise FormatError(
            f"A saved container is a uint8 tensor with one axis, not {found or type(tensor)}. "
            "Leave it out when you cast a checkpoint."
        )
    return load(io.BytesIO(tensor.cpu().contiguous().numpy()), device, **options)


def container_named(name: Any, may_be_captured: bool) -> Container:
    storage = name.untyped_storage()
    if may_be_captured and name.is_cuda and torch.cuda.is_current_stream_capturing():
        _captured_names[storage.data_ptr()] = storage
    if not hasattr(storage, "cuhash_container"):
        with _loading:
            if not hasattr(storage, "cuhash_container"):
                storage.cuhash_container = _finder(name)
    container: Container | None = storage.cuhash_container()
    if container is None:
        raise Error(
            "The container that this graph was traced with is gone. Keep a reference to it, or use "
            "torch.export, whose programs carry the contents."
        )
    return container


def _finder(name: Any) -> Any:
    """For a copy of a name, or a saved file."""
    if name.numel() == _NAME_BYTES:
        container_id = bytes(name.tolist()).hex()
        return lambda: _containers.get(container_id)
    container = loaded(name, str(name.device))
    return lambda: container
