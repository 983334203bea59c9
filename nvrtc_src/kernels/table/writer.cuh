// How a warp writes rows to the table.
#pragma once

#include <kernels/table/reservation.cuh>
#include <kernels/table/rows.cuh>

namespace cuhash {

// Applies rows to the table while its size stays within `limit`. Whole warps call every function.
class Writer {
 public:
  // With `prepare` the launch is instead the earlier one that Map::write asks for.
  CUHASH_FN Writer(Map map, Write how, bool prepare, u64 limit, Remainders remainders = {})
      : map_(map),
        asked_(how),
        prepare_(prepare),
        remainders_(remainders),
        room_(map.table.counters, limit) {}

  CUHASH_FN bool is_needless() const { return prepare_ && BareTable::one_cas_per_slot; }
  CUHASH_FN Write how() const { return prepare_ ? Write::insert : asked_; }
  CUHASH_FN bool was_refused() const { return mask_of_lanes(refused_); }

  CUHASH_FN bool is_reduction() const { return how() < Write::insert; }

  CUHASH_FN Word combined(Word one, Word other) const {
    with_reduction<Map::Cell>(Op(how()), [&](auto constant) {
      one = bits_of(combine<decltype(constant)::value>(Map::cell_of(one), Map::cell_of(other)));
    });
    return one;
  }

  // True if this row added its key.
  CUHASH_FN bool write(Row row, bool pending) {
    if (prepare_) row.value = Map::identity_word(asked_);
    bool is_new = false;
    u32 waiting, tries = 0;
    do {
      const bool may_claim = room_.covers(pending);
      const Outcome outcome = pending ? apply(row, may_claim) : Outcome::present;
      is_new |= outcome == Outcome::inserted;
      room_.spend(outcome == Outcome::inserted);
      // A row that had room and still found no slot has seen the whole table.
      refused_ |= outcome == Outcome::absent && may_claim;
      pending = outcome == Outcome::absent && !may_claim;
      waiting = lanes_where(pending);
    } while (waiting > 0 && room_.worth_retrying(waiting, tries++));
    refused_ |= pending;
    return is_new;
  }

  // For a reduction, folds the rows of lanes that have one key into the first of them, since
  // atomics on one address queue up. It returns whether this lane's row is still to be written.
  CUHASH_FN bool merge_lanes(Row& row, bool pending) const {
    if (!on_gpu || !is_reduction()) return pending;
    const u64 word = pending ? map_.query(row.key).word() : 0;
    const u32 print =
        pending ? (u32(word) + u32(word >> 32) * 0x9e3779b1) * 0x85ebca6b | 32 : lane();
    if (!seem_to_repeat(print)) return pending;
    const u32 alike = lanes_with(print), leader = lowest_bit(alike);
    const Word leaders = from_lane(row.key, leader);
    const bool is_merged = pending && are_equal(Map::key_of(row.key), Map::key_of(leaders));
    const u32 merged = alike & mask_of_lanes(is_merged);
    row.value = combine_peers(is_merged ? merged : 0, row.value,
                              [&](Word one, Word other) { return combined(one, other); });
    return pending && (!is_merged || leader == lane());
  }

  // For a round in which the warp had nothing to write.
  CUHASH_FN void idle() { room_.spend(false); }

  // May precede finish(): see Reservation.
  CUHASH_FN void pool_counts() { room_.pool_counts(); }

  // Comes before any barrier, and last.
  CUHASH_FN void finish() {
    room_.commit();
    if (refused_) atomics::store(&map_.table.counters->refused, 1ull);
  }

 private:
  CUHASH_FN Outcome apply(Row row, bool may_claim) const {
    if constexpr (is_float<Value>) {
      if (is_float_sum(how())) {
        const auto [outcome, slot] = map_.table.place(map_.query(row.key), row.value, may_claim);
        const bool is_stored = outcome == Outcome::inserted && BareTable::one_cas_per_slot;
        if (outcome != Outcome::absent && !is_stored) {
          remainders_.add(cell_in(value_in(slot)), slot - map_.table.slot(0),
                          Map::cell_of(row.value));
        }
        return outcome;
      }
    }
    return map_.write(how(), row.key, row.value, may_claim);
  }

  Map map_;
  Write asked_;
  bool prepare_;
  Remainders remainders_;
  Reservation room_;
  bool refused_ = false;
};

}  // namespace cuhash
