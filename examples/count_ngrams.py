"""Counts the 8-byte n-grams of files, exactly and by a sketch, and checks both against NumPy."""

import argparse
import sys
import sysconfig
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

import cuhash

N = 8
DEFAULT_BYTES = 30_000_000
COMMONEST = 10


def standard_library() -> Iterator[Path]:
    budget = DEFAULT_BYTES
    for file in sorted(Path(sysconfig.get_path("stdlib")).rglob("*.py")):
        if budget > 0 and "site-packages" not in file.parts and file.is_file():
            budget -= file.stat().st_size
            yield file


def files_under(paths: Iterable[Path]) -> Iterator[Path]:
    for path in paths:
        yield from sorted(filter(Path.is_file, path.rglob("*"))) if path.is_dir() else [path]


def ngrams(text: bytes) -> np.ndarray:
    """Each run of 8 bytes as one uint64: a view whose elements start a byte apart."""
    return np.ndarray(max(len(text) - N + 1, 0), "<u8", text, strides=(1,))


def count(keys: np.ndarray) -> tuple[cuhash.HashMap, cuhash.HyperLogLog, float]:
    counts = cuhash.HashMap("uint64", "int64")
    sketch = cuhash.HyperLogLog("uint64")
    start = time.perf_counter()
    counts.accumulate(keys)
    counts.check()
    seconds = time.perf_counter() - start
    sketch.add(keys)
    return counts, sketch, seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "paths", nargs="*", type=Path, help="files or folders (default: Python's own sources)"
    )
    paths = parser.parse_args().paths
    try:
        texts = [
            file.read_bytes() for file in (files_under(paths) if paths else standard_library())
        ]
    except OSError as error:
        parser.error(f"cannot read {error.filename}: {error.strerror}")
    if max(map(len, texts), default=0) < N:
        parser.error(f"no file has {N} bytes or more")
    keys = np.concatenate([ngrams(text) for text in texts])

    count(keys)  # so that loading the kernels is not timed
    counts, sketch, seconds = count(keys)
    found, times = counts.items(like=np)
    estimate = sketch.count()
    error = estimate / len(found) - 1

    print(f"Input:               {len(texts):,} files, {len(keys):,} n-grams")
    print(f"Device:              {counts.device}, image {counts.image}, {counts.atomics} atomics")
    print(f"Rate:                {len(keys) / seconds / 1e6:,.0f} M n-grams/s, from host memory")
    print(f"Distinct, exact:     {len(found):,}")
    print(f"Distinct, estimated: {estimate:,} ({error:+.2%})")
    print("Commonest:")
    for row in np.lexsort((found, -times))[:COMMONEST]:
        print(f"{times[row]:>14,}  {found[row].tobytes()!r}")

    start = time.perf_counter()
    expected, expected_times = np.unique(keys, return_counts=True)
    numpy_rate = len(keys) / (time.perf_counter() - start) / 1e6
    order = np.argsort(found)
    if not (
        np.array_equal(found[order], expected) and np.array_equal(times[order], expected_times)
    ):
        sys.exit("The counts differ from NumPy's.")
    if abs(estimate - len(expected)) > 5 * sketch.relative_error * len(expected) + 2:
        sys.exit("The estimate is more than five standard deviations from NumPy's count.")
    print(f"NumPy agrees on every count, at {numpy_rate:,.0f} M n-grams/s.")


if __name__ == "__main__":
    main()
