// The refs as a user's kernels call them. KEY and VALUE are the map's types.
#include <cuhash/bloom_filter.cuh>
#include <cuhash/hyperloglog.cuh>
#include <cuhash/map.cuh>

using Map = cuhash::MapRef<KEY, VALUE>;
using cuhash::Op;

// Each row does what its step says, from divergent code. The steps are listed in test_refs.py.
extern "C" __global__ void apply(Map map, const signed char* steps, const KEY* keys, VALUE* values,
                                 int* answers, int count) {
  const int row = blockIdx.x * blockDim.x + threadIdx.x;
  if (row >= count) return;
  const KEY key = keys[row];
  const int step = steps[row];
  if (step == 0) answers[row] = int(map.insert(key, values[row]));
  if (step == 1) answers[row] = int(map.assign(key, values[row]));
  if (step == 2) answers[row] = int(map.accumulate(key, values[row]));
  if (step == 3) answers[row] = int(map.accumulate<Op::min>(key, values[row]));
  if (step == 4) answers[row] = map.erase(key);
  if (step == 5) {
    const auto [value, found] = map.find(key);
    values[row] = value;
    answers[row] = found;
  }
  if (step == 6) answers[row] = Map::one_cas_per_slot;
}

extern "C" __global__ void observe(cuhash::SetRef<KEY> set, cuhash::IndexRef<KEY> index,
                                   cuhash::HyperLogLogRef<KEY> sketch, const KEY* keys,
                                   long long* ids, int count) {
  const int row = blockIdx.x * blockDim.x + threadIdx.x;
  if (row >= count) return;
  set.insert(keys[row]);
  sketch.add(keys[row]);
  ids[row] = index.get(keys[row]);
}

// The first `added` rows add their keys, and every row looks its own up.
extern "C" __global__ void sieve(cuhash::BloomFilterRef<KEY> filter, const KEY* keys, bool* found,
                                 int added, int count) {
  const int row = blockIdx.x * blockDim.x + threadIdx.x;
  if (row < added) filter.add(keys[row]);
  if (row < count) found[row] = filter.contains(keys[row]);
}
