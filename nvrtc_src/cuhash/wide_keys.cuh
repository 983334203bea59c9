// Keys of more than 8 bytes. A slot's word holds 62 bits of the key's hash, and the key itself lies
// in an array beside the slots. A match is always confirmed against that.
//
// A thread cannot write that array before it owns a slot, and no other may wait for it. So it
// claims the slot with the address of its key in the batch, which others can compare with at once.
// It then copies the key, and replaces the address by the hash. No address outlasts its launch.
#pragma once

#include <cuhash/atomics.cuh>
#include <cuhash/columns.cuh>
#include <cuhash/storage.cuh>

namespace cuhash {

// A query, as table.cuh describes it.
template <class Key>
class WideQuery {
 public:
  // The word that stands for a key for as long as the key stays where it is.
  static CUHASH_FN u64 address_word(const Key& key) { return u64(&key) | address_flag; }
  static CUHASH_FN const Key& key_at(u64 word) {
    return *reinterpret_cast<const Key*>(word ^ address_flag);
  }

  CUHASH_FN WideQuery(u64 address_word, u64 seed, Key* slot_keys)
      : address_word_(address_word),
        slot_keys_(slot_keys),
        hash_(scramble_columns(key_at(address_word), seed)) {
    CUHASH_UNROLL_SHORT
    for (u32 column = 0; !is_long_key<Key> && column < column_count<Key>; ++column) {
      columns_[column] = canonical_column(key_at(address_word), column);
    }
  }

  CUHASH_FN u64 word() const { return hash_ >> 1 | stand_in_key; }
  CUHASH_FN u64 stored() const { return word(); }
  CUHASH_FN u64 claimed() const { return address_word_; }

  template <bool changing>
  CUHASH_FN bool matches(u64 held, u64 slot) const {
    if (changing && held & address_flag) return equals<false>(key_at(held));
    if (held != word()) return false;
    // Pairs with the fence in publish().
    if (changing) fence();
    return equals<changing>(slot_keys_[slot]);
  }

  // The thread that claimed the slot calls it.
  CUHASH_FN void publish(u64* slot_word, u64 index) const {
    CUHASH_UNROLL_SHORT
    for (u32 column = 0; column < column_count<Key>; ++column) {
      slot_keys_[index].columns[column] = bit_cast<ColumnOf<Key>>(own(column));
    }
    fence();
    atomics::store(slot_word, word());
  }

 private:
  static constexpr u64 address_flag = sign_bit<u64>;

  CUHASH_FN Bits<ColumnOf<Key>> own(u32 column) const {
    return is_long_key<Key> ? canonical_column(key_at(address_word_), column) : columns_[column];
  }

  template <bool changing>
  CUHASH_FN bool equals(const Key& other) const {
    bool is_equal = true;
    CUHASH_UNROLL_SHORT
    for (u32 column = 0; column < column_count<Key>; ++column) {
      const auto* const theirs = other.columns + column;
      is_equal &= canonical_bits(changing ? atomics::load(theirs) : *theirs) == own(column);
    }
    return is_equal;
  }

  u64 address_word_;
  Key* slot_keys_;
  u64 hash_;
  Bits<ColumnOf<Key>> columns_[is_long_key<Key> ? 1 : column_count<Key>];
};

}  // namespace cuhash
