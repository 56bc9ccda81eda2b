// The CPU's own math functions, each within 2 ulp. A lane goes through the same steps as a scalar, and so gets its bits.
#pragma once
#include "kgen/math_polynomials.h"

// The C library's functions are called by their symbols. A C++ compiler that knew them would put its own value in the
// place of some calls, such as those in an unrolled loop, and equal operands could then give different results.
#define KG_TEXT(text) #text
#define KG_SYMBOL(prefix, name) __asm__(KG_TEXT(prefix) #name) __attribute__((const))
#define KG_FROM_LIBM(name, ...)                                                                                 \
    namespace single { using T = f32; T name(__VA_ARGS__) noexcept KG_SYMBOL(__USER_LABEL_PREFIX__, name##f); } \
    namespace twice { using T = f64; T name(__VA_ARGS__) noexcept KG_SYMBOL(__USER_LABEL_PREFIX__, name); }     \
    constexpr struct {                                                                                          \
        template <class... Same> KG_INLINE f32 operator()(f32 x, Same... y) const { return single::name(x, y...); } \
        template <class... Same> KG_INLINE f64 operator()(f64 x, Same... y) const { return twice::name(x, y...); }  \
    } name{};

namespace kg::libm {
KG_FROM_LIBM(sin, T) KG_FROM_LIBM(cos, T) KG_FROM_LIBM(tan, T) KG_FROM_LIBM(sinh, T) KG_FROM_LIBM(cosh, T)
KG_FROM_LIBM(atan2, T, T) KG_FROM_LIBM(hypot, T, T) KG_FROM_LIBM(pow, T, T) KG_FROM_LIBM(fmod, T, T)
}  // namespace kg::libm

namespace kg::math {

template <class V> KG_INLINE V tan(V x) { return each_lane(libm::tan, x); }
template <class V> KG_INLINE V sinh(V x) { return each_lane(libm::sinh, x); }
template <class V> KG_INLINE V cosh(V x) { return each_lane(libm::cosh, x); }
template <class V> KG_INLINE V fmod(V x, V y) { return each_lane(libm::fmod, x, y); }

// A number in two parts, for more than one float's precision.
template <class V> struct Pair { V high, low; };

// `a` is the larger, or 0.
template <class V> KG_INLINE Pair<V> exact_sum(V a, V b) { return {a + b, (a - (a + b)) + b}; }
template <class V> KG_INLINE Pair<V> exact_product(V a, V b) { return {a * b, fma(a, b, -(a * b))}; }

// The high part is short, so that its product with any exponent is exact.
template <class V> KG_INLINE Pair<V> ln2() { return {constant<V>(0x1.62e4p-1f, 0x1.62e42fefa38p-1), constant<V>(0x1.7f7d1cp-20f, 0x1.ef35793c7673p-45)}; }
template <class V> KG_INLINE Pair<V> half_pi() {
    return {constant<V>(0x1.921fb6p0f, 0x1.921fb54442d18p0), constant<V>(-0x1.777a5cp-25f, 0x1.1a62633145c07p-54)};
}
template <class V> KG_INLINE V smallest_normal() { return constant<V>(0x1p-126f, 0x1p-1022); }
template <class V> KG_INLINE V infinite() { return splat<V>(highest<lane<V>>()); }

// Adding this rounds a float to an integer, which the low bits of the sum then hold.
template <class V> KG_INLINE V rounder() { return constant<V>(0x1.8p23f, 0x1.8p52); }

// 2^(n + offset), where `rounded` is n plus the rounder.
template <class V> KG_INLINE V power_of_two(V rounded, int offset = 0) { return reinterpret<V>((words(rounded) + (bias<V> + offset)) << fraction_bits<V>); }

// x * 2^n, in two factors, since 2^n itself may be out of range.
template <class V> KG_INLINE V scaled(V x, V rounded) {
    const Words<V> biased = words(rounded) + 2 * bias<V>, half = biased >> 1;
    return x * reinterpret<V>(half << fraction_bits<V>) * reinterpret<V>((biased - half) << fraction_bits<V>);
}

// exp(x) is 2^n (1 + high + low).
template <class V> struct Exponential {
    V rounded, high, low, rest;

    KG_INLINE Exponential(V x, V correction = splat<V>(-0.0f)) {
        rounded = fma(x, splat<V>(0x1.71547652b82fep0), rounder<V>());
        const V n = rounded - rounder<V>();
        high = fma(n, -ln2<V>().high, x);
        low = fma(n, -ln2<V>().low, correction);
        rest = fma(n, -ln2<V>().low, high) + correction;
    }
    KG_INLINE V plus_square_terms(V sum) const { return fma(rest * rest, exp_polynomial(rest), sum); }
    KG_INLINE V fraction() const { return 1 + plus_square_terms(rest); }
    // For a result that is known to be normal.
    KG_INLINE V value() const { return fraction() * power_of_two(rounded); }
};

template <class V> KG_INLINE V exp(V x) {
    const Exponential<V> parts(at_most(at_least(x, constant<V>(-105, -746)), constant<V>(89, 710)));
    return scaled(parts.fraction(), parts.rounded);
}

template <class V> KG_INLINE V exp2(V x) {
    x = at_most(at_least(x, constant<V>(-152, -1077)), constant<V>(129, 1025));
    const V rounded = x + rounder<V>(), rest = x - (rounded - rounder<V>());
    return scaled(fma(rest, exp2_polynomial(rest), splat<V>(1)), rounded);
}

template <class V> KG_INLINE V expm1(V x) {
    const Exponential<V> parts(at_most(at_least(x, splat<V>(-40)), constant<V>(89, 710)));
    const V scale = power_of_two(parts.rounded, -1);  // halved, to stay in range
    const V halved = fma(scale, parts.plus_square_terms(parts.low), fma(scale, parts.high, scale - lane<V>(0.5)));
    return fabs(x) < splat<V>(0x1p-60) ? x : halved + halved;
}

template <class V> KG_INLINE V tanh(V x) {
    const V size = fabs(x), square = x * x, limited = at_most(size, splat<V>(20));
    const V small = fma(size * square, tanh_polynomial(square), size);
    const V large = 1 - 2 / (Exponential<V>(limited + limited).value() + 1);
    return copysign(size < splat<V>(0.625) ? small : large, x);
}

template <class V> KG_INLINE V erf(V x) {
    const V size = fabs(x), small = fma(size, erf_polynomial(x * x), size);
    const V large = 1 - Exponential<V>(erfc_polynomial(at_most(size, constant<V>(4, 6)) - 1)).value();
    return copysign(size < 1 ? small : large, x);
}

// A positive normal x is 2^exponent (1 + fraction), with 1 + fraction between the roots of 1/2 and 2.
template <class V> struct Split {
    V exponent, fraction;

    KG_INLINE Split(V x) {
        const Words<V> start = words(splat<V>(0x1.6a09e667f3bcdp-1)), moved = words(x) + (words(splat<V>(1)) - start);
        exponent = reinterpret<V>(moved >> fraction_bits<V> | words(rounder<V>())) - (rounder<V>() + lane<V>(bias<V>));
        fraction = reinterpret<V>((moved & ((Word<V>(1) << fraction_bits<V>) - 1)) + start) - 1;
    }
};

// Gives `combine` an exponent, a fraction and a tail: log(x) is exponent * log(2) + fraction + tail.
template <class V, class Combine> KG_INLINE V logarithm(V x, Combine combine) {
    const auto is_usual = (x >= smallest_normal<V>()) & (x < infinite<V>());
    const bool has_rare = any(!is_usual);
    Split<V> parts(x);
    if (KG_UNLIKELY(has_rare)) {
        parts = Split<V>(is_usual ? x : x * lane<V>(0x1p60));
        parts.exponent = is_usual ? parts.exponent : parts.exponent - 60;
    }
    // log(1 + f) is 2 atanh(s), and 2 s is f - s f.
    const V f = parts.fraction, s = f / (f + 2), square = s * s;
    const V result = combine(parts.exponent, f, s * fma(square, log_polynomial(square), -f));
    if (KG_UNLIKELY(has_rare)) return (x > 0) & (x < infinite<V>()) ? result : x == 0 ? -infinite<V>() : x < 0 ? splat<V>(not_a_number()) : x;
    return result;
}

template <class V> KG_INLINE V natural(V exponent, V fraction, V tail) { return fma(exponent, ln2<V>().high, fraction + fma(exponent, ln2<V>().low, tail)); }

template <class V> KG_INLINE V log(V x) {
    return logarithm(x, [](V exponent, V fraction, V tail) KG_LAMBDA { return natural(exponent, fraction, tail); });
}

template <class V> KG_INLINE V log1p(V x) {
    const V sum = x + 1, lost = (x - (sum - 1)) / sum;
    return copysign(logarithm(sum, [=](V exponent, V fraction, V tail) KG_LAMBDA { return natural(exponent, fraction, tail + lost); }), x);
}

// In these two, the fraction's factor is a power of two and a small rest, so that most of the product is exact.
template <class V> KG_INLINE V log2(V x) {
    return logarithm(x, [](V exponent, V fraction, V tail) KG_LAMBDA {
        return exponent + (fraction + fma(fraction + tail, splat<V>(0.44269504088896340736), tail));
    });
}

template <class V> KG_INLINE V log10(V x) {
    return logarithm(x, [](V exponent, V fraction, V tail) KG_LAMBDA {
        const V high = constant<V>(0x1.344p-2f, 0x1.34413509f78p-2), low = constant<V>(0x1.3509f8p-18f, 0x1.fef311f12b358p-46);
        const V small = fma(fraction, splat<V>(-0.065705518096748172349), fma(tail, splat<V>(0.43429448190325182765), exponent * low));
        return fma(fraction, splat<V>(0.5), exponent * high) + small;
    });
}

// log(x), with the further bits that a large power needs.
template <class V> KG_INLINE Pair<V> long_log(V x) {
    const Split<V> parts(x);
    const V f = parts.fraction, inverse = 1 / (f + 2), s = f * inverse, s_low = fma(-s, f, f - (s + s)) * inverse;
    const V two_thirds = splat<V>(2.0 / 3), two_thirds_low = constant<V>(-0x1.555556p-26f, 0x1.5555555555555p-55);
    const Pair<V> square = exact_product(s, s), cube = exact_product(s, square.high), term = exact_product(cube.high, two_thirds);
    const Pair<V> first = exact_sum(parts.exponent * ln2<V>().high, s + s), second = exact_sum(first.high, term.high);
    V low = fma(fma(s, square.low, cube.low), two_thirds, term.low) + (first.low + second.low);
    low = fma(s_low + s_low, fma(square.high, square.high + 1, splat<V>(1)), fma(parts.exponent, ln2<V>().low, low));
    return exact_sum(second.high, fma(cube.high, fma(square.high, long_log_polynomial(square.high), two_thirds_low), low));
}

template <class V> KG_INLINE V pow(V x, V y) {
    // For a scalar the C library is quicker, but its bits would differ from a lane's.
    if constexpr (!has_fma) return each_lane(libm::pow, x, y);
    const Pair<V> logged = long_log(x), product = exact_product(y, logged.high);
    const auto is_usual = (x >= smallest_normal<V>()) & (x < infinite<V>()) & (fabs(product.high) < constant<V>(86, 707));
    const auto is_zero = (words(x) == 0) & (y > 0);
    const V result = Exponential<V>(product.high, fma(y, logged.low, product.low)).value();
    return patched(is_zero ? x : result, !(is_usual | is_zero), libm::pow, x, y);
}

// The sine of a positive x plus some quarter turns.
template <int Quarters, class V> KG_INLINE V sine(V x) {
    const V rounded = fma(x, splat<V>(0x1.45f306dc9c883p-1), rounder<V>()), n = rounded - rounder<V>();
    const V rest = fma(n, constant<V>(0x1.ee59dap-50f, 0x1.f1976b7ed8fbcp-110), fma(n, -half_pi<V>().low, fma(n, -half_pi<V>().high, x)));
    const V square = rest * rest, odd = fma(rest * square, sin_polynomial(square), rest), even = fma(square, cos_polynomial(square), splat<V>(1));
    const Words<V> quadrant = words(rounded) + Quarters, is_even = -(quadrant & 1);
    const Words<V> chosen = words(odd) ^ ((words(odd) ^ words(even)) & is_even);  // `?:` would be a branch that is hard to predict
    return reinterpret<V>(chosen ^ (quadrant >> 1 << (bits<lane<V>> - 1)));
}
template <class V> KG_INLINE auto is_many_turns(V x) { return fabs(x) > constant<V>(0x1p17f, 0x1p30); }

template <class V> KG_INLINE V sin(V x) {
    if constexpr (!has_fma) return each_lane(libm::sin, x);
    return patched(reinterpret<V>(words(sine<0>(fabs(x))) ^ (words(x) & sign_bit<V>)), is_many_turns(x), libm::sin, x);
}

template <class V> KG_INLINE V cos(V x) {
    if constexpr (!has_fma) return each_lane(libm::cos, x);
    return patched(sine<1>(fabs(x)), is_many_turns(x), libm::cos, x);
}

// quarters * pi/2 + factor * (high + low), where the factor is a power of two.
template <class V> KG_INLINE V turned(V quarters, V factor, Pair<V> angle) {
    const Pair<V> sum = exact_sum(quarters * half_pi<V>().high, factor * angle.high);
    return sum.high + (sum.low + fma(quarters, half_pi<V>().low, factor * angle.low));
}

// asin |x| up to 1/2. Beyond that, half of acos |x|.
template <class V> KG_INLINE Pair<V> arc(V x) {
    const V size = fabs(x), square = size > splat<V>(0.5) ? (1 - size) * lane<V>(0.5) : x * x;
    const V root = size > splat<V>(0.5) ? sqrt(square) : size;
    return {root, root * square * asin_polynomial(square)};
}

template <class V> KG_INLINE V asin(V x) {
    const auto is_large = fabs(x) > splat<V>(0.5);
    return copysign(turned(is_large ? splat<V>(1) : V{}, is_large ? splat<V>(-2) : splat<V>(1), arc(x)), x);
}

template <class V> KG_INLINE V acos(V x) {
    const auto is_large = fabs(x) > splat<V>(0.5);
    const V sign = copysign(splat<V>(1), x);
    return turned(is_large ? 1 - sign : splat<V>(1), is_large ? sign + sign : -sign, arc(x));
}

template <class V> KG_INLINE V atan2(V y, V x) {
    if constexpr (!has_fma) return each_lane(libm::atan2, y, x);
    const auto is_steep = fabs(y) > fabs(x);
    const V low = is_steep ? fabs(x) : fabs(y), high = is_steep ? fabs(y) : fabs(x), sign = copysign(splat<V>(1), x);
    const V ratio = low / high, square = ratio * ratio, lost = fma(-ratio, high, low) / fma(low, ratio, high);
    const V angle = turned(is_steep ? splat<V>(1) : 1 - sign, is_steep ? -sign : sign, Pair<V>{ratio, fma(ratio * square, atan_polynomial(square), lost)});
    const V least = constant<V>(0x1p-100f, 0x1p-960);
    const auto is_usual = (high > least) & (high < infinite<V>()) & ((low > least) | (low == 0));
    return patched(copysign(angle, y), !is_usual, libm::atan2, y, x);
}
template <class V> KG_INLINE V atan(V x) { return atan2(x, splat<V>(1)); }

template <class V> KG_INLINE V hypot(V x, V y) {
    const V sum = fma(x, x, y * y);
    const auto is_usual = ((sum > constant<V>(0x1p-100f, 0x1p-960)) & (sum < infinite<V>())) | ((x == 0) & (y == 0));
    return patched(sqrt(sum), !is_usual, libm::hypot, x, y);
}

}  // namespace kg::math
