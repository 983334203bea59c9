"""Fixtures that run a test on each device and with each strategy."""

import functools
import os
import signal
from pathlib import Path

import hypothesis
import pytest
from launches import forget_plans, note_launches
from support import OTHER_SIGNALS, needs_gpu, skip_if_the_target_lacks

import cuhash
from cuhash._api import _tracing
from cuhash._jit._toolchains import Nvrtc
from cuhash._ops import _row_table
from cuhash._runtime import get_device

hypothesis.settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=40,
    # The fixtures here only name a device and a strategy.
    suppress_health_check=list(hypothesis.HealthCheck),
)
hypothesis.settings.load_profile("seeded")


def pytest_configure(config):
    if hasattr(config, "cache"):
        os.environ.setdefault("CUHASH_CACHE_DIR", str(config.cache.mkdir("cuhash")))
    # Left alone, JAX takes most of the card for itself.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    # CUHASH_TARGET stays: it runs the suite on an older target's code.
    for name in (
        "CUHASH_DEVICE",
        "CUHASH_ATOMICS",
        "CUHASH_MATRIX",
        "CUHASH_BUNDLE",
        "CUHASH_JIT",
        "CUHASH_PATH",
    ):
        os.environ.pop(name, None)


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=needs_gpu)])
def device(request, monkeypatch):
    if request.param == "cpu":
        # More threads than a small machine has cores, so that they are preempted in mid-write.
        monkeypatch.setattr(get_device("cpu"), "processors", 4)
    return request.param


@pytest.fixture(params=["cas", "atomic_ref"])
def atomics(request):
    skip_if_the_target_lacks(request.param)
    return request.param


@pytest.fixture
def force_path(monkeypatch):
    """Forces a path at every size. The direct one combines keys from a small size on."""
    monkeypatch.setattr("cuhash._ops.table._paths.COMBINED_ROWS", 10_000)
    return functools.partial(monkeypatch.setenv, "CUHASH_PATH")


@pytest.fixture(params=["direct", "partitioned"])
def path(request, force_path):
    force_path(request.param)


@pytest.fixture
def make_map(device, atomics, path):
    return functools.partial(cuhash.HashMap, device=device, atomics=atomics)


@pytest.fixture
def launched(monkeypatch):
    """The name and the shared memory of the kernel of each launch, in order."""
    return note_launches(monkeypatch.setattr)


@pytest.fixture
def small_cache(device, monkeypatch):
    """A table of row numbers first tries 4,096 slots, and starts again if they do not hold the
    keys."""
    monkeypatch.setattr(_row_table, "_CACHE_SHARE", 4 * 4096 / get_device(device).cache_bytes)
    forget_plans()
    yield
    forget_plans()


@pytest.fixture
def where(device, atomics, path, small_cache, monkeypatch):
    """The options of any container or function. Small batches take the steps of large ones."""
    monkeypatch.setattr("cuhash._api._partitions.LONG_BATCH", 2000)

    monkeypatch.setattr("cuhash._api._batches.PIECE_ROWS", 90_001)
    return {"device": device, "atomics": atomics}


@pytest.fixture
def make_sketch(device, atomics):
    return functools.partial(cuhash.HyperLogLog, device=device, atomics=atomics)


@pytest.fixture
def scatter(device, atomics):
    """Gives the function of cuhash.atomics with that name."""
    return lambda op: functools.partial(getattr(cuhash.atomics, op), device=device, atomics=atomics)


@pytest.fixture(params=["int32", "int64"])
def word(request):
    """A dtype for each slot size: 8 bytes, and 16."""
    return request.param


@pytest.fixture
def pretend_nvrtcs(monkeypatch):
    def pretend(*releases):
        compilers = [Nvrtc(release, Path("nowhere")) for release in releases]
        for user in ("_api._planning", "_jit._resolver", "_jit._builder"):
            monkeypatch.setattr(
                f"cuhash.{user}.installed_nvrtcs", lambda: {c.version: c for c in compilers}
            )

    return pretend


@pytest.fixture
def signals_raise():
    """A process that was started in the background ignores Ctrl-C."""
    numbers = (signal.SIGINT, *OTHER_SIGNALS, signal.SIGURG)
    earlier = [signal.signal(number, signal.default_int_handler) for number in numbers]
    yield
    for number, handler in zip(numbers, earlier, strict=True):
        signal.signal(number, handler)


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture
def traced(monkeypatch):
    """torch, with cuhash.torch imported for this test alone."""
    torch = pytest.importorskip("torch")
    for hook in ("is_on", "renew"):
        monkeypatch.setattr(_tracing, hook, getattr(_tracing, hook))
    cuhash.torch._take_over_tracing()
    torch.compiler.reset()
    yield torch
    torch.compiler.reset()


@pytest.fixture
def jax(device):
    """With new arrays on the device."""
    jax = pytest.importorskip("jax")
    try:
        (first, *_) = jax.devices(device)
    except RuntimeError:
        pytest.skip("this JAX has no CUDA")
    with jax.default_device(first):
        yield jax


@pytest.fixture
def gpu_torch(torch):
    if not torch.cuda.is_available():
        pytest.skip("this torch has no CUDA")
    return torch


@pytest.fixture
def cupy():
    return pytest.importorskip("cupy")


@pytest.fixture(params=["whole hash", "three bits"])
def any_hash(request, monkeypatch):
    """With so few, nearly all keys of columns collide, and equality is what decides."""
    if request.param == "three bits":
        monkeypatch.setattr("cuhash._ops.columns._table.HASH_MASK", 3 << 61 | 1)
