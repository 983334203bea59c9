// The hashes of rows that other systems define, and a sketch of strings.
#include <cuhash/sketch.cuh>
#include <kernels/columns/rows.cuh>
#include <kernels/common/entry.cuh>

using namespace cuhash;

namespace {

// Each of XXH64's four sums depends on its last, so a warp can only load the words for four lanes.
struct ByWarp {
  const KeyColumn& column;
  Field field;

  template <class Words>
  CUHASH_FN void operator()(u64 (&sums)[4], Words, u32 count) const {
    using Group = WordGroup<false>;
    const u32 own = lane() % 4;
    u64 sum = own == 0 ? sums[0] : own == 1 ? sums[1] : own == 2 ? sums[2] : sums[3];
    for (u32 first = 0; first < count; first += Group::size) {
      const Group group(column, field, first, count);
      CUHASH_UNROLL
      for (u32 n = 0; n < Group::per_lane; ++n) {
        const u64 product = group.words[n] * xxh::prime2;
        CUHASH_UNROLL
        for (u32 stripe = 0; stripe < warp_size; stripe += 4) {
          const u64 mixed = rotate_left(sum + from_lane(product, stripe + own), 31) * xxh::prime1;
          if (first + n * warp_size + stripe < count) sum = mixed;
        }
      }
    }
    CUHASH_UNROLL
    for (u32 n = 0; n < 4; ++n) sums[n] = from_lane(sum, n);
  }
};

// Of its bytes as they are. A null gives the seed, as in Spark. Whole warps call it.
CUHASH_FN u64 xxh64_of_field(KeyColumn column, Field field, u64 seed) {
  column.reading = Reading::text;
  const auto words_of = [&](Field one) {
    return [&column, one](u32 n) { return column.bytes_at(one, n); };
  };
  // Only a far longer field than for a sum of terms is worth taking the other lanes from their own.
  const bool is_long = on_gpu && field.length > 1 << 14;
  u64 hash = is_long ? 0 : xxh64(words_of(field), field.length, seed);
  for_each_long_field(is_long, [&](u32 owner) {
    const Field shared = field.of_lane(owner);
    const u64 own =
        xxh64(words_of(shared), shared.length, from_lane(seed, owner), ByWarp{column, shared});
    if (lane() == owner) hash = own;
  });
  return field.absence == Absence::none ? hash : seed;
}

// By Newton's method, modulo 2^64.
template <u64 odd, u64 guess = odd, u32 bits = 3>
constexpr u64 inverse_of = inverse_of<odd, guess * (2 - odd * guess), 2 * bits>;
template <u64 odd, u64 guess>
constexpr u64 inverse_of<odd, guess, 96> = guess;

// XXH64 of eight bytes is a bijection. So this int64 is, to a sketch, any key that has that hash.
CUHASH_FN u64 integer_with_hash(u64 hash) {
  using namespace xxh;
  hash = (hash ^ hash >> 32) * inverse_of<prime3>;
  hash = (hash ^ hash >> 29 ^ hash >> 58) * inverse_of<prime2>;
  hash = rotate_left(((hash ^ hash >> 33) - prime4) * inverse_of<prime1>, 64 - 27);
  hash ^= Sketch::xxh64_seed + prime5 + 8;
  return rotate_left(hash * inverse_of<prime1>, 64 - 31) * inverse_of<prime2>;
}

}  // namespace

// Each column's hash is the next one's seed. A row that is skipped gets 0.
CUHASH_ENTRY(xxh64_rows, (256), KeyRows rows, u64 count, const u8* where, u64 seed, u64* hashes) {
  for_each_index(count, [&](u64 row, bool in_range) {
    const bool is_chosen = in_range && (!where || where[row]);
    u64 hash = seed;
    for (u32 n = 0; n < rows.column_count; ++n) {
      hash =
          xxh64_of_field(rows.columns[n], is_chosen ? rows.columns[n].field(row) : Field{}, hash);
    }
    if (in_range) hashes[row] = is_chosen ? hash : 0;
  });
}

// An integer for each row, that a sketch of int64 can count in its place. One of a lone string
// leaves the register that the string would.
CUHASH_ENTRY(stand_in_for_rows, (256), KeyRows rows, u64 count, u64* integers) {
  const KeyColumn first = rows.columns[0];
  for_each_index(count, [&](u64 row, bool in_range) {
    const u64 integer = rows.column_count == 1 && first.reading == Reading::text
                            ? integer_with_hash(xxh64_of_field(
                                  first, in_range ? first.field(row) : Field{}, Sketch::xxh64_seed))
                            : rows.hash(row, in_range, xxh::prime2);
    if (in_range) integers[row] = integer;
  });
}

// DataSketches ignores a null and an empty string.
CUHASH_ENTRY(sketch_add_strings, (256), u32* registers, u64 precision, u64 scheme, KeyColumn column,
             u64 count, const u8* where) {
  const Sketch sketch{registers, u32(precision), Scheme(scheme)};
  for_each_index(count, [&](u64 row, bool in_range) {
    const bool is_chosen = in_range && (!where || where[row]);
    const Field field = is_chosen ? column.field(row) : Field{};
    if (sketch.scheme == Scheme::xxh64) {
      const u64 hash = xxh64_of_field(column, field, Sketch::xxh64_seed);
      if (is_chosen) sketch.record(sketch.from_xxh64(hash));
    } else if (field.length > 0) {
      const auto word = [&](u32 n) { return column.bytes_at(field, n); };
      sketch.record(sketch.from_murmur3(murmur3(word, field.length, Sketch::murmur3_seed)));
    }
  });
}
