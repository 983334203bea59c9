"""A KeyCache against a plain model of its promises, and its hit rates against exact policies."""

import io
import pickle

import numpy as np
import pytest
from cache_model import Model, lfu_hits, lru_hits, stream
from hypothesis import settings, stateful
from hypothesis import strategies as st
from support import distinct, drawn

import cuhash

POLICIES = ["lru", "lfu", "score"]
EXTREMES = [0, 1, -1, 2**63 - 1, -(2**63)]


@pytest.mark.parametrize("policy", POLICIES)
def test_any_calls_keep_every_promise(device, atomics, policy):
    pool = np.concatenate([EXTREMES, distinct(95, start=2)])
    batches = st.lists(st.integers(0, len(pool) - 1), max_size=50).map(lambda rows: pool[rows])
    where = {"device": device, "atomics": atomics}

    class Machine(stateful.RuleBasedStateMachine):
        @stateful.initialize(
            capacity=st.sampled_from([1, 2, 7, 32, 33, 70]),
            admit_after=st.sampled_from([1, 1, 2, 9]),
        )
        def make(self, capacity, admit_after):
            self.model = Model(capacity, policy, admit_after)
            options = {"policy": policy, "admit_after": admit_after}
            self.cache = cuhash.KeyCache("int64", capacity, **options, **where)
            # It is never saved, and has another seed in its table.
            self.twin = cuhash.KeyCache("int64", capacity, **options, device="cpu")

        @stateful.rule(
            keys=batches, protect=st.sampled_from([1, 1, 2, 3, 10**9]), seed=st.integers(0, 99)
        )
        def add(self, keys, protect, seed):
            generator = np.random.default_rng(seed)
            mask = generator.random(len(keys)) < 0.7 if seed % 3 == 0 else None
            scores = generator.choice(pool[: seed + 1], len(keys)) if policy == "score" else None
            results, again = (
                cache.add(keys, scores, protect, return_evicted=True, where=mask)
                for cache in (self.cache, self.twin)
            )
            self.model.add(keys, results, scores, protect, mask)
            assert all(map(np.array_equal, results, again))

        @stateful.rule(keys=batches, protect=st.integers(1, 2))
        def add_more(self, keys, protect):
            self.add(np.concatenate([keys, keys[::2]]), protect, len(keys))

        @stateful.rule(keys=batches)
        def look_up(self, keys):
            expected = self.model.get(keys)
            assert self.cache.get(keys).tolist() == expected
            assert self.cache.contains(keys).tolist() == [id >= 0 for id in expected]

        @stateful.rule(keys=batches)
        def erase(self, keys):
            for one in (self.cache, self.twin, self.model):
                one.erase(keys)

        @stateful.rule(age=st.integers(-1, 6))
        def expire(self, age):
            for one in (self.cache, self.twin, self.model):
                one.expire(self.model.clock - age)

        @stateful.precondition(lambda self: self.model.clock % 8 == 7)
        @stateful.rule()
        def clear(self):
            for one in (self.cache, self.twin, self.model):
                one.clear()

        @stateful.rule(how=st.sampled_from(["file", "pickle", "copy"]))
        def replace(self, how):
            if how == "file":
                self.cache.save(file := io.BytesIO())
                self.cache = cuhash.load(file, **where)
            else:
                self.cache = (
                    self.cache.copy() if how == "copy" else pickle.loads(pickle.dumps(self.cache))
                )

        @stateful.invariant()
        def agrees(self):
            self.model.check(self.cache)
            self.model.check(self.cache, since=self.model.clock - 2)
            assert self.model.admitted_early == 0

    stateful.run_state_machine_as_test(
        Machine, settings=settings(max_examples=20, stateful_step_count=40)
    )


@pytest.mark.parametrize(
    ("policy", "key", "admit_after"),
    [("lru", "int64", 1), ("lfu", "int64", 2), ("score", "int64", 1), ("lfu", ("int32", 3), 1)],
)
def test_large_batches_keep_them_on_many_blocks(
    device, atomics, small_cache, policy, key, admit_after
):
    capacity, generator = 9001, np.random.default_rng(1)
    options = {"policy": policy, "admit_after": admit_after}
    cache = cuhash.KeyCache(key, capacity, **options, device=device, atomics=atomics)
    model = Model(capacity, policy, admit_after)
    for step, rows in enumerate([5000, 3000, 40_000, 2500, 70, 6000, 40_000, 0, 3000, 1]):
        keys = drawn(rows, 30_000 if step != 6 else 4000, key, seed=step)
        scores = distinct(rows, start=step) >> 6 * step if policy == "score" else None
        protect, mask = 1 + step % 2 * (step > 4), generator.random(rows) < 0.9
        results = cache.add(keys, scores, protect, return_evicted=True, where=mask)
        model.add(keys, results, scores, protect, mask)
        if step in (3, 7):
            erased = drawn(3000, 30_000, key, seed=99 + step)
            cache.erase(erased), model.erase(erased)
        model.check(cache)
    assert model.stats["evictions"] > 5000
    assert model.stats["refused"] > 0
    assert model.admitted_early < 20


def hit_rate(batches, capacity, policy, device):
    cache = cuhash.KeyCache("int64", capacity, policy=policy, device=device)
    for batch in batches:
        cache.add(batch)
    return cache.stats().hits / sum(map(len, batches))


@pytest.mark.parametrize("kind", ["zipf", "drifting", "scanning", "looping"])
@pytest.mark.parametrize("policy", ["lru", "lfu"])
def test_the_hit_rate_is_within_a_point_of_the_exact_policy(device, monkeypatch, policy, kind):
    capacity, rows, steps = 8192, 128 if policy == "lru" else 256, 1600
    batches = list(stream(kind, capacity, rows, steps))
    hits = lru_hits(batches, capacity) if policy == "lru" else lfu_hits(batches, capacity, True)
    exact = hits / (rows * steps)
    assert hit_rate(batches, capacity, policy, device) == pytest.approx(exact, abs=0.01)
    # As in a cache of millions, which looks at only some of its ids.
    monkeypatch.setattr("cuhash._ops.cache._add.MOST_EXACT_IDS", 1)
    monkeypatch.setattr("cuhash._ops.cache._add.LEAST_WINDOW", 1)
    assert hit_rate(batches, capacity, policy, device) > exact - 0.01
