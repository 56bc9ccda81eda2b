// Teams: the threads that share one iteration of a kernel's nest.
//
// Every member runs the iteration's own statements, and they share out its inner parallel loops.
#pragma once
#include "kgen/cuda_task.h"
#include "kgen/sums.h"

namespace kg {

KG_INLINE i64 thread_index() { return i64(blockIdx.x) * blockDim.x + threadIdx.x; }
KG_INLINE i64 thread_count() { return i64(gridDim.x) * blockDim.x; }

// How many trips of a reduction a thread makes at once, so that their loads overlap.
constexpr int in_flight = large ? 4 : 1;

// How far a loop along a row of shared memory is unrolled: one wide load's worth. More would spill.
constexpr int row_copies = large ? 4 : 1;

// The compiler would use all of a multiprocessor's registers for one block whose private arrays take a quarter of
// them. Two blocks fit, and one works while the other waits at a barrier.
template <class... Bytes> KG_INLINE constexpr int resident_blocks(Bytes... private_bytes) {
    const i64 bytes = (0 + ... + private_bytes);
    return large && bytes > 128 && bytes <= 256 ? 2 : 1;
}
template <class T, class... Extents> KG_INLINE constexpr i64 bytes_of(Extents... extents) { return sizeof(T) * count(extents...); }

// Whether a kernel without the nest's last axis runs in place of the general one.
KG_INLINE constexpr bool is_flat(i64 fixed_row) { return large && fixed_row == 1; }

// In a deterministic instance, iterations whose float atomics could meet go to one team, which takes them in order.
// If they meet only within a column, a step that divides the row keeps each column with one team.
KG_INLINE i64 teams_in_order(i64 teams, i64 meeting, i64 columns) {
    if (!deterministic || meeting <= 1) return teams;
    while (columns > teams && columns % 2 == 0) columns /= 2;
    return columns > 0 && columns <= teams ? columns : 1;
}
KG_INLINE i64 first_in_order(i64 index, i64 teams) { return deterministic && index >= teams ? endless : index; }

template <class T> KG_INLINE T shuffle(u32 mask, T value, int lane) {
    if constexpr (is<T, i128>) return T(u128(shuffle(mask, u64(value >> 64), lane)) << 64 | shuffle(mask, u64(value), lane));
    else if constexpr (sizeof(T) == 8) return reinterpret<T>(__shfl_sync(mask, reinterpret<u64>(value), lane));
    else return reinterpret<T>(bits_of<T>(__shfl_sync(mask, u32(reinterpret<bits_of<T>>(value)), lane)));
}
template <class T> KG_INLINE Entrant<T> shuffle(u32 mask, Entrant<T> entrant, int lane) {
    return {shuffle(mask, entrant.value, lane), shuffle(mask, entrant.position, lane), shuffle(mask, entrant.found, lane)};
}

// How many of these lanes come before this one, and which comes next: itself, if none does.
KG_INLINE int place_among(u32 lanes) { return __popc(lanes & ~(~0u << threadIdx.x % 32)); }
KG_INLINE int next_lane(u32 lanes) {
    const u32 later = lanes & ~1u << threadIdx.x % 32;
    return later ? __ffs(later) - 1 : threadIdx.x % 32;
}

// 1, 2, 4 ... or 32 neighbouring threads of a warp.
struct Lanes {
    int size, rank;
    u32 mask;

    KG_INLINE explicit Lanes(i64 lanes) : size(int(lanes)), rank(threadIdx.x & (size - 1)) {
        mask = ~0u >> (32 - size) << (threadIdx.x % 32 - rank);
    }
    KG_INLINE i64 index() const { return thread_index() >> (__ffs(size) - 1); }
    KG_INLINE i64 count() const { return thread_count() >> (__ffs(size) - 1); }
    KG_INLINE void sync() const { __syncwarp(mask); }
    KG_INLINE bool sync_any(bool flag) const {
        sync();
        return __any_sync(mask, flag);
    }

    // Every lane applies `op` to the same operands in the same order, and so gets the same bits.
    template <class Op, class T> KG_INLINE T reduce(Op op, T value) const {
        for (int distance = 1; distance < size; distance *= 2) {
            const T other = shuffle(mask, value, threadIdx.x % 32 ^ distance);
            value = rank & distance ? op(other, value) : op(value, other);
        }
        return value;
    }
};

// A thread block, of whole warps.
struct Block {
    int rank = threadIdx.x;

    KG_INLINE i64 index() const { return blockIdx.x; }
    KG_INLINE i64 count() const { return gridDim.x; }
    KG_INLINE void sync() const { __syncthreads(); }
    KG_INLINE bool sync_any(bool flag) const { return __syncthreads_or(flag); }

    template <class Op, class T> KG_INLINE T reduce(Op op, T value) const {
        __shared__ T of_warp[block_limit / 32];
        value = Lanes(32).reduce(op, value);
        if (rank % 32 == 0) of_warp[rank / 32] = value;
        sync();
        value = of_warp[0];
        for (u32 warp = 1; warp < blockDim.x / 32; ++warp) value = op(value, of_warp[warp]);
        sync();
        return value;
    }

    // Adds the terms of a whole block to `total`, and returns what it came to just before this thread's.
    template <class T> KG_INLINE T scan(T term, T& total) const {
        __shared__ T of_warp[block_limit / 32];
        const int lane = rank % 32;
        T sum = term;
        for (int distance = 1; distance < 32; distance *= 2) {
            const T earlier = shuffle(~0u, sum, (lane - distance) & 31);
            if (lane >= distance) sum = add(sum, earlier);
        }
        if (lane == 31) of_warp[rank / 32] = sum;
        sync();
        for (int warp = 0; warp < block_limit / 32; ++warp) {
            if (warp == rank / 32) sum = add(sum, total);
            total = add(total, of_warp[warp]);
        }
        sync();
        return subtract(sum, term);
    }

    // If so, it may read afresh what the first thread of each block has stored. `arrived` starts as 0.
    KG_INLINE bool is_last_to_arrive(u64& arrived) const {
        bool is_last = false;
        if (rank == 0) {
            __threadfence();
            is_last = atomicAdd(&arrived, 1ull) == gridDim.x - 1;
            __threadfence();
        }
        return sync_any(is_last);
    }

    // A block has `block_limit` threads if any of its loops takes more than one round.
    // The remainder shows the compiler that a loop of whole rounds needs no test.
    KG_INLINE i64 part(i64 round) const { return round * block_limit + u32(rank) % block_limit; }

    // In a deterministic instance the threads of such a loop go one at a time.
    KG_INLINE i64 turns() const { return deterministic ? blockDim.x : 1; }
    KG_INLINE bool waits_for_turn(const Task& task, i64 turn) const {
        if (deterministic) sync();
        return task.failed || (deterministic && turn != rank);
    }

    template <class T, int Rank> KG_INLINE void fill(View<T, Rank> dense, T value) const {
        for (i64 i = rank; i < dense.size(); i += blockDim.x) dense.data[i] = value;
    }
};

// How many iterations of a team loop one thread of a block runs.
KG_INLINE constexpr i64 rounds(i64 iterations) { return (iterations + block_limit - 1) / block_limit; }

// How far such a loop is unrolled if it uses a private array. Past this the array would hardly stay in registers.
KG_INLINE constexpr int round_copies(i64 iterations) { return iterations > 0 && iterations <= 32 * block_limit ? rounds(iterations) : 1; }

// Hands out the launch's shared memory. kgen/runtime/cuda/call.py sizes it by the same rule.
struct SharedMemory {
    i64 used = 0;

    template <class T> KG_INLINE T* take(i64 elements) {
#ifdef __CUDACC__
        extern __shared__ __align__(16) char shared_bytes[];
#endif
        const i64 start = (used + 15) / 16 * 16;
        used = start + elements * i64(sizeof(T));
        return reinterpret_cast<T*>(shared_bytes + start);
    }
};

// An array in shared memory or registers. With offsets of full width the compiler can split off their constant
// parts, and merge neighbouring loads.
template <class T, int Rank> struct NearView : View<T, Rank> {
    template <class... Indices> KG_INLINE T& operator()(Indices... indices) const {
        return this->template at<i64>({{i64(indices)...}});
    }
};
template <class T, int Rank> KG_INLINE NearView<T, Rank> near_view(View<T, Rank> view) { return {view}; }

// An array of one thread.
template <class T, i64 Elements> struct Local {
    T data[Elements > 0 ? Elements : 1];
    KG_INLINE Local() {}

    // A loop that is left to the compiler's judgement may keep the array out of registers.
    KG_INLINE void fill(T value) {
        constexpr int copies = Elements > 0 && Elements <= 128 ? Elements : 1;
        _Pragma("unroll copies") for (i64 i = 0; i < Elements; ++i) data[i] = value;
    }
};

// The partial results of a reduction over the whole grid. It starts as zeros.
struct Tally {
    u64 arrived;
    u64 partials[grid_limit][3];
};

// Every thread calls it. In one of them it returns true, with the grid's result in `value`.
// The order of the operands depends on the grid alone.
template <class Op, class T> KG_INLINE bool tally(Task&, Tally* tally, Op op, T& value) {
    static_assert(sizeof(T) <= sizeof tally->partials[0]);
    union Words { T value; u64 words[3]; } partial{};
    const Block block;
    partial.value = block.reduce(op, value);
    if (block.rank == 0)
        for (int i = 0; i < 3; ++i) tally->partials[blockIdx.x][i] = partial.words[i];
    if (!block.is_last_to_arrive(tally->arrived)) return false;
    value = identity<T>(op);
    for (u32 other = block.rank; other < gridDim.x; other += blockDim.x) {
        for (int i = 0; i < 3; ++i) partial.words[i] = read_fresh(tally->partials[other][i]);
        value = op(value, partial.value);
    }
    value = block.reduce(op, value);
    return block.rank == 0;
}

}  // namespace kg
