"""GPU targets and the architecture matrix. Pure Python: it needs no GPU and imports no CUDA."""

from cuhash.arch._matrix import Matrix, Tier, load_matrix
from cuhash.arch._targets import Target

__all__ = ["Matrix", "Target", "Tier", "load_matrix"]
