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

// All of a kernel's reductions take turns with this room, so its static shared memory doesn't grow with their number or types.
constexpr u32 bytes_for_warps = 512;
KG_INLINE void* room_for_warps() {
    struct alignas(64) Room { char bytes[bytes_for_warps]; };
    __shared__ Room room;
    return &room;
}

// Combines what each warp of a block has, in every thread.
template <class Op, class T> KG_INLINE T reduce_warps(Op op, T value) {
    static_assert(alignof(T) <= 64 && sizeof(T) <= bytes_for_warps);
    constexpr u32 at_once = bytes_for_warps / sizeof(T);
    T* const of_warp = static_cast<T*>(room_for_warps());
    const u32 warps = blockDim.x / 32, own = threadIdx.x / 32;
    T total = value;
    for (u32 first = 0; first < warps; first += at_once) {
        if (threadIdx.x % 32 == 0 && own - first < at_once) of_warp[own - first] = value;
        __syncthreads();
        total = first ? op(total, of_warp[0]) : of_warp[0];
        for (u32 warp = 1; warp < at_once && first + warp < warps; ++warp) total = op(total, of_warp[warp]);
        __syncthreads();
    }
    return total;
}

// Those who share out a loop, and which of them this is.
struct Sharers { int size, rank; };

// 1, 2, 4 ... or 32 neighbouring threads of a warp, or else a whole block.
struct Team : Sharers {
    u32 mask;

    KG_INLINE explicit Team(i64 lanes) : Sharers{int(lanes), int(lanes > 32 ? threadIdx.x : threadIdx.x & (lanes - 1))} {
        mask = size >= 32 ? ~0u : ~0u >> (32 - size) << (threadIdx.x % 32 - rank);
    }
    KG_INLINE bool is_block() const { return size > 32; }
    KG_INLINE int place_in_block() const { return is_block() ? 0 : threadIdx.x >> (__ffs(size) - 1); }
    KG_INLINE int teams_in_block() const { return is_block() ? 1 : blockDim.x >> (__ffs(size) - 1); }
    KG_INLINE i64 index() const { return i64(blockIdx.x) * teams_in_block() + place_in_block(); }
    KG_INLINE i64 count() const { return i64(gridDim.x) * teams_in_block(); }

    KG_INLINE Team group(i64 lanes) const { return Team(kg::min(lanes, i64(kg::min(size, 32)))); }
    KG_INLINE Sharers in_groups(const Team& group) const { return {size >> (__ffs(group.size) - 1), rank >> (__ffs(group.size) - 1)}; }

    KG_INLINE void sync() const { is_block() ? __syncthreads() : __syncwarp(mask); }
    KG_INLINE bool sync_any(bool flag) const {
        if (is_block()) return __syncthreads_or(flag);
        __syncwarp(mask);
        return __any_sync(mask, flag);
    }

    // Every lane applies `op` to the same operands in the same order, and so gets the same bits.
    // The lanes of a group have one value between them.
    template <class Op, class T> KG_INLINE T reduce(Op op, T value, Sharers group = {1, 0}) const {
        const auto meet = [&](u32 lanes, int distance) {
            const T other = shuffle(lanes, value, threadIdx.x % 32 ^ distance);
            value = rank & distance ? op(other, value) : op(value, other);
        };
        if (size < 32) {
            for (int distance = group.size; distance < size; distance *= 2) meet(mask, distance);
            return value;
        }
        // With a constant mask, a shuffle is one instruction.
        _Pragma("unroll") for (int distance = 1; distance < 32; distance *= 2) if (distance >= group.size) meet(~0u, distance);
        return is_block() ? reduce_warps(op, value) : value;
    }

    template <class T, int Rank> KG_INLINE void fill(View<T, Rank> dense, T value) const {
        for (i64 i = rank; i < dense.size(); i += size) dense.data[i] = value;
    }
};

// The size of a team whose loops have these lengths, or -1 if the instance doesn't fix one. Short rows aren't shared.
template <class... Rows> KG_INLINE constexpr i64 lanes_for(i64 width, Rows... rows) {
    const i64 lengths[] = {rows < 0 ? endless : i64(rows)...};
    i64 lanes = 1;
    for (const i64 length : lengths)
        while (length > 8 && lanes < 32 && lanes * width < length) lanes *= 2;
    return lanes;
}

// Narrower packs, if that gives every lane of a warp some of the longest row.
template <class... Rows> KG_INLINE constexpr i64 width_for_a_warp(i64 width, Rows... rows) {
    while (width > 1 && (... && (32 * width > rows))) width /= 2;
    return width;
}

// A thread block, of whole warps.
struct Block {
    int rank = threadIdx.x;

    KG_INLINE i64 index() const { return blockIdx.x; }
    KG_INLINE i64 count() const { return gridDim.x; }
    KG_INLINE void sync() const { __syncthreads(); }
    KG_INLINE bool sync_any(bool flag) const { return __syncthreads_or(flag); }

    template <class Op, class T> KG_INLINE T reduce(Op op, T value) const {
        return reduce_warps(op, Team(32).reduce(op, value));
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

    // A block has `block_size` threads if any of its loops takes more than one round.
    // The remainder shows the compiler that a loop of whole rounds needs no test.
    KG_INLINE i64 part(i64 round) const { return round * block_size + u32(rank) % block_size; }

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
KG_INLINE constexpr i64 rounds(i64 iterations) { return (iterations + block_size - 1) / block_size; }

// How far a loop of so many rounds is unrolled if it uses a thread's array. Past this that would hardly stay in registers.
KG_INLINE constexpr int round_copies(i64 rounds) { return rounds > 0 && rounds <= 32 ? rounds : 1; }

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
