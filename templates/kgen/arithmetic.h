// The language's operators, and the tests that guard them. A test is false for types that can't fail it.
#pragma once
#include "kgen/math.h"

namespace kg {

// C++ promotes narrow integers to `int`, and leaves signed overflow undefined: wrapping is done unsigned.
template <class T> using wrapping = either<is_float<T>, T, either<(sizeof(T) > 4), bits_of<T>, u32>>;
template <class T> KG_INLINE constexpr T add(T a, T b) { return T(wrapping<T>(a) + wrapping<T>(b)); }
template <class T> KG_INLINE constexpr T subtract(T a, T b) { return T(wrapping<T>(a) - wrapping<T>(b)); }
template <class T> KG_INLINE constexpr T multiply(T a, T b) { return T(wrapping<T>(a) * wrapping<T>(b)); }
// An exact product stops growing far outside 64 bits, where only a factor of 0 brings it back.
KG_INLINE constexpr i128 multiply(i128 a, i128 b) {
    const u128 first = a < 0 ? -u128(a) : u128(a), second = b < 0 ? -u128(b) : u128(b), far = u128(1) << 120;
    const u128 magnitude = !first || !second ? 0 : (first | second) >> 64 ? (first == 1 || second == 1 ? first * second : far) : first * second;
    return (a < 0) != (b < 0) ? -i128(magnitude < far ? magnitude : far) : i128(magnitude < far ? magnitude : far);
}
template <class T> KG_INLINE constexpr T negate(T a) { return T(-wrapping<T>(a)); }
template <class T> KG_INLINE constexpr T invert(T a) { return T(~a); }
template <class T> KG_INLINE constexpr T bit_and(T a, T b) { return T(a & b); }
template <class T> KG_INLINE constexpr T bit_or(T a, T b) { return T(a | b); }
template <class T> KG_INLINE constexpr T bit_xor(T a, T b) { return T(a ^ b); }
template <class T, class Count> KG_INLINE constexpr T shift_left(T a, Count n) { return T(wrapping<T>(a) << n); }
template <class T, class Count> KG_INLINE constexpr T shift_right(T a, Count n) { return T(a >> n); }

// The lower or the higher of two floats. It is NaN if either is, and -0.0 is below 0.0, so their order never matters.
template <bool Higher, class T> KG_INLINE T extreme(T a, T b) {
    using Bits = bits_of<T>;
    constexpr Bits sign = Bits(1) << (bits<T> - 1);
#ifdef __CUDACC__
    const bool differ = a < b || a > b;
#else
    const bool differ = __builtin_islessgreater(a, b);
    // Against a constant, one comparison does.
    const bool is_a_fixed = __builtin_constant_p(a) && a == a;
    if (is_a_fixed || (__builtin_constant_p(b) && b == b)) {
        const T fixed = is_a_fixed ? a : b, other = is_a_fixed ? b : a;
        if (reinterpret<Bits>(fixed) == (Higher ? 0 : sign)) return (Higher ? other <= fixed : other >= fixed) ? fixed : other;
        return (Higher ? other < fixed : other > fixed) ? fixed : other;
    }
#endif
    const T winner = (Higher ? a > b : a < b) ? a : b;  // one instruction, which gives `b` for a tie or a NaN
    // Adding a zero of `a`'s sign mends a tie, and leaves the result in a float register.
    if constexpr (Higher) return KG_UNLIKELY(kg::isnan(a)) ? a : winner + kg::copysign(T(0), a);
    return KG_UNLIKELY(!differ) ? reinterpret<T>(reinterpret<Bits>(a) | reinterpret<Bits>(b)) : winner;
}
template <class T> KG_INLINE constexpr T min(T a, T b) {
    if constexpr (is_float<T>) return extreme<false>(a, b);
    else return a < b ? a : b;
}
template <class T> KG_INLINE constexpr T max(T a, T b) {
    if constexpr (is_float<T>) return extreme<true>(a, b);
    else return a > b ? a : b;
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
        return float_power(base, exponent);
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
template <class T> KG_INLINE constexpr bool outside(T value, i64 extent) { return u64(value) >= u64(extent); }
template <class T> KG_INLINE bool below(T value, i64 low) { return !misfits<i64>(value) && i64(value) < low; }
template <class T> KG_INLINE bool differs(T value, i64 other) { return misfits<i64>(value) || i64(value) != other; }

}  // namespace kg
