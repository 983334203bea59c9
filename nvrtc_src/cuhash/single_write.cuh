// One thread's write to a table of fixed capacity, with no help from its warp.
//
// A new key first takes room from Counters::promised. A thread that gets none tries again until
// Counters::size reaches the limit, since others may hold room for a key that is already there. So
// a write is refused only when the table really is full.
//
// Whatever a round takes, it gives back in that round, and a thread that holds something never
// waits. So the rounds end even where a warp's lanes run in lockstep, as they do before Volta.
#pragma once

#include <cuhash/backoff.cuh>
#include <cuhash/typed_table.cuh>

namespace cuhash::detail {

template <class View>
struct SingleWrite {
  using Word = typename View::Word;

  View map;
  Write how;
  Word key, value;
  u64 limit;
  // Set where a new key is visible before its value, and the reduction cannot start from zero.
  // The thread that adds the key then holds a mark of its home bucket until the value is there.
  bool is_guarded;

  // `absent` if the table is full, or broken.
  CUHASH_FN Outcome run() const {
    Outcome outcome = Outcome::absent;
    u32 tries = 0;
    do {
      const bool is_decided = attempt(outcome);
      if (!is_decided) outcome = Outcome::absent;
      // Opaque, or the end of a round could be moved out of the loop, behind the lanes that wait.
      tries = opaque(is_decided || !back_off(map.table.counters, tries) ? 0 : tries + 1);
    } while (tries != 0);
    if (outcome == Outcome::absent) atomics::store(&map.table.counters->refused, 1ull);
    return outcome;
  }

 private:
  CUHASH_FN bool attempt(Outcome& outcome) const {
    Counters* const counters = map.table.counters;
    if (update(outcome)) return true;
    if (outcome == Outcome::present) return false;
    if (atomics::load(&counters->promised) >= limit) {
      if (atomics::load(&counters->size) < limit) return false;
      // Pairs with the fence below: the keys are final, and this probe sees them all.
      fence();
      return update(outcome) || outcome == Outcome::absent;
    }
    const bool has_room = atomics::fetch_add(&counters->promised, 1) < limit;
    const bool may_add = has_room && (!is_guarded || take_guard());
    // Under the guard a key that is present has its value, and a new one takes this as its first.
    if (may_add) outcome = map.write(is_guarded ? Write::insert : how, key, value, true);
    if (outcome == Outcome::inserted) fence();
    if (may_add && is_guarded) atomics::and_(guard_word(), ~guard_bit());
    if (outcome == Outcome::inserted) {
      atomics::add(&counters->size, 1);
    } else {
      atomics::add(&counters->promised, ~0ull);
    }
    return may_add && !(is_guarded && outcome == Outcome::present);
  }

  // Applies the write if the key is present, and its value too.
  CUHASH_FN bool update(Outcome& outcome) const {
    if (!is_guarded) {
      outcome = map.write(how, key, value, false);
      return outcome == Outcome::present;
    }
    const auto placed = map.table.place(map.query(key), 0, false);
    outcome = placed.outcome;
    if (outcome == Outcome::absent) return false;
    fence();
    if (atomics::load(guard_word()) & guard_bit()) return false;
    fence();
    if constexpr (!View::Bare::one_cas_per_slot) View::reduce(how, &placed.slot->value, value);
    return true;
  }

  CUHASH_FN bool take_guard() const {
    if (atomics::fetch<Op::bit_or>(guard_word(), guard_bit()) & guard_bit()) return false;
    fence();
    return true;
  }

  CUHASH_FN u64 guard() const { return multiply_high(map.table.hash(key), map.table.buckets); }
  CUHASH_FN u32* guard_word() const { return map.table.marks() + guard() / 32; }
  CUHASH_FN u32 guard_bit() const { return 1u << guard() % 32; }
};

}  // namespace cuhash::detail
