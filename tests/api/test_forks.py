"""Use after fork. Each test runs in a process of its own, with no other library's threads."""

from support import needs_gpu, python_output

PRELUDE = """
import gc, os, signal, sys, threading, warnings
import numpy as np
import cuhash

warnings.simplefilter("ignore", DeprecationWarning)  # Python's, on forking with threads

def in_a_child(work):
    if pid := os.fork():
        assert os.waitpid(pid, 0)[1] == 0
        return
    signal.alarm(300)
    work()
    sys.exit()

def say(call):
    try:
        print(call(), flush=True)
    except (cuhash.Error, ValueError) as error:
        print(error, flush=True)
"""


def test_a_child_has_its_own_copy_of_a_container_on_the_cpu():
    code = """
m = cuhash.HashMap("int64", "int64", device="cpu")
m.accumulate(np.arange(100_000))
in_a_child(lambda: say(lambda: (m.accumulate(np.arange(200_000)), len(m), m[5])[1:]))
print(len(m), m[5])
"""
    assert python_output(PRELUDE + code).splitlines() == ["(200000, 2)", "100000 1"]


def test_a_fork_while_other_threads_are_in_calls():
    code = """
from cuhash._runtime import _module
from cuhash._api._table import Table

busy, idle = (cuhash.HashMap("int64", "int64", device="cpu") for _ in range(2))
has_paused, has_forked = threading.Barrier(3), threading.Event()

def pausing(owner, name):
    original = getattr(owner, name)
    def paused(*arguments):
        setattr(owner, name, original)
        has_paused.wait()
        has_forked.wait()
        return original(*arguments)
    setattr(owner, name, paused)

pausing(Table, "write")
pausing(_module, "resolve")
threads = [
    threading.Thread(target=busy.insert, args=([1, 2], 7)),
    threading.Thread(target=cuhash.HyperLogLog, kwargs={"device": "cpu"}),
]
for thread in threads:
    thread.start()
has_paused.wait()

def work():
    say(lambda: len(busy))
    say(lambda: (idle.insert([1], 2), idle[1])[1])
    say(lambda: cuhash.HyperLogLog(device="cpu").count())

in_a_child(work)
has_forked.set()
for thread in threads:
    thread.join()
print(len(busy))
"""
    refusal, *others = python_output(PRELUDE + code).splitlines()
    assert "in a call on another thread when this process was forked" in refusal
    assert others == ["2", "0", "2"]


@needs_gpu
def test_a_child_is_told_that_it_cannot_use_the_gpu():
    code = """
m = cuhash.HashMap("int64", "int64", device="cuda")
m.accumulate(np.arange(100_000))
listed = m.keys()

def work():
    global m, listed
    for call in (m.__len__, listed.numpy, cuhash.HyperLogLog, lambda: cuhash.unique_values([1])):
        say(call)
    say(lambda: cuhash.HyperLogLog(device="cpu").count())
    del m, listed, call
    gc.collect()

in_a_child(work)
m.accumulate(listed)
print(len(m), m[5])
"""
    *refusals, on_the_cpu, in_the_parent = python_output(PRELUDE + code).splitlines()
    assert ['get_context("spawn")' in refusal for refusal in refusals] == [True] * 4
    assert (on_the_cpu, in_the_parent) == ("0", "100000 2")


@needs_gpu
def test_a_child_may_use_the_gpu_if_its_parent_has_only_imported_cuhash():
    code = 'in_a_child(lambda: say(lambda: cuhash.unique_values([4, 4], device="cuda")))'
    assert python_output(PRELUDE + code) == "[4]"
