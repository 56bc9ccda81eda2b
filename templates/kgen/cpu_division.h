// Division by a value that stays the same, after Granlund and Montgomery. With l the bits of divisor - 1, a quotient is
// the top of the dividend's product with 2^(64 + l) / divisor, shifted by l.
#pragma once
#include "kgen/arithmetic.h"

namespace kg {

KG_INLINE int bit_length(u64 value) { return value ? 64 - __builtin_clzll(value) : 0; }
KG_INLINE u64 high_product(u64 a, u64 b) { return u64(u128(a) * b >> 64); }

// A dividend under 2^63 needs half that factor, which fits a word. For u64 the word is the factor less 2^64.
template <class T> KG_INLINE u64 reciprocal(T divisor) {
    if (divisor <= 0) return 0;
    const u128 power = u128(1) << bit_length(u64(divisor) - 1);
    return u64((is<T, u64> ? (power - u64(divisor)) << 64 : power << 63) / u64(divisor)) + 1;
}

template <class T> KG_INLINE T quotient(T a, T b, u64 inverse) {
    if (__builtin_constant_p(b) || KG_UNLIKELY(b <= 0)) return floor_divide(a, b);
    const int shift = bit_length(u64(b) - 1);
    if constexpr (is<T, u64>) {
        const u64 high = high_product(a, inverse);
        return (high + ((a - high) >> (shift > 0))) >> (shift - (shift > 0));
    } else {
        // The floor of a negative quotient is the complement of the complement's.
        const u64 sign = u64(i64(a) >> 63);
        return T(high_product((u64(a) ^ sign) << 1, inverse) >> shift ^ sign);
    }
}

template <class T> KG_INLINE T remainder(T a, T b, u64 inverse) {
    if (__builtin_constant_p(b) || KG_UNLIKELY(b <= 0)) return modulo(a, b);
    return (b & (b - 1)) == 0 ? T(a & (b - 1)) : subtract(a, multiply(quotient(a, b, inverse), b));
}

}  // namespace kg
