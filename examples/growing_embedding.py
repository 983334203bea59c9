"""An embedding table that gives a feature id its row when it first sees it."""

import numpy as np

import cuhash


class Embedding:
    def __init__(self, width):
        self.index = cuhash.KeyIndex("int64")
        self.weights = np.zeros((1, width), "float32")

    def lookup(self, features):
        """Zeros for a feature that has never been trained."""
        rows = self.index.get(features)
        return np.where(rows[..., None] >= 0, self.weights[rows], 0)

    def update(self, features, steps):
        rows = self.index.add(features)
        # Ids never change, so the old rows stay where they are.
        while len(self.weights) < len(self.index):
            self.weights = np.concatenate([self.weights, np.zeros_like(self.weights)])
        cuhash.atomics.add(self.weights, rows, steps)


if __name__ == "__main__":
    generator, embedding = np.random.default_rng(0), Embedding(16)
    for batch in range(5):
        features = generator.zipf(1.1, 10_000)
        embedding.update(features, generator.standard_normal((len(features), 16), "float32"))
        print(f"After batch {batch}: {len(embedding.index):,} rows of {len(embedding.weights):,}")
