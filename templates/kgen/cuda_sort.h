// A stable LSD radix sort, for `argsort`. It needs nothing from the host, so a graph can capture it.
//
// A survey finds the digits in which the keys differ, and the passes of the others return at once. In a pass each block
// counts the digits of its stretch of the keys, and in a second launch moves them to their places.
// kgen/runtime/cuda/sorting.py launches it.
#pragma once
#include "kgen/cuda.h"

namespace kg {

constexpr int radix = block_limit;  // a thread for each value of a digit
constexpr int blocks_in_group = 32;

template <class Bits> struct Sort {
    static constexpr int warps = block_limit / 32, rounds = 8, tile = block_limit * rounds;

    Launch launch;
    Bits* keys[2];   // passes go to and fro; the first holds the keys, and is spoilt
    i64* orders[2];  // the last pass writes the first
    u64* varying;    // zeroed: the bits in which keys differ, then the counts of each digit, group of blocks and value
    u64* of_blocks;  // the counts of each block and value
    i64 count;
    u64 sign, infinity;  // the bits of each, or 0 if the keys' type has none
    i64 digit;

    // Unsigned, and in the keys' order. NaNs come last, and are equal, as both zeros are.
    KG_INLINE u64 ordered(u64 bits) const {
        if (!infinity) return bits ^ sign;
        const u64 magnitude = bits & (sign - 1);
        return magnitude > infinity ? sign + infinity + 1 : bits & sign ? sign - magnitude : sign + magnitude;
    }
    KG_INLINE int value_of(Bits key, int place) const { return int(ordered(key) >> 8 * place & (radix - 1)); }
    KG_INLINE bool has_pass(int place) const { return *varying >> 8 * place & (radix - 1); }
    KG_INLINE int passes_in(int first, int stop) const {
        int passes = 0;
        for (int place = first; place < stop; ++place) passes += has_pass(place);
        return passes;
    }
    KG_INLINE i64 start_of(i64 block) const {
        const i64 tiles = (count + tile - 1) / tile;
        return kg::min(tiles * block / gridDim.x * tile, count);
    }
    KG_INLINE int groups() const { return (gridDim.x + blocks_in_group - 1) / blocks_in_group; }
    KG_INLINE u64& of_group(int place, int group) const { return varying[1 + (place * groups() + group) * radix + threadIdx.x]; }

    KG_INLINE void survey() const {
        const u64 first = ordered(keys[0][0]);
        u64 differences = 0;
        for (i64 i = thread_index(); i < count; i += thread_count()) differences |= ordered(keys[0][i]) ^ first, orders[0][i] = i;
        for (int step = 16; step; step /= 2) differences |= __shfl_sync(~0u, differences, (threadIdx.x ^ step) % 32);
        if (threadIdx.x % 32 == 0 && differences) atomicOr(varying, differences);
    }

    KG_INLINE void count_values(int place) const {
        const Bits* const from = passes_in(0, place) % 2 ? keys[1] : keys[0];
        u32* const counts = SharedMemory().take<u32>(radix);
        counts[threadIdx.x] = 0;
        __syncthreads();
        for (i64 i = start_of(blockIdx.x) + threadIdx.x, stop = start_of(blockIdx.x + 1); i < stop; i += block_limit)
            atomicAdd(&counts[value_of(from[i], place)], 1u);
        __syncthreads();
        const u64 own = of_blocks[blockIdx.x * radix + threadIdx.x] = counts[threadIdx.x];
        if (own) atomicAdd(&of_group(place, blockIdx.x / blocks_in_group), own);
    }

    // Where this block's first key of this thread's value goes.
    KG_INLINE u64 first_place(int place, u64* totals) const {
        const int own_group = blockIdx.x / blocks_in_group;
        u64 total = 0, before = 0;
        for (int group = 0; group < groups(); ++group) {
            const u64 counted = of_group(place, group);
            total += counted, before += group < own_group ? counted : 0;
        }
        for (u32 block = own_group * blocks_in_group; block < blockIdx.x; ++block) before += of_blocks[block * radix + threadIdx.x];
        totals[threadIdx.x] = total;
        __syncthreads();
        for (u32 value = 0; value < threadIdx.x; ++value) before += totals[value];
        __syncthreads();
        return before;
    }

    KG_INLINE void move(int place) const {
        const int earlier = passes_in(0, place), later = passes_in(place + 1, sizeof(Bits));
        const Bits* const from_keys = earlier % 2 ? keys[1] : keys[0];
        Bits* const to_keys = earlier % 2 ? keys[0] : keys[1];
        const i64* const from_order = later % 2 ? orders[0] : orders[1];
        i64* const to_order = later % 2 ? orders[1] : orders[0];
        SharedMemory memory;
        u64* const places = memory.take<u64>(radix);
        u32* const of_warps = memory.take<u32>(warps * radix);
        const int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
        u32* const of_warp = of_warps + warp * radix;
        u64 next = first_place(place, places);
        for (i64 start = start_of(blockIdx.x), stop = start_of(blockIdx.x + 1); start < stop; start += tile) {
            places[threadIdx.x] = next;
            for (int other = 0; other < warps; ++other) of_warps[other * radix + threadIdx.x] = 0;
            __syncthreads();
            const i64 first = start + warp * 32 * rounds;
            Bits held[rounds] = {};
            u32 ranks[rounds] = {};
#pragma unroll
            for (int round = 0; round < rounds; ++round)
                if (const i64 i = first + round * 32 + lane; i < stop) held[round] = from_keys[i];
#pragma unroll
            for (int round = 0; round < rounds; ++round) {
                if (first + round * 32 >= stop) continue;
                const bool is_key = first + round * 32 + lane < stop;
                const int value = is_key ? value_of(held[round], place) : radix;
                const u32 peers = __match_any_sync(~0u, value);
                if (is_key) ranks[round] = of_warp[value] + __popc(peers & ((1u << lane) - 1));
                __syncwarp(~0u);
                if (is_key && peers >> lane == 1) of_warp[value] = ranks[round] + 1;
                __syncwarp(~0u);
            }
            __syncthreads();
            u32 in_tile = 0;
            for (int other = 0; other < warps; ++other) {
                u32& counted = of_warps[other * radix + threadIdx.x];
                const u32 own = counted;
                counted = in_tile, in_tile += own;
            }
            next += in_tile;
            __syncthreads();
#pragma unroll
            for (int round = 0; round < rounds; ++round) {
                const i64 i = first + round * 32 + lane;
                if (i >= stop) continue;
                const int value = value_of(held[round], place);
                const u64 to = places[value] + of_warp[value] + ranks[round];
                if (later) to_keys[to] = held[round];
                to_order[to] = earlier ? from_order[i] : i;
            }
            __syncthreads();
        }
    }

    KG_INLINE void in_one_block() const {
        survey();
        __syncthreads();
        for (int place = 0; place < int(sizeof(Bits)); ++place) {
            if (!has_pass(place)) continue;
            count_values(place);
            __syncthreads();
            move(place);
        }
    }
};

}  // namespace kg
