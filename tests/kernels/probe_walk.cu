// Counts each hash's visits to each bucket of a table that has no room anywhere.
#include <cuhash/probing.cuh>

extern "C" __global__ void walk(const unsigned long long* hashes, long long buckets, int* visits) {
  const unsigned long long hash = hashes[threadIdx.x];
  cuhash::Probe probe(hash, cuhash::multiply_high(hash, buckets));
  // Its own bound, so that a probe with none fails the test instead of hanging it.
  for (long long left = 4 * buckets; left > 0; --left) {
    ++visits[threadIdx.x * buckets + probe.bucket()];
    if (!probe.advance(buckets)) break;
  }
}
