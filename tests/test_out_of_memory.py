"""Memory runs out at each allocation of a call in turn."""

import itertools

import pytest
from fault_scenes import SCENES, every_scene, outcomes, state

import cuhash
from cuhash._arrays._libraries import NUMPY
from cuhash._runtime import LEGACY_STREAM, get_device


@pytest.fixture
def refuse(device, monkeypatch):
    """refuse(numbers) fails those of the allocations that follow, and returns a list of all."""
    opened, refused, made = get_device(device), range(0), []

    def failing(allocate):
        def allocate_or_fail(*arguments, **options):
            made.append(arguments)
            if len(made) - 1 in refused:
                raise opened.out_of_memory(1)
            return allocate(*arguments, **options)

        return allocate_or_fail

    with opened.active():
        streams = type(opened.stream(LEGACY_STREAM))
    monkeypatch.setattr(streams, "allocate", failing(streams.allocate))
    monkeypatch.setattr(NUMPY, "empty", failing(NUMPY.empty))

    def start(numbers):
        nonlocal refused, made
        refused, made = numbers, []
        return made

    return start


@every_scene
@pytest.mark.parametrize("atomics", ["cas"])
@pytest.mark.parametrize("failures", [1, 1000], ids=["once", "for good"])
def test_a_call_does_everything_or_nothing(scene, where, refuse, failures):
    before, after, expected = outcomes(scene, where)
    for first in itertools.count():
        subject = scene.make(where)
        made = refuse(range(first, first + failures))
        try:
            result = scene.call(subject, where)
        except cuhash.OutOfMemoryError:
            refuse(range(0))
            assert state(subject) == before, f"allocation {first} failed"
            result = scene.call(subject, where)
        refuse(range(0))
        assert (state(subject), state(result)) == (after, expected), f"allocation {first} failed"
        if len(made) <= first:
            break
    assert first > 0 or scene is SCENES["erase"]


def test_a_tensor_on_the_host_that_does_not_fit(torch, monkeypatch):
    empty = torch.empty
    monkeypatch.setattr(torch, "empty", lambda _, **options: empty(2**58, **options))
    with pytest.raises(cuhash.OutOfMemoryError, match="cpu has no room"):
        cuhash.HashSet("int64", device="cpu").contains(torch.arange(3))
