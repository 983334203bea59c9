"""A KeyCache's promises, in plain Python, and the exact policies that it is held against."""

from collections import Counter, OrderedDict
from dataclasses import dataclass

import numpy as np

# lfu's counts are halved once there have been so many rows for each id.
ROWS_PER_FADE = 32


@dataclass
class Held:
    id: int
    clock: int
    score: int = 0


def as_keys(array):
    return [tuple(key) if isinstance(key, list) else key for key in array.tolist()]


class Model:
    """It makes no choice of its own. add() checks the cache's, and then follows them."""

    def __init__(self, capacity, policy, admit_after=1):
        self.capacity, self.policy, self.admit_after = capacity, policy, admit_after
        self.clock = 0
        self.clear()

    def clear(self):
        self.held, self.rows_missed, self.stats = {}, Counter(), Counter()
        self.rows_since_fade = self.admitted_early = 0

    def worth(self, key):
        held = self.held[key]
        return {"lru": held.clock, "lfu": (held.score, held.clock), "score": held.score}[
            self.policy
        ]

    def add(self, keys, results, scores=None, protect=1, where=None):
        keys = as_keys(keys)
        ids, fresh, evicted, evicted_keys = map(as_keys, results)
        rows = [row for row in range(len(keys)) if where is None or where[row]]
        first_rows = self.note_uses(keys, rows)
        wanting = [key for key in first_rows if self.rows_missed[key] >= self.admit_after]
        served = [key for key, row in first_rows.items() if ids[row] >= 0]
        admitted = {*wanting, *served}
        self.admitted_early += len(admitted) - len(wanting)
        wanting = [key for key in first_rows if key in admitted]

        free = self.capacity - len(self.held)
        may_go = {key for key, held in self.held.items() if held.clock <= self.clock - protect}
        assert served == wanting[: free + len(may_go)], "earlier rows are served, while ids last"
        assert [row for row, flag in enumerate(fresh) if flag] == [first_rows[k] for k in served]
        takers = [row for row, flag in enumerate(evicted) if flag]
        victims = [evicted_keys[row] for row in takers]
        assert len({*victims}) == len(victims) == max(len(served) - free, 0)
        assert may_go.issuperset(victims)
        assert all(fresh[row] for row in takers)
        assert not np.delete(results[3], takers, axis=0).any()
        if victims and (spared := may_go.difference(victims)):
            assert max(map(self.worth, victims)) <= min(map(self.worth, spared))
        for row in takers:
            assert self.held.pop(evicted_keys[row]).id == ids[row]
        self.held |= {key: Held(ids[first_rows[key]], self.clock) for key in served}
        taken = {held.id for held in self.held.values()}
        assert len(taken) == len(self.held)
        assert all(0 <= id < self.capacity for id in taken)

        expected = [-1] * len(keys)
        for row in rows:
            if held := self.held.get(keys[row]):
                expected[row] = held.id
                held.score = held.score + 1 if scores is None else int(scores[row])
        assert ids == expected
        self.stats.update(evictions=len(victims), refused=sum(ids[row] < 0 for row in rows))
        self.clock += 1

    def note_uses(self, keys, rows):
        """Returns the first row of each key that is missing."""
        first_rows = {}
        for row in rows:
            if held := self.held.get(keys[row]):
                held.clock = self.clock
            else:
                first_rows.setdefault(keys[row], row)
                self.rows_missed[keys[row]] += 1
            self.stats["hits" if held else "misses"] += 1
        self.rows_since_fade += len(rows)
        if self.policy == "lfu" and self.rows_since_fade >= ROWS_PER_FADE * self.capacity:
            self.rows_since_fade = 0
            for held in self.held.values():
                held.score //= 2
        return first_rows

    def erase(self, keys):
        for key in as_keys(keys):
            self.held.pop(key, None)

    def expire(self, before):
        self.held = {key: held for key, held in self.held.items() if held.clock >= before}

    def get(self, keys):
        return [self.held[key].id if key in self.held else -1 for key in as_keys(keys)]

    def items(self, since=0):
        listed = [
            (key, held.id, held.clock if self.policy == "lru" else held.score)
            for key, held in self.held.items()
            if held.clock >= since
        ]
        return sorted(listed, key=lambda item: item[1])

    def check(self, cache, since=0):
        assert list(zip(*map(as_keys, cache.items(since)), strict=True)) == self.items(since)
        assert (len(cache), cache.clock) == (len(self.held), self.clock)
        assert cache.stats()._asdict() == {name: self.stats[name] for name in cache.stats()._fields}


def lru_hits(batches, capacity):
    """A row hits if its key was there before its batch. A batch's hits count before its misses."""
    held, hits = OrderedDict(), 0
    for batch in map(np.ndarray.tolist, batches):
        found = [key for key in batch if key in held]
        hits += len(found)
        for key in found + batch:
            held[key] = None
            held.move_to_end(key)
        while len(held) > capacity:
            held.popitem(last=False)
    return hits


def lfu_hits(batches, capacity, fades):
    """The same for the fewest rows since a key came in, and among equals the longest unused."""
    highest = max(batch.max() for batch in batches)
    counts, last = np.zeros(highest + 1, int), np.full(highest + 1, -1)
    hits = rows = 0
    for clock, batch in enumerate(batches):
        hits += np.count_nonzero(last[batch] >= 0)
        rows += len(batch)
        if fades and rows >= ROWS_PER_FADE * capacity:
            rows, counts = 0, counts // 2
        last[batch] = clock
        np.add.at(counts, batch, 1)
        held = np.flatnonzero(last >= 0)
        order = held[np.lexsort((last[held], counts[held], last[held] == clock))]
        victims = order[: max(len(held) - capacity, 0)]
        counts[victims], last[victims] = 0, -1
    return hits


def stream(kind, capacity, rows, steps, seed=0):
    """Batches of small numbers: "zipf", "drifting", "scanning", or "looping" just past capacity."""
    generator, choices = np.random.default_rng(seed), 20 * capacity
    shuffled = generator.permutation(choices)
    for step in range(steps):
        ranks = (choices ** generator.random(rows)).astype(int) - 1
        if kind == "drifting":
            ranks = (ranks + step * rows // 40) % choices
        elif kind == "scanning" and step % 40 >= 25:
            ranks = np.arange(step * rows, (step + 1) * rows) % choices
        elif kind == "looping":
            ranks = np.arange(step * rows, (step + 1) * rows) % (capacity * 11 // 10)
        yield shuffled[ranks]
