// HyperLogLog's entry points, built for one CUHASH_KEY. Every parameter is 64 bits wide.
#include <kernels/sketching.cuh>

using namespace cuhash;
using Key = CUHASH_KEY;

CUHASH_KERNEL(1024) sketch_add_words(u32* registers, u64 precision, const Key* keys, u64 count) {
  add_through_block<32>({registers, u32(precision)}, keys, count, [](Key) { return true; });
}

CUHASH_KERNEL(1024) sketch_add_nibbles(u32* registers, u64 precision, const Key* keys, u64 count) {
  add_through_block<4>({registers, u32(precision)}, keys, count, [](Key) { return true; });
}

// For batches too small to repay a block's own copy, and cards with too little room for one.
CUHASH_KERNEL(256) sketch_add_direct(u32* registers, u64 precision, const Key* keys, u64 count) {
  add_directly({registers, u32(precision)}, keys, count, [](Key) { return true; });
}

CUHASH_KERNEL(256) sketch_merge(u32* registers, const u32* others, u64 count) {
  for_each_index(count, [&](u64 index, bool in_range) {
    if (in_range) registers[index] = larger(registers[index], others[index]);
  });
}
