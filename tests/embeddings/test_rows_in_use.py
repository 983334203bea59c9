"""Which keys have a row and keep it, and what bad input and a move leave behind."""

import pytest

import cuhash


def has_rows(table, keys):
    return table.cache.contains(keys).tolist()


@pytest.fixture
def table(torch, device):
    return cuhash.torch.Embedding(2, 3, device=device)


def test_a_key_with_no_row_gives_zeros_and_gets_no_gradient(torch, table):
    optimizer = cuhash.torch.optim.Adam(table.parameters())
    rows = table(torch.tensor([5, 6, 7, 5]))
    assert rows[[0, 1, 3]].all()
    assert not rows[2].any()
    rows.sum().backward()
    assert table.weight.grad.to_dense().tolist() == [[2] * 3, [1] * 3]
    optimizer.step(), optimizer.zero_grad()
    before, clock = table.weight.clone(), table.cache.clock
    table.eval()(torch.tensor([7, 8])).sum().backward()
    optimizer.step()
    assert torch.equal(table.weight, before)
    assert table.cache.clock == clock


@pytest.mark.parametrize("release", ["step", "zero_grad", "its own", "a parent's", "torch's"])
def test_rows_are_held_until_a_step_or_zero_grad(torch, table, release):
    optimizer = cuhash.torch.optim.SGD(table.parameters())
    table(torch.tensor([5])).sum().backward()
    pending = table(torch.tensor([6]))
    table.cache.add([5])
    refused = [table(torch.tensor([7])) for _ in range(3)]
    assert table.assign(torch.tensor([8, 5]), torch.ones(2, 3)).tolist() == [False, True]
    pending.sum().backward()
    refused = torch.cat([*refused, table(torch.tensor([7]))])
    assert not refused.any()
    with torch.no_grad():
        table.weight.clamp_(-9, 9)
        assert not table(torch.tensor([7])).any()
    {
        "step": optimizer.step,
        "zero_grad": optimizer.zero_grad,
        "its own": table.zero_grad,
        "a parent's": torch.nn.Sequential(table).zero_grad,
        "torch's": lambda: torch.optim.SGD(table.parameters()).zero_grad(set_to_none=False),
    }[release]()
    assert table(torch.tensor([7])).all()
    assert has_rows(table, [5, 6, 7]) == [True, False, True]


def test_a_gradient_that_arrives_after_zero_grad_holds_its_rows(torch, table):
    rows = table(torch.tensor([5, 6]))
    table.zero_grad()
    rows.sum().backward()
    assert not table(torch.tensor([7])).any()


def test_a_gradient_that_is_only_returned_releases_no_pending_row(torch, table):
    first, _ = table(torch.tensor([5])), table(torch.tensor([6]))
    torch.autograd.grad(first.sum(), table.weight)
    assert not table(torch.tensor([7])).any()


@pytest.mark.parametrize("how", ["zero_grad", "eval", "compiled"])
def test_a_late_gradient_never_reaches_the_key_that_took_its_row(torch, table, how):
    table(torch.tensor([5, 6])), table.zero_grad()
    forward = torch.compile(table, backend="aot_eager") if how == "compiled" else table
    pending = forward.train(how != "eval")(torch.tensor([5, 6]))
    table.train().zero_grad()
    table(torch.tensor([6, 7]))
    pending.sum().backward()
    assert table.weight.grad.to_dense()[table.cache.get([6, 7]).tolist(), 0].tolist() == [1, 0]


@pytest.mark.parametrize("is_compiled", [False, True])
def test_a_step_of_torchs_own_optimizer_frees_rows(torch, table, is_compiled):
    optimizer = torch.optim.SGD(table.parameters())
    forward = torch.compile(table, backend="aot_eager") if is_compiled else table
    for key in range(6):
        rows = forward(torch.tensor([70, key]))
        assert rows.all()
        optimizer.zero_grad(), rows.sum().backward(), optimizer.step()


@pytest.mark.parametrize("how", ["eager", "compiled", "checkpointed"])
def test_a_gradient_holds_the_rows_of_its_own_forward(torch, table, how):
    from torch.utils.checkpoint import checkpoint

    forward = torch.compile(table, backend="aot_eager") if how == "compiled" else table
    if how == "checkpointed":
        one = torch.ones((), requires_grad=True)
        row = checkpoint(lambda x: table(torch.tensor([5])) * x, one, use_reentrant=True)
        table(torch.tensor([6])), table.zero_grad()
    else:
        row = forward(torch.tensor([5]))
        table.zero_grad(), forward(torch.tensor([6]))
    row.sum().backward()
    assert not forward(torch.tensor([7])).any()


def test_keys_that_change_before_the_backward_pass_are_noticed(torch, device, table):
    rows = table(keys := torch.tensor([5], device=device))
    keys.fill_(6)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        rows.sum().backward()


@pytest.mark.parametrize("is_reentrant", [False, True])
def test_a_checkpointed_forward_counts_its_keys_once(torch, device, is_reentrant):
    from torch.utils.checkpoint import checkpoint

    bags = cuhash.torch.EmbeddingBag(4, 1, admit_after=2, device=device)
    bags.assign(torch.tensor([5]), torch.tensor([[6.0]]))
    x = torch.ones(1, device=device, requires_grad=True)
    checkpoint(lambda x: bags(torch.tensor([[5, 7]])) * x, x, use_reentrant=is_reentrant).backward()
    assert (x.grad.tolist(), bags.weight.grad._values().tolist()) == ([3], [[0.5]])
    assert has_rows(bags, [5, 7]) == [True, False]


def test_gradients_with_no_memory_and_sparse_ones(torch, table):
    table(torch.tensor([5, 6])).sgn().sum().backward()
    rows = table(torch.tensor([5, 6]))
    rows.gather(0, rows.new_ones((1, 3), dtype=torch.int64), sparse_grad=True).sum().backward()
    assert table.weight.grad.to_dense().tolist() == [[0] * 3, [1] * 3]


def test_a_frozen_table_holds_no_rows(torch, table):
    table.requires_grad_(False)
    assert all(table(torch.tensor([key])).all() for key in range(5))


def test_assign_admits_at_once_and_the_last_row_counts(torch, device):
    table = cuhash.torch.Embedding(10, 1, admit_after=5, policy="score", device=device)
    keys = torch.tensor([[5, 6], [5, 7]], dtype=torch.int32)
    assert table.assign(keys, torch.arange(4.0).view(2, 2, 1), scores=-keys).all()
    assert table(keys, scores=keys).flatten().tolist() == [2, 1, 2, 3]
    assert table.cache.items().scores.tolist() == [5, 6, 7]
    with pytest.raises(ValueError, match="needs scores"):
        table(keys)
    assert table.eval()(keys).shape == (2, 2, 1)


def test_empty_batches_and_single_keys(torch, device, table):
    nothing, bags = (
        torch.empty(0, dtype=torch.int64),
        cuhash.torch.EmbeddingBag(2, 3, device=device),
    )
    assert table(torch.tensor(5)).shape == (3,)
    for module, arguments, shape in [
        (table, [nothing.view(4, 0)], (4, 0, 3)),
        (bags, [nothing, nothing], (0, 3)),
        (bags, [nothing, torch.tensor([0, 0])], (2, 3)),
        (bags, [nothing.view(4, 0)], (4, 3)),
    ]:
        rows = module(*arguments)
        assert rows.shape == shape
        assert not rows.any()
        rows.sum().backward()
        cuhash.torch.optim.Adagrad(module.parameters()).step()
        assert module.weight.grad._nnz() == 0


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"offsets": [0, 2, 1]}, ValueError, "1 follows 2 at position 2"),
        ({"offsets": [0, 2**63 - 1, -(2**63)]}, ValueError, "descend"),
        ({"offsets": [1, 2]}, ValueError, "start at 0"),
        ({"offsets": [0, 4]}, ValueError, "not pass the number of keys, 3"),
        ({"offsets": [0.0]}, TypeError, "offsets must be a tensor of integers"),
        ({"offsets": [[0]]}, ValueError, "one axis"),
        ({"offsets": None}, ValueError, "two axes"),
        ({"keys": [1.0]}, TypeError, "keys must be a tensor of integers"),
        ({"per_sample_weights": [1.0]}, ValueError, "shape"),
        ({"per_sample_weights": [1, 2, 3]}, TypeError, "floats"),
        ({"scores": [1, 2, 3]}, ValueError, "no other takes any"),
    ],
)
def test_a_bad_forward_changes_nothing(torch, device, arguments, error, message):
    bags = cuhash.torch.EmbeddingBag(10, 3, "sum", device=device)
    given = {"keys": [5, 6, 7], "offsets": [0]} | arguments
    with pytest.raises(error, match=message):
        bags(
            **{name: value and torch.tensor(value, device=device) for name, value in given.items()}
        )
    assert bags.cache.clock == 0
    assert not bags.weight.any()


@pytest.mark.parametrize(
    "arguments",
    [
        {"capacity": 0},
        {"dim": 0},
        {"init_std": -1},
        {"init_std": float("nan")},
        {"storage": "disk"},
        {"dtype": "int32"},
        {"mode": "max"},
        {"seed": 0.5},
        {"policy": "fifo"},
    ],
    ids=str,
)
def test_bad_settings_are_refused(traced, arguments):
    with pytest.raises((TypeError, ValueError), match=next(iter(arguments))):
        cuhash.torch.EmbeddingBag(**{"capacity": 5, "dim": 2, "device": "cpu"} | arguments)


def test_sparse_and_nested_keys_are_refused(torch, device):
    bags, keys = cuhash.torch.EmbeddingBag(3, 2, device=device), torch.tensor([[1, 2]])
    for odd in (keys.to_sparse(), torch.nested.as_nested_tensor(keys, layout=torch.jagged)):
        with pytest.raises(TypeError, match="keys must be a dense tensor"):
            bags(odd)
    assert not len(bags.cache)


def test_optimizers_refuse_what_they_cannot_do(torch, table):
    optim = cuhash.torch.optim
    for kind, options in [
        (optim.SGD, {"momentum": 0.9}),
        (optim.SGD, {"lr": -1}),
        (optim.Adagrad, {"weight_decay": 0.1}),
        (optim.Adam, {"betas": (0.9, 1.0)}),
    ]:
        with pytest.raises(ValueError, match=next(iter(options))):
            kind(table.parameters(), **options)
    with pytest.raises(ValueError, match="an optimizer of torch's"):
        optim.SGD(torch.nn.Linear(2, 2).parameters())
    cyclic = optim.SGD(table.parameters())
    torch.optim.lr_scheduler.OneCycleLR(cyclic, 0.1, total_steps=10)
    with pytest.raises(ValueError, match="cycle_momentum=False"):
        cyclic.step()
    table.weight.sum().backward()
    with pytest.raises(RuntimeError, match="dense"):
        optim.SGD(table.parameters()).step()


@pytest.mark.parametrize(
    "other",
    [{"capacity": 3}, {"dim": 4}, {"policy": "lfu"}, {"admit_after": 2}, "cut", "missing"],
    ids=str,
)
def test_a_checkpoint_that_does_not_fit_changes_nothing(torch, device, table, other):
    options = {"capacity": 2, "dim": 3} | (other if isinstance(other, dict) else {})
    source = cuhash.torch.Embedding(**options, device=device)
    optimizers = [cuhash.torch.optim.Adam(module.parameters()) for module in (source, table)]
    for module, optimizer, key in zip((source, table), optimizers, (8, 5), strict=True):
        module(torch.tensor([key, key])).sum().backward(), optimizer.step()
    state, before = source.state_dict(), table.weight.clone()
    if other == "cut":
        state["saved"], state["saved_lengths"] = state["saved"][:-9], state["saved_lengths"] - 9
    elif other == "missing":
        del state["saved"]
    with pytest.raises(RuntimeError, match=r"does not load into|Missing key"):
        table.load_state_dict(state)
    assert torch.equal(table.weight, before)
    assert has_rows(table, [5, 8]) == [True, False]
    if source.weight.shape != before.shape:
        with pytest.raises(ValueError, match="exp_avg does not fit"):
            optimizers[1].load_state_dict(optimizers[0].state_dict())
    with pytest.raises(ValueError, match="another optimizer's"):
        optimizers[1].load_state_dict(cuhash.torch.optim.SGD(source.parameters()).state_dict())
    assert optimizers[1].state[table.weight]["step"] == 1


@pytest.mark.parametrize("storage", ["device", "host"])
def test_training_goes_on_after_a_move_and_a_cast(torch, device, storage):
    tables = [cuhash.torch.Embedding(4, 4, storage=storage, device="cpu") for _ in range(2)]
    for table in tables:
        optimizer = cuhash.torch.optim.Adam(table.parameters(), lr=0.1)
        for step, place in enumerate([device, torch.float64, "cpu", device]):
            rows = table(torch.tensor([step, 1, 9]))
            assert rows.device == torch.device(table.cache.device)
            (rows**2).sum().backward(), optimizer.step(), optimizer.zero_grad()
            if table is tables[0]:
                table.to(place)
    assert tables[0].weight.is_cpu == (storage == "host" or device == "cpu")
    assert tables[0].weight.dtype is torch.float64
    assert tables[0].cache.device.startswith(device)
    torch.testing.assert_close(tables[0].weight.float().cpu(), tables[1].weight)


def test_a_weight_that_is_shared_or_of_another_shape_is_refused(torch, device, table):
    with pytest.raises(ValueError, match="cannot share"):
        cuhash.torch.Embedding(2, 3, device=device).weight = table.weight
    table.weight.data = table.weight.data[:1]
    with pytest.raises(ValueError, match=r"shape \(2, 3\)"):
        table(torch.tensor([5]))
