// Numbers keys by first occurrence, on a table whose values are signed ids. The first three
// parameters name the table, and cuhash/_api/_table/_numbering.py has the order of the launches.
//
// Each row that may be new proposes the value ~row, and the table keeps the highest. So an id,
// which is never negative, stays, and otherwise the earliest row wins. A new key's id then follows
// from how many winners lie before its own. `named` is a RowMask: the rows that took part.
#include <kernels/table/rows.cuh>

using namespace cuhash;

namespace {

constexpr u32 run_rows = 32;

// What a row finds if its key did not fit. No row proposes it.
constexpr Value refused = Value(sign_bit<Value>);

// For each run of rows: which of them won, and how many. A scan turns the latter into the number
// that won before the run, and puts the total after the last. The id of the first winner follows.
struct alignas(8) Rank {
  u32 winners, count;

  CUHASH_FN u32 before(u64 row) const {
    return count + count_bits(winners & ((1u << row % run_rows) - 1));
  }
};

CUHASH_FN u64 runs_of(u64 count) { return (count + run_rows - 1) / run_rows; }

// Calls test(row) for the rows whose bit is set in chosen(run), and then note(run, bits) with the
// bits for which it held. The chosen rows are often few, so a warp looks at many runs at once.
template <class Chosen, class Test, class Note>
CUHASH_FN void for_each_chosen_row(u64 count, Chosen chosen, Test test, Note note) {
  const u64 runs = runs_of(count);
  const u32 span = u32(smaller<u64>(runs / warps_in_grid() / 8 + 1, warp_size));
  for_each_index((runs + span - 1) / span * warp_size, [&](u64 index, bool) {
    const u64 first = index / warp_size * span, own = first + lane();
    const bool has_run = lane() < span && own < runs;
    const u32 own_chosen = has_run ? chosen(own) : 0;
    u32 own_passed = 0;
    for (u32 busy = mask_of_lanes(own_chosen); busy != 0; busy &= busy - 1) {
      const u32 owner = lowest_bit(busy), rows = from_lane(own_chosen, owner);
      for (u32 bit = lane(); bit < run_rows; bit += warp_size) {
        const u64 row = (first + owner) * run_rows + bit;
        const u32 passed = mask_of_lanes(row < count && (rows >> bit & 1) && test(row));
        if (lane() == owner) own_passed |= passed << (bit - lane());
      }
    }
    if (has_run) note(own, own_passed);
  });
}

CUHASH_FN auto rows_of(RowMask mask) {
  return [=](u64 run) { return mask.word(run); };
}

CUHASH_FN auto noting_in(RowMask mask) {
  return [=](u64 run, u32 rows) { mask.set_word(run, rows); };
}

}  // namespace

// With `named`, rows whose key has an id take that instead, and the others are named, and counted
// into Counters::matches.
CUHASH_KERNEL(256)
number_propose(Counters* counters, u64 buckets, u64 seed, const Key* keys, u64 count, Value* ids,
               u32* named) {
  const View map = view(counters, buckets, seed);
  u64 absent = 0;
  const auto propose = [&](u64 row) {
    Table<Word>::Found entry{};
    if (named) entry = map.find(View::key_word(keys[row]));
    ids[row] = entry.present ? View::value_of(entry.value) : ~Value(row);
    absent += !entry.present;
    return !entry.present;
  };
  for_each_chosen_row(count, rows_of({}), propose, noting_in({named}));
  absent = warp_reduce<Op::add>(absent);
  if (named && lane() == 0 && absent > 0) atomics::add(&counters->matches, absent);
}

// Finds the winners, for `ranks` or as the RowMask `winners`. Without `named`, `ids` already
// holds what each row finds in the table.
CUHASH_KERNEL(256)
number_elect(Counters* counters, u64 buckets, u64 seed, const Key* keys, u64 count, Value* ids,
             u32* named, Rank* ranks, u32* winners) {
  const View map = view(counters, buckets, seed);
  const auto has_won = [&](u64 row) {
    if (named) {
      const auto entry = map.find(View::key_word(keys[row]));
      ids[row] = entry.present ? View::value_of(entry.value) : refused;
    }
    return ids[row] == ~Value(row);
  };
  for_each_chosen_row(count, rows_of({named}), has_won, [&](u64 run, u32 rows) {
    if (ranks) ranks[run] = {rows, count_bits(rows)};
    RowMask{winners}.set_word(run, rows);
  });
}

// Turns each winning row that `ids` holds into its key's id, and if `is_kept` in the table too.
CUHASH_KERNEL(256)
number_resolve(Counters* counters, u64 buckets, u64 seed, const Key* keys, u64 count, Value* ids,
               u32* named, Rank* ranks, u64 is_kept) {
  const View map = view(counters, buckets, seed);
  const u64 first_id = counters->size - ranks[runs_of(count)].count;
  if (warp_in_grid() == 0 && lane() == 0) {
    *reinterpret_cast<u64*>(ranks + runs_of(count) + 1) = first_id;
  }
  const auto resolve = [&](u64 row) {
    const Value found = ids[row];
    if (found >= 0) return false;
    const u64 winner = ~found;
    const Value id = found == refused ? -1 : first_id + ranks[winner / run_rows].before(winner);
    ids[row] = id;
    if (is_kept && winner == row) {
      map.write(Write::assign, View::key_word(keys[row]), View::value_word(id), false);
    }
    return false;
  };
  for_each_chosen_row(count, rows_of({named}), resolve, noting_in({}));
}

// Writes, at each new id, whichever of its key and its first row has an array.
CUHASH_KERNEL(256)
number_firsts(Counters*, u64, u64, const Key* keys, u64 count, const Rank* ranks, u64 first_row,
              Key* unique, i64* rows) {
  const u64 first_id = *reinterpret_cast<const u64*>(ranks + runs_of(count) + 1);
  const auto write = [&](u64 row) {
    const u64 id = first_id + ranks[row / run_rows].before(row);
    if (rows) rows[id] = first_row + row;
    for (u32 column = 0; unique && column < column_count<Key>; ++column) {
      reinterpret_cast<Bits<ColumnOf<Key>>*>(unique + id)[column] =
          canonical_column(keys[row], column);
    }
    // Nothing notes it, and NVRTC 12.6 crashes on false.
    return true;
  };
  for_each_chosen_row(count, [&](u64 run) { return ranks[run].winners; }, write, noting_in({}));
}

// Writes each of the first `length` keys at its id.
CUHASH_KERNEL(256) number_list(Counters* counters, u64 buckets, u64 seed, Key* keys, u64 length) {
  const View map = view(counters, buckets, seed);
  for_each_index(map.table.all_slots(), [&](u64 index, bool in_range) {
    Row entry;
    if (in_range && map.read_entry(index, entry) && entry.value < length) {
      keys[entry.value] = View::key_of(entry.key);
    }
  });
}
