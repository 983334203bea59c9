// A table module's types, and the caller's arrays as that table's rows: in, and out.
#pragma once

#include <cuhash/typed_table.cuh>
#include <kernels/common/entry.cuh>
#include <kernels/common/float_sums.cuh>
#include <kernels/common/key.cuh>
#include <kernels/common/row_mask.cuh>
#include <kernels/common/values.cuh>
#include <kernels/common/warps.cuh>

namespace cuhash {

// A set is built with no CUHASH_VALUE.
#if defined(CUHASH_VALUE)
constexpr bool has_values = true;
using Value = CUHASH_VALUE;
#else
constexpr bool has_values = false;
using Value = i32;
#endif
using Map = TypedTable<Key, Value, has_values>;
using BareTable = Map::Bare;
using Word = Map::Word;
using Row = Slot<Word>;

// Such a write keeps remainders: see float_sums.cuh.
CUHASH_FN bool is_float_sum(Write how) { return is_float<Value> && how == Write::add; }

// What a write does, which for a set the compiler then knows.
CUHASH_FN Write write_of(u64 how) { return has_values ? Write(how) : Write::insert; }

CUHASH_FN Map::Cell* cell_in(Word* value) { return reinterpret_cast<Map::Cell*>(value); }

// For a set there is none, and this is never used.
CUHASH_FN Word* value_in(BareTable::Stored* slot) { return &slot->key + has_values; }

// The host launches every side of a choice that map_sample makes, and all but one end at once. This
// has a bit for each skew at which a launch is wanted. cuhash/_ops/table/_rows.py names them.
enum class When : u64 { always = 7 };

CUHASH_FN bool is_due(When when, const Map& map) {
  return when == When::always || u64(when) >> map.table.counters->skew & 1;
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

  // Loads rows first, first + stride, ... where wanted(n) holds for the nth.
  template <u32 group, class Wanted>
  CUHASH_FN void load(Row (&rows)[group], u64 first, u32 stride, Wanted wanted) const {
    gather(rows, [=](u32 n) { return first + n * stride; }, wanted);
  }

  // The nth is row_of(n). Each form has its own loop, so that all the loads are in flight together.
  template <u32 group, class RowOf, class Wanted>
  CUHASH_FN void gather(Row (&rows)[group], RowOf row_of, Wanted wanted) const {
    const auto each = [&](auto read) {
      CUHASH_UNROLL
      for (u32 n = 0; n < group; ++n) rows[n] = wanted(n) ? read(row_of(n)) : Row{};
    };
    const Word scalar = has_values ? Map::value_word(values.constant()) : 0;
    const Key* const plain = static_cast<const Key*>(keys);
    if (has_values && is_records && values.array) {
      each([&](u64 row) { return static_cast<const Row*>(keys)[row]; });
    } else if (is_records) {
      each([&](u64 row) { return Row{static_cast<const Word*>(keys)[row], scalar}; });
    } else if (has_values && values.array) {
      each([&](u64 row) {
        return Row{Map::key_word(plain[row]), Map::value_word(values.array[row * values.step])};
      });
    } else {
      each([&](u64 row) { return Row{Map::key_word(plain[row]), scalar}; });
    }
  }
};

// Where a lookup's answers go. Either array may be absent.
struct Answers {
  Values<Value> defaults;
  Value* values;
  u8* found;

  CUHASH_FN void write(u64 row, BareTable::Found entry) const {
    if (has_values && values)
      values[row] = entry.present ? Map::value_of(entry.value) : defaults[row];
    if (found) found[row] = entry.present;
  }
};

}  // namespace cuhash
