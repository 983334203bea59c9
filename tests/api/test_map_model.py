"""Random sequences of calls, against a dict."""

import operator

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test
from support import contents

import cuhash

REDUCTIONS = {
    "add": operator.add,
    "min": min,
    "max": max,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
}


@pytest.mark.parametrize("grow", [True, False])
def test_a_map_behaves_as_a_dict(make_map, word, grow):
    limits = np.iinfo(word)
    numbers = st.integers(-4, 12) | st.integers(int(limits.min), int(limits.max))
    # Ranges are long enough to make the table grow, fill and clean itself.
    ranges = st.builds(range, st.integers(-2000, 0), st.integers(-500, 2000), st.integers(1, 3))
    batches = st.lists(numbers, max_size=20) | ranges.map(list)

    def wrap(number):
        return (number - limits.min) % 2**limits.bits + limits.min

    class Machine(RuleBasedStateMachine):
        def __init__(self):
            super().__init__()
            self.map = make_map(word, word, capacity=0 if grow else 1900, max_load=0.95, grow=grow)
            self.model = {}

        def write(self, call, keys, salt, combine, **options):
            # A value depends only on its key, so it does not matter which of equal keys wins.
            values = [wrap(key * 3 + salt) for key in keys]
            rows = list(zip(keys, values, strict=True))
            if grow or len(self.model.keys() | keys) <= self.map.capacity:
                call(keys, values, **options)
            else:
                with pytest.raises(cuhash.CapacityError):
                    call(keys, values, **options)
                assert len(self.map) == self.map.capacity
                rows = [
                    row for row, is_in in zip(rows, self.map.contains(keys), strict=True) if is_in
                ]
            for key, value in rows:
                self.model[key] = (
                    wrap(combine(self.model[key], value)) if key in self.model else value
                )

        @rule(keys=batches, salt=numbers)
        def insert(self, keys, salt):
            self.write(self.map.insert, keys, salt, lambda held, _: held)

        @rule(keys=batches, salt=numbers)
        def assign(self, keys, salt):
            self.write(self.map.assign, keys, salt, lambda _, new: new)

        @rule(keys=batches, salt=numbers, op=st.sampled_from(list(REDUCTIONS)))
        def accumulate(self, keys, salt, op):
            self.write(self.map.accumulate, keys, salt, REDUCTIONS[op], op=op)

        @rule(keys=batches)
        def erase(self, keys):
            self.map.erase(keys)
            for key in keys:
                self.model.pop(key, None)

        @rule(keys=batches, default=numbers)
        def look_up(self, keys, default):
            assert self.map.get(keys, default).tolist() == [
                self.model.get(k, default) for k in keys
            ]
            assert self.map.find(keys).found.tolist() == [key in self.model for key in keys]
            assert self.map.count(keys) == sum(key in self.model for key in keys)

        @rule(capacity=st.integers(0, 5000))
        def reserve(self, capacity):
            self.map.reserve(capacity)
            assert self.map.capacity >= capacity

        @rule()
        def carry_on_with_a_copy(self):
            self.map = self.map.copy()

        @rule()
        def clear(self):
            self.map.clear()
            self.model.clear()

        @invariant()
        def same_contents(self):
            # On a copy, so that the map's own bound on its length is not refreshed.
            assert contents(self.map.copy()) == self.model

    run_state_machine_as_test(Machine, settings=settings(max_examples=25, stateful_step_count=30))
