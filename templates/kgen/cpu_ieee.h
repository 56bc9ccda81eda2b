// Read before every source. kgen overrides the flags that it can see, but CXX may be a script that adds some after them.
#pragma once

#if defined(__FAST_MATH__) || __FINITE_MATH_ONLY__ || (defined(__GCC_IEC_559) && __GCC_IEC_559 == 0) || \
    __FLT_EVAL_METHOD__ == 1 || __FLT_EVAL_METHOD__ == 2 || __FLT_EVAL_METHOD__ < 0
#error "kgen needs IEEE arithmetic, but this compiler forces a flag such as -ffast-math or -mfpmath=387. Set CXX to another."
#endif
