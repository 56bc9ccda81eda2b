// The x86 instructions that convert f16, for where the portable code of types.h would be the bottleneck.
#pragma once
#include "kgen/cpu_loops.h"

#if defined(__F16C__) && !defined(__clang__)
#define KG_F16C
#endif

namespace kg {

// As `cast`, in code that can't be vectorised.
template <class To, class From> KG_INLINE To cast_one(From value) noexcept {
#ifdef KG_F16C
    using Shorts = short __attribute__((vector_size(16)));
    using Floats = f32 __attribute__((vector_size(16)));
    if constexpr (is<From, f16> && !is<To, f16>) return cast<To>(__builtin_ia32_vcvtph2ps(Shorts{short(value)})[0]);
    if constexpr (is<From, f32> && is<To, f16>) return f16(__builtin_ia32_vcvtps2ph(Floats{value}, 0)[0]);
#endif
    return cast<To>(value);
}

}  // namespace kg
