// Relaxed atomics on global or shared memory, for every target. docs/atomics.md is the manual.
//
// This is the only switch between the two strategies: define CUHASH_ATOMIC_REF as 1 for
// cuda::atomic_ref. Each supplies the same few primitives, and the rest is built here.
//
// T is an integer of 8 to 64 bits, float, double, cuhash::f16, cuhash::bf16, __half or
// __nv_bfloat16. No function waits for another thread, so divergent code may call them all.
#pragma once

#include <cuhash/atomics/field.cuh>
#include <cuhash/reductions.cuh>

#if defined(CUHASH_ATOMIC_REF) && CUHASH_ATOMIC_REF
#include <cuhash/atomics/atomic_ref.cuh>
#else
#include <cuhash/atomics/cas.cuh>
#endif

namespace cuhash::atomics {

// Whether compare_exchange also takes u128.
using strategy::has_wide_cas;

// T, but left out of deduction, so that the address alone decides the type.
template <class T>
using Operand = Select<true, T, void>;

template <class T>
CUHASH_FN T load(const T* address) {
  const Field<T> field(const_cast<T*>(address));
  return field.in(strategy::load(field.word));
}

// Replaces *address by change(*address), and returns what it held. The loop compares bits, so it
// ends on NaN too. It repeats only when another thread has changed the word.
template <class T, class Change>
CUHASH_FN T update(T* address, Change change) {
  const Field<T> field(address);
  for (auto held = strategy::load(field.word);;) {
    const auto wanted = field.replaced(held, change(field.in(held)));
    const auto found = wanted == held ? held : strategy::compare_exchange(field.word, held, wanted);
    if (found == held) return field.in(held);
    held = found;
  }
}

template <class T>
CUHASH_FN T exchange(T* address, Operand<T> value) {
  if constexpr (Field<T>::is_whole) {
    return bit_cast<T>(strategy::exchange(Field<T>(address).word, bits_of(value)));
  } else {
    return update(address, [=](T) { return value; });
  }
}

template <class T>
CUHASH_FN void store(T* address, Operand<T> value) {
  if constexpr (Field<T>::is_whole) {
    strategy::store(Field<T>(address).word, bits_of(value));
  } else {
    exchange(address, value);
  }
}

// Compares bits, and returns what it found.
template <class T>
CUHASH_FN T compare_exchange(T* address, Operand<T> expected, Operand<T> desired) {
  if constexpr (Field<T>::is_whole) {
    return bit_cast<T>(
        strategy::compare_exchange(Field<T>(address).word, bits_of(expected), bits_of(desired)));
  } else {
    return update(address,
                  [=](T held) { return bits_of(held) == bits_of(expected) ? desired : held; });
  }
}

namespace detail {

template <Op op, class T>
constexpr bool has_instruction = Field<T>::is_whole && !is_half<T> && strategy::has_fetch<op, T>;

// Floats that are not negative sort as signed integers do, and the others in reverse as unsigned
// ones. So a negative NaN loses a max and a positive one a min, and the winner puts it back.
template <Op op, class Float>
CUHASH_FN Float fetch_extreme(Float* address, Float value) {
  const Float seen = load(address);
  if (bits_of(combine<op>(seen, value)) == bits_of(seen)) return seen;
  if (is_nan(value)) return exchange(address, value);
  constexpr Op reverse = op == Op::min ? Op::max : Op::min;
  using Signed = SignedBits<Float>;
  const Float held = bit_cast<Float>(
      bit_cast<Signed>(value) < 0
          ? strategy::fetch<reverse>(reinterpret_cast<Bits<Float>*>(address), bits_of(value))
          : bits_of(
                strategy::fetch<op>(reinterpret_cast<Signed*>(address), bit_cast<Signed>(value))));
  if (is_nan(held) && (bit_cast<Signed>(held) < 0) == (op == Op::max)) exchange(address, held);
  return held;
}

template <Op op, class T>
CUHASH_FN T fetch_plain(T* address, T value) {
  constexpr bool is_extreme = op == Op::min || op == Op::max;
  static_assert(!is_float<T> || is_extreme || op == Op::add, "bitwise operations take integers");
  if constexpr (has_instruction<op, T>) {
    return strategy::fetch<op>(address, value);
  } else if constexpr (is_float<T> && is_extreme && has_instruction<op, SignedBits<T>> &&
                       !is_half<T>) {
    return fetch_extreme<op>(address, value);
  } else if constexpr (!is_extreme && op != Op::add) {
    // The identity in the rest of the word leaves the neighbours as they are.
    const Field<T> field(address);
    return field.in(strategy::fetch<op>(field.word, field.replaced(identity<u32>(op), value)));
  } else {
    return update(address, [=](T held) { return combine<op>(held, value); });
  }
}

}  // namespace detail

// Replaces *address by combine<op>(*address, value), and returns what it held.
template <Op op, class T>
CUHASH_FN T fetch(T* address, Operand<T> value) {
  return bit_cast<T>(
      detail::fetch_plain<op>(reinterpret_cast<Plain<T>*>(address), bit_cast<Plain<T>>(value)));
}

template <class T>
CUHASH_FN T fetch_add(T* address, Operand<T> value) {
  return fetch<Op::add>(address, value);
}

template <class T>
CUHASH_FN void add(T* address, Operand<T> value) {
  fetch<Op::add>(address, value);
}

template <class T>
CUHASH_FN void min(T* address, Operand<T> value) {
  fetch<Op::min>(address, value);
}

template <class T>
CUHASH_FN void max(T* address, Operand<T> value) {
  fetch<Op::max>(address, value);
}

template <class T>
CUHASH_FN void and_(T* address, Operand<T> value) {
  fetch<Op::bit_and>(address, value);
}

template <class T>
CUHASH_FN void or_(T* address, Operand<T> value) {
  fetch<Op::bit_or>(address, value);
}

template <class T>
CUHASH_FN void xor_(T* address, Operand<T> value) {
  fetch<Op::bit_xor>(address, value);
}

// Adds to two adjacent halves, of which the first is aligned to 4 bytes. add() cannot use this
// instruction with a zero for the neighbour: that would rewrite any neighbour that looks like a
// NaN.
template <class T>
CUHASH_FN void add_pair(T* address, Operand<T> first, Operand<T> second) {
  using Half = Plain<T>;
  static_assert(is_half<Half>, "add_pair takes float16 and bfloat16");
  const Pair<Half> value{bit_cast<Half>(first), bit_cast<Half>(second)};
  Pair<Half>* const pair = reinterpret_cast<Pair<Half>*>(address);
  if constexpr (strategy::has_add_pair<Half>) {
    strategy::add_pair(pair, value);
  } else {
    update(pair, [=](Pair<Half> held) {
      return Pair<Half>{combine<Op::add>(held.first, value.first),
                        combine<Op::add>(held.second, value.second)};
    });
  }
}

}  // namespace cuhash::atomics
