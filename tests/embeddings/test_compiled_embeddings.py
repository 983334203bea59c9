"""Embeddings under torch.compile, torch.export and autocast, beside a dense optimizer."""

import io

import pytest
from support import needs_gpu

import cuhash

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::UserWarning")


def make_model(torch, device, storage="device"):
    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            options = {"storage": storage, "device": device}
            self.users = cuhash.torch.Embedding(150, 8, **options)
            self.items = cuhash.torch.EmbeddingBag(200, 8, "sum", admit_after=2, **options)
            self.dense = torch.nn.Linear(16, 1, device=device)

        def forward(self, users, items, offsets):
            scales = torch.sigmoid(items % 3 + self.dense.bias)
            own = self.users(users) * self.users(users + 1)
            return self.dense(torch.cat([own, self.items(items, offsets, scales)], 1))

    torch.manual_seed(0)
    return Model()


def batch(torch, device, step):
    generator, rows = torch.Generator().manual_seed(step), 40 + 8 * (step % 3)
    users, items = ((900 ** torch.rand(n, generator=generator)).long() for n in (rows, 3 * rows))
    return [tensor.to(device) for tensor in (users, items, torch.arange(rows) * 3)]


def trained(torch, device, prepare=lambda model: model, autocasts=False, **options):
    model = make_model(torch, device, **options)
    sparse = [model.users.weight, model.items.weight]
    optimizers = (
        cuhash.torch.optim.Adagrad(sparse, 0.1),
        torch.optim.SGD(model.dense.parameters(), 0.1),
    )
    forward = prepare(model)
    # torch cannot add to a dense gradient that came out of a CUDA graph.
    for parameter in model.dense.parameters():
        parameter.grad = torch.zeros_like(parameter)
    for step in range(12):
        with torch.autocast(device, torch.bfloat16, enabled=autocasts):
            forward(*batch(torch, device, step)).float().square().mean().backward()
        assert model.users.weight.grad.is_sparse
        for optimizer in optimizers * (step % 4 != 0):
            optimizer.step(), optimizer.zero_grad(set_to_none=optimizer is optimizers[0])
    assert model.users.cache.stats().evictions > 0
    return model


@pytest.mark.parametrize(
    ("options", "storage"),
    [
        ({"backend": "aot_eager"}, "host"),
        ({"dynamic": True}, "device"),
        pytest.param({"mode": "reduce-overhead"}, "device", marks=needs_gpu),
        pytest.param({}, "host", marks=needs_gpu),
    ],
    ids=str,
)
def test_compiled_training_equals_eager(torch, device, options, storage):
    def compiled(model):
        return torch.compile(model, fullgraph=True, **options)

    models = trained(torch, device, compiled, storage=storage), trained(torch, device)
    torch.testing.assert_close(
        *(model.state_dict() for model in models), atol=1e-4, rtol=1e-4, check_device=False
    )


def test_autocast_leaves_the_rows_in_their_own_dtype(torch, device):
    models = trained(torch, device, autocasts=True), trained(torch, device)
    torch.testing.assert_close(*(model.items.weight for model in models), atol=0.3, rtol=0)
    assert not torch.equal(*(model.items.weight for model in models))
    with torch.autocast(device, torch.bfloat16):
        assert models[0].users(torch.tensor([1])).dtype is torch.float32


def test_a_gradient_scaler_unscales_and_skips(torch, device):
    table = cuhash.torch.Embedding(4, 2, init_std=0, device=device)
    optimizer, scaler = cuhash.torch.optim.SGD(table.parameters(), 1), torch.amp.GradScaler(device)
    for factor in (1, float("inf"), 1):
        scaler.scale(factor * table(torch.tensor([5, 5])).sum()).backward()
        scaler.step(optimizer), scaler.update(), optimizer.zero_grad()
    assert table(torch.tensor([5])).tolist() == [[-4, -4]]


def test_a_whole_step_may_be_compiled(torch, device):
    table = cuhash.torch.Embedding(4, 2, init_std=0, device=device)
    optimizer = cuhash.torch.optim.SGD(table.parameters(), 1)

    @torch.compile(backend="aot_eager")
    def step(keys):
        table(keys).sum().backward()
        optimizer.step()
        optimizer.zero_grad()

    for key in range(6):
        step(torch.tensor([70, key], device=device))
    assert table.eval()(torch.tensor([70, 5, 0]))[:, 0].tolist() == [-6, -1, 0]


def test_rows_are_read_before_the_next_admission(torch, device):
    tables = [cuhash.torch.Embedding(2, 2, device=device).requires_grad_(False) for _ in range(2)]
    keys = torch.tensor([1, 2], device=device)

    def twice(table):
        return table(keys) * 2 + table(keys + 2)

    torch.testing.assert_close(torch.compile(twice, fullgraph=True)(tables[0]), twice(tables[1]))


def test_bad_offsets_in_compiled_code_change_nothing(torch, device):
    bags = cuhash.torch.EmbeddingBag(4, 2, device=device)
    with pytest.raises(ValueError, match="descend"):
        torch.compile(bags, backend="aot_eager", fullgraph=True)(
            torch.tensor([5, 6], device=device), torch.tensor([0, 2, 1], device=device)
        )
    assert bags.cache.clock == 0


def test_an_exported_model_carries_its_keys_and_rows(torch, device):
    model, inputs = trained(torch, device).eval(), tuple(batch(torch, device, 11))
    expected = model(*inputs)
    torch.export.save(torch.export.export(model, inputs), file := io.BytesIO())
    del model
    torch.testing.assert_close(torch.export.load(file).module()(*inputs), expected)
