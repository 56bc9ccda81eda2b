// The part of CUDA that generated kernels use, for the C++ compiler. machine.cpp runs the threads.
#pragma once
#include "kgen/types.h"

#define __global__
#define __device__
#define __noinline__ __attribute__((noinline))
#define __launch_bounds__(...)
#define __shared__ static
#define memcpy __builtin_memcpy

namespace kg::simulator {

struct Dimension { u32 x; };

// In place of a lane: the `or` of all words, and the mask of the lanes whose word is the same.
constexpr int any_lane = -1, equal_lanes = -2;
// The same for a meeting that gives no word, but orders memory.
constexpr int no_lane = -3;

struct Machine {
    Dimension thread, block, block_size, grid_size;
    char* shared;
    bool (*block_any)(bool flag);
    u64 (*meet_lanes)(u32 mask, u64 value, int lane);  // the word of that lane, or see below
    u32 (*active_lanes)();
    void (*expect_aligned)(const void* at, u64 bytes);
    void (*start_atomic)(const void* at, u64 bytes);
    void (*end_atomic)();
    void (*fence)();
    void (*yield)();  // lets other threads and blocks run, as they would beside a long loop
    void (*touch)(const void* at, u64 bytes, bool is_store, const void* code);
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
inline u32 __ballot_sync(u32 mask, bool flag) {
    return kg::simulator::machine->meet_lanes(mask, u32(flag) << threadIdx.x % 32, kg::simulator::any_lane);
}
inline u32 __match_any_sync(u32 mask, u64 value) { return kg::simulator::machine->meet_lanes(mask, value, kg::simulator::equal_lanes); }
inline bool __any_sync(u32 mask, bool flag) { return __ballot_sync(mask, flag); }
inline void __syncwarp(u32 mask) { kg::simulator::machine->meet_lanes(mask, 0, kg::simulator::no_lane); }
template <class T> T __shfl_sync(u32 mask, T value, int lane) { return T(kg::simulator::machine->meet_lanes(mask, value, lane)); }
inline void __threadfence() { kg::simulator::machine->fence(); }
inline int __ffs(int value) { return __builtin_ffs(value); }
inline int __clzll(i64 value) { return value ? __builtin_clzll(value) : 64; }
inline int __popc(u32 value) { return __builtin_popcount(value); }

// templates/kgen/cuda_packs.h spells these as one instruction each.
namespace kg {
template <int Bytes> struct __attribute__((packed, may_alias)) Word {
    either<Bytes == 16, unsigned __int128, either<Bytes == 8, u64, either<Bytes == 4, u32, either<Bytes == 2, u16, u8>>>> bits;
};
// Inlined, each part of a word might be loaded apart, and the meter would see several requests.
template <int Bytes> __noinline__ void copy_word(void* to, const void* from) {
    static_assert(sizeof(Word<Bytes>) == Bytes);
    static_cast<Word<Bytes>*>(to)->bits = static_cast<const Word<Bytes>*>(from)->bits;
}
template <int Bytes> void load_word(void* to, const void* from) {
    simulator::machine->expect_aligned(from, Bytes);
    copy_word<Bytes>(to, from);
}
template <int Bytes> void store_word(void* to, const void* from) {
    simulator::machine->expect_aligned(to, Bytes);
    copy_word<Bytes>(to, from);
}
}  // namespace kg

// Threads switch only where they wait, so nothing comes between a read and a write.
template <class T> T atomicExch(T* at, T value) {
    kg::simulator::machine->start_atomic(at, sizeof(T));
    const T old = *at;
    *at = value;
    kg::simulator::machine->end_atomic();
    return old;
}
template <class T> T atomicCAS(T* at, T expected, T value) { return atomicExch(at, *at == expected ? value : *at); }
template <class T> T atomicAdd(T* at, T value) { return atomicExch(at, T(*at + value)); }
template <class T> T atomicMin(T* at, T value) { return atomicExch(at, value < *at ? value : *at); }
template <class T> T atomicMax(T* at, T value) { return atomicExch(at, value > *at ? value : *at); }
template <class T> T atomicOr(T* at, T value) { return atomicExch(at, T(*at | value)); }
template <class T> T atomicAnd(T* at, T value) { return atomicExch(at, T(*at & value)); }

// As the instruction does, which generated code must allow for.
namespace kg::simulator {
inline f32 flushed_sum(f32 a, f32 b) {
    const auto flushed = [](f32 x) { return __builtin_fabsf(x) < 0x1p-126f ? x * 0 : x; };
    return flushed(flushed(a) + flushed(b));
}
}  // namespace kg::simulator
inline f32 atomicAdd(f32* at, f32 value) { return atomicExch(at, kg::simulator::flushed_sum(*at, value)); }

// One instruction from sm_90 on.
#define KG_VECTOR_ATOMICS
namespace kg {
inline void add_four(f32* targets, const f32* values) {
    simulator::machine->start_atomic(targets, 16);
    for (int i = 0; i < 4; ++i) targets[i] = simulator::flushed_sum(targets[i], values[i]);
    simulator::machine->end_atomic();
}
}  // namespace kg
#endif
