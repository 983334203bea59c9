// The values of a multimap, grouped by their key's id. Widths are run-time arguments, so one image
// serves every dtype. cuhash/_ops/_groups.py has the order of the launches.
//
// The values that one batch brings for one key are a run of adjacent places, which links to the
// key's run before it. So an insert moves nothing, and a lookup takes one step for each run.
#include <kernels/common/cells.cuh>
#include <kernels/common/entry.cuh>
#include <kernels/common/shares.cuh>
#include <kernels/common/warps.cuh>

using namespace cuhash;

namespace {

// So many rows of a lookup share an offset. cuhash/_ops/_groups.py has the same number.
constexpr u32 round_rows = 128;

struct Header {
  u64 pairs;
  u64 refused;      // nonzero once a batch has not fitted
  u64 is_skipping;  // tells a batch's later launches that it did not
  u64 broken;       // nonzero once a chain of runs has led nowhere
  u64 distinct;     // in a join, the keys of its one batch

  // A join's batch in which no key repeats needs no groups.
  CUHASH_FN bool skips(u64 count) const { return is_skipping || distinct == count; }
};

struct Group {
  u64 total;
  u64 newest;    // the first place of its newest run
  u64 incoming;  // zero between batches
};

// A run's first place holds its link, and if it has a second, that holds its length.
struct Run {
  u64 previous, length;

  // It has no length if it does not lie within the `capacity` places.
  static CUHASH_FN Run read(const u64* links, u64 place, u64 capacity) {
    if (place >= capacity || place + (links[place] & 1) >= capacity) return {};
    const u64 length = links[place] & 1 ? links[place + 1] : 1;
    return {links[place] >> 1, length <= capacity - place ? length : 0};
  }

  CUHASH_FN void write(u64* links) const {
    links[0] = previous << 1 | (length > 1);
    if (length > 1) links[1] = length;
  }
};

}  // namespace

// The group of each row of a lookup. With no ids, row n has the nth.
struct Matches {
  Header* header;
  const Group* groups;
  u64 group_count;
  const u64* ids;

  // Whether the nth group is the one value n.
  CUHASH_FN bool is_identity() const { return header->distinct == group_count; }

  CUHASH_FN Group of(u64 row, bool is_identity) const {
    const u64 id = ids ? ids[row] : row;
    return id >= group_count ? Group{} : is_identity ? Group{1, id, 0} : groups[id];
  }
};

// Comes first, on one thread. It turns the batch away unless its pairs fit in `room`: `count` of
// them, or as many as `counted` holds.
CUHASH_ENTRY(groups_admit, (32), Header* header, u64 count, const u64* counted, u64 room) {
  if (thread_in_block() != 0) return;
  header->is_skipping = header->pairs + (counted ? *counted : count) > room;
  header->refused |= header->is_skipping;
}

// Gives each row a place in its key's new run. Atomics on one address queue up, so a block asks
// once for all of a tile's rows in each group that gets a slot of its shared memory, as hot ones
// do. A slot has 12 bytes.
CUHASH_ENTRY(groups_count, (256), const Header* header, Group* groups, const i64* ids, u64 count,
             u64* places) {
  constexpr u32 tile_rows = 2048, slots = 256, no_rank = ~0u;
  using Tile = Share<256, tile_rows>;
  if (header->skips(count)) return;
  // A slot has its group's id plus one, and then the first of its places.
  u64* const owners = reinterpret_cast<u64*>(shared_words());
  u32* const lengths = reinterpret_cast<u32*>(owners + slots);
  const auto slot_of = [](i64 id) { return u32(id) * 0x9e3779b1 >> 24; };
  for (u64 first = u64(block_in_grid()) * tile_rows; first < count;
       first += u64(blocks_in_grid()) * tile_rows) {
    const Tile tile{u32(smaller<u64>(count - first, tile_rows))};
    i64 own[Tile::size];
    u32 ranks[Tile::size];
    tile.for_each([&](u32 n) { own[n] = Tile::of(ids + first, n); });
    sync_block();
    fill_shared(owners, 3 * slots, 0);
    sync_block();
    tile.for_each([&](u32 n) {
      ranks[n] = no_rank;
      if (own[n] < 0) return;
      // It races with the CAS on purpose: an owner is set once, and the CAS decides a vacant slot.
      u64 owner = atomics::load(owners + slot_of(own[n]));
      if (!owner) owner = atomics::compare_exchange(owners + slot_of(own[n]), 0, own[n] + 1);
      if (!owner || owner == u64(own[n]) + 1)
        ranks[n] = atomics::fetch_add(lengths + slot_of(own[n]), 1u);
    });
    sync_block();
    for (u32 slot = thread_in_block(); slot < slots; slot += threads_per_block()) {
      if (owners[slot])
        owners[slot] = atomics::fetch_add(&groups[owners[slot] - 1].incoming, lengths[slot]);
    }
    tile.for_each([&](u32 n) {
      if (ranks[n] == no_rank && own[n] >= 0)
        own[n] = atomics::fetch_add(&groups[own[n]].incoming, 1);
    });
    sync_block();
    tile.for_each([&](u32 n) {
      Tile::of(places + first, n) =
          ranks[n] == no_rank ? own[n] : owners[slot_of(own[n])] + ranks[n];
    });
  }
}

// The row with the first place of each run finds room for it.
CUHASH_ENTRY(groups_open, (256), Header* header, Group* groups, const i64* ids, u64 count,
             const u64* places, u64* links) {
  if (header->skips(count)) return;
  constexpr u32 rows = 8;
  for_each_group<rows>(count, [&](u64 first) {
    u64 lengths[rows], needed = 0;
    CUHASH_UNROLL
    for (u32 n = 0; n < rows; ++n) {
      const u64 row = first + n * warp_size;
      lengths[n] = row < count && places[row] == 0 ? groups[ids[row]].incoming : 0;
      needed += lengths[n];
    }
    if (!mask_of_lanes(needed != 0)) return;
    u64 start = take_places(&header->pairs, needed);
    CUHASH_UNROLL
    for (u32 n = 0; n < rows; ++n) {
      if (lengths[n] == 0) continue;
      Group& group = groups[ids[first + n * warp_size]];
      Run{group.newest, lengths[n]}.write(links + start);
      group = {group.total + lengths[n], start, 0};
      start += lengths[n];
    }
  });
}

// With no array, a row's value is `scalar` plus `step` times its number.
CUHASH_ENTRY(groups_fill, (256), const Header* header, const Group* groups, const i64* ids,
             u64 count, const u64* places, void* stored, u64 width, void* array, u64 step,
             u64 scalar) {
  if (header->skips(count)) return;
  for_each_index(count, [&](u64 row, bool in_range) {
    if (!in_range || ids[row] < 0) return;
    const u64 value = array ? Cells{array, width}.get(row * step) : scalar + row * step;
    Cells{stored, width}.set(groups[ids[row]].newest + places[row], value);
  });
}

// `counts` may be `ids`. With `found`, it writes that instead.
CUHASH_ENTRY(groups_measure, (256), Matches matches, u64 count, u64* counts, u8* found) {
  const bool is_identity = matches.is_identity();
  for_each_index(count, [&](u64 row, bool in_range) {
    if (!in_range) return;
    const u64 total = matches.of(row, is_identity).total;
    if (counts) counts[row] = total;
    if (found) found[row] = total != 0;
  });
}

// The results of each round of rows, of which every row has `at_least` so many.
CUHASH_ENTRY(groups_total, (256), Matches matches, u64 count, u64 at_least, u64* totals) {
  const bool is_identity = matches.is_identity();
  constexpr u32 share = round_rows / warp_size;
  for_each_group<share>(count, [&](u64 first) {
    if (first - lane() >= count) return;
    u64 total = 0;
    CUHASH_UNROLL
    for (u32 n = 0; n < share; ++n) {
      const u64 row = first + n * warp_size;
      const u64 own = matches.of(smaller(row, count - 1), is_identity).total;
      total += row < count ? larger(own, at_least) : 0;
    }
    total = warp_reduce<Op::add>(total);
    if (lane() == 0) totals[first / round_rows] = total;
  });
}

// Writes each row's number and values, and all ones for a value that it lacks. `offsets` are the
// sums of the totals. The first `most` results are kept. Rows and results together are shared out
// evenly, so neither one long group nor many empty ones hold up a warp.
CUHASH_ENTRY(groups_expand, (256), Matches matches, u64 count, u64 at_least, const u64* offsets,
             const u64* links, u64 capacity, void* stored, u64 width, u64 most, u64* rows,
             void* values) {
  const bool is_identity = matches.is_identity();
  constexpr u32 worth_sharing = 8;
  const Cells source{stored, width}, target{values, width};
  const u64 rounds = (count + round_rows - 1) / round_rows;
  const u64 share = (smaller(offsets[rounds], most) + count) / warps_in_grid() + 1;
  const u64 begin = share * warp_in_grid(), end = begin + share;
  u64 round = 0;
  for (u64 after = rounds; after - round > 1;) {
    const u64 middle = round + (after - round) / 2;
    (smaller(offsets[middle], most) + middle * round_rows <= begin ? round : after) = middle;
  }
  for (u64 first = round * round_rows, earlier = offsets[round];
       first < count && earlier < most && earlier + first < end; first += warp_size) {
    const u64 row = first + lane();
    if (matches.ids && row + round_rows < count) prefetch(matches.ids + row + round_rows);
    const Group group = row < count ? matches.of(row, is_identity) : Group{};
    const u64 results = row < count ? larger(group.total, at_least) : 0;
    const u64 through = sum_through_lane(results);
    const u64 offset = smaller(earlier + through - results, most), start = offset + row;
    earlier += from_lane(through, warp_size - 1);
    // This lane writes the results of `row` from number `from` up to `to`.
    const u64 from = begin - smaller(begin, start);
    u64 to = smaller(end - smaller(end, start), smaller(results, most - offset));
    if (from >= to) to = 0;
    const bool needs_no_run = group.total == 0 || is_identity;
    if (to > 0 && needs_no_run) {
      rows[offset] = row;
      target.set(offset, group.total == 0 ? ~0ull : group.newest);
    }
    if (needs_no_run) to = 0;
    for (u64 passed = 0, place = group.newest; mask_of_lanes(passed < to);) {
      u64 length = 0, read_at = 0, write_at = 0;
      // Each round passes at least one value, or gives the row up.
      const Run run = passed < to ? Run::read(links, place, capacity) : Run{};
      if (passed < to && run.length == 0) {
        atomics::store(&matches.header->broken, 1ull);
        to = 0;
      }
      if (passed < to) {
        const u64 next = larger(from, passed);
        length = larger(smaller(to, passed + run.length), next) - next;
        read_at = place + next - passed;
        write_at = offset + next;
        passed += run.length;
        place = run.previous;
      }
      const auto copy = [&](u64 of_row, u64 read_from, u64 write_from, u64 n) {
        rows[write_from + n] = of_row;
        target.set(write_from + n, source.get(read_from + n));
      };
      for (u64 n = 0; n < length && length < worth_sharing; ++n) copy(row, read_at, write_at, n);
      for (u32 busy = mask_of_lanes(length >= worth_sharing); busy != 0; busy &= busy - 1) {
        const u32 owner = lowest_bit(busy);
        const u64 theirs = from_lane(length, owner), read_from = from_lane(read_at, owner);
        const u64 write_from = from_lane(write_at, owner);
        for (u64 n = lane(); n < theirs; n += warp_size) {
          copy(first + owner, read_from, write_from, n);
        }
      }
    }
  }
}
