// What the CPU's math functions are made of. Each step takes an f32, an f64, or a vector of either that fills a register.
// A comparison gives a bool or a mask, and `?:` takes both.
#pragma once
#include "kgen/types.h"

#define KG_LAMBDA __attribute__((always_inline))

namespace kg::math {

#if defined(__AVX512F__)
constexpr int register_bytes = 64;
#elif defined(__AVX2__)
constexpr int register_bytes = 32;
#else
constexpr int register_bytes = 16;
#endif

#if defined(__FMA__) || defined(__ARM_FEATURE_FMA)
constexpr bool has_fma = true;
#else
constexpr bool has_fma = false;
#endif

template <class V, class = void> struct Lane { using type = V; };
template <class V> struct Lane<V, decltype(void(V{}[0]))> { using type = decltype(+V{}[0]); };
template <class V> using lane = typename Lane<V>::type;
template <class V> constexpr bool is_scalar = is<V, lane<V>>;
template <class V> constexpr bool is_single = is<lane<V>, f32>;
template <class V> constexpr int lanes = sizeof(V) / sizeof(lane<V>);

template <class T, int Bytes> struct Vector { typedef T type __attribute__((vector_size(Bytes))); };
template <class T, int Bytes> using vector = typename Vector<T, Bytes>::type;
template <class V> using Word = bits_of<lane<V>>;
template <class V> using Words = either<is_scalar<V>, Word<V>, vector<Word<V>, sizeof(V)>>;

template <class V> constexpr int fraction_bits = is_single<V> ? 23 : 52;
template <class V> constexpr Word<V> bias = is_single<V> ? 127 : 1023;
template <class V> constexpr Word<V> sign_bit = Word<V>(1) << (bits<lane<V>> - 1);

template <class V> KG_INLINE V splat(lane<V> value) { return value - V{}; }
// A constant that depends on the precision.
template <class V> KG_INLINE V constant(f32 single, f64 otherwise) { return splat<V>(is_single<V> ? lane<V>(single) : lane<V>(otherwise)); }
template <class V> KG_INLINE Words<V> words(V x) { return reinterpret<Words<V>>(x); }

template <int Which, class V> KG_INLINE auto half(V x) {
    vector<lane<V>, sizeof(V) / 2> part;
    __builtin_memcpy(&part, reinterpret_cast<const char*>(&x) + Which * sizeof part, sizeof part);
    return part;
}
template <class Half> KG_INLINE auto join(Half low, Half high) {
    const struct { Half low, high; } both{low, high};
    return reinterpret<vector<lane<Half>, 2 * sizeof(Half)>>(both);
}

template <class Mask> KG_INLINE bool any(Mask mask) {
    if constexpr (is_scalar<Mask>) return mask;
#ifdef __AVX2__
    else if constexpr (sizeof mask == 32) return __builtin_ia32_movmskps256(reinterpret<vector<f32, 32>>(mask));
#endif
#ifdef __AVX512DQ__
    else if constexpr (sizeof mask == 64) return __builtin_ia32_cvtd2mask512(reinterpret<vector<i32, 64>>(mask));
#endif
    else if constexpr (sizeof mask > 16) return any(half<0>(mask) | half<1>(mask));
#ifdef __SSE2__
    else return __builtin_ia32_movmskps(reinterpret<vector<f32, 16>>(mask));
#else
    else return reinterpret<u128>(mask) != 0;
#endif
}

template <class Function, class V, class... Same> KG_INLINE V each_lane(Function function, V x, Same... others) {
    if constexpr (is_scalar<V>) {
        return function(x, others...);
    } else {
        for (int at = 0; at < lanes<V>; ++at) x[at] = function(x[at], others[at]...);
        return x;
    }
}

// Gives `function` whole registers, or scalars. GCC would take the comparisons of a wider vector apart.
template <class Function, class V, class... Same> KG_INLINE V in_registers(Function function, V x, Same... others) {
    if constexpr (sizeof x > register_bytes)
        return join(in_registers(function, half<0>(x), half<0>(others)...), in_registers(function, half<1>(x), half<1>(others)...));
    else if constexpr (sizeof x < 16) return each_lane(function, x, others...);
    else return function(x, others...);
}

template <class V, class Mask, class Function, class... Same>
__attribute__((noinline, cold)) V patch_lanes(V result, Mask is_rare, Function function, Same... operands) {
    if constexpr (is_scalar<V>) {
        return function(operands...);
    } else {
        for (int at = 0; at < lanes<V>; ++at)
            if (is_rare[at]) result[at] = function(operands[at]...);
        return result;
    }
}

// `result`, but for the rare lanes, which get `function` of their operands.
template <class V, class Mask, class Function, class... Same> KG_INLINE V patched(V result, Mask is_rare, Function function, Same... operands) {
    return KG_UNLIKELY(any(is_rare)) ? patch_lanes(result, is_rare, function, operands...) : result;
}

// a * b + c. A processor without the instruction rounds twice.
template <class V> KG_INLINE V fma(V a, V b, V c) {
    if constexpr (!has_fma) return a * b + c;
    else if constexpr (is<V, f32>) return __builtin_fmaf(a, b, c);
    else if constexpr (is<V, f64>) return __builtin_fma(a, b, c);
#if defined(__clang__)
    else {
#pragma clang fp contract(on)
        return a * b + c;
    }
#else
#if defined(__FMA__)
    else if constexpr (sizeof a == 16 && is_single<V>) return __builtin_ia32_vfmaddps(a, b, c);
    else if constexpr (sizeof a == 16) return __builtin_ia32_vfmaddpd(a, b, c);
    else if constexpr (sizeof a == 32 && is_single<V>) return __builtin_ia32_vfmaddps256(a, b, c);
    else if constexpr (sizeof a == 32) return __builtin_ia32_vfmaddpd256(a, b, c);
#endif
#if defined(__AVX512F__)
    else if constexpr (is_single<V>) return __builtin_ia32_vfmaddps512_mask(a, b, c, -1, 4);
    else return __builtin_ia32_vfmaddpd512_mask(a, b, c, -1, 4);
#elif defined(__aarch64__)
    else {
        if constexpr (is_single<V>) asm("fmla %0.4s, %1.4s, %2.4s" : "+w"(c) : "w"(a), "w"(b));
        else asm("fmla %0.2d, %1.2d, %2.2d" : "+w"(c) : "w"(a), "w"(b));
        return c;
    }
#else
    else return each_lane([](auto... operands) KG_LAMBDA { return fma(operands...); }, a, b, c);
#endif
#endif
}

// Functions that are one instruction, spelled in assembly because immintrin.h takes longer to compile than a kernel.
#define KG_EITHER_PRECISION(single, otherwise, place)                       \
    V result;                                                               \
    if constexpr (is_single<V>) asm(single : "=" place(result) : place(x)); \
    else asm(otherwise : "=" place(result) : place(x));                     \
    return result;
#define KG_X86(name, operands, place) KG_EITHER_PRECISION(name "ps " operands, name "pd " operands, place)
#define KG_BUILTIN_BY_LANE(builtin) return each_lane([](auto one) KG_LAMBDA { return builtin(one); }, x);
#if defined(__aarch64__)
#define KG_ROUNDING(name, arm, mode) KG_EITHER_PRECISION(arm " %0.4s, %1.4s", arm " %0.2d, %1.2d", "w")
#define KG_ROOT KG_ROUNDING(sqrt, "fsqrt", )
#elif defined(__AVX512VL__)
#define KG_ROUNDING(name, arm, mode) KG_X86("vrndscale", "$" #mode ", %1, %0", "v")
#define KG_ROOT KG_X86("vsqrt", "%1, %0", "v")
#elif defined(__AVX__) && !defined(__AVX512F__)
#define KG_ROUNDING(name, arm, mode) KG_X86("vround", "$" #mode ", %1, %0", "x")
#define KG_ROOT KG_X86("vsqrt", "%1, %0", "x")
#else
#define KG_ROUNDING(name, arm, mode) KG_BUILTIN_BY_LANE(name)
#define KG_ROOT KG_BUILTIN_BY_LANE(sqrt)
#endif
#define KG_INSTRUCTION(name, ...)                                     \
    template <class V> KG_INLINE V name(V x) {                        \
        if constexpr (is<V, f32>) return __builtin_##name##f(x);      \
        else if constexpr (is<V, f64>) return __builtin_##name(x);    \
        else { __VA_ARGS__ }                                          \
    }
KG_INSTRUCTION(sqrt, KG_ROOT)
KG_INSTRUCTION(rint, KG_ROUNDING(rint, "frintn", 8))
KG_INSTRUCTION(floor, KG_ROUNDING(floor, "frintm", 9))
KG_INSTRUCTION(ceil, KG_ROUNDING(ceil, "frintp", 10))
KG_INSTRUCTION(trunc, KG_ROUNDING(trunc, "frintz", 11))
KG_INSTRUCTION(fabs, return reinterpret<V>(words(x) & ~sign_bit<V>);)

template <class V> KG_INLINE V copysign(V x, V y) {
    if constexpr (is<V, f32>) return __builtin_copysignf(x, y);
    else if constexpr (is<V, f64>) return __builtin_copysign(x, y);
    else return reinterpret<V>(words(fabs(x)) | (words(y) & sign_bit<V>));
}

// A NaN stays.
template <class V> KG_INLINE V at_most(V x, V limit) { return limit < x ? limit : x; }
template <class V> KG_INLINE V at_least(V x, V limit) { return limit > x ? limit : x; }

// Horner's rule, over every `Stride`th coefficient from the first.
template <int Stride, int At = 0, class V, class... Rest> KG_INLINE V horner(V x, lane<V> first, Rest... rest) {
    if constexpr (At % Stride) return horner<Stride, At + 1>(x, rest...);
    else if constexpr (sizeof...(rest) < Stride) return splat<V>(first);
    else return fma(horner<Stride, At + 1>(x, rest...), x, splat<V>(first));
}

// Coefficients go from the constant up. Up to 14 of the last are in two chains, which halves the wait but rounds worse.
template <class V, class... Rest> KG_INLINE V polynomial(V x, lane<V> first, lane<V> second, Rest... rest) {
    if constexpr (sizeof...(rest) < 6) return horner<1>(x, first, second, rest...);
    else if constexpr (sizeof...(rest) > 12) return fma(polynomial(x, second, rest...), x, splat<V>(first));
    else return fma(fma(horner<2>(x * x, rest...), x, horner<2>(x * x, second, rest...)), x, splat<V>(first));
}

}  // namespace kg::math
