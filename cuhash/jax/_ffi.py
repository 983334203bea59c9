"""XLA's foreign function interface, through ctypes. The layouts are those of xla/ffi/api/c_api.h in
jaxlib, as far as they are read."""

import ctypes
import operator
import threading
from collections.abc import Callable, Generator
from ctypes import POINTER, c_char_p, c_int, c_int32, c_int64, c_size_t, c_void_p
from typing import Any

# A handler that claims a newer version than the runtime's is registered, and then not found.
_API_VERSION = (0, 1)
_METADATA_EXTENSION = 1
_INVALID_ARGUMENT, _RESOURCE_EXHAUSTED, _INTERNAL = 3, 8, 13
# The most that XLA promises, and the most that a kernel's loads need.
_ALIGNMENT = 16


def _struct(name: str, **fields: Any) -> Any:
    """Each opens with its size and a list of extensions."""
    layout = [("struct_size", c_size_t), ("extension", c_void_p), *fields.items()]
    return type(name, (ctypes.Structure,), {"_fields_": layout})


class _Extension(ctypes.Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        ("kind", c_int),
        ("next", c_void_p),
        ("metadata", c_void_p),
    )


class _Text(ctypes.Structure):
    _fields_ = (("start", c_void_p), ("length", c_size_t))


_Version = _struct("Version", major=c_int, minor=c_int)


class _Metadata(ctypes.Structure):
    _fields_ = (("struct_size", c_size_t), ("version", _Version), ("traits", ctypes.c_uint32))


_Buffer = _struct("Buffer", dtype=c_int, data=c_void_p, rank=c_int64, shape=POINTER(c_int64))
_Buffers = _struct("Buffers", count=c_int64, kinds=c_void_p, buffers=POINTER(POINTER(_Buffer)))
_Attributes = _struct(
    "Attributes", count=c_int64, kinds=c_void_p, names=c_void_p, texts=POINTER(POINTER(_Text))
)
_Frame = _struct(
    "Frame",
    api=c_void_p,
    context=c_void_p,
    stage=c_int,
    arguments=_Buffers,
    results=_Buffers,
    attributes=_Attributes,
)
_Api = _struct("Api", version=_Version, internal=c_void_p, functions=c_void_p * 18)
# Their places among the API's functions.
_CREATE_ERROR, _DESTROY_ERROR, _GET_STREAM, _ALLOCATE, _FREE, _GET_ORDINAL = 0, 2, 4, 9, 10, 17
_CreateError = _struct("CreateError", message=c_char_p, code=c_int)
_DestroyError = _struct("DestroyError", error=c_void_p)
_GetStream = _struct("GetStream", context=c_void_p, stream=c_void_p)
_Allocate = _struct(
    "Allocate", context=c_void_p, nbytes=c_size_t, alignment=c_size_t, data=c_void_p
)
_Free = _struct("Free", context=c_void_p, nbytes=c_size_t, data=c_void_p)
_GetOrdinal = _struct("GetOrdinal", context=c_void_p, ordinal=c_int32)

# Takes the address of its arguments, and gives that of an error or none.
Function = ctypes.CFUNCTYPE(c_void_p, c_void_p)


class _Apis(dict[int, list[Any]]):
    """Each of XLA's plugins has its own."""

    def __missing__(self, address: int) -> list[Any]:
        self[address] = [Function(one) for one in _Api.from_address(address).functions]
        return self[address]


_apis = _Apis()


def _call(api: int, function: int, arguments: Any) -> int | None:
    error: int | None = _apis[api][function](ctypes.addressof(arguments))
    return error


class CallFrame:
    """Valid until the handler returns. Only a GPU's has a stream, an ordinal and memory."""

    def __init__(self, address: int) -> None:
        self._frame = _Frame.from_address(address)
        self.api: int = self._frame.api

    def text(self) -> bytes:
        """Its one attribute."""
        text = self._frame.attributes.texts[0][0]
        return ctypes.string_at(text.start, text.length)

    def arguments(self) -> list[tuple[int, tuple[int, ...]]]:
        """The address and shape of each."""
        return _listed(self._frame.arguments)

    def results(self) -> list[tuple[int, tuple[int, ...]]]:
        return _listed(self._frame.results)

    def stream(self) -> int:
        return self._ask(_GET_STREAM, _GetStream).stream or 0

    def ordinal(self) -> int:
        return int(self._ask(_GET_ORDINAL, _GetOrdinal).ordinal)

    def allocate(self, nbytes: int) -> int | None:
        """In the order of the stream."""
        return self._ask(_ALLOCATE, _Allocate, nbytes, _ALIGNMENT).data  # type: ignore[no-any-return]

    def free(self, nbytes: int, address: int) -> None:
        self._ask(_FREE, _Free, nbytes, address)

    def _ask(self, function: int, struct: Any, *fields: int) -> Any:
        """An answer that XLA lacks is left zero."""
        arguments = struct(ctypes.sizeof(struct), None, self._frame.context, *fields)
        if error := _call(self.api, function, arguments):
            _call(
                self.api, _DESTROY_ERROR, _DestroyError(ctypes.sizeof(_DestroyError), None, error)
            )
        return arguments

    def answers_for_metadata(self) -> bool:
        """XLA's first call of a handler only asks for its version."""
        address = self._frame.extension
        extension = _Extension.from_address(address) if address else None
        if extension is None or extension.kind != _METADATA_EXTENSION:
            return False
        metadata = _Metadata.from_address(extension.metadata)
        metadata.version.struct_size = ctypes.sizeof(_Version)
        metadata.version.major, metadata.version.minor = _API_VERSION
        metadata.traits = 0
        return True


def _listed(buffers: Any) -> list[tuple[int, tuple[int, ...]]]:
    each = (pointer[0] for pointer in buffers.buffers[: buffers.count])
    return [(one.data or 0, tuple(one.shape[: one.rank])) for one in each]


def _error_for(error: BaseException, api: int) -> int | None:
    code = _INVALID_ARGUMENT if isinstance(error, TypeError | ValueError) else _INTERNAL
    code = _RESOURCE_EXHAUSTED if isinstance(error, MemoryError) else code
    message = f"cuhash: {type(error).__name__}: {error}".encode(errors="replace")
    return _call(api, _CREATE_ERROR, _CreateError(ctypes.sizeof(_CreateError), None, message, code))


class _Handler(threading.local):
    """No exception can pass through XLA, and Ctrl-C would raise one as a function is entered,
    before any `try`. The results would then stay unwritten without a word. So each thread's calls
    resume a generator that is inside a `try` already, and no Python code runs on the way there."""

    __call__: Any = property(operator.attrgetter("resume"))

    def __init__(self, work: Callable[[CallFrame], None]) -> None:
        calls = _handle_each(work)
        next(calls)
        self.resume = calls.send


def _handle_each(work: Callable[[CallFrame], None]) -> Generator[int | None, int, None]:
    outcome, api = None, 0
    while True:
        try:
            while True:
                frame = CallFrame((yield outcome))
                outcome, api = None, frame.api or api
                if not frame.answers_for_metadata():
                    work(frame)
        except GeneratorExit:
            return
        except BaseException as error:
            outcome = _error_for(error, api)


def as_handler(work: Callable[[CallFrame], None]) -> Any:
    """It must be kept alive. XLA calls it from any thread."""
    return Function(_Handler(work))
