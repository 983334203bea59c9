// The unique functions for keys of one byte, which need no hash and no memory for each row: a key
// is its own slot.
#pragma once

#include <kernels/unique/results.cuh>
#include <kernels/unique/row_table.cuh>

namespace cuhash {

// The whole grid calls every function. cuhash/_ops/_unique.py has the sizes of the two tallies.
struct ByteTable {
  static constexpr u32 slots = 256;

  // Both start as zeros, so the second has the complements of the first rows.
  template <class Word>
  struct Tallies {
    Word counts[slots], earliest[slots];
  };

  Tallies<u64>* all;
  const Key* keys;
  u64 count;
  const u8* where;

  // Runs the phases up to `rank`, as RowTable does.
  CUHASH_FN void build(Phases<Phase>& phases, i64* count_to) const {
    if (phases.enter(Phase::clear) && block_in_grid() == 0) zero(*all);
    if (phases.enter(Phase::link)) tally();
    if (!phases.enter(Phase::rank) || warp_in_grid() > 0) return;
    const u32 found = length();
    if (lane() == 0 && count_to) tell_host(count_to, found);
  }

  CUHASH_FN u32 length() const {
    u32 found = 0;
    for (u32 slot = lane(); slot < slots; slot += warp_size) found += all->counts[slot] > 0;
    return warp_reduce<Op::add>(found);
  }

  // It calls start(id, first row, count) for each key that has room.
  template <class Start>
  CUHASH_FN void write(Distinct distinct, i64* inverse, Start start) const {
    u64* const earliest = reinterpret_cast<u64*>(shared_words());
    u32* const ids = reinterpret_cast<u32*>(earliest + slots);
    for_each_slot([&](u32 slot) { earliest[slot] = all->earliest[slot]; });
    sync_block();
    for_each_slot([&](u32 slot) {
      if (!earliest[slot]) return;
      u32 id = 0;
      for (u32 other = 0; other < slots; ++other) id += earliest[other] > earliest[slot];
      ids[slot] = id;
      if (block_in_grid() > 0 || id >= distinct.capacity) return;
      distinct.store(id, keys[~earliest[slot]]);
      start(id, ~earliest[slot], all->counts[slot]);
    });
    sync_block();
    if (!inverse) return;
    for_each_row([&](u64 row, u32 slot) { inverse[row] = slot < slots ? i64(ids[slot]) : -1; });
  }

 private:
  // A GPU has too many blocks for one to get 2^32 rows.
  using BlockWord = Select<on_gpu, u32, u64>;

  template <class Visit>
  static CUHASH_FN void for_each_slot(Visit visit) {
    for (u32 slot = thread_in_block(); slot < slots; slot += threads_per_block()) visit(slot);
  }

  template <class Word>
  static CUHASH_FN void zero(Tallies<Word>& tallies) {
    for_each_slot([&](u32 slot) { tallies.counts[slot] = tallies.earliest[slot] = 0; });
  }

  // A block has one stretch of rows, which starts at a line of the cache.
  CUHASH_FN u64 first_row(u32 block) const {
    return smaller((count / blocks_in_grid() + 128) / 128 * 128 * block, count);
  }

  // Calls visit(row, slot), with `slots` for a row that is skipped.
  template <class Visit>
  CUHASH_FN void for_each_row(Visit visit) const {
    constexpr u32 group = 8, stride = block_threads<row_table_threads>;
    const u64 end = first_row(block_in_grid() + 1);
    for (u64 row = first_row(block_in_grid()) + thread_in_block(); row < end;
         row += group * stride) {
      const u32 left = smaller<u64>(end - row, group * stride);
      u32 own[group];
      CUHASH_UNROLL
      for (u32 n = 0; n < group; ++n) {
        const bool is_chosen = n * stride < left && (!where || (where + row)[n * stride]);
        own[n] = is_chosen ? u8(canonical_column((keys + row)[n * stride], 0)) : slots;
      }
      CUHASH_UNROLL
      for (u32 n = 0; n < group; ++n) {
        if (n * stride < left) visit(row + n * stride, own[n]);
      }
    }
  }

  CUHASH_FN void tally() const {
    auto& own = *reinterpret_cast<Tallies<BlockWord>*>(shared_words());
    const u64 first = first_row(block_in_grid());
    zero(own);
    sync_block();
    for_each_row([&](u64 row, u32 slot) {
      if (slot == slots) return;
      const BlockWord earliness = ~BlockWord(row - first);
      // No other thread of a CPU shares them.
      if (on_gpu) atomics::add(own.counts + slot, BlockWord(1));
      if (!on_gpu) ++own.counts[slot];
      if (earliness > atomics::load(own.earliest + slot))
        atomics::max(own.earliest + slot, earliness);
    });
    sync_block();
    for_each_slot([&](u32 slot) {
      if (!own.counts[slot]) return;
      atomics::add(all->counts + slot, u64(own.counts[slot]));
      atomics::max(all->earliest + slot, ~(first + BlockWord(~own.earliest[slot])));
    });
  }
};

}  // namespace cuhash
