"""Containers in a model: checkpoints, moves, copies and exported programs."""

import copy
import io
import zipfile

import numpy as np
import pytest
from support import ROOT, in_order, needs_gpu, python_output

import cuhash

BIG = 2**60
KINDS = {
    "map": lambda **options: cuhash.HashMap("float64", "bfloat16", **options),
    "set": lambda **options: cuhash.HashSet(("uint64", 2), **options),
    "index": lambda **options: cuhash.KeyIndex("int64", **options),
    "multimap": lambda **options: cuhash.MultiMap("int64", "float32", **options),
    "sketch": lambda **_: cuhash.HyperLogLog(precision=5),
}


def model_of(torch, first=None, **options):
    """With keys from `first` on, which no half holds."""
    model = torch.nn.Module()
    model.linear = torch.nn.Linear(2, 2)
    for name, make in KINDS.items():
        model.add_module(name, cuhash.torch.as_module(make(**options)))
    if first is not None:
        keys = BIG + first + np.array([5, 3, 5, 9])
        model.map.insert((keys - BIG) / 3, 1.5)
        model.set.insert(np.stack([keys, keys + 1], 1).astype("uint64") * 8)
        model.index.add(keys)
        model.multimap.insert(keys, [0.1, 0.2, 0.3, 0.4])
        model.sketch.add(keys)
    return model


def held_by(model):
    return [
        in_order(*model.map.items()),
        sorted(model.set.keys().tolist()),
        model.index.keys().tolist(),
        in_order(*model.multimap.items()),
        model.sketch.registers().tolist(),
    ]


def through_torch(torch, state):
    file = io.BytesIO()
    torch.save(state, file)
    return torch.load(io.BytesIO(file.getvalue()))


def through_safetensors(_, state):
    safetensors = pytest.importorskip("safetensors.torch")
    return safetensors.load(safetensors.save(state))


@pytest.mark.parametrize("through", [through_torch, through_safetensors])
@pytest.mark.parametrize("options", [{}, {"capacity": 9, "grow": False}], ids=["growing", "fixed"])
@pytest.mark.parametrize("first", [None, 0], ids=["empty", "filled"])
def test_a_checkpoint_replaces_the_contents(torch, through, options, first):
    trained, model = model_of(torch, first), model_of(torch, 100, **options)
    index, state, expected = model.index.container, trained.state_dict(), held_by(trained)
    trained.index.add([1])
    model.load_state_dict(through(torch, state))
    assert held_by(model) == expected
    assert index.add([77]).tolist() == [len(expected[2])]
    assert index.capacity == 9 or not options


def test_a_released_checkpoint_loads(torch):
    model = model_of(torch)
    model.load_state_dict(torch.load(ROOT / "tests/fixtures/version_1/state_dict.pt"))
    assert model.index.keys().tolist() == [BIG + 5, BIG + 3, BIG + 9]
    assert held_by(model) == held_by(model_of(torch, 0))


def test_a_cast_changes_no_key(torch):
    model = model_of(torch, 0)
    expected = held_by(model)
    model.half().to(torch.bfloat16).type(torch.float16)
    assert model.linear.weight.dtype == torch.float16
    fresh = model_of(torch)
    fresh.load_state_dict(model.state_dict())
    assert held_by(model) == held_by(fresh) == expected


def flipped(tensor):
    start = bytes(tensor.tolist()).index(np.int64(BIG + 3).tobytes())
    tensor[start] ^= 1
    return tensor


def of_a_newer_release(tensor):
    old, file = zipfile.ZipFile(io.BytesIO(tensor.numpy())), io.BytesIO()
    with zipfile.ZipFile(file, "w") as new:
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b'"version": 1', b'"version": 99'))
    return tensor.new_tensor(list(file.getvalue()))


def saved(container):
    return lambda _: cuhash.torch.as_module(container()).state_dict()["saved"]


def too_long():
    index = cuhash.KeyIndex("int64")
    index.add(np.arange(10))
    return index


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (flipped, "damaged"),
        (lambda tensor: tensor[:-9], "damaged"),
        (lambda tensor: tensor[:0], "damaged"),
        (lambda tensor: tensor * 0, "not saved by cuhash"),
        (lambda tensor: tensor.half(), "not torch.float16"),
        (lambda tensor: tensor.tolist(), "uint8 tensor"),
        (of_a_newer_release, "Upgrade cuhash"),
        (saved(lambda: cuhash.KeyIndex("int32")), "it is of int32"),
        (saved(lambda: cuhash.KeyIndex("int64", "int32")), "with id_dtype int32"),
        (saved(lambda: cuhash.HashSet("int64")), "it is a HashSet"),
        (saved(too_long), "reserve"),
    ],
)
def test_a_bad_checkpoint_raises_and_changes_nothing(torch, spoil, message):
    state = model_of(torch, 0).index.state_dict()
    module = model_of(torch, 100, capacity=9, grow=False).index
    with pytest.raises(RuntimeError, match=message):
        module.load_state_dict({"saved": spoil(state["saved"])}, strict=False)
    assert module.keys().tolist() == [BIG + 105, BIG + 103, BIG + 109]


def test_a_sketch_of_another_precision_is_refused(torch):
    model = model_of(torch, 0)
    with pytest.raises(RuntimeError, match="precision"):
        model.sketch.load_state_dict(cuhash.torch.as_module(cuhash.HyperLogLog()).state_dict())
    assert model.sketch.count() == 3


def test_entries_that_are_missing_or_unexpected(torch):
    model, state = model_of(torch, 0), model_of(torch).state_dict()
    state["index.other"] = state.pop("index.saved")
    with pytest.raises(RuntimeError, match=r'Missing key.*"index\.saved"'):
        model.load_state_dict(state)
    assert tuple(model.load_state_dict(state, strict=False)) == (["index.saved"], ["index.other"])
    assert (len(model.index), len(model.map)) == (3, 0)


def test_copies_are_independent(torch, device):
    model, file = model_of(torch, 0), io.BytesIO()
    model.same_index = cuhash.torch.as_module(model.index.container)
    torch.save(model, file)
    for twin in (copy.deepcopy(model), torch.load(io.BytesIO(file.getvalue()), weights_only=False)):
        assert held_by(twin) == held_by(model)
        step = torch.compile(lambda m, x: m.index.add(x), fullgraph=True, backend="aot_eager")
        assert step(twin, torch.tensor([1], device=device)).tolist() == [3]
        assert (len(twin.same_index), len(model.index)) == (4, 3)


def test_the_module_has_its_containers_calls(torch):
    module = cuhash.torch.as_module(cuhash.HashMap("int64", "int64"))
    assert module
    module[[7, 3]] = [70, 30]
    del module[3]
    assert (module[7], len(module), 3 in module, module.value_dtype) == (70, 1, False, "int64")
    assert "HashMap" in repr(module)
    assert "accumulate" in dir(module)
    with pytest.raises(AttributeError, match="add"):
        module.add([1])
    with pytest.raises(TypeError, match="not a dict"):
        cuhash.torch.as_module({})
    with pytest.raises(ValueError, match="meta"):
        module.to("meta")


@pytest.mark.parametrize("device", [pytest.param("cuda", marks=needs_gpu)])
def test_a_move_takes_the_same_container_along(torch, device):
    model = model_of(torch, 0, capacity=9, grow=False, scratch_limit=99)
    index, expected = model.index.container, held_by(model)
    step = torch.compile(lambda x: model.index.get(x), fullgraph=True, backend="aot_eager")
    for place in ("cpu", "cuda:0", "cuda:0"):
        assert held_by(model.to(place)) == expected
        assert (index.device, index.capacity, index.scratch_limit) == (place, 9, 99)
        assert step(torch.tensor([BIG + 3], device=place)).tolist() == [1]


def a_model(torch, device):
    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.index = cuhash.torch.as_module(cuhash.KeyIndex("int64"))
            self.counts = cuhash.torch.as_module(cuhash.HashMap("int64", "int64"))
            self.rows = torch.nn.Embedding.from_pretrained(torch.arange(20.0)[:, None])

        def forward(self, x):
            self.counts.accumulate(x)
            rows = self.rows(self.index.add(x))
            return rows, self.counts.container.get(x), cuhash.unique_counts(x).counts

    model = Model().to(device)
    model(torch.tensor([BIG + 1, BIG + 2], device=device))
    return model


def exported(torch, model, device, strict=False):
    x, shapes = torch.tensor([1, 2, 3], device=device), {"x": {0: torch.export.Dim.DYNAMIC}}
    return torch.export.export(model, (x,), dynamic_shapes=shapes, strict=strict)


BATCHES = [[BIG + 2, 7, 7], [7, BIG + 1, 8, 8, 8]]


def answers(torch, run, device):
    return [[one.tolist() for one in run(torch.tensor(x, device=device))] for x in BATCHES]


@pytest.mark.parametrize("strict", [False, True])
@pytest.mark.parametrize("is_decomposed", [False, True])
def test_an_exported_program_has_contents_of_its_own(torch, device, strict, is_decomposed):
    model = a_model(torch, device)
    program = exported(torch, model, device, strict)
    assert (len(model.index), model.counts[BIG + 1]) == (2, 1)
    expected = answers(torch, model, device)
    assert expected[1] == [[[2], [0], [3], [3], [3]], [3, 2, 3, 3, 3], [1, 1, 3]]
    program = program.run_decompositions() if is_decomposed else program
    assert answers(torch, program.module(), device) == expected


def test_an_exported_program_in_a_new_process(torch, device, tmp_path):
    model = a_model(torch, device)
    torch.export.save(exported(torch, model, device), tmp_path / "model.pt2")
    code = f"""
import torch, cuhash.torch
run = torch.export.load({str(tmp_path / "model.pt2")!r}).module()
print([[one.tolist() for one in run(torch.tensor(x, device={device!r}))] for x in {BATCHES}])
"""
    assert python_output(code) == str(answers(torch, model, device))


def test_a_write_that_an_export_would_lack_is_refused(torch, device):
    model = a_model(torch, device)
    model.forward = lambda x: (model.index.add([5]), x + 1)
    with pytest.raises(TypeError, match="cannot be traced unless keys is a tensor"):
        torch.export.export(model, (torch.ones(2),))
    assert len(model.index) == 2
