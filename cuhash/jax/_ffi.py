"""XLA's foreign function interface, through ctypes. The layouts are those of xla/ffi/api/c_api.h in
jaxlib, as far as they are read.

Every struct there opens with its size and a list of extensions, and the fields that a call reads
each take a word. They are read as lists of words, which is quicker than ctypes' Structures.
"""

import ctypes
import operator
import threading
from collections.abc import Callable, Generator
from ctypes import c_int, c_int64, c_size_t, c_void_p
from typing import Any

# A handler that claims a newer version than the runtime's is registered, and then not found.
_API_VERSION = (0, 1)
_METADATA_EXTENSION = 1
_INVALID_ARGUMENT, _RESOURCE_EXHAUSTED, _INTERNAL = 3, 8, 13
# The most that XLA promises, and the most that a kernel's loads need.
_ALIGNMENT = 16

# _words[address >> 3] is the word after that address. A null pointer cannot be indexed.
_words: Any = ctypes.cast(8, ctypes.POINTER(c_int64))
# Places in a frame, counted from the word after its size. A list of buffers starts with its length,
# and has the array of them two words later.
_EXTENSION, _API, _CONTEXT, _ARGUMENTS, _RESULTS, _ATTRIBUTES, _FRAME_WORDS = 0, 1, 2, 6, 11, 19, 20
# Places in the API, counted likewise.
_CREATE_ERROR, _DESTROY_ERROR, _GET_STREAM, _ALLOCATE, _FREE, _GET_ORDINAL = 5, 7, 9, 14, 15, 22
# Enough for the arguments of each of those.
_Arguments = c_int64 * 6


class _Extension(ctypes.Structure):
    _fields_ = (("size", c_size_t), ("kind", c_int), ("next", c_void_p), ("metadata", c_void_p))


class _Metadata(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        ("version_size", c_size_t),
        ("version_extension", c_void_p),
        ("version", c_int * 2),
        ("traits", ctypes.c_uint32),
    )


# Takes the address of its arguments, and gives that of an error or none.
Function = ctypes.CFUNCTYPE(c_void_p, c_void_p)


class _Functions(dict[int, Any]):
    def __missing__(self, address: int) -> Any:
        self[address] = Function(address)
        return self[address]


_functions = _Functions()


def _call(api: int, function: int, *fields: int) -> tuple[int | None, int]:
    """Its error, and its last field, where an answer is put. Each of XLA's plugins has an API."""
    arguments = _Arguments(16 + 8 * len(fields), 0, *fields)
    return _functions[_words[(api >> 3) + function]](arguments), arguments[len(fields) + 1]


class CallFrame:
    """Valid until the handler returns. Only a GPU's has a stream, an ordinal and memory."""

    def __init__(self, address: int) -> None:
        self._fields: list[int] = _words[address >> 3 : (address >> 3) + _FRAME_WORDS]
        self.api = self._fields[_API]

    def text(self) -> bytes:
        """Its one attribute."""
        text = _words[(self._fields[_ATTRIBUTES] >> 3) - 1] >> 3
        return ctypes.string_at(_words[text - 1], _words[text])

    def arguments(self) -> list[tuple[int, tuple[int, ...]]]:
        """The address and shape of each."""
        return self._buffers(_ARGUMENTS)

    def results(self) -> list[tuple[int, tuple[int, ...]]]:
        return self._buffers(_RESULTS)

    def _buffers(self, place: int) -> list[tuple[int, tuple[int, ...]]]:
        first, found = (self._fields[place + 2] >> 3) - 1, []
        for buffer in _words[first : first + self._fields[place]]:
            address, rank, shape = _words[(buffer >> 3) + 2 : (buffer >> 3) + 5]
            found.append((address, tuple(_words[(shape >> 3) - 1 : (shape >> 3) - 1 + rank])))
        return found

    def stream(self) -> int:
        return self._ask(_GET_STREAM, 0)

    def ordinal(self) -> int:
        return self._ask(_GET_ORDINAL, 0)

    def allocate(self, nbytes: int) -> int:
        """In the order of the stream."""
        return self._ask(_ALLOCATE, nbytes, _ALIGNMENT, 0)

    def free(self, nbytes: int, address: int) -> None:
        self._ask(_FREE, nbytes, address)

    def _ask(self, function: int, *fields: int) -> int:
        """An answer that XLA lacks is left zero."""
        error, answer = _call(self.api, function, self._fields[_CONTEXT], *fields)
        if error:
            _call(self.api, _DESTROY_ERROR, error)
        return answer

    def answers_for_metadata(self) -> bool:
        """XLA's first call of a handler only asks for its version."""
        address = self._fields[_EXTENSION]
        if (
            not address
            or (extension := _Extension.from_address(address)).kind != _METADATA_EXTENSION
        ):
            return False
        metadata = _Metadata.from_address(extension.metadata)
        metadata.version_size = _Metadata.traits.offset - _Metadata.version_size.offset
        metadata.version, metadata.traits = _API_VERSION, 0
        return True


def _error_for(error: BaseException, api: int) -> int | None:
    code = _INVALID_ARGUMENT if isinstance(error, TypeError | ValueError) else _INTERNAL
    code = _RESOURCE_EXHAUSTED if isinstance(error, MemoryError) else code
    text = f"cuhash: {type(error).__name__}: {error}"
    message = ctypes.create_string_buffer(text.encode(errors="replace"))
    return _call(api, _CREATE_ERROR, ctypes.addressof(message), code)[0]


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
