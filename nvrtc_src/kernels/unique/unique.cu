// The unique functions, built for one key type. cuhash/_ops/_unique.py launches it.
#include <kernels/unique/byte_table.cuh>
#include <kernels/unique/distinct.cuh>

using namespace cuhash;

// Writes whichever of `indices`, `inverse` and `counts` is given. Counting needs `reduce`. For keys
// of one byte the shape may have no slots, if no lookup is to follow.
CUHASH_ENTRY(unique_rows, (row_table_threads, row_table_blocks), u64 phases, u8* workspace,
             RowTableShape shape, const Key* keys, u64 count, const u8* where, Distinct distinct,
             i64* indices, i64* inverse, i64* counts) {
  Phases<Phase> launch{u32(phases)};
  const auto start = [&](u64 id, u64 row, u64 rows = 1) {
    if (indices) indices[id] = row;
    if (counts) counts[id] = rows;
  };
  const auto pad = [&](u64 id) { start(id, -1, 0); };
  if (sizeof(Key) == 1 && shape.first_slots == 0) {
    const ByteTable table{reinterpret_cast<ByteTable::Tallies<u64>*>(workspace), keys, count,
                          where};
    table.build(launch, distinct.length);
    if (!launch.enter(Phase::write)) return;
    table.write(distinct, inverse, start);
    if (distinct.pads) distinct.pad_from(table.length(), pad);
    return;
  }
  const RowTable table{workspace, shape, count};
  table.build<true>(launch, rows_of(keys), chosen_by(where), distinct.length);
  write_distinct(launch, table, keys, distinct, inverse, start, pad);
  if (launch.enter(Phase::reduce) && table.length() < count) {
    count_repeats(table, distinct.capacity, counts);
  }
}
