// What passes between the extension module (native/module.cpp) and an op's compiled instance, which knows no Python.
#pragma once
#include "kgen/fault.h"

namespace kg {

constexpr i64 size_limit = 1ll << 48;

struct Argument {
    i64 word;  // an array's address, or a scalar
    const i64* shape;
    const i64* strides;
};

// Declined: the arguments don't suit this instance, and nothing was done.
enum class Status : int { done, declined, faulted, out_of_memory };

using Job = void (*)(void* context, int task);

struct Frame {
    const Argument* arguments;
    bool trusted;        // Python has bound the arguments, so there is nothing to decline
    bool thorough;       // one thread, and no fused check: the fault that is recorded is the first
    bool deterministic;  // float results must not depend on the number of threads
    int threads;
    u64 written;  // the arguments that a kernel may have written, as bits modulo 64. The call can't then be repeated
    // These give null when there is no memory.
    void* (*make_result)(Frame& frame, int index, const i64* shape, bool zeroed);
    void* (*allocate)(i64 bytes, bool zeroed, int threads);
    void (*release)(void* block, i64 bytes);
    void (*run)(Job job, void* context, int tasks);
    void (*release_gil)(Frame& frame);
    Fault fault;
};

using Instance = Status (*)(Frame& frame);

}  // namespace kg
