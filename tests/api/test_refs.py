"""Containers inside users' kernels."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from support import ROOT, assert_holds, distinct, drawn, needs_gpu

import cuhash

SOURCE = ROOT / "tests" / "kernels" / "refs.cu"
INSERT, ASSIGN, ADD, MIN, ERASE, FIND, ASK_FOR_ONE_CAS = range(7)
INSERTED, PRESENT, FULL, INVALID = range(4)
C_TYPES = {"int32": "int", "int64": "long long"}


@pytest.fixture
def options(device, atomics):
    return {"device": device, "atomics": atomics}


@pytest.fixture
def compiled(options, word):
    defines = {"KEY": C_TYPES[word], "VALUE": C_TYPES[word]}
    return lambda name: cuhash.compile_kernel(SOURCE, name, defines=defines, **options)


@pytest.fixture
def apply(compiled, word):
    kernel = compiled("apply")

    def run(ref, steps, keys, values=0):
        count = len(keys)
        steps, values = np.full(count, steps, "int8"), np.full(count, values, word)
        answers = np.zeros(count, "int32")
        kernel.launch(-(-count // 128), 128, ref, steps, keys, values, answers, count)
        return answers, values

    return run


@pytest.fixture
def fixed(options, word):
    return lambda capacity: cuhash.HashMap(word, word, capacity=capacity, grow=False, **options)


@pytest.mark.parametrize("choices", [3, 20_000])
@pytest.mark.parametrize(("step", "reduction"), [(ADD, "sum"), (MIN, "min")])
def test_reductions_fill_the_capacity_exactly(apply, fixed, word, step, reduction, choices):
    keys, values = drawn(100_000, choices, word), np.arange(100_000) % 977 + 1
    expected = pd.Series(values).groupby(keys).agg(reduction)
    m = fixed(len(expected))
    statuses, _ = apply(m.ref(), step, keys, values)
    assert np.bincount(statuses).tolist() == [len(expected), len(keys) - len(expected)]
    assert_holds(m, expected.index.to_numpy(), expected.to_numpy())


def test_a_kernel_and_the_host_see_each_others_work(apply, fixed, word):
    keys, rows = distinct(9000, word), np.arange(9000)
    m = fixed(9000)
    m.insert(keys[:3000], -1)
    ref = m.ref()
    assert_array_equal(apply(ref, INSERT, keys[:6000], rows[:6000])[0], rows[:6000] < 3000)
    m.insert(keys, 5)
    apply(ref, ASSIGN, keys[:1000], 8)
    assert apply(ref, ERASE, np.tile(keys[-1000:], 3))[0].sum() == 1000
    expected = np.select([rows < 1000, rows < 3000, rows < 6000, rows < 8000], [8, -1, rows, 5])
    m.reserve(50_000)
    found, values = apply(ref, FIND, keys)
    assert_array_equal(found, rows < 8000)
    assert_array_equal(values, expected)
    assert_holds(m, keys[:8000], expected[:8000])


def test_a_full_table_is_reported_to_both_sides(apply, fixed, word):
    keys, m = distinct(5000, word), fixed(1000)
    statuses, _ = apply(m.ref(), ADD, np.tile(keys, 4), 1)
    with pytest.raises(cuhash.CapacityError, match="earlier kernel"):
        m.check()
    is_in = m.contains(keys)
    assert_array_equal(statuses == FULL, np.tile(~is_in, 4))
    assert_holds(m, keys[is_in], 4)
    assert len(m) == 1000


def test_erased_slots_do_not_pile_up(apply, fixed, word):
    m = fixed(1024)
    for turn in range(40):
        keys = distinct(1024, word, 1024 * turn)
        assert (apply(m.ref(), INSERT, keys)[0] == INSERTED).all()
        assert apply(m.ref(), ERASE, keys)[0].all()
    assert len(m) == 0


def test_a_find_beside_an_insert_is_never_torn(apply, fixed, word):
    m = fixed(50_000)
    if not apply(m.ref(), ASK_FOR_ONE_CAS, distinct(1, word))[0]:
        pytest.skip("no CAS covers this slot")
    keys = np.tile(distinct(50_000, word), 4)
    steps = np.random.default_rng(0).choice([INSERT, FIND], len(keys))
    answers, values = apply(m.ref(), steps, keys, keys | 1)
    found = answers[steps == FIND] == 1
    assert 0 < found.sum() < len(found)
    assert_array_equal(values[steps == FIND], np.where(found, keys[steps == FIND] | 1, 0))
    assert len(m) == len(np.unique(keys[steps == INSERT]))


@pytest.mark.parametrize("scheme", ["xxh64", "datasketches"])
def test_sets_indices_and_sketches(compiled, options, word, scheme):
    keys, ids = drawn(30_000, 9000, word), np.zeros(30_000, "int64")
    seen = cuhash.HashSet(word, capacity=9000, grow=False, **options)
    index = cuhash.KeyIndex(word, capacity=100, grow=False, **options)
    index.add(keys[:100])
    sketch, expected = (cuhash.HyperLogLog(word, scheme=scheme, **options) for _ in range(2))
    compiled("observe").launch(118, 256, seen.ref(), index.ref(), sketch.ref(), keys, ids, len(ids))
    expected.add(keys)
    assert_array_equal(sketch.registers(), expected.registers())
    assert_array_equal(np.sort(seen.keys(like=np)), np.unique(keys))
    assert_array_equal(ids, pd.Index(pd.unique(keys[:100])).get_indexer(keys))


def test_a_ref_of_other_types_is_caught(apply, fixed, options, word, monkeypatch):
    keys, other = distinct(10, word), cuhash.HashSet(word, capacity=10, grow=False, **options)
    message = rf"takes a MapRef<{word}, {word}>, and was given a SetRef<{word}>"
    with pytest.raises(TypeError, match=message):
        apply(other.ref(), INSERT, keys)
    # As in a launch that is not ours, which only the kernel can check.
    monkeypatch.setattr("cuhash._api._parameters.Parameter._ref", lambda _, ref: int(ref))
    assert (apply(other.ref(), INSERT, keys)[0] == INVALID).all()
    other.reserve(100_000)
    with pytest.raises(TypeError, match=message):
        other.check()
    assert len(other) == 0
    monkeypatch.setattr("cuhash._api._refs.LAYOUT_VERSION", 2)
    newer = fixed(10)
    assert (apply(newer.ref(), INSERT, keys)[0] == INVALID).all()
    with pytest.raises(TypeError, match="another release's headers"):
        len(newer)


def test_a_kernel_built_when_sets_had_values_is_turned_away(options):
    source = """
    extern "C" __global__ void put(cuhash::SetRef<long> set, bool* is_valid) {
      // The first release's signature of a SetRef<long>.
      *is_valid = set.descriptor->admits(0x1020100080000);
    }"""
    seen, is_valid = cuhash.HashSet("int64", capacity=10, grow=False, **options), np.ones(1, bool)
    cuhash.compile_kernel(source, "put", **options).launch(1, 1, seen.ref(), is_valid)
    assert not is_valid[0]
    with pytest.raises(
        TypeError, match=r"another release's headers, and was given a SetRef<int64>"
    ):
        seen.check()


def test_a_ref_whose_container_is_gone_is_refused(apply, fixed, word):
    ref = fixed(10).ref()
    others = [fixed(10) for _ in range(20)]
    assert len({int(other.ref()) for other in others}) == 20
    with pytest.raises(TypeError, match="still exists"):
        apply(ref, INSERT, distinct(1, word))


def test_only_a_fixed_open_container_has_a_ref(device):
    with pytest.raises(ValueError, match="grow=False"):
        cuhash.HashMap("int64", "int64", device=device).ref()
    m = cuhash.HashMap("int64", "int64", capacity=1, grow=False, device=device)
    assert m.ref() == m.ref() != m.copy().ref()
    m.close()
    with pytest.raises(ValueError, match="closed"):
        m.ref()


def launch_by_cuda_core(cupy, text, arguments):
    from cuda.core import Device, LaunchConfig, Program, ProgramOptions, launch

    device = Device()
    device.set_current()
    options = ProgramOptions(
        arch=f"sm_{device.arch}", std="c++17", include_path=cuhash.get_include()
    )
    kernel = Program(text, "c++", options).compile("cubin").get_kernel("apply")
    words = [item.data.ptr if isinstance(item, cupy.ndarray) else item for item in arguments]
    cupy.cuda.Device().synchronize()
    launch(device.create_stream(), LaunchConfig(grid=4, block=256), kernel, *words)


def launch_by_cupy(cupy, text, arguments):
    kernel = cupy.RawKernel(text, "apply", options=("-std=c++17", f"-I{cuhash.get_include()}"))
    kernel((4,), (256,), arguments)


@needs_gpu
@pytest.mark.parametrize("launch", [launch_by_cuda_core, launch_by_cupy])
def test_other_launchers(cupy, launch):
    text = "#define KEY long long\n#define VALUE float\n" + SOURCE.read_text()
    keys, answers = cupy.arange(1000) % 10, cupy.zeros(1000, "int32")
    rest = (cupy.full(1000, ADD, "int8"), keys, cupy.ones(1000, "float32"), answers, np.int32(1000))
    m, other = (cuhash.HashMap("int64", v, capacity=10, grow=False) for v in ("float32", "int32"))
    launch(cupy, text, (m.ref(), *rest))
    assert_holds(m, np.arange(10), 100)
    launch(cupy, text, (other.ref(), *rest))
    with pytest.raises(TypeError, match="MapRef<int64, float32>"):
        other.check()
    ref = m.ref()
    m.close()
    answers[:] = 0
    launch(cupy, text, (ref, *rest))
    cupy.cuda.Device().synchronize()
    assert answers.tolist() == [INVALID] * 1000
