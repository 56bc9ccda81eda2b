// Accumulation into elements that other threads may reach too.
#pragma once
#include "kgen/cuda_task.h"
#include "kgen/operators.h"

namespace kg {

// No GPU swaps one byte, so a byte is swapped with its aligned neighbour, which goes back as it was.
// AddressSanitizer would take a neighbour that lies past the array's end for an overflow.
#ifndef __has_feature
#define __has_feature(name) 0
#endif
#if defined(__SANITIZE_ADDRESS__) || __has_feature(address_sanitizer)
using SmallestSwap = u8;
#else
using SmallestSwap = u16;
#endif

template <class Op, class T, class V> KG_INLINE void update_by_swapping(Op op, T& target, V value) {
    using Word = either<sizeof(T) == 1, SmallestSwap, bits_of<T>>;
    const u64 address = reinterpret_cast<u64>(&target);
    Word* const word = reinterpret_cast<Word*>(address - address % sizeof(Word));
    const int shift = 8 * (address % sizeof(Word));
    for (Word seen = read_fresh(*word);;) {
        const auto old_bits = bits_of<T>(seen >> shift);
        T element = reinterpret<T>(bits_of<T>(is<T, bool> ? old_bits != 0 : old_bits));
        update(op, element, value);
        const Word wanted = Word(seen ^ Word(old_bits ^ reinterpret<bits_of<T>>(element)) << shift);
        if (wanted == seen) return;
        const Word found = atomicCAS(word, seen, wanted);
        if (found == seen) return;
        seen = found;
    }
}

// The atomic addition of f32 flushes denormals, which can't change a sum with a term this large.
KG_INLINE bool survives_flushing(f32 term) { return kg::fabs(term) >= 0x1p-100f; }

// Out of line, since unrolled code has many additions.
template <class T> __device__ __noinline__ void add_tiny_term(T& target, T term) {
    // Zeros are common, and all that 0.0 changes is -0.0. That takes no loop, and no wait for the old value.
    if (term != 0) update_by_swapping(Add(), target, term);
    else if (reinterpret<u32>(term) == 0) atomicCAS(reinterpret_cast<u32*>(&target), 1u << 31, 0u);
}

// An exact total takes two words, and the low one passes its carry on. Any other operator locks the high word: the
// iterations that meet in an element all use the same operator.
template <class Op> KG_INLINE void update_exactly(Op op, i128& target, i128 value) {
    u64* const words = reinterpret_cast<u64*>(&target);
    if constexpr (is<Op, Add>) {
        const u64 low = u64(value), before = atomicAdd(words, low);
        if (const u64 high = u64(value >> 64) + (before + low < before)) atomicAdd(words + 1, high);
    } else {
        constexpr u64 locked = 1ull << 63 | 1;  // no total comes near, and it is no operator's identity
        u64 high;
        while ((high = atomicExch(words + 1, locked)) == locked) continue;
        __threadfence();
        const i128 result = op(i128(u128(high) << 64 | read_fresh(words[0])), value);
        *static_cast<volatile u64*>(words) = u64(result);
        __threadfence();
        atomicExch(words + 1, u64(result >> 64));
    }
}

template <class Op, class T, class V> KG_INLINE void update_atomically(Op op, T& target, V operand) {
    const auto value = cast<held<T>>(operand);
    if constexpr (is<T, i128>) {
        update_exactly(op, target, value);
    } else if constexpr (is<Op, Add> && is<T, f32>) {
        if (survives_flushing(value)) atomicAdd(&target, value);
        else add_tiny_term(target, value);
    } else if constexpr (is<Op, Add> && is<T, f64>) {
        atomicAdd(&target, value);
    } else if constexpr (is_float<T> || sizeof(T) < 4 || is<Op, Multiply>) {
        update_by_swapping(op, target, value);
    } else if constexpr (is<Op, Min>) {
        atomicMin(&target, value);
    } else if constexpr (is<Op, Max>) {
        atomicMax(&target, value);
    } else {
        auto* const word = reinterpret_cast<bits_of<T>*>(&target);
        if constexpr (is<Op, Add>) atomicAdd(word, bits_of<T>(value));
        else if constexpr (is<Op, Or>) atomicOr(word, bits_of<T>(value));
        else atomicAnd(word, bits_of<T>(value));
    }
}

// `last=`. The two words at `stamp` start as zeros, and say whose store the element holds: twice one more than
// the iteration, odd while locked, and the part.
template <class T> KG_INLINE void store_if_latest(const Task& task, u64& stamp, T& target, T value) {
    volatile u64* const part = &stamp + 1;
    const u64 mine = 2 * u64(task.iteration + 1);
    while (true) {
        const u64 seen = read_fresh(stamp);
        if (seen / 2 > mine / 2) return;
        if (seen & 1 || atomicCAS(&stamp, seen, mine + 1) != seen) continue;
        __threadfence();
        if (seen < mine || *part <= u64(task.part)) {
            using Word = either<(sizeof(T) > 8), u64, bits_of<T>>;
            for (u32 word = 0; word < sizeof(T) / sizeof(Word); ++word)
                reinterpret_cast<volatile Word*>(&target)[word] = Word(reinterpret<bits_of<T>>(value) >> 64 * word);
            *part = task.part;
        }
        __threadfence();
        atomicExch(&stamp, mine);
        return;
    }
}

}  // namespace kg
