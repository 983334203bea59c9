// The same sums, with one atomic for each node in a warp. __match_any_sync needs Volta.
#include <edges.cuh>

extern "C" __global__ __launch_bounds__(BLOCK) void strength(const long long* nodes,
                                                             const double* weights, long long edges,
                                                             double* sums) {
  const long long edge = edge_index();
  const long long node = edge < edges ? nodes[edge] : -1;
  const unsigned peers = __match_any_sync(~0u, node);
  const int lane = threadIdx.x % 32;
  if (node < 0 || lane != __ffs(peers) - 1) return;
  double sum = 0;
  for (unsigned left = peers; left != 0; left &= left - 1) {
    sum += weights[edge - lane + __ffs(left) - 1];
  }
  cuhash::atomics::add(sums + node, sum);
}
