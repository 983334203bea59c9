"""What autograd hears of a write, and tensors that have no memory to read."""

import pytest
from containers import every_use

import cuhash

DOUBLING = 'extern "C" __global__ void twice(float* x) { x[threadIdx.x] *= 2; }'


@pytest.fixture
def torch(torch, device):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("this torch has no CUDA")
    with torch.device(device):
        yield torch


def a_map(device):
    m = cuhash.HashMap("int64", "float32", device=device)
    m.insert([0, 1, 2], [5, 6, 7])
    return m


def scattering(op, **options):
    def write(target, keys, device):
        getattr(cuhash.atomics, op)(target, keys, keys + 5.0, device=device, **options)

    return write


# Each writes three float32, given the keys 0, 1 and 2.
WRITES = {
    "get": lambda out, keys, device: a_map(device).get(keys, out=out),
    "find": lambda out, keys, device: a_map(device).find(keys, out=(out, None)),
    "old values": lambda out, keys, device: cuhash.atomics.exchange(
        keys + 5.0, keys, 0, out=out, device=device
    ),
    "add": scattering("add"),
    "add, unchecked": lambda target, keys, device: cuhash.atomics.add(
        target, keys, keys + 5.0, check=False, device=None if device == "cuda" else device
    ),
    "fetch_add": scattering("fetch_add"),
    "max": scattering("max"),
    "exchange": scattering("exchange"),
    "kernel": lambda x, _, device: cuhash.compile_kernel(DOUBLING, "twice", device=device).launch(
        1, 3, x
    ),
}
every_write = pytest.mark.parametrize("write", WRITES.values(), ids=WRITES)


@every_write
@pytest.mark.parametrize("cut", [slice(0, 3), slice(0, 6, 2)], ids=["packed", "strided"])
def test_a_write_to_a_tensor_saved_for_backward_is_noticed(torch, device, write, cut):
    weights, buffer = torch.ones(6, requires_grad=True), torch.ones(6)
    loss = (weights * buffer).sum()
    write(buffer[cut], torch.arange(3), device)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_so_is_one_of_masks_ids_or_counts(torch, device):
    keys, where = torch.arange(3), {"device": device}
    mask, ids = torch.zeros(3, dtype=torch.bool), torch.zeros_like(keys)
    for out, write in [
        (mask, lambda: cuhash.isin(keys, [1], out=mask, **where)),
        (mask, lambda: a_map(device).contains(keys, out=mask)),
        (mask, lambda: cuhash.HashSet("int64", **where).insert(keys, return_new=True, out=mask)),
        (ids, lambda: cuhash.KeyIndex("int64", **where).add(keys, out=ids)),
        (ids, lambda: cuhash.MultiMap("int64", "int8", **where).count_each(keys, out=ids)),
    ]:
        loss = torch.ones(3, requires_grad=True)[out].sum()
        write()
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            loss.backward()


@every_write
def test_what_torch_would_not_change_in_place_is_left_alone(torch, device, write):
    keys, leaf = torch.arange(3), torch.nn.Parameter(torch.ones(3))
    with torch.inference_mode():
        inferred = torch.ones(3)
    for tensor, cause in [
        (leaf, "a leaf"),
        (leaf[:], "view of a leaf"),
        (inferred, "[Ii]nference"),
    ]:
        with pytest.raises(RuntimeError, match=cause):
            write(tensor, keys, device)
        assert tensor.tolist() == [1, 1, 1]
    for tensor, mode in [(leaf, torch.no_grad), (inferred, torch.inference_mode)]:
        with mode():
            write(tensor, keys, device)
        assert tensor.tolist() != [1, 1, 1]


@pytest.mark.parametrize(
    ("name", "gradient"), [("add", 2), ("add, unchecked", 2), ("get", 0), ("max", None)]
)
def test_a_gradient_through_a_written_tensor_is_right_or_refused(torch, device, name, gradient):
    weights = torch.ones(5, requires_grad=True)
    doubled = 2 * weights
    WRITES[name](doubled[:3], torch.arange(3), device)
    if gradient is None:
        with pytest.raises(RuntimeError, match="no derivative"):
            doubled.sum().backward()
    else:
        doubled.sum().backward()
        assert weights.grad.tolist() == [gradient] * 3 + [2, 2]


def test_a_read_or_a_refused_call_leaves_backward_possible(torch, device):
    weights, values = torch.ones(3, requires_grad=True), torch.arange(3.0)
    loss = (weights * values).sum()
    cuhash.group_reduce(values, weights, device=device)
    with pytest.raises(IndexError):
        cuhash.atomics.add(values, [3], 1, device=device)
    with pytest.raises(ValueError, match="shape"):
        a_map(device).get([1], out=values)
    loss.backward()
    assert weights.grad.tolist() == [0, 1, 2]


def tensors_with_no_memory(torch):
    from torch._subclasses.fake_tensor import FakeTensorMode
    from torch.distributed._functional_collectives import AsyncCollectiveTensor

    real, freed = torch.arange(6), torch.arange(6)
    tail = freed[2:]
    freed.untyped_storage().resize_(0)
    zeros = torch._efficientzerotensor(6, dtype=torch.int64, device=real.device)
    wrapped = [AsyncCollectiveTensor(real), FakeTensorMode().from_tensor(real), zeros]
    return [*wrapped, *(tensor[2:] for tensor in wrapped), tail, real.to("meta")[2:]]


@every_use
def test_a_tensor_with_no_memory_is_refused(torch, device, use):
    for tensor in tensors_with_no_memory(torch):
        with pytest.raises(TypeError, match=r"no memory of its own|on meta"):
            use(tensor, device=device)


def test_in_any_argument(torch, device):
    m, options = cuhash.HashMap("int64", "int64", device=device), {"check": False}
    options |= {"device": "cpu"} if device == "cpu" else {}
    for tensor in tensors_with_no_memory(torch):
        real = torch.arange(len(tensor))
        m.insert(real, real)
        for call, arguments, keywords in [
            (m.insert, (real, tensor), {}),
            (m.get, (real, tensor), {}),
            (m.get, (tensor,), {"out": real}),
            (m.get, (real,), {"out": tensor}),
            (cuhash.atomics.add, (tensor, real, real.clone()), options),
            (cuhash.atomics.add, (real.clone(), tensor, real), options),
            (cuhash.atomics.add, (real.clone(), real, tensor), options),
        ]:
            with pytest.raises(TypeError, match=r"no memory of its own|on meta"):
                call(*arguments, **keywords)


@pytest.mark.filterwarnings("ignore:The PyTorch API of nested tensors")
def test_nested_and_transformed_tensors_get_our_own_error(torch, device):
    m, out = cuhash.HashMap("float32", "float32", device=device), torch.empty(2)
    m.insert(out.zero_(), 1)
    for call in (lambda x: cuhash.unique_values(x, device=device), lambda x: m.get(x, out=out)):
        for layout in (torch.strided, torch.jagged):
            with pytest.raises(TypeError, match="nested"):
                call(torch.nested.nested_tensor([torch.ones(2), torch.ones(3)], layout=layout))
        with pytest.raises(TypeError, match="sparse"):
            call(torch.ones(2).to_sparse())
        for transform in (torch.vmap, torch.func.grad, torch.func.functionalize):
            with pytest.raises(TypeError, match="outside vmap"):
                transform(lambda x, call=call: call(x[1:]))(torch.ones(3, 3))


def test_so_does_a_traced_or_deleted_jax_array(device):
    jax = pytest.importorskip("jax")
    keys, deleted = jax.numpy.ones((2, 2)), jax.numpy.ones(2) + 1
    deleted.delete()
    for call, argument in [(jax.jit, keys), (jax.vmap, keys), (lambda call: call, deleted)]:
        with pytest.raises(TypeError, match="cuhash could not read") as raised:
            call(lambda x: cuhash.unique_values(x, device=device))(argument)
        assert raised.type is TypeError


@pytest.mark.filterwarnings("ignore:.*torch.jit.trace")
def test_a_trace_that_would_lack_the_call_is_refused(torch, device):
    from torch.fx.experimental.proxy_tensor import make_fx
    from torch.utils.flop_counter import FlopCounterMode

    m, keys, out = a_map(device), torch.arange(3), torch.zeros(3)
    for call in (lambda x: m.get(x), lambda x: m.get(x, out=out)):
        with FlopCounterMode(display=False):
            assert call(keys).tolist() == [5, 6, 7]
        with pytest.raises(TypeError, match="traced"):
            make_fx(call)(keys)
    with pytest.raises(TypeError, match="traced"):
        torch.jit.trace(lambda x: m.get(x), keys)
