// The "cas" strategy: the target's own instructions. atomics.cuh loops on compare_exchange where
// there is none. It includes no CCCL header, so it builds for every target, and quickly.
#pragma once

#include <cuhash/platform.cuh>

namespace cuhash::atomics::strategy {

using hardware::add_pair;
using hardware::compare_exchange;
using hardware::exchange;
using hardware::fetch;
using hardware::has_add_pair;
using hardware::has_fetch;
using hardware::has_wide_cas;
using hardware::load;
using hardware::store;

}  // namespace cuhash::atomics::strategy
