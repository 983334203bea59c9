"""Counts ids over several processes, each of which holds a share of the map.

Usage: torchrun --nproc-per-node 2 examples/sharded_counts.py
"""

import os

import torch
import torch.distributed as dist

import cuhash
from cuhash.distributed import ShardedMap, all_reduce

# NCCL needs a GPU for each process. With fewer, they share what there is, over gloo.
gpus = torch.cuda.device_count()
device = f"cuda:{int(os.environ['LOCAL_RANK']) % gpus}" if gpus else "cpu"
if gpus:
    torch.cuda.set_device(device)
dist.init_process_group("nccl" if gpus >= int(os.environ["LOCAL_WORLD_SIZE"]) else "gloo")

torch.manual_seed(dist.get_rank())
ids = torch.randint(100_000, (1_000_000,), device=device)

counts = ShardedMap("int64", "int64", device=device)
counts.accumulate(ids)
sketch = cuhash.HyperLogLog("int64", device=device)
sketch.add(ids)
all_reduce(sketch)

# Every rank makes every call, even those whose result only one prints.
total, distinct = int(counts.get(torch.arange(100_000, device=device)).sum()), len(counts)
if dist.get_rank() == 0:
    print(f"{dist.get_world_size()} ranks counted {total:,} ids, of which {distinct:,} differ")
    print(f"The sketches estimate {sketch.count():,}")
dist.destroy_process_group()
