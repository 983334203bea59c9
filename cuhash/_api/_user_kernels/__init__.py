"""Users' own kernels, compiled with cuhash's headers for either device."""

from cuhash._api._user_kernels._kernel import Kernel, compile_kernel

__all__ = ["Kernel", "compile_kernel"]
