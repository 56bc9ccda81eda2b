// The language's math functions, of f32 and f64. A GPU has CUDA's. On the CPU they also take vectors of any width, as
// `__attribute__((vector_size))` makes them, and each lane gets the bits that a scalar would.
#pragma once
#include "kgen/types.h"

#ifdef __CUDACC__
#define KG_MATH_AS(name, cuda)                                                                  \
    template <class... Same> KG_INLINE f32 name(f32 x, Same... y) { return ::cuda##f(x, y...); } \
    template <class... Same> KG_INLINE f64 name(f64 x, Same... y) { return ::cuda(x, y...); }
#else
#include "kgen/math_functions.h"
#define KG_MATH_AS(name, own)                                                                               \
    template <class V, class... Same> KG_INLINE V name(V x, Same... y) {                                    \
        if constexpr (math::is_scalar<V>) return math::own(x, y...);                                        \
        else return math::in_registers([](auto... parts) KG_LAMBDA { return math::own(parts...); }, x, y...); \
    }
#endif
#define KG_MATH(name) KG_MATH_AS(name, name)

namespace kg {

KG_MATH(floor) KG_MATH(ceil) KG_MATH(trunc) KG_MATH(fabs) KG_MATH(copysign) KG_MATH(fmod) KG_MATH(sqrt) KG_MATH(hypot)
KG_MATH(exp) KG_MATH(exp2) KG_MATH(expm1) KG_MATH(log) KG_MATH(log2) KG_MATH(log10) KG_MATH(log1p) KG_MATH(pow) KG_MATH(erf)
KG_MATH(sin) KG_MATH(cos) KG_MATH(tan) KG_MATH(asin) KG_MATH(acos) KG_MATH(atan) KG_MATH(atan2)
KG_MATH(sinh) KG_MATH(cosh) KG_MATH(tanh)
KG_MATH_AS(round, rint)
// Nothing is fused unless it asks to be.
KG_MATH_AS(multiply_add, fma)

template <class V> KG_INLINE V rsqrt(V x) { return 1 / kg::sqrt(x); }

// Of a vector, these give a mask.
template <class V> KG_INLINE constexpr auto isnan(V x) { return x != x; }
template <class V> KG_INLINE auto isinf(V x) { return kg::fabs(x) == highest<f32>(); }
template <class V> KG_INLINE auto isfinite(V x) { return kg::fabs(x) < highest<f32>(); }

// The operator `**`, whose squares and square roots are correctly rounded.
template <class V> KG_INLINE V float_power(V base, V exponent) {
#ifndef __CUDACC__
    if constexpr (!math::is_scalar<V>) {
        return math::in_registers([](auto x, auto y) KG_LAMBDA {
            using Part = decltype(x);
            const auto is_root = y == math::splat<Part>(0.5), is_square = y == 2;
            const Part general = math::any(!(is_root | is_square)) ? math::pow(x, y) : x;
            if (!math::any(is_root | is_square)) return general;
            return is_square ? x * x : !is_root ? general : x == -math::infinite<Part>() ? -x : math::sqrt(x) + 0;
        }, base, exponent);
    } else
#endif
    {
        if (exponent == V(0.5)) return base == lowest<V>() ? highest<V>() : kg::sqrt(base) + V(0);
        return exponent == 2 ? base * base : kg::pow(base, exponent);
    }
}

}  // namespace kg
