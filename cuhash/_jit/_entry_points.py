"""The kernels that an image exports, read without loading it."""

import re

# Only a kernel has a bank for its parameters, in a section named for it.
_IN_CUBIN = re.compile(rb"\0\.nv\.constant0\.([\w$]+)(?=\0)")
_IN_PTX = re.compile(rb"\.entry\s+([\w$]+)")


def kernels_of(image: bytes) -> list[bytes]:
    return (_IN_CUBIN if image.startswith(b"\x7fELF") else _IN_PTX).findall(image)


def has_c_kernel(image: bytes) -> bool:
    """Whether any is `extern "C"`. The name of every other is mangled."""
    return any(not name.startswith(b"_Z") for name in kernels_of(image))
