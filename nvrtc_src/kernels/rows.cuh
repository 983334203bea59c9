// Where a launch's rows come from, and how a warp writes them to the table.
#pragma once

#include <cuhash/typed_table.cuh>
#include <kernels/allowance.cuh>
#include <kernels/key.cuh>
#include <kernels/values.cuh>
#include <kernels/warps.cuh>

namespace cuhash {

using Value = CUHASH_VALUE;
using View = TypedTable<Key, Value>;
using Word = View::Word;
using Row = Slot<Word>;

// Every kernel's first three parameters.
CUHASH_FN View view(Counters* counters, u64 buckets, u64 seed) {
  return {{{counters, buckets}, seed}};
}

// The row of the lowest bit in `pending`. Selects keep the array in registers.
template <u32 group>
CUHASH_FN Row first_pending(const Row (&rows)[group], u32 pending) {
  Row row{};
  CUHASH_UNROLL
  for (u32 n = group; n-- > 0;) row = pending >> n & 1 ? rows[n] : row;
  return row;
}

// The caller's arrays, or the records that a partitioning pass made of them: key words, or whole
// rows if there is an array of values.
struct Source {
  const void* keys;
  Values<Value> values;
  bool is_records;

  // Loads rows first, first + stride, ... where wanted(n) holds for the nth. Each form has its own
  // loop, so that all the loads are in flight together.
  template <u32 group, class Wanted>
  CUHASH_FN void load(Row (&rows)[group], u64 first, u32 stride, Wanted wanted) const {
    const auto each = [&](auto read) {
      CUHASH_UNROLL
      for (u32 n = 0; n < group; ++n) rows[n] = wanted(n) ? read(first + n * stride) : Row{};
    };
    const Word scalar = View::value_word(values.constant());
    const Key* const plain = static_cast<const Key*>(keys);
    if (is_records && values.array) {
      each([&](u64 row) { return static_cast<const Row*>(keys)[row]; });
    } else if (is_records) {
      each([&](u64 row) { return Row{static_cast<const Word*>(keys)[row], scalar}; });
    } else if (values.array) {
      each([&](u64 row) {
        return Row{View::key_word(plain[row]), View::value_word(values.array[row * values.step])};
      });
    } else {
      each([&](u64 row) { return Row{View::key_word(plain[row]), scalar}; });
    }
  }
};

// Rows that are left for the direct path: a word that says whether there are any, and then a bit
// for each row. It starts as zeros. With no memory it stands for every row.
struct Leftovers {
  u32* words;

  CUHASH_FN bool is_every_row() const { return !words; }
  CUHASH_FN bool is_empty() const { return words && words[0] == 0; }
  CUHASH_FN bool has(u64 row) const { return words[1 + row / 32] >> row % 32 & 1; }

  // False only if none of `count` rows from `first` is left. There are words for 128 rows more than
  // the batch has.
  CUHASH_FN bool may_have_any(u64 first, u32 count) const {
    u32 bits = 0;
    for (u32 row = 0; row < count; row += 32) bits |= words[1 + (first + row) / 32];
    return bits != 0;
  }

  // Whole warps call it, with consecutive rows from a multiple of 32.
  CUHASH_FN void mark(u64 row, bool is_left) const {
    const u32 mask = mask_of_lanes(is_left);
    if (mask == 0 || lane() != 0) return;
    atomics::fetch<Op::bit_or>(words + 1 + row / 32, mask << row % 32);
    if (atomics::load(words) == 0) atomics::store(words, 1u);
  }
};

// The host launches both sides of a choice that map_sample makes, and one side ends at once.
// cuhash/_table/_slots.py has the same numbers.
enum class When : u64 { always, if_skewed, unless_skewed };

CUHASH_FN bool is_due(When when, const Counters* counters) {
  return when == When::always || (when == When::if_skewed) == (counters->is_skewed != 0);
}

// Applies rows to the table while its size stays within `limit`. Whole warps call every function.
class Writer {
 public:
  // With `prepare` the launch is instead the earlier one that View::write asks for.
  CUHASH_FN Writer(View map, Write how, bool prepare, u64 limit)
      : map_(map), asked_(how), prepare_(prepare), room_(map.table.counters, limit) {}

  CUHASH_FN bool is_needless() const { return prepare_ && Table<Word>::one_cas_per_slot; }
  CUHASH_FN Write how() const { return prepare_ ? Write::insert : asked_; }
  CUHASH_FN bool was_refused() const { return mask_of_lanes(refused_); }

  // True if this row added its key.
  CUHASH_FN bool write(Row row, bool pending) {
    if (prepare_) row.value = View::identity_word(asked_);
    bool is_new = false;
    u32 waiting;
    do {
      const bool may_claim = room_.covers(pending);
      const Outcome outcome =
          pending ? map_.write(how(), row.key, row.value, may_claim) : Outcome::present;
      is_new |= outcome == Outcome::inserted;
      room_.spend(outcome == Outcome::inserted);
      // A row that had room and still found no slot has seen the whole table.
      refused_ |= outcome == Outcome::absent && may_claim;
      pending = outcome == Outcome::absent && !may_claim;
      waiting = lanes_where(pending);
    } while (waiting > 0 && room_.worth_retrying(waiting));
    refused_ |= pending;
    return is_new;
  }

  // For a round in which the warp had nothing to write.
  CUHASH_FN void idle() { room_.spend(false); }

  // Comes before any barrier, and last.
  CUHASH_FN void finish() {
    room_.settle();
    if (refused_) atomics::store(&map_.table.counters->refused, 1ull);
  }

 private:
  View map_;
  Write asked_;
  bool prepare_;
  Allowance room_;
  bool refused_ = false;
};

// Where a lookup's answers go. Either array may be absent.
struct Answers {
  Values<Value> defaults;
  Value* values;
  u8* found;

  CUHASH_FN void write(u64 row, Table<Word>::Found entry) const {
    if (values) values[row] = entry.present ? View::value_of(entry.value) : defaults[row];
    if (found) found[row] = entry.present;
  }
};

}  // namespace cuhash
