// A BloomFilter inside your own kernel. docs/kernels.md is the manual.
#pragma once

#include <cuhash/descriptor.cuh>
#include <cuhash/split_block.cuh>

namespace cuhash {

// A kernel parameter, for which Python passes `filter.ref()`.
template <class Key>
struct BloomFilterRef {
  static constexpr u64 signature = detail::key_signature<detail::Holder::filter, PlainKey<Key>>;

  detail::Descriptor* descriptor;

  // False if the filter has another dtype or is closed. Then every call finds and changes nothing,
  // and the host's check() raises.
  CUHASH_FN bool is_valid() const { return descriptor->admits(signature); }

  CUHASH_FN void add(const Key& key) const {
    if (is_valid()) view().add(SplitBlocks::hash_of(bit_cast<PlainKey<Key>>(key)));
  }

  CUHASH_FN bool contains(const Key& key) const {
    return is_valid() && view().contains(bit_cast<PlainKey<Key>>(key));
  }

 private:
  CUHASH_FN SplitBlocks view() const {
    return {static_cast<u32*>(descriptor->memory), descriptor->extent};
  }
};

}  // namespace cuhash
