"""Holds each argument against its parameter, as kernels/user/user_kernel.cuh describes it."""

from enum import IntEnum
from typing import Any, NamedTuple

from cuhash._api import _refs
from cuhash._api._container import Container
from cuhash._core._dtypes import ARRAY_DTYPES, DType
from cuhash._interop import View, as_array, as_values, as_writable, is_array

# Later rows win, so a byte is uint8 and not bool.
_DTYPE_OF_CODE = {dtype.code: dtype for dtype in ARRAY_DTYPES}


class Role(IntEnum):
    """Numbered as in kernels/user/user_kernel.cuh."""

    UNSUPPORTED = 0
    NUMBER = 1
    READ_ARRAY = 2
    WRITTEN_ARRAY = 3
    REF = 4


class Parameter(NamedTuple):
    """`code` is a ref's signature, or a dtype's code, or 0 for a pointer to anything else."""

    name: str
    role: Role
    code: int

    @property
    def dtype(self) -> DType | None:
        return _DTYPE_OF_CODE.get(self.code)

    def checked(self, argument: Any) -> View | Container | int:
        """An array's view, a ref's container, or the bits to pass."""
        if self.role is Role.REF:
            return self._ref(argument)
        if self.role is not Role.NUMBER:
            return 0 if argument is None else self._array(argument)
        bits = None
        if self.dtype and not (is_array(argument) or _refs.container_of(argument) is not None):
            bits = as_values(argument, self.dtype, None, self.name)
        if not isinstance(bits, int):
            raise TypeError(f"{self.name} takes a number, not a {type(argument).__name__}")
        return bits

    def _ref(self, argument: Any) -> Container:
        container = _refs.container_of(argument)
        if not isinstance(container, Container) or container._descriptor is None:
            raise TypeError(
                f"{self.name} takes a {_refs.spelled(self.code)}, not a {type(argument).__name__}: "
                "pass the ref() of a container that still exists"
            )
        signature = container._descriptor.signature
        if signature != self.code:
            raise TypeError(f"{self.name} {_refs.mismatch(self.code, signature)}")
        return container

    def _array(self, argument: Any) -> View:
        if self.role is Role.WRITTEN_ARRAY:
            view = as_writable(argument, f"{self.name}, which is not const,")
        elif is_array(argument) or isinstance(argument, list | tuple):
            view = as_array(argument, self.dtype, self.name)
        else:
            raise TypeError(f"{self.name} takes an array, not a {type(argument).__name__}")
        wanted, given = self.dtype or view.dtype, view.dtype
        # Signs may differ, since that of a char depends on the compiler.
        are_like_integers = wanted.width == given.width and not (wanted.is_float or given.is_float)
        if wanted is not given and not are_like_integers:
            raise TypeError(f"{self.name} points to {wanted}, and the array is {given}: cast it")
        return view
