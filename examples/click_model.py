"""Learns clicks from an endless stream of ids, with a fixed number of rows.

One model gives its rows to the ids in use, and the other hashes every id into the same number.

Usage: python click_model.py [STEPS]
"""

import argparse

import torch
from rich.progress import track

import cuhash.torch

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
ROWS, DIM, BATCH = 5000, 8, 4096
# So many ids are in use at a time, and this many retire at each step.
LIVE, TURNOVER = 200_000, 1000


def clicks(step, seed):
    """Ids, and whether each was clicked. A few ids are far more common than the rest, every id has
    an appeal of its own, and each is replaced in time."""
    generator = torch.Generator().manual_seed(2 * step + seed)
    ranks = (LIVE ** torch.rand(BATCH, generator=generator)).long()
    generations = (ranks * 7919 % LIVE + step * TURNOVER) // LIVE
    ids = cuhash.xxh64(generations * LIVE + ranks, device=DEVICE)
    appeal = (ids >> 40) / 2**23 * 3 - 1
    clicked = torch.rand(BATCH, generator=generator) < appeal.sigmoid()
    return ids.to(DEVICE), clicked.float().to(DEVICE)


class ModuloEmbedding(torch.nn.Embedding):
    def forward(self, ids):
        return super().forward(ids % self.num_embeddings)


class Learner:
    def __init__(self, embedding, row_optimizer):
        torch.manual_seed(0)
        head = torch.nn.Linear(DIM, 1, device=DEVICE)
        self.model = torch.nn.Sequential(embedding, head)
        self.optimizers = [
            row_optimizer(embedding.parameters(), lr=0.3),
            torch.optim.Adam(head.parameters(), lr=0.01),
        ]

    def loss(self, ids, clicked):
        logits = self.model(ids).squeeze(1)
        return torch.nn.functional.binary_cross_entropy_with_logits(logits, clicked)

    def learn(self, batch):
        self.model.train()
        self.loss(*batch).backward()
        for optimizer in self.optimizers:
            optimizer.step()
            optimizer.zero_grad()

    @torch.no_grad()
    def held_out_loss(self, batches):
        self.model.eval()
        return sum(float(self.loss(*batch)) for batch in batches) / len(batches)


def compare(steps):
    keyed = cuhash.torch.Embedding(ROWS, DIM, admit_after=2, init_std=0.01, device=DEVICE)
    hashed = ModuloEmbedding(ROWS, DIM, sparse=True, device=DEVICE)
    torch.nn.init.normal_(hashed.weight, std=0.01)
    learners = {
        "A row for each id in use": Learner(keyed, cuhash.torch.optim.Adagrad),
        "Ids modulo the rows": Learner(hashed, torch.optim.Adagrad),
    }
    with torch.sparse.check_sparse_tensor_invariants(False):
        for step in track(range(steps), "Training"):
            batch = clicks(step, seed=0)
            for learner in learners.values():
                learner.learn(batch)
    print(f"{ROWS:,} rows, from which {keyed.cache.stats().evictions:,} ids were evicted")
    unseen = [clicks(steps, seed) for seed in range(1, 20, 2)]
    return {name: learner.held_out_loss(unseen) for name, learner in learners.items()}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("steps", type=int, nargs="?", default=600)
    steps = parser.parse_args().steps
    if steps < 0:
        parser.error("steps cannot be negative")
    losses = compare(steps)
    for name, loss in losses.items():
        print(f"{name}: held-out loss {loss:.4f}")
