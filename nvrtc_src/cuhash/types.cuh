// The scalar types of the dtype table. NVRTC has no standard library, so the few traits that
// cuhash needs are here too.
#pragma once

// The toolkit's half types. Naming them needs none of its headers.
struct __half;
struct __nv_bfloat16;

namespace cuhash {

using i8 = signed char;
using i16 = short;
using i32 = int;
using i64 = long long;
using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned int;
using u64 = unsigned long long;
using f32 = float;
using f64 = double;

// Storage only: floats.cuh converts them.
struct f16 {
  u16 bits;
};
struct bf16 {
  u16 bits;
};

template <class Half>
struct alignas(4) Pair {
  Half first, second;
};

// The operand of a 16-byte load or compare-and-swap.
struct alignas(16) u128 {
  u64 low, high;
};

enum class Op { add, min, max, bit_and, bit_or, bit_xor };

namespace detail {
template <bool First, class A, class B>
struct Selection {
  using type = A;
};
template <class A, class B>
struct Selection<false, A, B> {
  using type = B;
};
}  // namespace detail

template <bool First, class A, class B>
using Select = typename detail::Selection<First, A, B>::type;

template <class A, class B>
constexpr bool is_same = false;
template <class A>
constexpr bool is_same<A, A> = true;

template <class T>
constexpr bool is_half = is_same<T, f16> || is_same<T, bf16>;
template <class T>
constexpr bool is_float = is_half<T> || is_same<T, f32> || is_same<T, f64>;
template <class T>
constexpr bool is_signed_integer =
    is_same<T, i8> || is_same<T, i16> || is_same<T, i32> || is_same<T, i64>;

// The unsigned type as wide as T.
template <class T>
using Bits = Select<
    sizeof(T) == 1, u8,
    Select<sizeof(T) == 2, u16, Select<sizeof(T) == 4, u32, Select<sizeof(T) == 8, u64, u128>>>>;

template <class T>
using SignedBits =
    Select<sizeof(T) == 1, i8, Select<sizeof(T) == 2, i16, Select<sizeof(T) == 4, i32, i64>>>;

namespace detail {
template <class T, bool = is_float<T>>
struct PlainOf {
  static_assert(!is_same<T, bool> && sizeof(T) <= 8, "use an integer of 8 to 64 bits, or a float");
  using type = Select<(T(-1) < T(1)), SignedBits<T>, Bits<T>>;
};
template <class T>
struct PlainOf<T, true> {
  using type = T;
};
template <>
struct PlainOf<__half, false> {
  using type = f16;
};
template <>
struct PlainOf<__nv_bfloat16, false> {
  using type = bf16;
};
}  // namespace detail

// The type above that has the bits and the meaning of T, which may be `long`, `char` or `__half`.
template <class T>
using Plain = typename detail::PlainOf<T>::type;

}  // namespace cuhash
