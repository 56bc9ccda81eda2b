// The values of a loop that runs in vector lanes: see kgen/passes/cpu/vectorize.
//
// An operand is a scalar, which all lanes share, a Ramp, Lanes, or a Mask. An i64 may be held as an i32, which is then
// its whole value. Inactive lanes hold anything, so no operation here may trap.
// No variable that holds lanes is const, since GCC would then keep it in memory.
#pragma once
#include "kgen/cpu_loops.h"

// Without these builtins every loop takes its scalar version.
#if defined(__has_builtin) && __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__
#if __has_builtin(__builtin_shufflevector)
#define KG_SHUFFLE __builtin_shufflevector
#endif
#endif
#ifndef KG_SHUFFLE
#define KG_SHUFFLE no_shuffle
#define KG_NO_LANES
#endif

namespace kg::simd {

using math::register_bytes;
using math::vector;

template <int... I> struct Indices {};
template <int N, int... I> struct Count : Count<N - 1, N - 1, I...> {};
template <int... I> struct Count<0, I...> { using type = Indices<I...>; };
template <int N> using upto = typename Count<N>::type;

template <int Bytes> using signed_of = either<Bytes == 1, i8, either<Bytes == 2, i16, either<Bytes == 4, i32, i64>>>;
template <class T> using raw = either<is_half<T>, u16, T>;
template <class T, int W> constexpr bool is_split = W * sizeof(T) > register_bytes;
// No register is under 16 bytes.
template <class T, int W> constexpr int slots = W * sizeof(T) < 16 ? 16 / sizeof(T) : W;
template <class T, int W> using Register = vector<raw<T>, slots<T, W> * sizeof(T)>;

// In halves, down to registers: GCC keeps a wider vector in memory, and takes its comparisons apart.
template <class T, int W, int Form = is<T, i128> ? 2 : is_split<T, W>> struct Lanes { Register<T, W> all; };
template <class T, int W> struct Lanes<T, W, 1> { Lanes<T, W / 2> low, high; };
template <class T, int W> struct Lanes<T, W, 2> { Lanes<u64, W> bottom; Lanes<i64, W> top; };

// Bools, each of so many bytes that are all ones or all zeros.
template <int W, int Bytes> struct Mask { Lanes<signed_of<Bytes>, W> lanes; };
template <int W, int Bytes> struct All {};
template <int W> struct Ramp { i64 first, slope; };

template <class T, int W = 0, int Bytes = 0> struct Facts {
    using type = T;
    static constexpr int width = W, mask_bytes = Bytes;
};
template <class A> struct About : Facts<A> {};
template <class T, int W, int Form> struct About<Lanes<T, W, Form>> : Facts<T, W> {};
template <int W, int Bytes> struct About<Mask<W, Bytes>> : Facts<bool, W, Bytes> {};
template <int W, int Bytes> struct About<All<W, Bytes>> : Facts<bool, W, Bytes> {};
template <int W> struct About<Ramp<W>> : Facts<i64, W> {};
template <class A> using type_of = typename About<A>::type;
template <class... A> constexpr int width_of = (0 | ... | About<A>::width);
template <class A> constexpr bool is_ramp = is<A, Ramp<width_of<A>>>;
template <class A> constexpr bool is_all = is<A, All<width_of<A>, About<A>::mask_bytes>>;
template <class A> constexpr bool is_lanes = width_of<A> && !is_ramp<A>;
template <class M> using MaskLike = Mask<width_of<M>, About<M>::mask_bytes>;

// `function` takes and gives registers.
template <class To, class Function, class T, int W, class... Same> KG_INLINE Lanes<To, W> map(Function function, const Lanes<T, W>& a, const Same&... b) {
    if constexpr (is_split<T, W>) return {map<To>(function, a.low, b.low...), map<To>(function, a.high, b.high...)};
    else return {(Register<To, W>)function(a.all, b.all...)};
}
#define KG_OF(...) [](auto x) KG_LAMBDA { return __VA_ARGS__; }
#define KG_OF_BOTH(...) [](auto x, auto y) KG_LAMBDA { return __VA_ARGS__; }
template <class To, class T, int W> KG_INLINE Lanes<To, W> recast(const Lanes<T, W>& a) {
    if constexpr (is<To, T>) return a;
    else if constexpr (is_split<T, W>) return {recast<To>(a.low), recast<To>(a.high)};
    else return {(Register<To, W>)a.all};
}

template <int W, class T> KG_INLINE Lanes<T, W> splat(T value) {
    if constexpr (is<T, i128>) return {splat<W>(u64(value)), splat<W>(i64(value >> 64))};
    else if constexpr (is_split<T, W>) return {splat<W / 2>(value), splat<W / 2>(value)};
    else return {raw<T>(value) - Register<T, W>{}};
}

// So many elements from `First` on, and the rest of a register.
template <int First, int Length, class V, int... I> KG_INLINE auto part(V x, Indices<I...>) { return KG_SHUFFLE(x, x, (I < Length ? First + I : -1)...); }
template <int Length, class V, int... I> KG_INLINE auto both_parts(V x, V y, Indices<I...>) {
    return KG_SHUFFLE(x, y, (I < Length ? I : I < 2 * Length ? int(sizeof x / sizeof x[0]) + I - Length : -1)...);
}
template <int Which, class T, int W> KG_INLINE Lanes<T, W / 2> half(const Lanes<T, W>& a) {
    if constexpr (is<T, i128>) return {half<Which>(a.bottom), half<Which>(a.top)};
    else if constexpr (is_split<T, W>) return Which ? a.high : a.low;
    else return {part<Which * W / 2, W / 2>(a.all, upto<slots<T, W / 2>>())};
}
template <class T, int W> KG_INLINE Lanes<T, 2 * W> join(const Lanes<T, W>& low, const Lanes<T, W>& high) {
    if constexpr (is<T, i128>) return {join(low.bottom, high.bottom), join(low.top, high.top)};
    else if constexpr (is_split<T, 2 * W>) return {low, high};
    else return {both_parts<W>(low.all, high.all, upto<slots<T, 2 * W>>())};
}
template <int Which, int W, int Bytes> KG_INLINE Mask<W / 2, Bytes> half(const Mask<W, Bytes>& a) { return {half<Which>(a.lanes)}; }
template <int W, int Bytes> KG_INLINE Mask<2 * W, Bytes> join(const Mask<W, Bytes>& low, const Mask<W, Bytes>& high) { return {join(low.lanes, high.lanes)}; }

template <class T, int First, int... I> KG_INLINE auto counting(Indices<I...>) { return vector<T, sizeof...(I) * sizeof(T)>{T(First + I)...}; }
template <class T, int W, int First = 0> KG_INLINE Lanes<T, W> lane_numbers() {
    if constexpr (is_split<T, W>) return {lane_numbers<T, W / 2, First>(), lane_numbers<T, W / 2, First + W / 2>()};
    else return {counting<T, First>(upto<slots<T, W>>())};
}

// The first of each pair of elements of `x`, and then the first or the second of each pair of `y`.
template <int Second = 0, class V, int... I> KG_INLINE V evens(V x, V y, Indices<I...>) {
    constexpr int W = sizeof...(I), quarter = W / 4;
    if constexpr (sizeof x == 32) {
        // Within each half first, which takes AVX2 the fewest steps.
        auto mixed = (vector<f64, 32>)KG_SHUFFLE(x, y, (I / quarter % 2 * (W + Second) + I / (2 * quarter) * 2 * quarter + I % quarter * 2)...);
        return (V)KG_SHUFFLE(mixed, mixed, 0, 2, 1, 3);
    } else {
        return KG_SHUFFLE(x, y, (2 * I + (2 * I >= W) * Second)...);
    }
}
template <class V, int... I> KG_INLINE auto evens(V x, Indices<I...>) { return KG_SHUFFLE(x, x, (2 * I < sizeof x / sizeof x[0] ? 2 * I : -1)...); }
// GCC makes one instruction of this spelling, and four of __builtin_convertvector.
template <class To, class V, int... I> __attribute__((no_sanitize("float-cast-overflow"))) KG_INLINE auto converted(V x, Indices<I...>) {
#ifdef __clang__
    return __builtin_convertvector(KG_SHUFFLE(x, x, I...), vector<To, sizeof...(I) * sizeof(To)>);
#else
    return vector<To, sizeof...(I) * sizeof(To)>{To(x[I])...};
#endif
}

// As C++ converts each lane.
template <class To, class T, int W> KG_INLINE Lanes<To, W> convert(const Lanes<T, W>& a) {
    constexpr bool are_integers = !is_float<To> && !is_float<T>;
    if constexpr (is<To, T> || (are_integers && sizeof(To) == sizeof(T))) {
        return recast<To>(a);
#ifdef __AVX512BW__
    } else if constexpr (are_integers && sizeof(To) == 1 && sizeof(T) == 2 && W >= 16 && !is_split<T, W>) {
        return {__builtin_convertvector(a.all, Register<To, W>)};  // one instruction, where a shuffle of bytes takes four
#endif
    } else if constexpr (are_integers && 2 * sizeof(To) < sizeof(T)) {
        return convert<To>(convert<signed_of<sizeof(T) / 2>>(a));
    } else if constexpr (are_integers && sizeof(To) < sizeof(T) && !is_split<To, W>) {
        using Halves = Register<either<sizeof(To) == 4, f32, To>, is_split<T, W> ? W : 2 * slots<T, W>>;
        if constexpr (is_split<T, W>) return {(Register<To, W>)evens((Halves)a.low.all, (Halves)a.high.all, upto<W>())};
        else return {(Register<To, W>)evens((Halves)a.all, upto<slots<To, W>>())};
    } else if constexpr (!are_integers && (sizeof(To) < 4 || sizeof(T) < 4)) {
        return convert<To>(convert<i32>(a));
    } else if constexpr (is_split<To, W> || is_split<T, W>) {
        return join(convert<To>(half<0>(a)), convert<To>(half<1>(a)));
#if defined(__SSE2__) && !defined(__AVX512DQ__)
    } else if constexpr (is<To, f64> && sizeof(T) == 8) {
        // Each half goes into the fraction of a power of two, so that only their sum is rounded.
        using Words = Register<u64, W>;
        using Floats = Register<f64, W>;
        const Words top = ((Words)a.all >> 32) ^ (is<T, i64> ? 0x4530000080000000 : 0x4530000000000000);
        const Words bottom = ((Words)a.all & 0xffffffff) | 0x4330000000000000;
        return {((Floats)top - (0x1p84 + 0x1p52 + (is<T, i64> ? 0x1p63 : 0))) + (Floats)bottom};
#endif
    } else {
        return {part<0, W>(converted<To>(a.all, upto<W>()), upto<slots<To, W>>())};
    }
}

// Masks.
template <int W, int Bytes, class A> KG_INLINE Lanes<signed_of<Bytes>, W> flags(const A& a) {
    using Flag = signed_of<Bytes>;
    if constexpr (is_all<A>) return splat<W>(Flag(-1));
    else if constexpr (is<A, bool>) return splat<W>(Flag(-Flag(a)));
    else return convert<Flag>(a.lanes);
}
template <class M> KG_INLINE MaskLike<M> as_mask(const M& mask) { return {flags<width_of<M>, About<M>::mask_bytes>(mask)}; }
template <class M> KG_INLINE All<width_of<M>, About<M>::mask_bytes> every(const M&) { return {}; }

template <class Function, class A, class B> KG_INLINE auto combine(Function function, const A& a, const B& b) {
    constexpr int W = width_of<A, B>, bytes = width_of<A> && !(is_all<A> && width_of<B>) ? About<A>::mask_bytes : About<B>::mask_bytes;
    if constexpr (W == 0) return bool(function(a, b) & 1);
    else return Mask<W, bytes>{map<signed_of<bytes>>(function, flags<W, bytes>(a), flags<W, bytes>(b))};
}
struct Both { template <class V> KG_INLINE V operator()(V x, V y) const { return x & y; } };
struct Either { template <class V> KG_INLINE V operator()(V x, V y) const { return x | y; } };
struct Unequal { template <class V> KG_INLINE V operator()(V x, V y) const { return x ^ y; } };
template <class A, class B> KG_INLINE auto both(const A& a, const B& b) {
    if constexpr (is_all<A> && width_of<B>) return b;
    else return combine(Both(), a, b);
}
template <class A, class B> KG_INLINE auto one_of(const A& a, const B& b) { return combine(Either(), a, b); }
template <class A> KG_INLINE auto negated(const A& a) { return combine(Unequal(), a, true); }
template <class A, class B> KG_INLINE auto without(const A& a, const B& b) { return both(a, negated(b)); }

// A bit for each lane. GCC takes builtins to throw, and would keep a loop's variables in memory for that.
template <class T, int W> KG_INLINE u64 signs(const Lanes<T, W>& a) noexcept {
    constexpr int bytes = sizeof a;
    constexpr u64 present = ~0ull >> (64 - W);
    if constexpr (is_split<T, W>) return signs(a.low) | signs(a.high) << W / 2;
#ifdef __SSE2__
    else if constexpr (sizeof(T) == 2) return signs(convert<i8>(a));
    else if constexpr (bytes == 16 && sizeof(T) == 1) return __builtin_ia32_pmovmskb128((vector<char, bytes>)a.all) & present;
    else if constexpr (bytes == 16 && sizeof(T) == 4) return __builtin_ia32_movmskps((vector<f32, bytes>)a.all) & present;
    else if constexpr (bytes == 16) return __builtin_ia32_movmskpd((vector<f64, bytes>)a.all) & present;
#endif
#ifdef __AVX2__
    else if constexpr (bytes == 32 && sizeof(T) == 1) return u32(__builtin_ia32_pmovmskb256((vector<char, bytes>)a.all));
    else if constexpr (bytes == 32 && sizeof(T) == 4) return u32(__builtin_ia32_movmskps256((vector<f32, bytes>)a.all));
    else if constexpr (bytes == 32) return u32(__builtin_ia32_movmskpd256((vector<f64, bytes>)a.all));
#endif
#if defined(__AVX512BW__) && defined(__AVX512DQ__)
    else if constexpr (sizeof(T) == 1) return __builtin_ia32_cvtb2mask512((vector<char, bytes>)a.all);
    else if constexpr (sizeof(T) == 4) return __builtin_ia32_cvtd2mask512((vector<i32, bytes>)a.all);
    else if constexpr (sizeof(T) == 8) return __builtin_ia32_cvtq2mask512((vector<i64, bytes>)a.all);
#endif
    else if constexpr (W > 8) return signs(half<0>(a)) | signs(half<1>(a)) << W / 2;
    else return (((vector<u64, 16 * (W > 0)>)convert<i8>(a).all)[0] & 0x8040201008040201) * 0x0101010101010101 >> 56 & present;
}
template <class M> KG_INLINE u64 bits_in(const M& mask) {
    if constexpr (is_all<M>) return ~0ull >> (64 - width_of<M>);
    else return signs(mask.lanes);
}
template <class T, int W> KG_INLINE bool any_flag(const Lanes<T, W>& a) {
    if constexpr (is_split<T, W>) return any_flag(map<T>(Either(), a.low, a.high));
    else if constexpr (sizeof(T) == 2) return signs(Lanes<i8, 2 * W>{(Register<i8, 2 * W>)a.all});
    else return signs(a);
}
template <class M> KG_INLINE bool any(const M& mask) {
    if constexpr (is_all<M>) return true;
    else return any_flag(mask.lanes);
}
template <class M, class A> KG_INLINE bool any(const M& active, const A& a) {
    if constexpr (is<A, bool>) return a && any(active);
    else return any(both(active, a));
}

// One lane at a time.
template <class A> KG_INLINE type_of<A> lane_of(const A& a, int lane) {
    if constexpr (!width_of<A>) {
        return a;
    } else if constexpr (is_ramp<A>) {
        return i64(u64(a.first) + u64(lane) * u64(a.slope));
    } else if constexpr (is<type_of<A>, bool>) {
        return lane_of(a.lanes, lane) != 0;
    } else if constexpr (is<type_of<A>, i128>) {
        return i128(u128(lane_of(a.top, lane)) << 64 | lane_of(a.bottom, lane));
    } else {
        type_of<A> value;
        __builtin_memcpy(&value, reinterpret_cast<const char*>(&a) + lane * sizeof value, sizeof value);
        return value;
    }
}
template <class T, int W> KG_INLINE void set_lane(Lanes<T, W>& a, int lane, T value) {
    if constexpr (is<T, i128>) set_lane(a.bottom, lane, u64(value)), set_lane(a.top, lane, i64(value >> 64));
    else __builtin_memcpy(reinterpret_cast<char*>(&a) + lane * sizeof value, &value, sizeof value);
}
KG_INLINE i64 take_lane(u64& lanes) {
    const i64 lane = lowest_bit(lanes);
    return lanes &= lanes - 1, lane;
}
#define KG_EACH_LANE(lane, bits) for (u64 left = bits, lane = 0; left && (lane = take_lane(left), true);)

// For what has no vector instruction. The operands are copies, so that the caller's stay in registers.
template <class T, class Function, class... A> __attribute__((noinline)) auto lane_by_lane(u64 active, Function function, A... operands) noexcept {
    using Result = either<is<T, bool>, i32, T>;
    Lanes<Result, width_of<A...>> result{};
    KG_EACH_LANE(lane, active) {
        const T value = function(lane_of(operands, lane)...);
        if constexpr (is<T, bool>) set_lane(result, lane, -i32(value));
        else set_lane(result, lane, value);
    }
    if constexpr (is<T, bool>) return Mask<width_of<A...>, 4>{result};
    else return result;
}

template <class T, int W> KG_INLINE Lanes<T, W> blend(const Lanes<signed_of<sizeof(T)>, W>& first, const Lanes<T, W>& a, const Lanes<T, W>& b) {
    if constexpr (is_split<T, W>) return {blend(first.low, a.low, b.low), blend(first.high, a.high, b.high)};
    else return {first.all < 0 ? a.all : b.all};
}
template <class M, class T, int W> KG_INLINE Lanes<T, W> pick(const M& first, const Lanes<T, W>& a, const Lanes<T, W>& b) {
    if constexpr (is_all<M>) return a;
    else if constexpr (is<T, i128>) return {pick(first, a.bottom, b.bottom), pick(first, a.top, b.top)};
    else return blend(flags<W, sizeof(T)>(first), a, b);
}
// `function` compares registers. Between i128s the top halves decide, unless they are equal.
template <class Function, class T, int W, class... Same> KG_INLINE auto test(Function function, const Lanes<T, W>& a, const Same&... b) {
    if constexpr (is<T, i128>) {
        auto are_level = map<i64>(KG_OF_BOTH(x == y), a.top, b.top...);
        return Mask<W, 8>{blend(are_level, map<i64>(function, a.bottom, b.bottom...), map<i64>(function, a.top, b.top...))};
    } else {
        return Mask<W, sizeof(T)>{map<signed_of<sizeof(T)>>(function, a, b...)};
    }
}

// Conversions of 16-bit floats, with the values of types.h.
template <class Half, int W> KG_INLINE Lanes<f32, W> unpacked(const Lanes<Half, W>& a) noexcept {
    using Shorts = Register<i16, W>;
    if constexpr (is<Half, bf16>) return map<f32>(KG_OF(x << 16), convert<u32>(recast<u16>(a)));
#if defined(__F16C__) && defined(__AVX2__)
    else if constexpr (is_split<f32, W>) return join(unpacked(half<0>(a)), unpacked(half<1>(a)));
#ifdef __clang__
    else return {part<0, W>(__builtin_convertvector((vector<__fp16, sizeof(Shorts)>)a.all, vector<f32, 2 * sizeof(Shorts)>), upto<slots<f32, W>>())};
#else
#ifdef __AVX512F__
    else if constexpr (W == 16) return {__builtin_ia32_vcvtph2ps512_mask((Shorts)a.all, Register<f32, W>{}, -1, 4)};
#endif
    else return {part<0, W>(__builtin_ia32_vcvtph2ps256((Shorts)a.all), upto<slots<f32, W>>())};
#endif
#else
    else return map<f32>([](auto word) KG_LAMBDA {
        using Floats = vector<f32, sizeof word>;
        auto magnitude = (word & 0x7fff) << 13;
        auto denormal = decltype(word)((Floats)(magnitude + 0x38800000) - 0x1p-14f);
        return (magnitude < 0x00800000 ? denormal : magnitude + 0x38000000 + ((magnitude >= 0x0f800000) & 0x38000000)) | (word & 0x8000) << 16;
    }, convert<u32>(recast<u16>(a)));
#endif
}
template <class Half, int W> KG_INLINE Lanes<Half, W> packed(const Lanes<f32, W>& a) noexcept {
#if defined(__F16C__) && defined(__AVX2__)
    if constexpr (is<Half, f16> && is_split<f32, W>) return join(packed<Half>(half<0>(a)), packed<Half>(half<1>(a)));
#ifdef __AVX512F__
    else if constexpr (is<Half, f16> && W == 16) return {(Register<f16, W>)__builtin_ia32_vcvtps2ph512_mask(a.all, 0, Register<i16, W>{}, -1)};
#endif
    else if constexpr (is<Half, f16> && W == 8) return {(Register<f16, W>)__builtin_ia32_vcvtps2ph256(a.all, 0)};
    else if constexpr (is<Half, f16>) return {(Register<f16, W>)__builtin_ia32_vcvtps2ph(a.all, 0)};
    else
#endif
    return recast<Half>(convert<u16>(map<u32>([](auto value) KG_LAMBDA {
        using Words = vector<u32, sizeof value>;
        const Words word = (Words)value, magnitude = word & 0x7fffffff;
        if constexpr (is<Half, bf16>) {
            return (value != value ? word | 0x400000 : word + 0x7fff + (word >> 16 & 1)) >> 16;
        } else {
            const Words normal = (magnitude - 0x38000000 + 0xfff + (magnitude >> 13 & 1)) >> 13;
            const Words denormal = (Words)(decltype(value)(magnitude) + 0.5f) - 0x3f000000;
            const Words beyond = 0x7c00 | ((Words)(magnitude > 0x7f800000) & 0x200);
            return (magnitude >= 0x47800000 ? beyond : magnitude < 0x38800000 ? denormal : normal) | (word >> 16 & 0x8000);
        }
    }, a)));
}

// Any operand in lanes of `T`, as `kg::cast` converts it. Bools give a mask.
template <class T, int W, class A> KG_INLINE auto as(const A& a) {
    using From = type_of<A>;
    if constexpr (is<T, bool> && is<From, bool> && width_of<A>) return as_mask(a);
    else if constexpr (is<T, bool> && !width_of<A>) return Mask<W, 4>{flags<W, 4>(kg::cast<bool>(a))};
    else if constexpr (!width_of<A>) return splat<W>(kg::cast<T>(a));
    else if constexpr (is_ramp<A> && (is_signed<T> || is_unsigned<T>)) {
        using Word = bits_of<T>;
        return map<T>([&](auto x) KG_LAMBDA { return x * Word(a.slope) + Word(a.first); }, lane_numbers<Word, W>());
    }
    else if constexpr (is_ramp<A>) return as<T, W>(as<i64, W>(a));
    else if constexpr (is<T, From>) return a;
    else if constexpr (is<From, bool>) return pick(a, as<T, W>(1), as<T, W>(0));
    else if constexpr (is_half<From>) return as<T, W>(unpacked(a));
    else if constexpr (is_half<T> && is<From, f32>) return packed<T>(a);
    else if constexpr (is<From, i128> && (is_signed<T> || is_unsigned<T>)) return convert<T>(a.bottom);
    else if constexpr (is<T, i128> && is_signed<From>) return Lanes<i128, W>{convert<u64>(a), convert<i64>(test(KG_OF(x < 0), a).lanes)};
    else if constexpr (is_half<T> || is<From, i128> || is<T, i128>) return lane_by_lane<T>(~0ull >> (64 - W), [](From x) { return kg::cast<T>(x); }, a);
    else if constexpr (is<T, bool>) return test(KG_OF(x != 0), a);
    else return convert<T>(a);
}

// A variable that changes has its own type, and a bool that of the loop's masks.
template <class T, class M, class A> KG_INLINE auto variable(const M&, const A& value) {
    if constexpr (is<T, bool>) return MaskLike<M>{flags<width_of<M>, About<M>::mask_bytes>(value)};
    else return as<T, width_of<M>>(value);
}
template <class M, class V, class A> KG_INLINE void assign(const M& active, V& variable, const A& value) {
    if constexpr (is<type_of<V>, bool>) variable.lanes = pick(active, flags<width_of<V>, About<V>::mask_bytes>(value), variable.lanes);
    else variable = pick(active, as<type_of<V>, width_of<V>>(value), variable);
}

}  // namespace kg::simd
