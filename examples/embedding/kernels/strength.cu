// Sums the weights of the edges into each node, on every card. Before Pascal there is no float64
// atomic add, and cuhash's header supplies the compare-and-swap loop.
#include <edges.cuh>

extern "C" __global__ __launch_bounds__(BLOCK) void strength(const long long* nodes,
                                                             const double* weights, long long edges,
                                                             double* sums) {
  const long long edge = edge_index();
  if (edge < edges) cuhash::atomics::add(sums + nodes[edge], weights[edge]);
}
