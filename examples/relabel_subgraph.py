"""Renumbers the nodes of a sampled subgraph from 0, with the seed nodes first, as a graph network's
data loader does. CuPy and torch arrays work as these NumPy ones do."""

import sys

import numpy as np

import cuhash


def relabel(seeds, edges):
    """The subgraph's nodes, and its edges as positions among them."""
    library = sys.modules[type(seeds).__module__]
    # Keys are numbered in the order in which they first occur, so the seeds come first.
    nodes, ids = cuhash.unique_inverse(library.concatenate([seeds, edges.reshape(-1)]))
    return nodes, ids[len(seeds) :].reshape(edges.shape)


if __name__ == "__main__":
    generator = np.random.default_rng(0)
    seeds = generator.choice(10**9, 1024, replace=False)
    neighbours = generator.zipf(1.3, 25 * len(seeds))
    edges = np.stack([neighbours, np.repeat(seeds, 25)])
    nodes, local_edges = relabel(seeds, edges)
    print(
        f"{len(nodes):,} nodes and {local_edges.shape[1]:,} edges; the first is {local_edges[:, 0]}"
    )
