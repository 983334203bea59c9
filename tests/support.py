"""Data and oracles that the tests share."""

import os
import re
import shutil
import signal
import socket
import struct
import subprocess
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import pandas as pd
import pytest
import xxhash

import cuhash
from cuhash._jit._nvrtc import GpuBuild
from cuhash._jit._resolver import _cached_or_built
from cuhash._jit._toolchains import installed_nvrtcs
from cuhash._runtime._driver import visible_gpus
from cuhash.arch import Target
from cuhash.arch._compilers import choose_nvrtc

ROOT = Path(__file__).resolve().parent.parent

GPUS = visible_gpus()
needs_gpu = pytest.mark.skipif(GPUS == 0, reason="no GPU is visible")

INTEGERS = ["int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"]
OTHER_SIGNALS = [signal.SIGTERM, signal.SIGHUP, signal.SIGALRM, signal.SIGUSR1, signal.SIGUSR2]
KEY_DTYPES = [*INTEGERS, "float32", "float64"]
VALUE_DTYPES = [*KEY_DTYPES, "float16", "bfloat16"]
UFUNCS = {
    "add": np.add,
    "min": np.minimum,
    "max": np.maximum,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
}


def numpy_dtype(name):
    return np.dtype(ml_dtypes.bfloat16 if name == "bfloat16" else name)


def bits(array):
    return np.asarray(array).view(f"u{array.dtype.itemsize}")


def random_bits(count, dtype, seed=0):
    """Every bit pattern is as likely, so floats include NaNs and subnormals."""
    dtype = numpy_dtype(dtype)
    return np.frombuffer(np.random.default_rng(seed).bytes(count * dtype.itemsize), dtype).copy()


def distinct(count, dtype="int64", start=0):
    """Scattered integers. Calls whose ranges of start..start+count do not meet share none."""
    indices = np.arange(start, start + count, dtype=np.uint64)
    return (indices * np.uint64(0x9E3779B97F4A7C15)).astype(dtype)


def drawn(count, choices, key="int64", seed=0):
    """Keys with repeats. Those of several columns differ from others in one column only."""
    key, generator = np.dtype(key), np.random.default_rng(seed)
    if not key.shape:
        pool = np.concatenate([[0, 1, -1], distinct(choices, start=2)])[:choices].astype(key)
        return pool[generator.integers(choices, size=count)]
    base = max(2, round(choices ** (1 / key.shape[0])))
    return (generator.integers(base, size=(count, *key.shape)) - 1).astype(key.base)


def factorized(keys):
    """By pandas: each key's id, and the row in which each id first occurs."""
    columns = pd.DataFrame(keys[:, None] if keys.ndim == 1 else keys)
    ids = columns.groupby(list(columns), sort=False, dropna=False).ngroup().to_numpy()
    # pandas numbers the groups with a NaN last.
    ids = pd.factorize(ids)[0]
    return ids, np.unique(ids, return_index=True)[1]


def in_order(*arrays):
    """The arrays' rows side by side, sorted."""
    return sorted(zip(*(to_numpy(array).tolist() for array in arrays), strict=True))


def to_numpy(array):
    if hasattr(array, "copy_to_host"):
        return array.copy_to_host()
    if hasattr(array, "cpu"):
        return array.cpu().numpy()
    return array.get() if hasattr(array, "get") else np.asarray(array)


def contents(hash_map):
    keys, values = hash_map.items(like=np)
    as_dict = dict(zip(keys.tolist(), values.tolist(), strict=True))
    assert len(as_dict) == len(keys) == len(hash_map), "a key is stored twice, or miscounted"
    return as_dict


def assert_holds(hash_map, keys, values):
    """The map holds exactly these distinct keys, as lookups and as items() see it."""
    values = np.broadcast_to(np.asarray(values, hash_map.value_dtype), np.shape(keys))
    assert len(hash_map) == len(keys)
    looked_up, found = hash_map.find(keys)
    assert found.all()
    np.testing.assert_array_equal(bits(looked_up), bits(values))
    listed_keys, listed_values = hash_map.items(like=np)
    listed, expected = np.argsort(listed_keys), np.argsort(keys)
    np.testing.assert_array_equal(listed_keys[listed], keys[expected])
    np.testing.assert_array_equal(bits(listed_values[listed]), bits(values[expected]))


def scrambled(words):
    """The table's own hash."""
    for _ in range(2):
        words = (words ^ words >> np.uint64(32)) * np.uint64(0xD6E8FEB86659FD93)
    return words ^ words >> np.uint64(32)


def keys_of_the_first_segment(m, count):
    """Uses the table's own hash to find keys that all start in its first 32 KB."""
    slots = m._table.slots
    candidates = np.arange(2, 2 + 40 * count, dtype=np.uint64)
    hashed = scrambled(candidates ^ np.int64(slots.settings.seed).view(np.uint64))
    home = hashed / 2.0**64 * slots.layout.buckets
    return candidates[home < 1024][:count].astype(m.key_dtype)


def key_bytes(key, dtype):
    if dtype.kind == "f":
        key = float("nan") if key != key else key + 0.0
        return struct.pack("<f" if dtype.itemsize == 4 else "<d", key)
    return key.to_bytes(max(dtype.itemsize, 4), "little", signed=dtype.kind == "i")


def reference_hashes(keys):
    return [xxhash.xxh64_intdigest(key_bytes(key, keys.dtype), 42) for key in keys.tolist()]


def reference_registers(hashes, precision):
    registers = [0] * 2**precision
    for hashed in hashes:
        index, rest = divmod(hashed, 2 ** (64 - precision))
        registers[index] = max(registers[index], 64 - precision - rest.bit_length() + 1)
    return np.array(registers, np.uint8)


def capability_in_elf(cubin):
    assert cubin[:4] == b"\x7fELF"
    (flags,) = struct.unpack_from("<I", cubin, 48)
    # From version 8 of CUDA's ELF ABI, the capability is in the second byte.
    return flags >> 8 * (cubin[8] >= 8) & 0xFF


def nvrtc_for(target):
    installed = installed_nvrtcs()
    return installed.get(choose_nvrtc(Target.parse(target), installed, 13))


def needs_nvrtc_for(target):
    return pytest.mark.skipif(not nvrtc_for(target), reason=f"no installed NVRTC builds {target}")


def every_program(name):
    folders = os.environ.get("PATH", "").split(os.pathsep)
    found = {Path(path).resolve(): path for f in folders if (path := shutil.which(name, path=f))}
    return list(found.values())


def cuda_major_of(program):
    printed = subprocess.check_output([program, "--version"], text=True)
    return int(re.search(r"release (\d+)", printed)[1])


def build_for(spec, atomics, target):
    nvrtc = nvrtc_for(target)
    if nvrtc is None:
        pytest.skip(f"no installed NVRTC builds {target}")
    # Through the cache, which the tests that build bundles share.
    build = GpuBuild(spec, atomics, Target.parse(target), nvrtc)
    return _cached_or_built(build, build.target, cuhash.Error("not built")).image


def targets_and_strategies(arch):
    planned = cuhash.plan(ROOT / "arch_matrix.toml", arch=arch).targets
    return [(str(one.target), atomics) for one in planned for atomics in one.atomics]


def skip_if_the_target_lacks(atomics):
    forced = os.environ.get("CUHASH_TARGET")
    if forced and atomics not in cuhash.plan(arch=forced).targets[0].atomics:
        pytest.skip(f"{forced} has no {atomics}")


def run_python(*arguments, cwd=None, **environment):
    path = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    variables = {name: str(value) for name, value in environment.items()}
    return subprocess.run(
        [sys.executable, *map(str, arguments)],
        env=os.environ | {"PYTHONPATH": path} | variables,
        cwd=cwd,
        capture_output=True,
        text=True,
        timeout=600,
    )


def python_output(code, **environment):
    finished = run_python("-c", code, **environment)
    assert finished.returncode == 0, finished.stderr
    return finished.stdout.strip()


def on_loopback():
    """Variables that keep ranks on this machine, and give torchrun a free port."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address, port = probe.getsockname()
    return {"GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo"} | {
        "PET_MASTER_ADDR": address,
        "PET_MASTER_PORT": port,
    }
