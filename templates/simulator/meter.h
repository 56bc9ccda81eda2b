// Shows the machine every load and store. The compiler is asked for ThreadSanitizer's calls, and these answer them.
#pragma once
#include "simulator/cuda.h"

#define KG_HOOK extern "C" __attribute__((no_sanitize("thread"))) void
#define KG_TOUCH(bytes, is_store) \
    if (at != &kg::simulator::machine) kg::simulator::machine->touch(at, bytes, is_store, __builtin_return_address(0));
#define KG_HOOKS(name, is_store)                                                          \
    KG_HOOK __tsan_##name##_range(void* at, long bytes) { KG_TOUCH(bytes, is_store) }     \
    KG_SIZED_HOOKS(name, is_store, 1) KG_SIZED_HOOKS(name, is_store, 2) KG_SIZED_HOOKS(name, is_store, 4) \
    KG_SIZED_HOOKS(name, is_store, 8) KG_SIZED_HOOKS(name, is_store, 16)
#define KG_SIZED_HOOKS(name, is_store, bytes)                            \
    KG_HOOK __tsan_##name##bytes(void* at) { KG_TOUCH(bytes, is_store) } \
    KG_HOOK __tsan_unaligned_##name##bytes(void* at) { KG_TOUCH(bytes, is_store) }

KG_HOOKS(read, false)
KG_HOOKS(write, true)
KG_HOOK __tsan_init() {}
KG_HOOK __tsan_func_entry(void*) {}
KG_HOOK __tsan_func_exit(void*) {}
