"""Embeddings and their optimizers, against torch's own on a table with a row for every key."""

import copy
import io
import pickle

import numpy as np
import pytest
from support import distinct

import cuhash

OPTIMIZERS = {
    "SGD": ("SGD", {"lr": 0.1}),
    "Adagrad": ("Adagrad", {"lr": 0.1, "lr_decay": 0.01, "initial_accumulator_value": 0.2}),
    "Adam": ("SparseAdam", {"lr": 0.05, "betas": (0.8, 0.9), "eps": 1e-4, "maximize": True}),
}
every_optimizer = pytest.mark.parametrize("name", OPTIMIZERS)
every_storage = pytest.mark.parametrize("storage", ["device", "host"])
pytestmark = pytest.mark.filterwarnings("ignore:Sparse invariant checks")


def ours(name, table):
    return getattr(cuhash.torch.optim, name)(table.parameters(), **OPTIMIZERS[name][1])


def theirs(torch, name, table):
    return getattr(torch.optim, OPTIMIZERS[name][0])(table.parameters(), **OPTIMIZERS[name][1])


def skewed(torch, choices, *shape):
    return (choices ** torch.rand(shape)).long() - 1


def pair(torch, device, choices, dim, kind="Embedding", storage="device", **options):
    """Both with the same rows, and the key of each of torch's."""
    keys = torch.from_numpy(distinct(choices))
    table = getattr(cuhash.torch, kind)(choices, dim, storage=storage, device=device, **options)
    plain = getattr(torch.nn, kind)(choices, dim, sparse=True, **options)
    assert table.assign(keys.flip(0), plain.weight.flip(0)).all()
    return table, plain, keys


def rows_of(table, keys):
    return table.weight.detach()[table.cache.get(keys).to(table.weight.device)].cpu()


@every_storage
@every_optimizer
@pytest.mark.parametrize("dim", [12, 5])
def test_training_matches_torch(torch, device, name, storage, dim):
    table, plain, keys = pair(torch, device, 500, dim, storage=storage)
    optimizers = ours(name, table), theirs(torch, name, plain)
    schedulers = [torch.optim.lr_scheduler.StepLR(one, 2, 0.5) for one in optimizers]
    for step in range(6):
        for _ in range(1 + step % 3):
            rows, target = skewed(torch, 500, 7, 60 * step), torch.randn(7, 60 * step, dim)
            found, expected = table(keys[rows].to(device)), plain(rows)
            torch.testing.assert_close(found.cpu(), expected, atol=1e-4, rtol=1e-4)
            for result in (found.cpu(), expected):
                ((result - target) ** 2).sum().div(400).backward()
        gradient = table.weight.grad
        assert gradient.is_sparse
        assert gradient.device == table.weight.device
        ids = table.cache.get(keys)
        torch.testing.assert_close(gradient.to_dense().cpu()[ids], plain.weight.grad.to_dense())
        for optimizer, scheduler in zip(optimizers, schedulers, strict=True):
            optimizer.step(), scheduler.step(), optimizer.zero_grad(set_to_none=step != 3)
    torch.testing.assert_close(rows_of(table, keys), plain.weight.detach(), atol=1e-4, rtol=1e-4)
    if (device, storage) == ("cuda", "host"):
        state = optimizers[0].state.get(table.weight, {})
        assert all(t.is_pinned() for t in (table.weight, *state.values()) if torch.is_tensor(t))


@pytest.mark.parametrize("rows", [1, 31, 32, 33, 1024, 1025, 70_001])
@pytest.mark.parametrize("choices", [1, 300, 70_000])
def test_gradients_of_any_length_and_skew_are_exact(torch, device, rows, choices):
    table = cuhash.torch.Embedding(50_000, 8, device=device)
    keys, gradient = skewed(torch, choices + 1, rows), torch.randint(-8, 9, (rows, 8)).float()
    keys[::3] = torch.randint(choices, keys[::3].shape)
    table(keys).backward(gradient.to(device))
    ids = table.cache.get(keys)
    expected = torch.zeros(50_000, 8).index_add_(0, ids, gradient)
    assert torch.equal(table.weight.grad._indices()[0].cpu(), ids.unique())
    assert torch.equal(table.weight.grad.to_dense().cpu(), expected)


def test_a_gradient_may_be_a_slice_a_broadcast_or_transposed(torch, device):
    table, plain, keys = pair(torch, device, 50, 8)
    rows, wide = skewed(torch, 50, 100), torch.randn(100, 20)
    for view in (
        lambda g: g[:, 4:12],
        lambda g: g[:, 1:9],
        lambda g: g[:, :16:2],
        lambda g: g[0, :8].expand(100, 8),
        lambda g: g[0, 0].expand(100, 8),
        lambda g: g[:, :1].expand(100, 8),
    ):
        (found,) = torch.autograd.grad(table(keys[rows]), table.weight, view(wide.to(device)))
        (expected,) = torch.autograd.grad(plain(rows), plain.weight, view(wide))
        torch.testing.assert_close(found.to_dense().cpu().flip(0), expected.to_dense())


@every_storage
@pytest.mark.parametrize("mode", ["mean", "sum", "weighted"])
@pytest.mark.parametrize("form", ["offsets", "closed", "matrix"])
def test_bags_match_torch(torch, device, mode, form, storage):
    options = {"mode": mode.replace("weighted", "sum"), "include_last_offset": form == "closed"}
    table, plain, keys = pair(torch, device, 400, 12, "EmbeddingBag", storage, **options)
    rows = skewed(torch, 400, *((50, 70) if form == "matrix" else (3500,)))
    starts = [0, 0, 1, 33, 33, 33, 90, 3000, 3499, 3500, 3500]
    offsets = None if form == "matrix" else torch.tensor(starts, dtype=torch.int32)
    results = []
    for module, given in ((table, keys[rows]), (plain, rows)):
        torch.manual_seed(1)
        weights = torch.rand(rows.shape, requires_grad=True) if mode == "weighted" else None
        pooled = module(
            given, offsets if module is table or offsets is None else offsets.long(), weights
        )
        pooled.cpu().backward(torch.randn(pooled.shape))
        results.append(
            [
                pooled.cpu(),
                module.weight.grad.to_dense().cpu(),
                weights is not None and weights.grad,
            ]
        )
    results[0][1] = results[0][1].flip(0)
    torch.testing.assert_close(*results, atol=1e-3, rtol=1e-4)


@pytest.mark.parametrize("dtype", ["bfloat16", "float64"])
def test_other_dtypes(torch, device, dtype):
    dtype, keys = getattr(torch, dtype), skewed(torch, 90, 2000)
    tables = [
        cuhash.torch.EmbeddingBag(100, 8, dtype=d, device=device) for d in (dtype, torch.float32)
    ]
    for table in tables:
        optimizer = ours("Adagrad", table)
        for _ in range(3):
            pooled = table(keys.view(500, 4))
            assert pooled.dtype == table.weight.dtype
            pooled.sum().backward(), optimizer.step(), optimizer.zero_grad()
        state = optimizer.state[table.weight]["sum"]
        optimizer.load_state_dict(optimizer.state_dict())
        assert torch.equal(optimizer.state[table.weight]["sum"], state)
        assert state.itemsize >= 4
    tolerance = 0.05 if dtype is torch.bfloat16 else 1e-5
    torch.testing.assert_close(tables[0].weight.float(), tables[1].weight, atol=tolerance, rtol=0)


@every_storage
@pytest.mark.parametrize("backend", [None, "aot_eager"])
def test_gradients_of_float16_accumulate_and_follow_a_cast(torch, device, storage, backend):
    options = {"storage": storage, "dtype": torch.float16, "device": device}
    table, keys = cuhash.torch.Embedding(4, 2, init_std=0, **options), torch.tensor([7, 8, 9])
    optimizer = cuhash.torch.optim.SGD(table.parameters(), 0.5)
    forward = torch.compile(table, fullgraph=True, backend=backend) if backend else table
    for step, dtype in enumerate((torch.float16, torch.float64, torch.float16), 1):
        (forward(keys[:2]) + forward(keys[1:])).sum().backward()
        table.to(dtype)
        forward(keys[1:]).sum().backward()
        assert table.weight.grad.itemsize >= dtype.itemsize
        optimizer.step(), optimizer.zero_grad()
        assert rows_of(table, keys)[:, 0].tolist() == [-0.5 * step, -1.5 * step, -step]


def train(torch, table, optimizer, steps):
    for step in steps:
        keys = (3000 ** torch.rand(900, generator=torch.Generator().manual_seed(step))).long()
        table(keys + 20 * step).sin().sum().backward()
        optimizer.step(), optimizer.zero_grad()
    return table.state_dict(), optimizer.state_dict()


@every_storage
@every_optimizer
def test_a_resumed_run_equals_an_unbroken_one(torch, device, name, storage):
    def make():
        options = {"policy": "lfu", "admit_after": 2, "storage": storage, "device": device}
        table = cuhash.torch.Embedding(300, 8, **options)
        return table, ours(name, table)

    unbroken, resumed = make(), make()
    torch.save(train(torch, *unbroken, range(6)), file := io.BytesIO())
    copies = copy.deepcopy(unbroken), pickle.loads(pickle.dumps(unbroken))
    train(torch, *resumed, [99])
    for part, state in zip(resumed, torch.load(io.BytesIO(file.getvalue())), strict=True):
        part.load_state_dict(state)
    expected = train(torch, *unbroken, range(6, 16))
    assert unbroken[0].cache.stats().evictions > 300
    for one in (resumed, *copies):
        torch.testing.assert_close(train(torch, *one, range(6, 16)), expected, atol=0, rtol=0)


@every_optimizer
def test_a_key_that_takes_over_a_row_starts_afresh(torch, device, name):
    rows = []
    for earlier in (None, 5):
        table = cuhash.torch.Embedding(1, 4, device=device)
        optimizer = ours(name, table)
        for key in (earlier, 70):
            table(torch.tensor([key] if key else [], dtype=torch.int64)).sum().backward()
            optimizer.step(), optimizer.zero_grad()
        rows.append(table.weight.detach().clone())
    assert torch.equal(*rows)


def test_a_new_row_is_normal_and_depends_on_its_seed_and_key_alone(torch, device):
    def rows(keys, capacity=20_000, **options):
        return (
            cuhash.torch.Embedding(capacity, 33, **{"device": device} | options)(keys)
            .detach()
            .cpu()
        )

    keys = torch.arange(20_000)
    drawn = rows(keys)
    assert torch.equal(rows(keys.flip(0).repeat(2), 30_000, device="cpu")[:20_000], drawn.flip(0))
    assert torch.equal(rows(keys, init_std=0.5), drawn / 2)
    ordered = drawn.flatten().double().sort().values
    distance = torch.special.ndtr(ordered) - torch.linspace(0, 1, len(ordered))
    assert distance.abs().max() < 2 / len(ordered) ** 0.5
    assert abs(ordered.std() - 1) < 0.003
    assert 4 < ordered[-1] < 6.7
    columns = torch.cat([drawn, drawn.roll(1, 0), rows(keys, seed=1), drawn**2], 1)
    assert np.abs(np.corrcoef(columns.T) - np.eye(132)).max() < 0.06
