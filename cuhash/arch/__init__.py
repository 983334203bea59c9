"""GPU targets, the architecture matrix and plans. Pure Python: it imports no CUDA."""

from cuhash.arch._planner import Plan, PlannedTarget, Selection
from cuhash.arch._spellings import parse_targets
from cuhash.arch._targets import Target

__all__ = ["Plan", "PlannedTarget", "Selection", "Target", "parse_targets"]
