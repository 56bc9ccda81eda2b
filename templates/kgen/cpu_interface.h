// What passes between the extension module (native/module.cpp) and an op's compiled instance, which knows no Python.
//
// An instance may be abandoned at any instruction, with no destructor run (native/preemption.h). So it must take no
// lock, throw nothing, and get its memory from the frame.
#pragma once
#include "kgen/cpu_backup.h"
#include "kgen/cpu_launch.h"
#include "kgen/cpu_facts.h"

namespace kg {

constexpr i64 size_limit = 1ll << 48;

struct Argument {
    i64 word;  // an array's address, or a scalar
    const i64* shape;
    const i64* strides;
    const Facts* facts;  // null unless it is frozen
};

// Declined: the arguments don't suit this instance, and nothing was done.
enum class Status : int { done, declined, faulted, out_of_memory, interrupted };

using Job = void (*)(void* context, int task);

// Scratch memory. The thread that allocates it must release it.
struct Block {
    void* address;
    i64 bytes;
    Block* earlier;  // the runtime's
};

struct Frame {
    const Argument* arguments;
    bool trusted;        // Python has bound the arguments, so there is nothing to decline
    bool thorough;       // one thread, and no fused check: the fault that is recorded is the first
    bool deterministic;  // float results must not depend on the number of threads
    int threads;
    u64 written;  // the arguments that a kernel may have written, as bits modulo 64. The call can't then be repeated
    Status status;
    // None of these returns if the call has stopped. The first two give a null address when there is no memory.
    void* (*make_result)(Frame& frame, int index, const i64* shape, bool zeroed);
    void (*allocate)(Frame& frame, Block& block, bool zeroed);
    void (*release)(Block& block);
    void (*run)(Frame& frame, Job job, void* context, int tasks);
    bool (*advance)(Frame& frame, Launch& launch);
    void (*run_part)(Frame& frame, Launch& launch, Job job, void* context);
    Backup* (*open_backup)(Frame& frame, const Backup& array);
    void (*back_up)(Frame& frame, const Backup& backup, const i64* starts_and_lengths);
    void (*release_gil)(Frame& frame);
    void (*shielded)(void (*work)(void* context), void* context);  // for work that must not be abandoned midway
    Fault fault;

    KG_INLINE void stop(Status why) { __atomic_store(&status, &why, __ATOMIC_RELEASE); }
    KG_INLINE bool has_stopped() const {
        Status now;
        __atomic_load(&status, &now, __ATOMIC_RELAXED);
        return now != Status::done;
    }
    // Leaves the task or the host program at once.
    [[noreturn]] __attribute__((noinline, cold)) void leave() {
        shielded([](void*) {}, nullptr);
        __builtin_unreachable();
    }
    [[noreturn]] KG_INLINE void abandon(Status why) { stop(why), leave(); }
};

using Instance = Status (*)(Frame& frame);

}  // namespace kg
