"""One NVRTC compilation, in the calling process or, run as a script, in a process of its own.

A process can use only one NVRTC: the first that it loads. This file imports nothing from cuhash,
so that the script can load the one it is told to before anything else does.
"""

import ctypes
import io
import json
import sys
from pathlib import Path
from typing import Any


class Rejected(Exception):
    """The compiler refused the source. The message is its log."""


def run(request: dict[str, Any]) -> bytes:
    from cuda.bindings import nvrtc
    from cuda.core import Program, ProgramOptions

    program = Program(request["text"], "c++", ProgramOptions(**request["options"]))
    try:
        # Always through to a cubin: some mistakes pass the compiler and fail in the assembler.
        cubin: bytes = program.compile("cubin", logs=io.StringIO()).code
    except Exception as error:  # cuda.core's NVRTCError is private
        raise Rejected(str(error)) from None
    if not request["ptx"]:
        return cubin
    # Program.compile("ptx") needs a driver.
    ptx = bytes(nvrtc.nvrtcGetPTXSize(program.handle)[1])
    nvrtc.nvrtcGetPTX(program.handle, ptx)
    return ptx.rstrip(b"\0")


def _main() -> None:
    request = json.load(sys.stdin)
    library = Path(request["library"])
    # NVRTC 13.0 does not look for this beside itself.
    for needed in (*library.parent.glob("libnvrtc-builtins.so.*"), library):
        ctypes.CDLL(str(needed), ctypes.RTLD_GLOBAL)
    try:
        sys.stdout.buffer.write(run(request))
    except Rejected as rejection:
        sys.exit(str(rejection))


if __name__ == "__main__":
    _main()
