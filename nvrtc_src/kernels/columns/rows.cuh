// Hashes and compares rows of any columns. Whole warps call every function here: a lane reads a
// short field by itself, and all of them share each long one, so that none holds up the rest.
#pragma once

#include <cuhash/hash.cuh>
#include <kernels/columns/fields.cuh>
#include <kernels/common/warps.cuh>

namespace cuhash {

constexpr u32 most_short_words = 32;

// Calls visit(owner) for each lane whose field `is_long`.
template <class Visit>
CUHASH_FN void for_each_long_field(bool is_long, Visit visit) {
  for (u32 lanes = mask_of_lanes(is_long); lanes; lanes &= lanes - 1) visit(lowest_bit(lanes));
}

// A lane's share of `size` words of a long field, from `first` on. Those past `count` are zero.
template <bool for_order>
struct WordGroup {
  static constexpr u32 per_lane = on_gpu ? 8 : 1, size = per_lane * warp_size;

  u64 words[per_lane];

  static CUHASH_FN u32 index(u32 first, u32 n) { return first + n * warp_size + lane(); }

  CUHASH_FN WordGroup(const KeyColumn& column, Field field, u32 first, u32 count) {
    if (column.is_read_as_bytes<for_order>() && first > 0 && first + size + 2 <= count) {
      CUHASH_UNROLL
      for (u32 n = 0; n < per_lane; ++n) words[n] = column.inner_bytes_at(field, index(first, n));
      return;
    }
    // Shifting keeps the words in registers with one copy of the code that reads them.
    CUHASH_KEEP_LOOP
    for (u32 n = 0; n < per_lane; ++n) {
      CUHASH_UNROLL
      for (u32 kept = 1; kept < per_lane; ++kept) words[kept - 1] = words[kept];
      const u32 own = index(first, n);
      words[per_lane - 1] = own < count ? column.word<for_order>(field, own) : 0;
    }
  }
};

// A sum of a term for each word, so that lanes can share it out.
CUHASH_FN u64 hash_field(const KeyColumn& column, Field field, u64 seed) {
  using Group = WordGroup<false>;
  const auto term = [=](u64 word, u32 n) { return scramble(word ^ seed * (2ull * n + 1)); };
  const u32 count = column.words_in<false>(field);
  const bool is_long = count > most_short_words;
  u64 sum = 0;
  for (u32 n = 0; !is_long && n < count; ++n) sum += term(column.word<false>(field, n), n);
  for_each_long_field(is_long, [&](u32 owner) {
    const Field shared = field.of_lane(owner);
    const u32 words = from_lane(count, owner);
    u64 part = 0;
    for (u32 first = 0; first < words; first += Group::size) {
      const Group group(column, shared, first, words);
      CUHASH_UNROLL
      for (u32 n = 0; n < Group::per_lane; ++n) {
        if (group.index(first, n) < words) part += term(group.words[n], group.index(first, n));
      }
    }
    part = warp_reduce<Op::add>(part);
    if (lane() == owner) sum = part;
  });
  return sum + (u64(field.absence) << 32 | field.length) * xxh::prime1;
}

template <class T>
CUHASH_FN i32 sign_of_difference(T one, T other) {
  return one < other ? -1 : one != other;
}

// Below, at or above zero as `one` sorts before, with or after `other`. Unless it is `for_order`
// only the zero has a meaning. The two columns are read in the same way.
template <bool for_order>
CUHASH_FN i32 compare_fields(const KeyColumn& column, Field one, const KeyColumn& other_column,
                             Field other) {
  using Group = WordGroup<for_order>;
  const auto sign_of = [&](u64 word, u64 other_word) {
    if (!for_order || word == other_word) return i32(word != other_word);
    return sign_of_difference(column.sortable(word), column.sortable(other_word));
  };
  // NaN comes after every value, and null after that.
  const auto rank = [](Field field) { return (3 - u32(field.absence)) % 3; };
  i32 sign = sign_of_difference(rank(one), rank(other));
  const bool is_settled =
      sign || one.start == other.start || (!for_order && one.length != other.length);
  const u32 count =
      is_settled ? 0 : smaller(column.words_in<for_order>(one), column.words_in<for_order>(other));
  const bool is_long = count > most_short_words;
  for (u32 n = 0; !sign && n < (is_long ? 2 : count); ++n) {
    sign = sign_of(column.word<for_order>(one, n), other_column.word<for_order>(other, n));
  }
  for_each_long_field(is_long && !sign, [&](u32 owner) {
    const Field shared = one.of_lane(owner), other_shared = other.of_lane(owner);
    const u32 words = from_lane(count, owner);
    // The place of the first difference, above a bit for its sign.
    constexpr u64 none = ~0ull;
    u64 found = none;
    for (u32 first = 0; first < words && !mask_of_lanes(found != none); first += Group::size) {
      const Group ours(column, shared, first, words),
          theirs(other_column, other_shared, first, words);
      CUHASH_UNROLL
      for (u32 n = 0; n < Group::per_lane; ++n) {
        if (found != none || ours.words[n] == theirs.words[n]) continue;
        found = 2ull * ours.index(first, n) + (sign_of(ours.words[n], theirs.words[n]) > 0);
      }
    }
    found = warp_reduce<Op::min>(found);
    if (lane() == owner && found != none) sign = found % 2 ? 1 : -1;
  });
  return sign ? sign : sign_of_difference(one.length, other.length);
}

// A lane that is not `is_active` reads nothing, and its answer means nothing.
struct KeyRows {
  const KeyColumn* columns;
  u64 column_count;

  CUHASH_FN u64 hash(u64 row, bool is_active, u64 seed) const {
    u64 hash = seed;
    for (u32 n = 0; n < column_count; ++n) {
      const KeyColumn column = columns[n];
      hash = scramble(hash + hash_field(column, is_active ? column.field(row) : Field{}, seed));
    }
    return hash;
  }

  template <bool for_order>
  CUHASH_FN i32 compare(u64 row, const KeyRows& others, u64 other_row, bool is_active) const {
    i32 sign = 0;
    for (u32 n = 0; n < column_count && mask_of_lanes(is_active); ++n) {
      const KeyColumn column = columns[n], other = others.columns[n];
      const i32 own =
          compare_fields<for_order>(column, is_active ? column.field(row) : Field{}, other,
                                    is_active ? other.field(other_row) : Field{});
      if (is_active) sign = own;
      is_active &= own == 0;
    }
    return sign;
  }
};

}  // namespace cuhash
