// Fewer atomics, in large calls: a warp merges its updates of one element, a pack takes one instruction, and a block
// accumulates into a copy of a small array.
#pragma once
#include "kgen/cuda_atomics.h"
#include "kgen/cuda_packs.h"

namespace kg {

// Of the lanes that are here with the same target, the first returns true, with the `value` of them all.
// The search is slow, so it is made only where two neighbours agree, as they do if ids are sorted or one is frequent.
template <class Op, class T> KG_INLINE bool merge_in_warp(Op op, const void* target, T& value) {
    const u32 active = __activemask();
    const int lane = threadIdx.x % 32, neighbour = next_lane(active);
    const u64 address = reinterpret_cast<u64>(target);
    const bool agrees = shuffle(active, u32(address), neighbour) == u32(address);
    if (!__any_sync(active, agrees && neighbour != lane)) return true;

    u32 peers = __match_any_sync(active, address);
    const int place = place_among(peers);
    // A tree: in each round those at even places take in the next, which drops out.
    for (int level = place; __any_sync(active, next_lane(peers) != lane); level /= 2) {
        const int next = next_lane(peers);
        const T other = shuffle(active, value, next);
        if (next != lane) value = op(value, other);
        peers &= ~__ballot_sync(active, level % 2);
    }
    return place == 0;
}

template <class Op, class T, class V> KG_INLINE void update_contended(Op op, T& target, V operand) {
    auto value = cast<held<T>>(operand);
    if constexpr (large)
        if (!merge_in_warp(op, &target, value)) return;
    update_atomically(op, target, value);
}

#if __CUDA_ARCH__ >= 900 && 100 * __CUDACC_VER_MAJOR__ + __CUDACC_VER_MINOR__ >= 1201
#define KG_VECTOR_ATOMICS
KG_INLINE void add_four(f32* targets, const f32* values) {
    asm volatile("red.global.add.v4.f32 [%0], {%1, %2, %3, %4};" ::"l"(__cvta_generic_to_global(targets)), "f"(values[0]),
                 "f"(values[1]), "f"(values[2]), "f"(values[3])
                 : "memory");
}
#endif

template <class Op, class T, class V, int Width> KG_INLINE void update_contended(Op op, T& first, Pack<V, Width> operands) {
    Pack<held<T>, Width> values;
    for (int slot = 0; slot < Width; ++slot) values[slot] = cast<held<T>>(operands[slot]);
    if constexpr (large)
        if (!merge_in_warp(each(op), &first, values)) return;
#ifdef KG_VECTOR_ATOMICS
    if constexpr (is<Op, Add> && is<T, f32> && Width % 4 == 0) {
        bool all_survive = true;
        for (int slot = 0; slot < Width; ++slot) all_survive &= survives_flushing(values[slot]);
        if (all_survive) {
            for (int slot = 0; slot < Width; slot += 4) add_four(&first + slot, values.of + slot);
            return;
        }
    }
#endif
    _Pragma("unroll") for (int slot = 0; slot < Width; ++slot) update_atomically(op, (&first)[slot], values[slot]);
}

// In shared memory only 32-bit integers have atomic instructions. The rest are loops, which merging shortens.
template <class Op, class T, class V> KG_INLINE void update_shared(Op op, T& target, V operand) {
    if constexpr (is_float<T> || sizeof(T) < 4 || sizeof(T) > 8 || (sizeof(T) == 8 && !is<Op, Add>)) {
        update_contended(op, target, operand);
    } else if constexpr (sizeof(T) == 4) {
        update_atomically(op, target, operand);
    } else {
        u32* const halves = reinterpret_cast<u32*>(&target);
        const u32 low = u32(operand), before = atomicAdd(halves, low);
        if (const u32 high = u32(u64(operand) >> 32) + (before + low < before)) atomicAdd(halves + 1, high);
    }
}

template <class Op, class T, class V, int Width> KG_INLINE void update_shared(Op op, T& first, Pack<V, Width> values) {
    _Pragma("unroll") for (int slot = 0; slot < Width; ++slot) update_shared(op, (&first)[slot], values[slot]);
}

// Takes a block's accumulations into `whole`, in shared memory if the host has made room. Every thread makes it.
template <class Op, class T, int Rank> struct BlockCopy {
    View<T, Rank> whole, own;
    bool is_used;

    template <class V, class... Indices> KG_INLINE void update(V value, Indices... indices) const {
        if constexpr (large)
            if (is_used) return update_shared(Op(), own(indices...), value);
        update_contended(Op(), whole(indices...), value);
    }

    KG_INLINE void hand_in() const {
        if constexpr (large) {
            if (!is_used) return;
            __syncthreads();
            for (i64 i = threadIdx.x; i < own.size(); i += blockDim.x) {
                const T value = own.data[i];
                if (reinterpret<bits_of<T>>(value) != reinterpret<bits_of<T>>(identity<T>(Op())))
                    update_atomically(Op(), whole.at(unravel(i, whole.shape)), value);
            }
        }
    }
};

template <class Op, class T, int Rank>
KG_INLINE BlockCopy<Op, T, Rank> block_copy(Op op, View<T, Rank> whole, SharedMemory& memory, bool has_room) {
    const bool is_used = large && has_room;
    const View<T, Rank> own{memory.take<T>(is_used ? whole.size() : 0), whole.shape, dense_strides(whole.shape)};
    if (is_used) {
        Block().fill(own, identity<T>(op));
        __syncthreads();
    }
    return {whole, own, is_used};
}

}  // namespace kg
