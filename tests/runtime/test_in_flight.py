"""The holding of arrays, on a pretended driver that says exactly when work ends."""

import weakref
from types import SimpleNamespace

import numpy as np
from cuda.bindings import driver

from cuhash._runtime._in_flight import InFlight


class Stream:
    raw = 0


def test_an_array_is_held_though_its_batch_is_collected_just_before_the_record(monkeypatch):
    unfinished, before_record = set(), []
    in_flight = InFlight(None, lambda: SimpleNamespace(handle=object()), on_idle=None)

    def record(event, _):
        while before_record:
            before_record.pop()()
        unfinished.add(event)
        return (0,)

    def query(event):
        return (driver.CUresult.CUDA_ERROR_NOT_READY if event in unfinished else 0,)

    monkeypatch.setattr(driver, "cuEventRecord", record)
    monkeypatch.setattr(driver, "cuEventQuery", query)
    monkeypatch.setattr(in_flight, "_start_reaper", lambda: None)
    stream, arrays = Stream(), [np.zeros(1)]
    watched = weakref.ref(arrays[0])
    in_flight.add(stream, [], {})
    unfinished.clear()
    before_record.append(in_flight.collect)
    in_flight.add(stream, [arrays.pop()], {})
    in_flight.collect()
    assert watched() is not None
    unfinished.clear()
    in_flight.collect()
    assert watched() is None
