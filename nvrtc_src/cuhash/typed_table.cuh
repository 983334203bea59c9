// A typed, non-owning view of a table: how keys and values become words, and what a write does
// to a key that is already there.
#pragma once

#include <cuhash/table.cuh>
#include <cuhash/wide_keys.cuh>

namespace cuhash {

// The reductions keep the numbers that they have in Op. cuhash/_ops/table/_rows.py lists the same.
enum class Write { add, min, max, bit_and, bit_or, bit_xor, insert, assign };

// Without `has_values` it is a set, whose values are all zero, and which can only insert.
template <class Key, class Value, bool has_values = true>
struct TypedTable {
  using Word = Select<(sizeof(Key) > 4 || sizeof(Value) > 4), u64, u32>;

  // A value as the atomics see it. Halves are held as float32. A narrow integer sits in the top
  // bits of 32, where sums wrap and comparisons order as they do at its own width.
  using Cell = Wide<Value>;

  using Bare = Table<Word, has_values>;

  Bare table;

  // The word of a wide key is its address, so the key must outlive it. To be written, the key must
  // be in global memory.
  static CUHASH_FN Word key_word(const Key& key) {
    if constexpr (is_wide_key<Key>) {
      return WideQuery<Key>::address_word(key);
    } else {
      Word word = 0;
      CUHASH_UNROLL
      for (u32 column = 0; column < column_count<Key>; ++column) {
        word |= Word(canonical_column(key, column)) << 8 * sizeof(ColumnOf<Key>) * column;
      }
      return word;
    }
  }

  static CUHASH_FN Passed<Key> key_of(Word word) {
    if constexpr (is_wide_key<Key>) {
      return WideQuery<Key>::key_at(word);
    } else {
      Key key;
      memcpy(&key, &word, sizeof(Key));
      return key;
    }
  }

  CUHASH_FN auto query(Word key) const {
    if constexpr (is_wide_key<Key>) {
      return WideQuery<Key>(key, table.seed, table.template wide_keys<Key>());
    } else {
      return WordQuery<Word>{key};
    }
  }

  CUHASH_FN typename Bare::Found find(Word key) const { return table.find(query(key)); }
  CUHASH_FN bool erase(Word key) const { return table.erase(query(key)); }

  CUHASH_FN void count_erased(u64 keys) const {
    atomics::fetch<Op::add>(&table.counters->size, -keys);
    atomics::fetch<Op::add>(&table.counters->promised, -keys);
    atomics::fetch<Op::add>(&table.counters->erased, keys);
  }

  // Reads slot `index` of a table that is not changing, as the words that would write it. False if
  // it is free.
  CUHASH_FN bool read_entry(u64 index, Slot<Word>& entry) const {
    entry = *table.slot(index);
    if (entry.key < stand_in_key) return false;
    if constexpr (is_wide_key<Key>) {
      entry.key = key_word(table.template wide_keys<Key>()[index]);
    } else if (index >= table.main_slots()) {
      entry.key = Word((index - table.main_slots()) / table.bucket_slots);
    }
    return true;
  }

  static CUHASH_FN Word value_word(Value value) {
    if constexpr (is_half<Value>) {
      return bits_of(to_f32(value));
    } else {
      return Word(bits_of(value)) << unused_bits;
    }
  }

  static CUHASH_FN Value value_of(Word word) {
    if constexpr (is_half<Value>) {
      return from_f32<Value>(cell_of(word));
    } else {
      return bit_cast<Value>(Bits<Value>(word >> unused_bits));
    }
  }

  static CUHASH_FN Word identity_word(Write reduction) {
    return bits_of(identity<Cell>(Op(reduction)));
  }

  // Without one_cas_per_slot a new key is visible before its value, so every thread of a reduction,
  // the one that placed the key included, reduces into the slot's zero. A reduction whose identity
  // is not zero therefore needs an earlier launch that inserts its keys with identity_word().
  CUHASH_FN Outcome write(Write how, Word key, Word value, bool may_claim) const {
    const auto [outcome, slot] = table.place(query(key), value, may_claim);
    if constexpr (has_values) {
      if (outcome == Outcome::absent) return outcome;
      if (outcome == Outcome::inserted && Bare::one_cas_per_slot) return outcome;
      if (how < Write::insert) {
        reduce(how, &slot->value, value);
      } else if (how == Write::assign || outcome == Outcome::inserted) {
        atomics::store(&slot->value, value);
      }
    }
    return outcome;
  }

  static CUHASH_FN Cell cell_of(Word word) { return bit_cast<Cell>(Bits<Cell>(word)); }

  static CUHASH_FN void reduce(Write how, Word* word, Word value) {
    with_reduction<Cell>(Op(how), Fetch{reinterpret_cast<Cell*>(word), cell_of(value)});
  }

 private:
  static constexpr u32 unused_bits = 8 * (sizeof(Cell) - sizeof(Value));

  // Not a generic lambda, which NVRTC accepts only under -default-device.
  struct Fetch {
    Cell* cell;
    Cell operand;

    template <Op op>
    CUHASH_FN void operator()(Constant<op>) const {
      atomics::fetch<op>(cell, operand);
    }
  };
};

}  // namespace cuhash
