// A typed, non-owning view of a table: how keys and values become words, and what a write does
// to a key that is already there.
#pragma once

#include <cuhash/table.cuh>

namespace cuhash {

// The reductions keep the numbers that they have in Op. cuhash/_table/_slots.py lists the same.
enum class Write { add, min, max, bit_and, bit_or, bit_xor, insert, assign };

template <class Key, class Value>
struct Map {
  using Word = Select<(sizeof(Key) > 4 || sizeof(Value) > 4), u64, u32>;

  // A value as the atomics see it. Halves are held as float32. A narrow integer sits in the top
  // bits of 32, where sums wrap and comparisons order as they do at its own width.
  using Cell = Wide<Value>;

  Table<Word> table;

  static CUHASH_FN Word key_word(Key key) { return canonical_bits(key); }
  static CUHASH_FN Key key_of(Word word) { return bit_cast<Key>(Bits<Key>(word)); }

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
    const auto [outcome, slot] = table.place(key, value, may_claim);
    if (outcome == Outcome::absent) return outcome;
    if (outcome == Outcome::inserted && Table<Word>::one_cas_per_slot) return outcome;
    if (how < Write::insert) {
      reduce(how, &slot->value, value);
    } else if (how == Write::assign || outcome == Outcome::inserted) {
      atomics::store(&slot->value, value);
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
