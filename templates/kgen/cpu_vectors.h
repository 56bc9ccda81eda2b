// Loops in whole vectors: see kgen/passes/cpu/vectorize_inner.py.
#pragma once
#include "kgen/cpu_halves.h"

#define KG_BODY __attribute__((always_inline))
#define KG_ROLLED _Pragma("GCC unroll 1")

namespace kg {

#ifdef __AVX512BW__
constexpr bool has_masks = true;
#else
constexpr bool has_masks = false;
#endif

// An array that a loop goes along.
template <class T> struct Along {
    const T* data;
    bool is_consecutive;

    // The processor doesn't fetch ahead of masked loads by itself.
    KG_INLINE void prefetch(i64 position, int width) const {
        const u64 ahead = reinterpret_cast<u64>(data) + u64(position) * sizeof(T) + 16 * cache_line;
        for (u64 byte = 0; byte <= width * sizeof(T); byte += cache_line) __builtin_prefetch(reinterpret_cast<const char*>(ahead + byte));
    }
};
template <class T, int Rank> KG_INLINE Along<plain<T>> along(const View<T, Rank>& array, int axis) { return {array.data, array.strides[axis] == 1}; }

template <int Width, class Op, class T> KG_INLINE T fold(Op op, const T* partials) {
    if constexpr (Width == 1) {
        return partials[0];
    } else {
        T halves[Width / 2];
        KG_ROLLED for (int lane = 0; lane < Width / 2; ++lane) halves[lane] = op(partials[lane], partials[lane + Width / 2]);
        return fold<Width / 2>(op, halves);
    }
}

constexpr i64 ragged = -2;

// `Length` is the loop's, or -1 if the instance doesn't fix it, or `ragged`. `body` takes a position and a partial
// result to update. It returns true if a guard has failed, and then so does this.
template <i64 Length, bool Guarded, class Op, class T, class Body, class... Elements>
KG_INLINE bool in_vectors(i64 start, i64 stop, Op op, T& result, Body body, Along<Elements>... arrays) {
    constexpr bool is_narrow = (sizeof(T) | ... | sizeof(Elements)) < 4;
    constexpr bool has_bytes = (... || (sizeof(Elements) == 1));
    constexpr int width = Length >= 0 && Length < 16 ? 8 : has_bytes && Length != ragged ? 64 : is_narrow ? 32 : 16;
    const bool is_masked = has_masks && Length == ragged && (... && arrays.is_consecutive);
    constexpr i64 chain = is<Op, Add> ? chunk<T>(1) : endless;
    // Each chain of terms starts from nothing, so `result` gets one term for all of them.
    T total = identity<T>(op);
    auto carry = kg::carry(total);
    if constexpr (!Guarded && !careful && !is<T, i128>) {
        if (is_masked || (is_float<T> && extent(start, stop) >= width)) {
            const i64 least = is_masked ? 1 : width;
            i64 left = extent(start, stop);
            do {
                T partials[width];
                KG_ROLLED for (int lane = 0; lane < width; ++lane) partials[lane] = identity<T>(op);
                for (const i64 end = chain == endless ? least : max(left - (chain - 1) * width, least); left >= end; left -= width) {
                    using Lane = either<is_narrow, i16, int>;
                    if (huge) ((arrays.is_consecutive ? arrays.prefetch(start, width) : void()), ...);
                    const Lane present = Lane(min(left, i64(width)));
                    Lane lane = 0;
                    KG_INDEPENDENT KG_ROLLED for (int at = 0; at < width; ++at, ++lane) {
                        T partial = partials[at];
                        if (!is_masked || lane < present) body(start + at, partial);
                        partials[at] = partial;
                    }
                    start = add(start, i64(width));
                }
                total = op(total, fold<width>(op, partials));
                if (chain != endless && left >= least) carry.make_room(total, chain + 1);
            } while (chain != endless && KG_UNLIKELY(left >= least));
            if (is_masked) start = stop;
        }
    }
    while (start < stop) {
        const i64 end = advance(start, chain, stop);
        if (chain != endless) carry.make_room(total, end - start);
        for (; start < end; ++start)
            if (body(start, total)) return true;
    }
    carry.finish(total);
    result = op(result, total);
    return false;
}

template <i64 Length, bool Guarded, class Body, class... Elements>
KG_INLINE bool in_vectors(i64 start, i64 stop, Body body, Along<Elements>... arrays) {
    u8 unused = 0;
    return in_vectors<Length, Guarded>(start, stop, Or(), unused, [&](i64 at, u8&) KG_BODY { return body(at); }, arrays...);
}

}  // namespace kg
