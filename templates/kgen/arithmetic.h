// The language's operators, and the tests that guard them. A test is false for types that can't fail it.
#pragma once
#include "kgen/types.h"

#ifdef __CUDACC__
#define KG_LIBM(name) ::name
#else
#define KG_LIBM(name) __builtin_##name
#endif

namespace kg {

#define KG_MATH_1(name, libm)                                   \
    KG_INLINE f32 name(f32 x) { return KG_LIBM(libm##f)(x); } \
    KG_INLINE f64 name(f64 x) { return KG_LIBM(libm)(x); }
#define KG_MATH_2(name)                                                   \
    KG_INLINE f32 name(f32 x, f32 y) { return KG_LIBM(name##f)(x, y); } \
    KG_INLINE f64 name(f64 x, f64 y) { return KG_LIBM(name)(x, y); }
KG_MATH_1(floor, floor) KG_MATH_1(ceil, ceil) KG_MATH_1(trunc, trunc) KG_MATH_1(round, rint) KG_MATH_1(fabs, fabs)
KG_MATH_1(sqrt, sqrt) KG_MATH_1(exp2, exp2) KG_MATH_1(expm1, expm1) KG_MATH_1(erf, erf)
KG_MATH_1(log, log) KG_MATH_1(log2, log2) KG_MATH_1(log10, log10) KG_MATH_1(log1p, log1p)
KG_MATH_1(sin, sin) KG_MATH_1(cos, cos) KG_MATH_1(tan, tan) KG_MATH_1(asin, asin) KG_MATH_1(acos, acos)
KG_MATH_1(atan, atan) KG_MATH_1(sinh, sinh) KG_MATH_1(cosh, cosh) KG_MATH_1(tanh, tanh)
KG_MATH_2(atan2) KG_MATH_2(hypot) KG_MATH_2(copysign) KG_MATH_2(fmod) KG_MATH_2(pow)
#undef KG_MATH_1
#undef KG_MATH_2

KG_INLINE f64 exp(f64 x) { return KG_LIBM(exp)(x); }

// Spelled out on the CPU, so that it vectorises: 2 ** n times a series in what is left of x. It is good to an ulp or so.
KG_INLINE f32 exp(f32 x) {
#ifdef __CUDACC__
    return ::expf(x);
#else
    constexpr f32 rounder = 0x1.8p23f, ln2_high = 0x1.62e4p-1f, ln2_low = 0x1.7f7d1cp-20f;
    x = x < -105.0f ? -105.0f : x;
    x = x > 89.0f ? 89.0f : x;
    const f32 shifted = x * 0x1.715476p0f + rounder, n = shifted - rounder, rest = x - n * ln2_high - n * ln2_low;
    const f32 tail = 1 / 24.0f + rest * (1 / 120.0f + rest * (1 / 720.0f + rest * (1 / 5040.0f)));
    const f32 series = 1 + (rest + rest * rest * (0.5f + rest * (1 / 6.0f + rest * tail)));
    // In two factors, since 2 ** n itself may be out of range.
    const u32 biased = reinterpret<u32>(shifted) - reinterpret<u32>(rounder) + 254, half = biased >> 1;
    return series * reinterpret<f32>(half << 23) * reinterpret<f32>((biased - half) << 23);
#endif
}

template <class T> KG_INLINE T rsqrt(T x) { return T(1) / kg::sqrt(x); }
template <class T> KG_INLINE constexpr bool isnan(T x) { return is_float<T> && x != x; }
template <class T> KG_INLINE bool isinf(T x) { return kg::fabs(x) == highest<T>(); }
template <class T> KG_INLINE bool isfinite(T x) { return kg::fabs(x) < highest<T>(); }

// C++ promotes narrow integers to `int`, and leaves signed overflow undefined: wrapping is done unsigned.
template <class T> using wrapping = either<is_float<T>, T, either<sizeof(T) == 8, u64, u32>>;
template <class T> KG_INLINE constexpr T add(T a, T b) { return T(wrapping<T>(a) + wrapping<T>(b)); }
template <class T> KG_INLINE constexpr T subtract(T a, T b) { return T(wrapping<T>(a) - wrapping<T>(b)); }
template <class T> KG_INLINE constexpr T multiply(T a, T b) { return T(wrapping<T>(a) * wrapping<T>(b)); }
template <class T> KG_INLINE constexpr T negate(T a) { return T(-wrapping<T>(a)); }
template <class T> KG_INLINE constexpr T invert(T a) { return T(~a); }
template <class T> KG_INLINE constexpr T bit_and(T a, T b) { return T(a & b); }
template <class T> KG_INLINE constexpr T bit_or(T a, T b) { return T(a | b); }
template <class T> KG_INLINE constexpr T bit_xor(T a, T b) { return T(a ^ b); }
template <class T, class Count> KG_INLINE constexpr T shift_left(T a, Count n) { return T(wrapping<T>(a) << n); }
template <class T, class Count> KG_INLINE constexpr T shift_right(T a, Count n) { return T(a >> n); }
template <class T> KG_INLINE constexpr T min(T a, T b) {
    const T lower = a < b ? a : b;  // one instruction, and no branch but the rare one
    return kg::isnan(a) ? a : lower;
}
template <class T> KG_INLINE constexpr T max(T a, T b) {
    const T higher = a > b ? a : b;
    return kg::isnan(a) ? a : higher;
}
template <class T> KG_INLINE floating<T> divide(T a, T b) { return floating<T>(a) / floating<T>(b); }

template <class T> KG_INLINE constexpr T abs(T a) {
    if constexpr (is_float<T>) return kg::fabs(a);
    else if constexpr (is_signed<T>) return a < 0 ? negate(a) : a;
    else return a;
}

// Integer division never traps, since sizes are also computed where the program may not get to them.
template <class T> KG_INLINE constexpr T modulo(T a, T b) {
    if constexpr (is_float<T>) {
        const T rest = kg::fmod(a, b);
        return rest == 0 ? kg::copysign(T(0), b) : (rest < 0) != (b < 0) ? rest + b : rest;
    } else if constexpr (is_signed<T>) {
        if (b == 0 || b == -1) return 0;
        if (b > 0 && (b & (b - 1)) == 0) return a & (b - 1);
        const T rest = a % b;
        return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
    } else {
        return b == 0 ? T(0) : T(a % b);
    }
}

template <class T> KG_INLINE constexpr T floor_divide(T a, T b) {
    if constexpr (is_float<T>) {
        if (b == 0) return a / b;
        const T rest = kg::fmod(a, b);
        const T quotient = (a - rest) / b - T(rest != 0 && (rest < 0) != (b < 0));
        if (quotient == 0) return kg::copysign(T(0), a / b);
        const T floored = kg::floor(quotient);
        return quotient - floored > T(0.5) ? floored + 1 : floored;
    } else if constexpr (is_signed<T>) {
        if (b == 0 || b == -1) return multiply(a, b);
        if (b == 2) return a >> 1;
        return a / b - (a % b != 0 && (a < 0) != (b < 0));
    } else {
        return b == 0 ? T(0) : T(a / b);
    }
}

template <class T> KG_INLINE constexpr T cdiv(T a, T b) {
    if constexpr (is_float<T>) return -floor_divide(-a, b);
    else return T(floor_divide(a, b) + (modulo(a, b) != 0));
}

template <class T> KG_INLINE constexpr T power(T base, T exponent) {
    if constexpr (is_float<T>) {
        return exponent == 2 ? base * base : kg::pow(base, exponent);
    } else {
        T result = 1;
        for (; exponent > 0; exponent >>= 1, base = multiply(base, base))
            if (exponent & 1) result = multiply(result, base);
        return result;
    }
}

template <class T> KG_INLINE bool add_overflows(T a, T b) {
    if constexpr (is_signed<T>) return ((a ^ add(a, b)) & (b ^ add(a, b))) < 0;
    else return false;
}

template <class T> KG_INLINE bool subtract_overflows(T a, T b) {
    if constexpr (is_signed<T>) return ((a ^ b) & (a ^ subtract(a, b))) < 0;
    else return false;
}

template <class T> KG_INLINE bool multiply_overflows(T a, T b) {
    if constexpr (is_signed<T>) {
#ifdef __CUDACC__
        return __mul64hi(a, b) != multiply(a, b) >> 63;
#else
        return __builtin_mul_overflow(a, b, &a);
#endif
    } else {
        return false;
    }
}

template <class T> KG_INLINE bool negate_overflows(T a) { return is_signed<T> && a == lowest<T>(); }
template <class T> KG_INLINE bool divide_overflows(T a, T b) { return negate_overflows(a) && b == T(-1); }
template <class T> KG_INLINE bool divides_by_zero(T b) { return !is_float<T> && b == 0; }
template <class T> KG_INLINE bool is_negative_integer(T a) { return is_signed<T> && !(a >= T(0)); }

template <class T, class Count> KG_INLINE bool shift_overflows(T a, Count n) {
    return is_signed<T> && shift_right(shift_left(a, n), n) != a;
}

template <class T> KG_INLINE bool power_overflows(T base, T exponent) {
    if constexpr (is_signed<T>) {
        if (base >= -1 && base <= 1) return false;
        for (T result = 1; exponent > 0; --exponent, result *= base)
            if (multiply_overflows(result, base)) return true;
    }
    return false;
}

// Range tests for any integer type. `extent` is never negative.
template <class T> KG_INLINE bool outside(T value, i64 extent) { return u64(value) >= u64(extent); }
template <class T> KG_INLINE bool below(T value, i64 low) { return !misfits<i64>(value) && i64(value) < low; }
template <class T> KG_INLINE bool differs(T value, i64 other) { return misfits<i64>(value) || i64(value) != other; }

}  // namespace kg
