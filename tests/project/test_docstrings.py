"""Every public call says what it takes, returns and raises, and has an example that runs."""

import doctest
import inspect
import re

import numpy as np
import pytest
from support import on_loopback, python_output

import cuhash

CANNOT_FAIL = {"get_include", "runs_on", "problems", "cautions", "for_cmake", "omitted_for_torch"}


def calls_of(module):
    for name in module.__all__:
        member = getattr(module, name)
        if inspect.isfunction(member):
            yield member
        elif inspect.isclass(member) and not issubclass(member, Exception | tuple):
            # Only cuhash makes the others.
            if (
                member not in (cuhash.Array, cuhash.Kernel, cuhash.GroupBy)
                and module is not cuhash.arch
            ):
                yield member
            methods = inspect.getmembers(member, inspect.isroutine)
            yield from (getattr(one, "__func__", one) for name, one in methods if name[0] != "_")


def check_docstring(call, **names):
    text, signature = inspect.getdoc(call), inspect.signature(call)
    sections = dict(re.findall(r"(?ms)^(\w+)\n-+\n(.*?)(?=^\w+\n-+\n|\Z)", text))
    described = re.findall(
        r"\w+", " ".join(re.findall(r"(?m)^\S[^:\n]*", sections.get("Parameters", "")))
    )
    assert set(signature.parameters) - {"self", "cls", "options"} <= set(described)
    assert ("Returns" in sections) == (signature.return_annotation is not None)
    assert "Raises" in sections or call.__name__ in CANNOT_FAIL
    example = doctest.DocTestParser().get_doctest(
        sections["Examples"], {"cuhash": cuhash, "np": np, **names}, call.__qualname__, None, 0
    )
    failed, tried = doctest.DocTestRunner().run(example)
    assert tried > 0 == failed


CALLS = dict.fromkeys([*calls_of(cuhash), *calls_of(cuhash.atomics), *calls_of(cuhash.arch)])


@pytest.mark.parametrize("call", CALLS, ids=lambda call: call.__qualname__)
def test_a_public_call(call, device, tmp_path, monkeypatch):
    monkeypatch.setenv("CUHASH_DEVICE", device)
    monkeypatch.chdir(tmp_path)
    check_docstring(call)


def test_the_collective_calls_on_one_rank(torch, tmp_path):
    code = f"""
import os, runpy, sys, torch.distributed, cuhash.distributed
sys.path.append({str(__file__).rpartition("/project")[0]!r})
tests = runpy.run_path({__file__!r})
os.chdir({str(tmp_path)!r})
torch.distributed.init_process_group("gloo", "file://{tmp_path}/store", rank=0, world_size=1)
print(len([tests["check_docstring"](call) for call in tests["calls_of"](cuhash.distributed)]))
torch.distributed.destroy_process_group()
"""
    assert int(python_output(code, CUHASH_DEVICE="cpu", **on_loopback())) > 10


def test_the_calls_for_torch(traced, device, monkeypatch):
    monkeypatch.setenv("CUHASH_DEVICE", device)
    if device == "cuda" and not traced.cuda.is_available():
        pytest.skip("this torch has no CUDA")
    # The rest of their methods are torch's, or stand in for those.
    methods = ("forward", "assign", "step")
    for call in (*calls_of(cuhash.torch), *calls_of(cuhash.torch.optim)):
        if call.__module__.startswith("cuhash") and (
            "." not in call.__qualname__ or call.__name__ in methods
        ):
            check_docstring(call, torch=traced)


def test_the_calls_for_jax(jax, device, monkeypatch):
    monkeypatch.setenv("CUHASH_DEVICE", device)
    for call in calls_of(cuhash.jax):
        check_docstring(call)
