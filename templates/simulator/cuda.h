// The part of CUDA that generated kernels use, for the C++ compiler. machine.cpp runs the threads.
#pragma once
#include "kgen/types.h"

#define __global__
#define __device__
#define __noinline__ __attribute__((noinline))
#define __launch_bounds__(...)
#define __shared__ static

namespace kg::simulator {

struct Dimension { u32 x; };

struct Machine {
    Dimension thread, block, block_size, grid_size;
    char* shared;
    bool (*block_any)(bool flag);
    u64 (*meet_lanes)(u32 mask, u64 value, int lane);  // the word of that lane, or of all, or-ed, for -1
    u32 (*active_lanes)();
    void (*expect_aligned)(const void* at, u64 bytes);
    void (*count_atomic)(const void* at);
    void (*touch)(const void* at, u64 bytes, bool is_store);
};

using Kernel = void (*)(Machine* machine, const void* arguments);

#ifndef KG_SIMULATOR_ITSELF
static Machine* machine;

template <class Arguments> void enter(void (*kernel)(Arguments), Machine* current, const void* arguments) {
    machine = current;
    kernel(*static_cast<const Arguments*>(arguments));
}
template <class Arguments> constexpr i64 size_of_arguments(void (*)(Arguments)) { return sizeof(Arguments); }
#endif

}  // namespace kg::simulator

#ifndef KG_SIMULATOR_ITSELF
#define KG_KERNEL(kernel)                                                                           \
    KG_EXPORT void kg_enter_##kernel(kg::simulator::Machine* machine, const void* arguments) {      \
        kg::simulator::enter(kernel, machine, arguments);                                           \
    }                                                                                               \
    KG_EXPORT i64 kg_size_##kernel() { return kg::simulator::size_of_arguments(kernel); }

#define threadIdx (kg::simulator::machine->thread)
#define blockIdx (kg::simulator::machine->block)
#define blockDim (kg::simulator::machine->block_size)
#define gridDim (kg::simulator::machine->grid_size)
#define shared_bytes (kg::simulator::machine->shared)
#define __activemask (kg::simulator::machine->active_lanes)

inline bool __syncthreads_or(bool flag) { return kg::simulator::machine->block_any(flag); }
inline void __syncthreads() { __syncthreads_or(false); }
inline u32 __ballot_sync(u32 mask, bool flag) { return kg::simulator::machine->meet_lanes(mask, u32(flag) << threadIdx.x % 32, -1); }
inline bool __any_sync(u32 mask, bool flag) { return __ballot_sync(mask, flag); }
inline void __syncwarp(u32 mask) { __any_sync(mask, false); }
template <class T> T __shfl_sync(u32 mask, T value, int lane) { return T(kg::simulator::machine->meet_lanes(mask, value, lane)); }
inline void __threadfence() {}
inline int __ffs(int value) { return __builtin_ffs(value); }
inline int __popcll(u64 value) { return __builtin_popcountll(value); }

// Threads switch only where they wait, so nothing comes between a read and a write.
template <class T> T atomicExch(T* at, T value) {
    kg::simulator::machine->expect_aligned(at, sizeof(T));
    kg::simulator::machine->count_atomic(at);
    const T old = *at;
    *at = value;
    return old;
}
template <class T> T atomicCAS(T* at, T expected, T value) { return atomicExch(at, *at == expected ? value : *at); }
template <class T> T atomicAdd(T* at, T value) { return atomicExch(at, T(*at + value)); }
template <class T> T atomicMin(T* at, T value) { return atomicExch(at, value < *at ? value : *at); }
template <class T> T atomicMax(T* at, T value) { return atomicExch(at, value > *at ? value : *at); }
template <class T> T atomicOr(T* at, T value) { return atomicExch(at, T(*at | value)); }
template <class T> T atomicAnd(T* at, T value) { return atomicExch(at, T(*at & value)); }

// As the instruction does, which generated code must allow for.
inline f32 atomicAdd(f32* at, f32 value) {
    const auto flushed = [](f32 x) { return __builtin_fabsf(x) < 0x1p-126f ? x * 0 : x; };
    return atomicExch(at, flushed(flushed(*at) + flushed(value)));
}
#endif
