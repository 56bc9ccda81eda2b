// Everything that a generated .cpp file needs.
#pragma once
#include "kgen/cpu_call.h"
#include "kgen/cpu_primitives.h"
#include "kgen/cpu_sharing.h"

#ifdef __clang__
#define KG_INDEPENDENT _Pragma("clang loop vectorize(assume_safety)")
#else
#define KG_INDEPENDENT _Pragma("GCC ivdep")
#endif

namespace kg {

// How many iterations of a loop run in step with each other, when each has variables to keep.
KG_INLINE constexpr i64 tile(i64 fixed_extent) { return careful ? 1 : fixed_extent > 0 && fixed_extent < 128 ? fixed_extent : 128; }

}  // namespace kg
