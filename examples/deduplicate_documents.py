"""Removes repeated documents from a stream of batches, with a set and with a Bloom filter.

The set holds a 128-bit digest of each document. The filter holds about 17 bits of each, and in
return drops a few documents that were new.

Usage: python deduplicate_documents.py [BATCHES]
"""

import argparse

import numpy as np
from rich.progress import track

import cuhash

BATCH_ROWS, ERROR_RATE = 50_000, 0.001


def batches(count):
    """About a third of the documents have come before."""
    generator = np.random.default_rng(0)
    for _ in range(count):
        numbers = generator.integers(count * BATCH_ROWS, size=BATCH_ROWS)
        yield [f"Report {number}: {'all is well. ' * (number % 7)}" for number in numbers]


def digests(documents):
    """Two of them agree by chance once in about 10^19 documents. Where someone may have chosen the
    texts to collide, keep the texts themselves in a KeyIndex("string")."""
    return np.stack([np.asarray(cuhash.xxh64(documents, seed)) for seed in (1, 2)], axis=1)


def deduplicate(count):
    """Gives what each way kept, and the bytes that it took."""
    exact = cuhash.HashSet(("int64", 2), capacity=count * BATCH_ROWS)
    rough = cuhash.BloomFilter("string", count * BATCH_ROWS, ERROR_RATE)
    by_set, by_filter = [], []
    for batch in track(batches(count), "Reading", total=count):
        documents = np.array(batch, object)
        by_set += list(documents[exact.insert(digests(documents), "first", return_new=True)])
        by_filter += list(documents[rough.add(documents, return_new=True)])
    return {"Set": (by_set, exact.nbytes), "Filter": (by_filter, rough.nbytes)}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("batches", type=int, nargs="?", default=20)
    count = parser.parse_args().batches
    if count < 0:
        parser.error("batches cannot be negative")
    results = deduplicate(count)
    for name, (kept, nbytes) in results.items():
        print(f"{name}: kept {len(kept):,} of {count * BATCH_ROWS:,}, in {nbytes / 1e6:.2f} MB")
