"""What routing costs: a ShardedMap of one rank, on NCCL, beside a plain map."""

import pytest
from workloads import KEYS, distinct_keys, shuffled, torch

import cuhash

SECTION = "One rank on NCCL, int64 pairs, ms"


@pytest.fixture(scope="module", autouse=True)
def _process_group(tmp_path_factory):
    store = tmp_path_factory.mktemp("group") / "store"
    torch.cuda.set_device(0)
    torch.distributed.init_process_group("nccl", f"file://{store}", world_size=1, rank=0)
    yield
    torch.distributed.destroy_process_group()


@pytest.mark.parametrize("kind", ["HashMap", "ShardedMap"])
@pytest.mark.parametrize("call", ["insert", "get"])
@pytest.mark.parametrize("count", [1000, 10**6, KEYS])
def test_routing(seconds, report, count, call, kind):
    keys = distinct_keys(count, "int64")
    values, asked = ~keys, shuffled(keys)
    make = cuhash.HashMap if kind == "HashMap" else cuhash.distributed.ShardedMap
    with make("int64", "int64", capacity=count) as m:
        m.insert(keys, values)
        if call == "insert":
            taken = seconds(lambda: m.insert(keys, values), setup=m.clear)
        else:
            taken = seconds(lambda: m.get(asked))
        assert m.get(asked).equal(~asked)
    report(SECTION, f"{call}, {count:,} keys", kind, 1e3 * taken)
