"""What there is to compile. Python passes -D values from the dtype table and writes no source."""

import functools
import hashlib
from dataclasses import dataclass
from pathlib import Path

from cuhash._dtypes import DType
from cuhash._resources import SOURCES


@dataclass(frozen=True)
class ModuleSpec:
    """One translation unit. Dtypes that compile to the same code give equal specs."""

    name: str
    source: Path
    defines: tuple[str, ...] = ()
    uses_atomics: bool = True

    def defines_for(self, atomics: str) -> tuple[str, ...]:
        if not self.uses_atomics:
            return self.defines
        return (*self.defines, f"CUHASH_ATOMIC_REF={int(atomics == 'atomic_ref')}")


CONVERT = ModuleSpec("convert", SOURCES / "kernels" / "convert.cu", uses_atomics=False)


def map_module(key: DType, value: DType) -> ModuleSpec:
    key_type = _without_sign(key)
    return ModuleSpec(
        f"map.{key_type}.{value.c_type}",
        SOURCES / "kernels" / "map.cu",
        (f"CUHASH_KEY={key_type}", f"CUHASH_VALUE={value.c_type}"),
    )


def sketch_module(key: DType) -> ModuleSpec:
    # A narrow key is widened before it is hashed, so its sign matters.
    key_type = key.c_type if key.width < 4 else _without_sign(key)
    return ModuleSpec(
        f"hyperloglog.{key_type}",
        SOURCES / "kernels" / "hyperloglog.cu",
        (f"CUHASH_KEY={key_type}",),
    )


def _without_sign(dtype: DType) -> str:
    return dtype.c_type if dtype.is_float else f"u{8 * dtype.width}"


@functools.cache
def sources_digest() -> str:
    """Identifies cuhash's kernels and headers, wherever they are installed."""
    digest = hashlib.sha256()
    for file in sorted([*SOURCES.rglob("*.cu"), *SOURCES.rglob("*.cuh")]):
        digest.update(repr((file.relative_to(SOURCES).as_posix(), file.read_bytes())).encode())
    return digest.hexdigest()
