// Other libraries may leave a thread flushing subnormals to zero, rounding another way, or trapping.
#pragma once
#include <fenv.h>

#include "kgen/types.h"

namespace {

// IEEE's default mode, for as long as it lives. Reading the mode is quick, and setting it rarely needed.
class DefaultFloatMode {
#if defined(__x86_64__)
    static constexpr u32 standard = 0x1f80, sticky_flags = 0x3f;
    static constexpr u16 standard_x87 = 0x37f;
    u32 before;
    u16 before_x87;

    static void set(u32 sse, u16 x87) { asm volatile("ldmxcsr %0; fldcw %1" : : "m"(sse), "m"(x87) : "memory"); }
    bool differs() const { return (before & ~sticky_flags) != standard; }

public:
    DefaultFloatMode() {
        asm volatile("stmxcsr %0" : "=m"(before));
        if (!differs()) return;
        asm volatile("fnstcw %0" : "=m"(before_x87));
        set(standard, standard_x87);
    }
    ~DefaultFloatMode() {
        if (differs()) set(before, before_x87);
    }
#elif defined(__aarch64__)
    u64 before;

    static void set(u64 control) { asm volatile("msr fpcr, %0" : : "r"(control) : "memory"); }

public:
    DefaultFloatMode() {
        asm volatile("mrs %0, fpcr" : "=r"(before));
        if (before) set(0);
    }
    ~DefaultFloatMode() {
        if (before) set(before);
    }
#else
    fenv_t before;

public:
    DefaultFloatMode() { fegetenv(&before), fesetenv(FE_DFL_ENV); }
    ~DefaultFloatMode() { fesetenv(&before); }
#endif
    DefaultFloatMode(const DefaultFloatMode&) = delete;
};

}  // namespace
