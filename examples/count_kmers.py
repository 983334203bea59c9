"""Counts the k-mers of a FASTA file, a chunk at a time.

Usage: python examples/count_kmers.py FILE [K]

A base is two bits, so 32 T's are the key with every bit set, which is a key like any other.
"""

import argparse

import numpy as np

import cuhash

BASES = "ACGT"
NO_BASE = 4
CODES = np.full(256, NO_BASE, np.uint8)
CODES[list((BASES + BASES.lower()).encode())] = [0, 1, 2, 3] * 2


def chunks(path, k, size):
    """Stretches that overlap by k - 1 letters. A gap stands for each header."""
    text = b""
    with open(path, "rb") as file:
        while lines := file.readlines(size):
            text = text[max(0, len(text) - k + 1) :]
            text += b"".join(b"-" if line[:1] in b">;" else line.strip() for line in lines)
            yield CODES[np.frombuffer(text, np.uint8)]


def kmers(codes, k):
    """A key for each position, and whether its k letters are all bases."""
    count = max(0, len(codes) - k + 1)
    keys, is_whole = np.zeros(count, np.uint64), np.ones(count, bool)
    for start in range(k):
        column = codes[start : start + count]
        keys = keys << np.uint64(2) | column
        is_whole &= column != NO_BASE
    return keys, is_whole


def count_kmers(path, k, chunk_bytes=1 << 24):
    counts = cuhash.HashMap("uint64", "int64")
    for codes in chunks(path, k, chunk_bytes):
        keys, is_whole = kmers(codes, k)
        counts.accumulate(keys, where=is_whole)
    return counts


def spelled(key, k):
    return "".join(BASES[key >> 2 * place & 3] for place in reversed(range(k)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("file")
    parser.add_argument("k", type=int, nargs="?", default=32, choices=range(1, 33), metavar="k")
    options = parser.parse_args()
    try:
        keys, counts = count_kmers(options.file, options.k).items(like=np)
    except OSError as error:
        parser.error(str(error))
    print(f"{len(keys):,} distinct {options.k}-mers, of {counts.sum():,}. The commonest:")
    for row in np.argsort(-counts)[:5]:
        print(f"{counts[row]:>12,}  {spelled(int(keys[row]), options.k)}")
