"""Runs sanitizer_workload.py under every sanitizer of a device.

Usage: sanitize.py cuda | cpu

On a GPU it needs compute-sanitizer, from the CUDA toolkit, and on the CPU it needs g++.
"""

import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

WORKLOAD = Path(__file__).with_name("sanitizer_workload.py")
SUPPRESSIONS = WORKLOAD.with_name("tsan_suppressions.txt")
# It runs with one strategy. The other reaches the same addresses, in another order.
SLOWEST_TO_BUILD = "AddressSanitizer and UBSan"


def on_the_gpu(tool):
    return ["compute-sanitizer", "--tool", tool, "--error-exitcode", "1"], {}


def on_the_cpu(checks, runtime):
    """Python is not built with the sanitizer, so its runtime has to be loaded first."""
    library = subprocess.check_output(["g++", f"-print-file-name={runtime}"], text=True).strip()
    # The last level counts, and this one builds in little over half the time.
    compiler = f'g++ -g1 -fsanitize={checks} -fno-sanitize-recover=all "$@" -O1'
    # These runtimes need fixed addresses, which newer kernels would randomise.
    return ["setarch", "--addr-no-randomize", "env", f"LD_PRELOAD={library}"], {
        "CXX": f"env -u LD_PRELOAD sh -c '{compiler}' sh",
        "PYTHONMALLOC": "malloc",
        # Python itself frees little at exit.
        "ASAN_OPTIONS": "detect_leaks=0",
        "TSAN_OPTIONS": f"halt_on_error=1 suppressions='{SUPPRESSIONS}'",
        # Or its threads, which are not ours, would be watched too.
        "OPENBLAS_NUM_THREADS": "1",
    }


def sanitizers_of(device):
    if device == "cuda":
        return {t: on_the_gpu(t) for t in ("racecheck", "memcheck", "initcheck", "synccheck")}
    return {
        SLOWEST_TO_BUILD: on_the_cpu("address,undefined", "libasan.so"),
        "ThreadSanitizer": on_the_cpu("thread", "libtsan.so"),
    }


def is_clean(name, launcher, variables, device, atomics):
    start = time.monotonic()
    finished = subprocess.run(
        [*launcher, sys.executable, WORKLOAD, device, atomics],
        env=os.environ | variables,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    verdict = "FAILED" if finished.returncode else "clean"
    seconds = time.monotonic() - start
    print(f"{name}, {atomics}: {verdict}, in {seconds:.0f} s\n{finished.stdout}", flush=True)
    return finished.returncode == 0


def main(device):
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        runs = [
            pool.submit(is_clean, name, *how, device, atomics)
            for name, how in sanitizers_of(device).items()
            for atomics in ("cas", "atomic_ref")
            if name != SLOWEST_TO_BUILD or atomics == "cas"
        ]
    sys.exit(not all(run.result() for run in runs))


if __name__ == "__main__":
    main(*sys.argv[1:])
