"""A compiled training step that counts raw ids and gives them embedding rows. The run is
checkpointed half way, and a new model resumes it."""

import tempfile
from pathlib import Path

import torch

import cuhash.torch

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
ROWS, BATCH, STEPS = 10_000, 4096, 60


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        # Containers that do not grow can be replayed in CUDA graphs.
        fixed = {"capacity": 1 << 20, "grow": False, "device": "cpu"}
        self.counts = cuhash.torch.as_module(cuhash.HashMap("int64", "int64", **fixed))
        self.vocabulary = cuhash.torch.as_module(cuhash.KeyIndex("int64", **fixed))
        self.scores = torch.nn.Embedding.from_pretrained(torch.zeros(ROWS, 1), freeze=False)

    def forward(self, ids):
        self.counts.accumulate(ids)
        # An id gets a row once it has come three times. Until then it has -1, and shares row 0.
        rows = self.vocabulary.add(ids, where=self.counts.get(ids) >= 3) + 1
        return self.scores(rows.where(rows < ROWS, 0)).squeeze(-1)


def batch(step):
    """Ids of 60 bits by a power law, and a label that follows from each."""
    ranks = (10_000 ** torch.rand(BATCH, generator=torch.Generator().manual_seed(step))).long()
    return (ranks * 0x9E3779B97F4B).to(DEVICE), (ranks % 2).float().to(DEVICE)


@torch.compile(fullgraph=True, mode="reduce-overhead")
def loss_of(model, ids, labels):
    return torch.nn.functional.binary_cross_entropy_with_logits(model(ids), labels)


def start():
    model = Model().to(DEVICE)
    return model, torch.optim.Adagrad(model.parameters(), lr=1)


def train(model, optimizer, steps):
    for step in steps:
        optimizer.zero_grad()
        loss = loss_of(model, *batch(step))
        loss.backward()
        optimizer.step()
        if step % 10 == 9:
            print(
                f"Step {step + 1}: loss {loss.item():.3f}, {len(model.vocabulary):,} ids have rows"
            )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "checkpoint.pt"
        model, optimizer = start()
        train(model, optimizer, range(STEPS // 2))
        torch.save([model.state_dict(), optimizer.state_dict()], path)

        print("Resuming from the checkpoint")
        model, optimizer = start()
        for part, state in zip((model, optimizer), torch.load(path), strict=True):
            part.load_state_dict(state)
        train(model, optimizer, range(STEPS // 2, STEPS))
