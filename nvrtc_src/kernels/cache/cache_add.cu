// KeyCache.add, built for one key type.
//
// The rows that miss elect their keys' first rows in a table of the batch's own. The nth new key
// then takes the nth id that victims.cuh picks, so no race decides anything.
#include <kernels/cache/spreading.cuh>
#include <kernels/cache/victims.cuh>
#include <kernels/common/cell_cache.cuh>
#include <kernels/common/row_mask.cuh>
#include <kernels/common/values.cuh>
#include <kernels/unique/row_table.cuh>

using namespace cuhash;

namespace {

// cuhash/_ops/cache/_add.py has the same. From `clear` to `rank` they are a RowTable's, and the
// first round of choosing shares `rank`.
enum class Step { look_up, clear, rank = 5, replace = rank + choosing_rounds, score };

// lfu's counts are halved once there have been so many rows for each id.
constexpr u64 rows_per_fade = 32;

constexpr i64 is_missing = -2;

}  // namespace

// Only `ids` and `fresh` have to be there.
struct Additions {
  i64* ids;
  u8 *fresh, *evicted;
  Key* evicted_keys;
};

namespace {

CUHASH_FN void look_up(const Cache& cache, const Key* keys, u64 count, const u8* where,
                       Additions results) {
  const u64 now = cache.ledger->clock + 1;
  u32 hits = 0, misses = 0;
  for_each_spread(count, [&](u64 row, bool in_range) {
    const bool is_chosen = in_range && chosen_by(where)(row);
    const Passed<Key> key = key_if(is_chosen, rows_of(keys), row);
    const u32 id = is_chosen ? cache.find<false>(key) : no_id;
    sync_warp();
    // A hot key is stamped by only the first few of its rows.
    if (id != no_id && load_cached(&cache.entries[id].stamp) != now) {
      atomics::store(&cache.entries[id].stamp, now);
    }
    const bool is_miss = is_chosen && id == no_id;
    if (is_miss) cache.admission.count(key);
    hits += id != no_id;
    misses += is_miss;
    if (!in_range) return;
    results.ids[row] = is_miss ? is_missing : is_chosen ? i64(id) : -1;
    results.fresh[row] = false;
    if (results.evicted) results.evicted[row] = false;
    if (results.evicted) results.evicted_keys[row] = {};
  });
  add_counts(&cache.ledger->hits, hits);
  add_counts(&cache.ledger->misses, misses);
}

CUHASH_FN void fade_scores(const Cache& cache, const Standing& before) {
  const u64 rows = cache.ledger->hits + cache.ledger->misses;
  if (rows - before.scores_faded_at < rows_per_fade * cache.capacity) return;
  if (warp_in_grid() == 0 && lane() == 0) cache.ledger->scores_faded_at = rows;
  for_each_index(cache.capacity, [&](u64 id, bool in_range) {
    if (in_range) cache.scores[id] /= 2;
  });
}

CUHASH_FN void fade_sketch(const Cache& cache, const Standing& before) {
  const u64 misses = cache.ledger->misses;
  if (!cache.admission.words || misses - before.sketch_faded_at < cache.admission.period()) return;
  if (warp_in_grid() == 0 && lane() == 0) cache.ledger->sketch_faded_at = misses;
  cache.admission.fade();
}

// Follows a wipe of the directory.
CUHASH_FN void file_all(const Cache& cache) {
  u32 sealed = 0;
  for_each_index(cache.capacity, [&](u64 id, bool in_range) {
    if (!in_range || cache.entries[id].stamp == 0) return;
    sealed += cache.directory.file(cache.directory.print_of(cache.entries[id].key), u32(id));
  });
  add_counts(&cache.ledger->sealed, sealed);
}

CUHASH_FN void replace(const Cache& cache, const RowTable& table, const Victims& victims,
                       const Choosing& work, const Key* keys, Additions results) {
  const Choice choice = work.outcome;
  const Picks picks = victims.picks(choice);
  const u64 now = work.before.clock + 1;
  Ledger* const ledger = cache.ledger;
  sync_block();
  table.sum_totals();
  const u32 granted = u32(smaller<u64>(picks.sum_totals(), table.length()));
  if (warp_in_grid() == 0 && lane() == 0) {
    ledger->size += victims.vacancies();
    ledger->evictions += granted - victims.vacancies();
    ledger->hand = (work.before.hand + choice.window_runs) % cache.runs();
    if (choice.threshold.rank > 0) ledger->last_threshold = choice.threshold.lowest;
  }

  u32 refused = 0, sealed = 0;
  const auto has_missed = [&](u64 row) { return results.ids[row] == is_missing; };
  for_each_chosen(table.count, Picks::free_shared_words(), has_missed, [&](u32 row) {
    const RowNumber rank = table.id_of(row, table.shared_bases());
    const u32 id = rank < granted ? victims.id_of(picks.nth(rank), choice) : no_id;
    results.ids[row] = id == no_id ? -1 : i64(id);
    refused += id == no_id;
    if (id == no_id || !table.is_first(row)) return;
    results.fresh[row] = true;
    if (rank < victims.vacancies()) {
      cache.mark_taken(id);
      if (rank + 1 == victims.vacancies()) ledger->first_vacant = id + 1ull;
    } else {
      const Passed<Key> old = cache.entries[id].key;
      if (results.evicted) results.evicted[row] = true;
      if (results.evicted) Cache::store_key(results.evicted_keys + row, old);
      cache.directory.remove(cache.directory.print_of(old), id);
    }
    if (cache.scores) cache.scores[id] = 0;
    sealed += cache.enter(Passed<Key>(keys[row]), id, now);
  });
  add_counts(&ledger->refused, refused);
  add_counts(&ledger->sealed, sealed);
}

CUHASH_FN void count_uses(const Cache& cache, const i64* ids, u64 count) {
  const auto add = [&](i64 id, u32 rows) { atomics::add(cache.scores + id, rows); };
  const CellCache<Op::add, u32, false> cells(0, cache.capacity);
  for_each_index(count, [&](u64 row, bool in_range) {
    cells.absorb(in_range && ids[row] >= 0 ? ids[row] : nowhere, 1u, add);
  });
  cells.flush(add);
}

}  // namespace

// Under the policy "score", the rows that `last_rows` names give their keys' `scores`.
CUHASH_ENTRY(cache_add, (row_table_threads, 1), u64 phases, u8* workspace, RowTableShape shape,
             Choosing* work, Cache cache, const Key* keys, u64 count, const u8* where, u64 protect,
             u64 least_window, Values<i64> scores, RowMask last_rows, Additions results) {
  Phases<Step> launch{u32(phases)};
  const RowTable table{workspace, shape, count};
  const Standing& before = work->before;
  Ledger* const ledger = cache.ledger;
  const bool is_leader = warp_in_grid() == 0 && lane() == 0;

  if (launch.enter(Step::look_up)) {
    if (is_leader) work->before = *ledger;
    look_up(cache, keys, count, where, results);
    if (!launch.has(Step::clear)) return;
  }
  if (launch.enter(Step::clear)) {
    if (is_leader) ledger->clock = before.clock + 1, ledger->settled_misses = ledger->misses;
    if (cache.policy == Policy::lfu) fade_scores(cache, before);
  }

  if (ledger->misses != before.settled_misses) {
    // The directory is idle from the lookups until the replacements.
    const bool rebuilds = cache.directory.needs_rebuilding(before.sealed);
    if (launch.has(Step::clear)) {
      work->clear();
      if (rebuilds) cache.directory.wipe();
      if (rebuilds && is_leader) ledger->sealed = 0;
    }
    Phases<Phase> linking{launch.chosen >> u32(Step::clear)};
    table.build<true>(linking, rows_of(keys), [&](u64 row) {
      return results.ids[row] == is_missing && cache.admission.admits(Passed<Key>(keys[row]));
    });
    if (launch.chosen >> u32(Step::rank) == 0) return;
    if (rebuilds && launch.has(Step::rank)) file_all(cache);

    const u64 now = before.clock + 1;
    const Victims victims(cache, work, table.length(), now - smaller(protect, now));
    CUHASH_KEEP_LOOP
    for (u32 round = 0; round < choosing_rounds; ++round) {
      const Step step = Step(u32(Step::rank) + round);
      if (!(round == 0 ? launch.has(step) : launch.enter(step))) continue;
      sync_block();
      if (victims.choose(round, least_window)) break;
    }
    if (launch.enter(Step::replace)) {
      replace(cache, table, victims, *work, keys, results);
      fade_sketch(cache, before);
    }
  }

  if (!launch.enter(Step::score)) return;
  if (cache.policy == Policy::lfu) return count_uses(cache, results.ids, count);
  for_each_index(count, [&](u64 row, bool in_range) {
    if (in_range && results.ids[row] >= 0 && last_rows.has(row)) {
      cache.scores[results.ids[row]] = scores[row];
    }
  });
}
