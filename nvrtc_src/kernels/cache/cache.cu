// Looking up, dropping, listing and restoring a KeyCache's keys, built for one key type.
#include <kernels/cache/cache.cuh>

using namespace cuhash;

namespace {

// Drops the ids that the grid's threads name, of which each may come more than once.
class Dropper {
 public:
  CUHASH_FN explicit Dropper(const Cache& cache) : cache_(cache) {}

  CUHASH_FN void drop(u32 id) {
    Entry& entry = cache_.entries[id];
    if (atomics::load(&entry.stamp) == 0 || atomics::exchange(&entry.stamp, 0ull) == 0) return;
    cache_.directory.remove(cache_.directory.print_of(entry.key), id);
    atomics::and_(cache_.taken + id / run_ids, ~(1u << id % run_ids));
    lowest_ = smaller(lowest_, id);
    ++dropped_;
  }

  // Whole blocks call it.
  CUHASH_FN void finish() const {
    const u32 lowest = warp_reduce<Op::min>(lowest_);
    if (lane() == 0 && lowest != no_id) atomics::min(&cache_.ledger->first_vacant, lowest);
    add_counts(&cache_.ledger->size, -u64(dropped_));
  }

 private:
  const Cache& cache_;
  u32 lowest_ = no_id, dropped_ = 0;
};

}  // namespace

// Writes whichever of `ids` and `found` is given.
CUHASH_ENTRY(cache_find, (256), Cache cache, const Key* keys, u64 count, const u8* where, i64* ids,
             u8* found) {
  for_each_index(count, [&](u64 row, bool in_range) {
    const bool is_chosen = in_range && (!where || where[row]);
    const u32 id = is_chosen ? cache.find<false>(Passed<Key>(keys[row])) : no_id;
    sync_warp();
    if (in_range && ids) ids[row] = id == no_id ? -1 : i64(id);
    if (in_range && found) found[row] = id != no_id;
  });
}

CUHASH_ENTRY(cache_erase, (256), Cache cache, const Key* keys, u64 count, const u8* where) {
  Dropper dropper(cache);
  for_each_index(count, [&](u64 row, bool in_range) {
    if (!in_range || (where && !where[row])) return;
    if (const u32 id = cache.find<true>(Passed<Key>(keys[row])); id != no_id) dropper.drop(id);
  });
  dropper.finish();
}

CUHASH_ENTRY(cache_expire, (256), Cache cache, u64 before) {
  Dropper dropper(cache);
  for_each_index(cache.capacity, [&](u64 id, bool in_range) {
    if (in_range && cache.entries[id].stamp - 1 < before) dropper.drop(u32(id));
  });
  dropper.finish();
}

// Any of the arrays may be absent, and they have `length` rows.
struct Listed {
  Key* keys;
  i64 *ids, *scores, *clocks;
  u64 length;
};

// Lists by id the keys that were last added at `since` or later. It runs on one grid, first to
// count each warp's into `tallies`, and then to write them after those of the warps before it. That
// second run gives their number to `total`, if that is there.
CUHASH_ENTRY(cache_list, (256), Cache cache, u64 since, u64* tallies, u64 is_counted, Listed listed,
             i64* total) {
  const u64 share = (cache.runs() / warps_in_grid() + 1) * u64(run_ids);
  const u64 first = share * warp_in_grid(),
            end = smaller(first + share, u64(cache.runs()) * run_ids);
  u64 position = is_counted ? sum_before_warp(tallies) : 0;
  if (total && warp_in_grid() == warps_in_grid() - 1 && lane() == 0) {
    tell_host(total, position + tallies[warp_in_grid()]);
  }
  if (is_counted && position >= listed.length) return;
  for (u64 id = first + lane(); id < end; id += warp_size) {
    const u64 stamp = cache.entries[id].stamp;
    const u64 row = position + lower_lanes_where(stamp > since);
    position += lanes_where(stamp > since);
    if (stamp <= since || row >= listed.length) continue;
    if (listed.keys) Cache::store_key(listed.keys + row, cache.entries[id].key);
    if (listed.ids) listed.ids[row] = id;
    if (listed.scores) listed.scores[row] = cache.scores ? cache.scores[id] : stamp - 1;
    if (listed.clocks) listed.clocks[row] = stamp - 1;
  }
  if (!is_counted && lane() == 0) tallies[warp_in_grid()] = position;
}

// The reverse, for distinct ids that are vacant.
CUHASH_ENTRY(cache_restore, (256), Cache cache, Listed listed) {
  u32 sealed = 0;
  for_each_index(listed.length, [&](u64 row, bool in_range) {
    if (!in_range) return;
    const u32 id = u32(listed.ids[row]);
    if (cache.scores) cache.scores[id] = listed.scores[row];
    cache.mark_taken(id);
    sealed += cache.enter(Passed<Key>(listed.keys[row]), id, listed.clocks[row] + 1);
  });
  add_counts(&cache.ledger->sealed, sealed);
  if (warp_in_grid() == 0 && lane() == 0) cache.ledger->size += listed.length;
}
