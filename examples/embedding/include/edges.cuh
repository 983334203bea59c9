#pragma once

#include <cuhash/atomics.cuh>

// The edge that this thread takes, which may be past the last.
__device__ inline long long edge_index() { return blockIdx.x * (long long)BLOCK + threadIdx.x; }
