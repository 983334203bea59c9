"""What the card itself can do, which bounds any table that probes at random."""

import pytest
from workloads import cupy, torch

SECTION = "The card, G operations/s"

SOURCE = r"""
typedef unsigned long long u64;
#define FOR_EACH(cell) \
  for (u64 i = blockIdx.x * 256ull + threadIdx.x, cell; cell = scatter(i, mask), i < count; \
       i += gridDim.x * 256ull)

// A bijection on the numbers up to `mask`, so that each lap visits every cell once.
__device__ u64 scatter(u64 i, u64 mask) {
  i = i * 0x9e3779b97f4a7c15 & mask;
  i = (i ^ i >> 11) * 0xd6e8feb86659fd93 & mask;
  return i ^ i >> 9;
}

extern "C" __global__ void read_32(const ulonglong2* table, u64 mask, u64 count, u64* total) {
  u64 sum = 0;
  FOR_EACH(cell) {
    const ulonglong2 low = table[2 * cell], high = table[2 * cell + 1];
    sum += low.x + low.y + high.x + high.y;
  }
  atomicAdd(total + threadIdx.x * 16, sum);
}

extern "C" __global__ void cas_8(u64* table, u64 mask, u64 count, u64* total) {
  u64 sum = 0;
  FOR_EACH(cell) { sum += atomicCAS(table + 4 * cell, 1, 2); }
  atomicAdd(total + threadIdx.x * 16, sum);
}
"""


@pytest.mark.parametrize("megabytes", [16, 2048])
@pytest.mark.parametrize(
    ("name", "work"), [("read_32", "Random 32-byte read"), ("cas_8", "Random 8-byte CAS")]
)
def test_random_access(seconds, report, name, work, megabytes):
    cells, count = megabytes * 2**20 // 32, 2**26
    table, total = cupy.ones(4 * cells, "uint64"), cupy.zeros(256 * 16, "uint64")
    kernel = cupy.RawKernel(SOURCE, name)
    blocks = 8 * torch.cuda.get_device_properties().multi_processor_count
    taken = seconds(
        lambda: kernel((blocks,), (256,), (table, cells - 1, count, total)),
        setup=lambda: (table.fill(1), total.fill(0)),
    )
    assert total.sum() == (4 * count if name == "read_32" else 2 * count - cells)
    report(SECTION, work, f"{megabytes} MB", count / taken / 1e9)


def test_copy(seconds, report):
    source = torch.arange(2**28, device="cuda")
    target = torch.empty_like(source)
    taken = seconds(lambda: target.copy_(source), calls=5)
    assert torch.equal(source, target)
    report(SECTION, "Copy, bytes read plus written", "2048 MB", 2 * source.nbytes / taken / 1e9)


def test_read(seconds, report):
    source = torch.arange(2**28, device="cuda")
    taken = seconds(source.max, calls=5)
    assert source.max() == 2**28 - 1
    report(SECTION, "Read, bytes", "2048 MB", source.nbytes / taken / 1e9)
