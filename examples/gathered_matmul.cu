// The weight gradient of y[i] = x[i] @ w[idx[i]], which is a sum of outer products for each matrix.
// HALF is f16 or bf16.
#include <cuhash/atomics.cuh>

using namespace cuhash;

extern "C" __global__ void weight_gradient(const HALF* x, const HALF* dy, const i64* idx, HALF* dw,
                                           i64 inputs, i64 outputs) {
  const i64 row = blockIdx.x, size = inputs * outputs;
  const auto product = [&](i64 n) {
    return from_f32<HALF>(to_f32(x[row * inputs + n / outputs]) *
                          to_f32(dy[row * outputs + n % outputs]));
  };
  HALF* const matrix = dw + idx[row] * size;
  if (size % 2 == 0) {  // so every matrix starts on a pair
    for (i64 n = 2 * threadIdx.x; n < size; n += 2 * blockDim.x) {
      atomics::add_pair(matrix + n, product(n), product(n + 1));
    }
  } else {
    for (i64 n = threadIdx.x; n < size; n += blockDim.x) atomics::add(matrix + n, product(n));
  }
}
