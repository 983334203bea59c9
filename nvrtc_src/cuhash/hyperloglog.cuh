// A HyperLogLog inside your own kernel. docs/kernels.md is the manual.
#pragma once

#include <cuhash/descriptor.cuh>
#include <cuhash/sketch.cuh>

namespace cuhash {

// A kernel parameter, for which Python passes `sketch.ref()`.
template <class Key>
struct HyperLogLogRef {
  static constexpr u64 signature = detail::key_signature<detail::Holder::sketch, PlainKey<Key>>;

  detail::Descriptor* descriptor;

  // False if the sketch has another dtype or is closed. Then add() does nothing, and the host's
  // check() raises.
  CUHASH_FN bool is_valid() const { return descriptor->admits(signature); }

  CUHASH_FN void add(const Key& key) const {
    if (!is_valid()) return;
    const Sketch sketch{static_cast<u32*>(descriptor->memory), u32(descriptor->extent),
                        Scheme(descriptor->seed)};
    sketch.record(sketch.observe(bit_cast<PlainKey<Key>>(key)));
  }
};

}  // namespace cuhash
