// The keys of one piece, in a table in shared memory.
//
// A piece may have any number of records. If its keys do not fit after all, it is taken in parts,
// by more and more bits of the hash. Those lie above the bits of a key's home, so that in the end
// no two keys of a part share one.
#pragma once

#include <kernels/partition/partition.cuh>
#include <kernels/partition/records.cuh>

namespace cuhash {

#if !defined(SF)
#define SF 4u
#endif
#if !defined(PIECE_THREADS)
#define PIECE_THREADS 512
#endif
#if !defined(PIECE_ROUND)
#define PIECE_ROUND 2048
#endif
#if !defined(PIECE_BLOCKS)
#define PIECE_BLOCKS 2
#endif

constexpr u32 piece_threads = PIECE_THREADS, piece_blocks = PIECE_BLOCKS,
              round_length = PIECE_ROUND;
using RoundShare = Share<piece_threads, round_length>;
constexpr u32 no_slot = ~0u;

// The keys that have these bits.
struct Part {
  Record mask, bits;

  CUHASH_FN bool has(Record record) const { return (record & mask) == bits; }
};

// Reads a block's pieces a round at a time, and loads the round that is likely to come next while
// this one is in use. Whole blocks call every function.
class PieceReader {
 public:
  struct Round {
    Record records[RoundShare::size];
    u32 positions[RoundShare::size], rows[RoundShare::size];
  };

  CUHASH_FN PieceReader(const Partition& partition, bool has_rows)
      : partition_(partition), has_rows_(has_rows), is_split_(partition.header->splits_bins) {}

  CUHASH_FN bool is_split() const { return is_split_; }
  CUHASH_FN u32* answers() const {
    return is_split_ ? partition_.piece_rows : partition_.bin_answers();
  }

  // Calls visit(round) while that returns true. Where a thread has no record, or its key is of
  // another part, the record is 0. `after` will be read next.
  template <class Visit>
  CUHASH_FN void read(Piece piece, Part part, Piece after, Visit visit) {
    for (u32 first = piece.begin; first < piece.end; first += round_length) {
#if !defined(NO_AHEAD)
      if (first != upcoming_first_) load(first, piece.end);
      Round round = upcoming_;
      const bool is_last = piece.end - first <= round_length;
      if (!is_last || after.begin < after.end)
        load(is_last ? after.begin : first + round_length, is_last ? after.end : piece.end);
#else
      load(first, piece.end);
      Round round = upcoming_;
#endif
      if (piece.end - first < round_length || part.mask) {
        RoundShare::for_all([&](u32 n) {
          if (first + RoundShare::offset(n) >= piece.end || !part.has(round.records[n]))
            round.records[n] = 0;
        });
      }
      if (!visit(round)) return;
    }
  }

 private:
  CUHASH_FN void load(u32 first, u32 end) {
    const RunIndex index = is_split_ ? partition_.by_piece : partition_.by_bin;
    const void* const records = is_split_ ? partition_.piece_records : partition_.bin_records;
    upcoming_first_ = first;
    RoundShare::for_all([&](u32 n) {
      const u32 number = smaller(first + RoundShare::offset(n), end - 1),
                run = index.run_of(number);
      upcoming_.positions[n] = number + index.shifts[run];
#if !defined(NO_PREFETCH)
      if (n == 0 && !is_split_ && thread_in_block() < round_length / 128) {
        prefetch(index.groups + (first + 2 * round_length) / 32 + 4 * thread_in_block());
        prefetch(index.shifts + run + round_length / 16 + 8 * thread_in_block());
      }
#endif
    });
    RoundShare::for_all([&](u32 n) {
      upcoming_.records[n] =
          load_once(static_cast<const Record*>(records) + upcoming_.positions[n]);
    });
    if (!has_rows_) return;
    // Nothing may use what is loaded here, or it would be waited for.
    if (is_split_) {
      RoundShare::for_all([&](u32 n) {
        upcoming_.rows[n] = load_once(partition_.piece_rows + upcoming_.positions[n]);
      });
    } else {
      RoundShare::for_all(
          [&](u32 n) { upcoming_.rows[n] = partition_.bin_rows[upcoming_.positions[n]]; });
    }
  }

 public:
  CUHASH_FN u32 row(const Round& round, u32 n) const {
    const u32 tile_mask = is_split_ ? 0 : ~0u << partition_.tile_bits;
    return (round.positions[n] & tile_mask) | round.rows[n];
  }

 private:
  const Partition& partition_;
  const bool has_rows_, is_split_;
  Round upcoming_;
  u32 upcoming_first_ = ~0u;
};

// Each slot has a key, and a word in each of some columns. Whole blocks call for_each_part().
class PieceTable {
 public:
  struct alignas(16) Header {
    u32 has_overflowed, keys, first_id;
  };

  // For at most so many keys.
  CUHASH_FN PieceTable(const Partition& partition, u32 records)
      : bin_bits_(partition.bin_bits),
        slots_(smaller(u32(SF) << (31 - leading_zeros(larger(records, 8u))),
                       1u << partition.slot_bits)) {}

  CUHASH_FN Header* header() const { return reinterpret_cast<Header*>(shared_words()); }
  CUHASH_FN Record* keys() const { return reinterpret_cast<Record*>(header() + 1); }
  CUHASH_FN u32* column(u32 n) const {
    return reinterpret_cast<u32*>(keys() + slots_) + n * slots_;
  }

  // Zeros the keys and so many columns, and calls fill(part), and then use(part) if the keys
  // fitted.
  template <class Fill, class Use>
  CUHASH_FN void for_each_part(u32 columns, Fill fill, Use use) const {
    const Record lowest = Record(slots_) << bin_bits_;
    for (Part part{};;) {
      sync_block();
      fill_shared(header(), sizeof(Header) / 4 + slots_ * (sizeof(Record) / 4 + columns), 0);
      sync_block();
      fill(part);
      sync_block();
      if (header()->has_overflowed) {
        part.mask = part.mask << 1 | lowest;
        continue;
      }
      use(part);
      // On to the other half of the smallest part that has one left.
      const auto newest = [&] { return part.mask & ~(part.mask >> 1); };
      while (part.bits & newest()) part = {part.mask ^ newest(), part.bits ^ newest()};
      if (!part.mask) return;
      part.bits |= newest();
    }
  }

  // Whether to go on filling. Whole warps call it.
  CUHASH_FN bool has_room() const {
    return !mask_of_lanes(atomics::load(&header()->has_overflowed));
  }

  // Finds or takes a slot for each record's key, and calls use(n, slot, is_new). If there is none
  // it gives any, and has_room() ends. The first probes have no branch between them, so they
  // overlap.
  template <class Use>
  CUHASH_FN void claim(const Record (&records)[RoundShare::size], bool looks_first, Use use) const {
    const auto take = [&](u32 slot, Record identity) {
      return atomics::compare_exchange(keys() + slot, 0, identity);
    };
    Record held[RoundShare::size];
#if defined(LOOK)
    if (looks_first) {
      RoundShare::for_all(
          [&](u32 n) { held[n] = u32(records[n]) ? atomics::load(keys() + home(records[n])) : 0; });
      RoundShare::for_all([&](u32 n) {
        if (!held[n] && u32(records[n])) held[n] = take(home(records[n]), identity_of(records[n]));
      });
    } else
#endif
      RoundShare::for_all([&](u32 n) {
        held[n] = u32(records[n]) ? take(home(records[n]), identity_of(records[n])) : 0;
      });
    RoundShare::for_all([&](u32 n) {
      const Record identity = identity_of(records[n]);
      u32 slot = home(records[n]), step = 0;
#if defined(VOTE)
      CUHASH_KEEP_LOOP
      for (; step < longest_probe && mask_of_lanes(held[n] && held[n] != identity); ++step) {
        if (held[n] && held[n] != identity)
          held[n] = take(slot = (slot + step + 1) & (slots_ - 1), identity);
      }
#else
      CUHASH_KEEP_LOOP
      while (held[n] && held[n] != identity && step < longest_probe) {
        held[n] = take(slot = (slot + ++step) & (slots_ - 1), identity);
      }
      // Lanes left to drift apart would each run all that follows.
      sync_warp();
#endif
      if (step == longest_probe) atomics::store(&header()->has_overflowed, 1u);
      if (u32(records[n])) use(n, slot, !held[n]);
    });
  }

  // Calls use(n, slot) for each record, with `no_slot` if its key is absent.
  template <class Use>
  CUHASH_FN void find(const Record (&records)[RoundShare::size], Use use) const {
    Record held[RoundShare::size];
    RoundShare::for_all([&](u32 n) { held[n] = u32(records[n]) ? keys()[home(records[n])] : 0; });
    RoundShare::for_all([&](u32 n) {
      const Record identity = identity_of(records[n]);
      u32 slot = home(records[n]), step = 0;
      CUHASH_KEEP_LOOP
      while (held[n] && held[n] != identity && step < longest_probe) {
        held[n] = keys()[slot = (slot + ++step) & (slots_ - 1)];
      }
      sync_warp();
      if (u32(records[n])) use(n, held[n] == identity ? slot : no_slot);
    });
  }

  CUHASH_FN u32 slots() const { return slots_; }

  CUHASH_FN Record hash_in(u32 slot, u32 bin) const {
    return Record(bin) << (record_bits - bin_bits_) | keys()[slot] >> bin_bits_;
  }

 private:
  static constexpr u32 longest_probe = 64;

  CUHASH_FN u32 home(Record identity) const { return u32(identity) >> bin_bits_ & (slots_ - 1); }

  const u32 bin_bits_, slots_;
};

// Calls visit(number, piece, next piece) for those of this block's share that have records.
template <class Visit>
CUHASH_FN void for_each_piece(const Partition& partition, Visit visit) {
  const u32 pieces = partition.header->pieces, step = blocks_in_grid();
  const auto numbered = [&](u32 number) {
    return number < pieces ? partition.pieces[number] : Piece{};
  };
  Piece next = numbered(block_in_grid()), later = numbered(block_in_grid() + step);
  for (u32 number = block_in_grid(); number < pieces; number += step) {
    const Piece piece = next;
    next = later;
    later = numbered(number + 2 * step);
#if !defined(NO_PREFETCH)
    if (next.first_run && thread_in_block() < warp_size) {
      prefetch(partition.by_piece.groups + next.begin / 32 + 4 * lane());
      if (lane() < 8) prefetch(partition.by_piece.shifts + next.first_run + 8 * lane());
    }
#endif
    if (piece.begin < piece.end) visit(number, piece, next);
  }
}

}  // namespace cuhash
