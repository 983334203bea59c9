"""Eight threads, each on its own stream, send mixed batches to one map, and an oracle checks them.

Usage: soak.py [--rows N] [--keys N] [--device cuda|cpu]

The oracle hashes nothing: each key is made from a number, and dense torch arrays say which numbers
are present and with what value. Each thread has numbers of its own, which it inserts, assigns, adds
to, erases and looks up. All threads also add to shared ones. In the first half of the rounds the
numbers in use grow, and the map with them. In the second half a GPU's memory must stay flat.

The threads then share a set, a filter, a cache and an index of strings in the same way.
"""

import argparse
import contextlib
import itertools
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import torch

import cuhash

THREADS, ROUNDS = 8, 8
CALLS = ("insert", "assign", "accumulate", "erase", "erase", "find", "find", "shared")
# Odd, so that no two numbers have one key.
MULTIPLIER = {torch.int32: 0x2545F491, torch.int64: 0x2545F4914F6CDD1D}
# The pool takes memory from the driver in steps of half this.
FLAT_BYTES = 64 << 20


class Worker:
    """Owns the numbers that leave the remainder `rank` by THREADS + 1. The last are shared."""

    def __init__(self, rank, numbers, dtype, device):
        self.rank, self.dtype, self.random = rank, dtype, random.Random(rank)
        self.generator = torch.Generator(device).manual_seed(rank)
        self.stream = torch.cuda.Stream() if device == "cuda" else None
        self.present, self.shared_present = torch.zeros(2, numbers, dtype=bool, device=device)
        self.values, self.shared_values = torch.zeros(2, numbers, dtype=dtype, device=device)
        # Counted on the device, so that checking makes no stream wait.
        self.wrong = torch.zeros((), dtype=torch.int64, device=device)

    def keys(self, numbers, owner):
        return (numbers * (THREADS + 1) + owner).to(self.dtype) * MULTIPLIER[self.dtype]

    def work(self, m, rows, in_use):
        done = 0
        with torch.cuda.stream(self.stream) if self.stream else contextlib.nullcontext():
            while done < rows:
                length = int(in_use ** (1 - self.random.random() ** 4))
                choices = self.random.choice([in_use, in_use, in_use, 100])
                numbers = torch.randint(
                    choices, (length,), generator=self.generator, device=self.wrong.device
                )
                self.call(m, self.random.choice(CALLS), numbers)
                done += length
        return done

    def call(self, m, name, numbers):
        keys = self.keys(numbers, THREADS if name == "shared" else self.rank)
        # Equal keys get equal values, so it does not matter which row wins.
        values = (keys >> 7) + self.random.randrange(1000)
        if name == "find":
            got, found = m.find(keys)
            self.wrong += ((found != self.present[numbers]) | (got != self.values[numbers])).sum()
        elif name == "shared":
            m.accumulate(keys, values)
            self.shared_values.index_add_(0, numbers, values)
            self.shared_present.index_fill_(0, numbers, True)
        elif name == "erase":
            m.erase(keys)
            self.values.index_fill_(0, numbers, 0)
        elif name == "accumulate":
            m.accumulate(keys, values)
            self.values.index_add_(0, numbers, values)
        else:
            getattr(m, name)(keys, values)
            is_kept = self.present[numbers] & (name == "insert")
            self.values[numbers] = torch.where(is_kept, self.values[numbers], values)
        if name not in ("find", "shared"):
            self.present.index_fill_(0, numbers, name != "erase")


def check_contents(m, workers):
    present = [worker.present for worker in workers]
    values = [worker.values for worker in workers]
    present.append(torch.stack([worker.shared_present for worker in workers]).any(0))
    values.append(sum(worker.shared_values for worker in workers))
    owned = enumerate(mask.nonzero()[:, 0] for mask in present)
    keys, order = torch.cat([workers[0].keys(numbers, owner) for owner, numbers in owned]).sort()
    expected = torch.cat([own[mask] for own, mask in zip(values, present, strict=True)])[order]
    listed_keys, listed_values = m.items(like=keys)
    listed_keys, order = listed_keys.sort()
    assert len(m) == len(keys), f"it holds {len(m):,} keys, and should hold {len(keys):,}"
    assert torch.equal(listed_keys, keys), "it holds other keys"
    assert torch.equal(listed_values[order], expected), "it holds other values"
    assert not any(worker.wrong for worker in workers), "a lookup was wrong"


def memory_in_use():
    """As the driver sees it, without torch's own, once cuhash's pool has given back what it can."""
    torch.cuda.synchronize()
    cuhash.HashSet("int64", device="cuda").close()
    free, total = torch.cuda.mem_get_info()
    return total - free - torch.cuda.memory_reserved()


def soak(dtype, atomics, rows, keys, device):
    """Returns the rows that it sent."""
    numbers, sent, capacities, memory = keys // (THREADS + 1), 0, [], []
    workers = [Worker(rank, numbers, dtype, device) for rank in range(THREADS)]
    m = cuhash.HashMap(dtype, dtype, atomics=atomics, device=device)
    with ThreadPoolExecutor(THREADS) as pool:
        for round_ in range(ROUNDS):
            in_use = numbers >> 2 * max(ROUNDS // 2 - 1 - round_, 0)
            # The early rounds' batches are small, so they get fewer rows.
            share = rows * in_use // numbers // (THREADS * (ROUNDS // 2 + 1)) + 1
            if device == "cuda":  # the oracle's arrays are next used on other streams
                torch.cuda.synchronize()
            works = [pool.submit(worker.work, m, share, in_use) for worker in workers]
            sent += sum(work.result() for work in works)
            if device == "cuda":
                memory.append(memory_in_use() - m.nbytes)
            check_contents(m, workers)
            capacities.append(m.capacity)
    assert capacities[-1] > 8 * capacities[0], "it hardly grew"
    print(
        f"{dtype}, {atomics}: {sent:,} rows; capacity {capacities[0]:,} to {capacities[-1]:,}; "
        f"{len(m):,} keys in {m.nbytes >> 20} MiB"
    )
    m.close()
    if device == "cuda":
        steady, left = memory[ROUNDS // 2 :], memory_in_use()
        print(f"  MiB besides the table: {[used >> 20 for used in memory]}, closed: {left >> 20}")
        assert max(steady) - min(steady) <= FLAT_BYTES, "device memory is not flat"
        assert left <= min(steady) + FLAT_BYTES, "close() left memory behind"
    return sent


def soak_the_others(atomics, rows, keys, device):
    """Returns the rows that it sent."""
    numbers, where = keys // THREADS // 8, {"atomics": atomics, "device": device}
    workers = [Worker(rank, numbers, torch.int64, device) for rank in range(THREADS)]
    seen, cache = cuhash.HashSet("int64", **where), cuhash.KeyCache("int64", numbers, **where)
    bits = cuhash.BloomFilter("int64", THREADS * numbers, **where)
    words = cuhash.KeyIndex("string", **where)
    # Who has each of the cache's ids follows from its results alone, if they are read in order.
    holders, in_turn = torch.full((numbers,), -1, device=device), threading.Lock()

    def use_the_cache(worker, batch):
        with in_turn:
            ids, fresh, evicted, evicted_keys = cache.add(batch, return_evicted=True)
            worker.wrong += (
                holders[ids[fresh]] != evicted_keys[fresh].where(evicted[fresh], -1)
            ).sum()
            holders[ids[fresh]] = batch[fresh]
            assert not (worker.wrong + ((ids >= 0) & (holders[ids] != batch)).sum())

    def work(worker):
        sent = 0
        with torch.cuda.stream(worker.stream) if worker.stream else contextlib.nullcontext():
            while sent < rows // (THREADS * ROUNDS):
                length = int(numbers ** (1 - worker.random.random() ** 4))
                chosen = torch.randint(
                    numbers, (length,), generator=worker.generator, device=device
                )
                batch, adds = worker.keys(chosen, worker.rank), worker.random.random() < 0.7
                worker.wrong += (seen.contains(batch) != worker.present[chosen]).sum()
                worker.wrong += (worker.shared_present[chosen] & ~bits.contains(batch)).sum()
                seen.insert(batch) if adds else seen.erase(batch)
                worker.present[chosen], worker.shared_present[chosen] = adds, True
                bits.add(batch)
                use_the_cache(worker, batch)
                short = (chosen[:1000] % 5000).tolist()
                ids = words.add([f"word {number}" for number in short]).tolist()
                assert [id_of.setdefault(*pair) for pair in zip(short, ids, strict=True)] == ids
                sent += 5 * length
        return sent

    sent, memory, id_of = 0, [], {}
    with ThreadPoolExecutor(THREADS) as pool:
        for _ in range(ROUNDS):
            if device == "cuda":
                memory.append(memory_in_use() - seen.nbytes)
            sent += sum(pool.map(work, workers))
    assert not any(worker.wrong for worker in workers), "a lookup was wrong"
    assert len(seen) == sum(int(worker.present.sum()) for worker in workers)
    listed, ids, _ = cache.items(like=holders)
    assert torch.equal(listed, holders[ids])
    assert len(ids) == numbers
    assert sorted(id_of.values()) == list(range(len(words)))
    added = sum(int(worker.shared_present.sum()) for worker in workers)
    assert abs(bits.count() / added - 1) < 0.03
    print(f"The others, {atomics}: {sent:,} rows; {cache.stats().evictions:,} evictions")
    if steady := memory[ROUNDS // 2 :]:
        print(f"  MiB besides the set: {[used >> 20 for used in memory]}")
        assert max(steady) - min(steady) <= FLAT_BYTES, "device memory is not flat"
    return sent


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=4 * 10**10, help="at least so many in all")
    parser.add_argument("--keys", type=int, default=2 * 10**8, help="how many there may be")
    parser.add_argument("--device", default="cuda", choices=["cuda", "cpu"])
    options, start = parser.parse_args(), time.monotonic()
    maps = list(itertools.product(MULTIPLIER, ("cas", "atomic_ref")))
    sent = sum(soak(*m, options.rows // len(maps), options.keys, options.device) for m in maps)
    assert sent >= options.rows
    for atomics in ("cas", "atomic_ref"):
        sent += soak_the_others(atomics, options.rows // 16, options.keys, options.device)
    print(f"{sent:,} rows in {time.monotonic() - start:.0f} s, and nothing was lost.")


if __name__ == "__main__":
    main()
