"""Each operator by torch's own checks."""

import pytest
from support import ROOT
from traced_calls import STEPS, containers

import cuhash


def schemas(torch):
    return sorted(
        str(schema) for schema in torch._C._jit_get_all_schemas() if schema.name[:8] == "cuhash::"
    )


def operator_calls(torch, step, device):
    """What tracing makes of the step, with each container's saved file for its name, so that every
    copy of the arguments starts afresh."""
    from torch.fx.experimental.proxy_tensor import make_fx

    from cuhash.torch._handles import container_named, saved

    c, x, calls = containers(torch, device=device), torch.tensor([7, 7, 7], device=device), []
    for name in ("accumulate", "set insert", "index add", "multimap insert"):
        STEPS[name](c, x[:1])

    class Recorder(torch.fx.Interpreter):
        def call_function(self, target, args, kwargs):
            if getattr(target, "namespace", None) == "cuhash":
                given = [
                    saved(container_named(argument, False)).to(device)
                    if parameter.name in ("name", "other_name")
                    else argument
                    for parameter, argument in zip(target._schema.arguments, args, strict=True)
                ]
                calls.append((target, given))
            return super().call_function(target, args, kwargs)

    traced = make_fx(lambda x: step(c, x), tracing_mode="fake", _allow_non_fake_inputs=True)
    with torch._subclasses.FakeTensorMode(
        allow_non_fake_inputs=True, shape_env=torch.fx.experimental.symbolic_shapes.ShapeEnv()
    ) as mode:
        graph = traced(mode.from_tensor(x))
    Recorder(graph).run(x)
    return calls


def overloads_alike(operator):
    """Those that take the same arguments."""
    packet = operator.overloadpacket
    overloads = [getattr(packet, name) for name in packet.overloads()]
    signature = str(operator._schema).partition("(")[2]
    return [one for one in overloads if str(one._schema).endswith(f"({signature}")]


@pytest.mark.parametrize("name", STEPS)
def test_opcheck(torch, device, name):
    operator, arguments = operator_calls(torch, STEPS[name], device)[-1]
    if "join" in name:  # its pairs come in any order, so there is only one
        arguments[:2] = arguments[0][:1], arguments[1][:1]
    for overload in overloads_alike(operator):
        assert set(torch.library.opcheck(overload, arguments).values()) == {"SUCCESS"}


@pytest.mark.parametrize("op", ["add", "mean", "max"])
@pytest.mark.parametrize("size", [None, 2])
def test_opcheck_with_gradients(torch, device, op, size):
    keys = torch.tensor([7, 3, 7, 5], device=device)
    values = torch.arange(4.0, device=device, requires_grad=True)
    sizes = () if size is None else (size,)
    arguments = (keys, values, 0, op, None, None, "first", None, *sizes, 0, "auto", None, None)
    packet = torch.ops.cuhash.group_reduce
    for overload in overloads_alike(packet.sized if size else packet.default):
        assert set(torch.library.opcheck(overload, arguments).values()) == {"SUCCESS"}


def test_the_steps_reach_every_operator(traced, monkeypatch):
    monkeypatch.setenv("CUHASH_DEVICE", "cpu")
    last = [operator_calls(traced, step, "cpu")[-1][0] for step in STEPS.values()]
    reached = {str(overload._schema) for one in last for overload in overloads_alike(one)}
    # tests/embeddings has the rest.
    assert sorted(reached) == [one for one in schemas(traced) if "::embedding_" not in one]


def test_exported_programs_still_find_their_operators(traced):
    released = (ROOT / "tests/fixtures/version_1/torch_operators.txt").read_text().splitlines()
    present = [traced._C.parse_schema(schema) for schema in schemas(traced)]
    for schema in map(traced._C.parse_schema, released):
        assert any(one.is_backward_compatible_with(schema) for one in present), schema


def test_an_eager_call_stays_off_the_dispatcher(torch, device):
    x, m = torch.arange(3, device=device), cuhash.HashMap("int64", "int64")
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        m.accumulate(x)
        cuhash.unique_inverse(x)
        torch.ops.cuhash.isin(x, x, False, None, None, "auto", None, None)
    assert [event.name for event in profile.events() if "cuhash" in event.name] == ["cuhash::isin"]
