// Element types, the rules that derive one from another, and conversions.
// No standard header is included anywhere: NVRTC has none, and they triple the C++ compiler's time.
#pragma once

#ifdef __CUDACC__
#define KG_INLINE __device__ __forceinline__
#else
#define KG_INLINE inline __attribute__((always_inline))
#endif
#define KG_EXPORT extern "C" __attribute__((visibility("default")))
#define KG_UNLIKELY(...) __builtin_expect(!!(__VA_ARGS__), 0)
// So seldom that a branch beats a conditional move.
#ifdef __CUDACC__
#define KG_RARELY KG_UNLIKELY
#else
#define KG_RARELY(...) __builtin_expect_with_probability(!!(__VA_ARGS__), 0, 0.99)
#endif

using i8 = signed char;
using i16 = short;
using i32 = int;
using i64 = long long;
using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned int;
using u64 = unsigned long long;
using i128 = __int128;  // for totals alone
using u128 = unsigned __int128;
using f32 = float;
using f64 = double;
// Not structs, whose copies wouldn't vectorise.
enum class f16 : u16 {};
enum class bf16 : u16 {};

namespace kg {

template <class A, class B> constexpr bool is = false;
template <class A> constexpr bool is<A, A> = true;
template <class T> constexpr bool is_half = is<T, f16> || is<T, bf16>;
template <class T> constexpr bool is_float = is_half<T> || is<T, f32> || is<T, f64>;
template <class T> constexpr bool is_signed = is<T, i8> || is<T, i16> || is<T, i32> || is<T, i64>;
template <class T> constexpr bool is_unsigned = is<T, u8> || is<T, u16> || is<T, u32> || is<T, u64>;
template <class T> constexpr i64 bits = 8 * sizeof(T);

template <bool, class A, class B> struct Either { using type = B; };
template <class A, class B> struct Either<true, A, B> { using type = A; };
template <bool First, class A, class B> using either = typename Either<First, A, B>::type;

template <class T> using held = either<is_half<T>, f32, T>;
template <class T> using wide = either<is_signed<T>, i64, held<T>>;
template <class T> using exact = either<is_signed<T>, i128, held<T>>;
template <class T> using extended = either<is_float<T>, f64, T>;
template <class T> using total = either<is_float<T>, held<T>, either<is_unsigned<T>, u64, i64>>;
template <class T> using floating = either<is_float<T>, held<T>, f64>;
template <class T> constexpr i64 precedence = (is_float<T> ? 300 : is_signed<T> ? 200 : is_unsigned<T> ? 100 : 0) + bits<T>;
template <class A, class B> using common = either<(precedence<wide<A>> >= precedence<wide<B>>), wide<A>, wide<B>>;
template <class T> using bits_of = either<sizeof(T) == 1, u8, either<sizeof(T) == 2, u16, either<sizeof(T) == 4, u32, either<sizeof(T) == 16, u128, u64>>>>;

template <class To, class From> KG_INLINE To reinterpret(From from) {
    static_assert(sizeof(To) == sizeof(From));
    To to;
#ifdef __CUDACC__
    memcpy(&to, &from, sizeof to);
#else
    __builtin_memcpy(&to, &from, sizeof to);
#endif
    return to;
}

// Outside CUDA the conversions of f16 are free of branches, so that loops over them vectorise.
KG_INLINE f32 unpack(f16 half) {
#ifdef __CUDACC__
    f32 value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(u16(half)));
    return value;
#else
    const u32 magnitude = u32(u16(half) & 0x7fff) << 13;
    // GCC vectorises masks better than `?:`, above all after a conditional load.
    const u32 is_beyond = -u32(magnitude >= 0x0f800000), is_denormal = -u32(magnitude < 0x00800000);
    const u32 normal = magnitude + 0x38000000 + (0x38000000 & is_beyond);
    const u32 denormal = reinterpret<u32>(reinterpret<f32>(magnitude + 0x38800000) - 0x1p-14f);
    return reinterpret<f32>((normal ^ ((normal ^ denormal) & is_denormal)) | u32(u16(half) & 0x8000) << 16);
#endif
}

KG_INLINE f32 unpack(bf16 half) { return reinterpret<f32>(u32(half) << 16); }

template <class Half> KG_INLINE Half pack(f32 value) {
    const u32 word = reinterpret<u32>(value);
    if constexpr (is<Half, bf16>) {
        return Half(u16(value != value ? word >> 16 | 0x40 : (word + 0x7fff + (word >> 16 & 1)) >> 16));
    } else {
#ifdef __CUDACC__
        u16 half;
        asm("cvt.rn.f16.f32 %0, %1;" : "=h"(half) : "f"(value));
        return Half(half);
#else
        const u32 magnitude = word & 0x7fffffff;
        const u32 normal = (magnitude - 0x38000000 + 0xfff + (magnitude >> 13 & 1)) >> 13;
        const u32 denormal = reinterpret<u32>(reinterpret<f32>(magnitude) + 0.5f) - 0x3f000000;
        const u32 beyond = magnitude > 0x7f800000 ? 0x7e00 : 0x7c00;
        return Half(u16((magnitude >= 0x47800000 ? beyond : magnitude < 0x38800000 ? denormal : normal) | (word >> 16 & 0x8000)));
#endif
    }
}

// Rounds to an odd last bit when inexact, so that rounding again to 16 bits equals rounding once.
KG_INLINE f32 round_to_odd(f64 value) {
    const f32 nearest = f32(value);
    const f64 size = value < 0 ? -value : value, rounded_size = nearest < 0 ? -f64(nearest) : f64(nearest);
    const u32 away = rounded_size > size, short_of = rounded_size < size;
    return reinterpret<f32>((reinterpret<u32>(nearest) - away) | away | short_of);
}

template <class To, class From> KG_INLINE constexpr To cast(From value) {
    if constexpr (is<To, From>) return value;
    else if constexpr (is_half<From>) return cast<To>(unpack(value));
    else if constexpr (is_half<To> && is<From, f32>) return pack<To>(value);
    else if constexpr (is_half<To>) return pack<To>(round_to_odd(f64(value)));
    else if constexpr (is<To, i128> && is_float<From>) return i64(value);  // only ever a constant
    else return To(value);
}

template <class T> KG_INLINE bool same_bits(T a, T b) { return reinterpret<bits_of<T>>(a) == reinterpret<bits_of<T>>(b); }

KG_INLINE f64 infinity() { return reinterpret<f64>(0x7ff0000000000000ull); }
KG_INLINE f64 not_a_number() { return reinterpret<f64>(0x7ff8000000000000ull); }

template <class T> KG_INLINE constexpr T highest() {
    if constexpr (is_float<T>) return cast<T>(infinity());
    else if constexpr (is<T, i128>) return T(~u128(0) >> 1);
    else return T(~0ull >> (64 - bits<T> + is_signed<T>));
}

template <class T> KG_INLINE constexpr T lowest() {
    if constexpr (is_float<T>) return cast<T>(-infinity());
    else if constexpr (is_signed<T> || is<T, i128>) return T(-highest<T>() - 1);
    else return T(0);
}

// Whether `cast<To>` would lose a value that the language doesn't let it lose.
template <class To, class From> KG_INLINE constexpr bool misfits(From value) {
    if constexpr (is_float<From> && is<To, i64>) {
        const auto exact = cast<held<From>>(value);
        return KG_RARELY(!((exact < -exact ? -exact : exact) < 0x1p63f)) && exact != -0x1p63f;
    } else if constexpr (is_float<From> && (is_signed<To> || is_unsigned<To>)) {
        const f64 exact = cast<f64>(value), low = f64(lowest<To>()), high = f64(highest<To>() / 2 + 1) * 2;
        return !((exact >= low || exact > low - 1) && exact < high);
    } else if constexpr (is_signed<To> && (is_signed<From> || is<From, i128>)) {
        return wide<From>(To(value)) != value;
    } else if constexpr (is_signed<To> && is_unsigned<From>) {
        return u64(value) > u64(highest<To>());
    } else {
        return false;
    }
}

template <class T> KG_INLINE constexpr i64 width() { return bits<T>; }
template <class T, class... Elements> KG_INLINE constexpr bool is_among() { return (... || is<T, Elements>); }

// An argument's bool may be any byte, since callers can view bytes as bools.
KG_INLINE bool truth(const bool& element) { return reinterpret_cast<const u8&>(element) != 0; }
template <class T> KG_INLINE T truth(const T& element) { return element; }

// A scalar argument, from the 64 bits that carry it: an integer, or an f64.
template <class T> KG_INLINE wide<T> scalar(i64 word) {
    if constexpr (is_float<T>) return cast<wide<T>>(cast<T>(reinterpret<f64>(word)));
    else return wide<T>(word);
}

}  // namespace kg
