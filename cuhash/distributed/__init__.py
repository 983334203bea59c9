"""One map or sketch over the ranks of a torch.distributed group. It needs cuhash[distributed]."""

from cuhash.distributed._sharded_map import ShardedMap
from cuhash.distributed._sketches import all_reduce

__all__ = ["ShardedMap", "all_reduce"]
