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

// An exact sum in words that vectorise, of at most 2^31 terms. Their high halves tell how often it has wrapped.
struct Words {
    u64 wrapped = 0;
    i64 high = 0;
    i128 rest = 0;

    KG_INLINE i128 total() const { return rest + i128(high) * (1ll << 32) + (wrapped - (u64(high) << 32)); }
};
template <class V> KG_INLINE void update(Add, Words& sum, V term) {
    if constexpr (is_signed<V>) sum.wrapped += u64(i64(term)), sum.high += i64(term) >> 32;
    else update(Add(), sum.rest, term);
}

template <class Body> KG_INLINE void add_in_words(i64 start, i64 stop, i128& result, Body body) {
    while (start < stop) {
        Words sum;
        for (const i64 end = advance(start, 1ll << 31, stop); start < end; ++start) body(start, sum);
        result = add(result, sum.total());
    }
}

// Goes through the whole vectors, and a masked one, and leaves `start` after them.
template <int Width, bool IsNarrow, class Op, class T, class Body, class... Elements>
KG_INLINE T fold_vectors(i64& start, i64 stop, bool is_masked, Op op, Body body, Along<Elements>... arrays) {
    T partials[Width];
    KG_ROLLED for (int lane = 0; lane < Width; ++lane) partials[lane] = identity<T>(op);
    for (i64 left = extent(start, stop); left >= (is_masked ? 1 : Width); left -= Width) {
        using Lane = either<IsNarrow, i16, int>;
        if (huge) ((arrays.is_consecutive ? arrays.prefetch(start, Width) : void()), ...);
        const Lane present = Lane(min(left, i64(Width)));
        Lane lane = 0;
        KG_INDEPENDENT KG_ROLLED for (int at = 0; at < Width; ++at, ++lane) {
            T partial = partials[at];
            if (!is_masked || lane < present) body(start + at, partial);
            partials[at] = partial;
        }
        start = add(start, i64(Width));
    }
    if (is_masked) start = stop;
    return fold<Width>(op, partials);
}

// `Length` is the loop's, or -1 if the instance doesn't fix it, or `ragged`. `body` takes a position and a partial
// result to update. It returns true if a guard has failed, and then so does this.
template <i64 Length, bool Guarded, class Op, class T, class Body, class... Elements>
KG_INLINE bool in_vectors(i64 start, i64 stop, Op op, T& result, Body body, Along<Elements>... arrays) {
    constexpr bool may_regroup = !Guarded && !careful && !is<T, i128>;
    if constexpr (!Guarded && !careful && is<T, i128> && is<Op, Add>) return add_in_words(start, stop, result, body), false;
    constexpr bool is_narrow = (sizeof(T) | ... | sizeof(Elements)) < 4;
    constexpr bool has_bytes = (... || (sizeof(Elements) == 1));
    constexpr int width = Length >= 0 && Length < 16 ? 8 : has_bytes && Length != ragged ? 64 : is_narrow ? 32 : 16;
    const bool is_masked = has_masks && Length == ragged && (... && arrays.is_consecutive);
    // A chain is a lane's terms, and then those left over after the last vector. `result` gets one term for all chains.
    constexpr i64 chunk = may_regroup ? (longest_chain - width) * width : longest_chain;
    T total;
    const auto fails_before = [&](i64 end) KG_BODY {
        total = identity<T>(op);
        if constexpr (may_regroup)
            if (is_masked || (is_float<T> && extent(start, end) >= width))
                total = fold_vectors<width, is_narrow, Op, T>(start, end, is_masked, op, body, arrays...);
        for (; start < end; ++start) {
            if constexpr (is<Op, Add> && is_float<T>) {
                // Products that were fused with the total would each wait for the one before, and not vectorise.
                T term = identity<T>(op);
                if (body(start, term)) return true;
                total += term;
            } else if (body(start, total)) {
                return true;
            }
        }
        return false;
    };
    // A short sum has a loop of its own, which doesn't share its registers with a carry.
    if (is<Op, Add> && is<T, f32> && KG_UNLIKELY(stop_after(start, stop, chunk) != stop)) {
        auto carry = kg::carry(total);
        while (true) {
            const i64 end = stop_after(start, stop, chunk);
            if (fails_before(end)) return true;
            if (end == stop) break;
            carry.take(total);
        }
        carry.finish(total);
    } else if (fails_before(stop)) {
        return true;
    }
    result = op(result, total);
    return false;
}

template <i64 Length, bool Guarded, class Body, class... Elements>
KG_INLINE bool in_vectors(i64 start, i64 stop, Body body, Along<Elements>... arrays) {
    u8 unused = 0;
    return in_vectors<Length, Guarded>(start, stop, Or(), unused, [&](i64 at, u8&) KG_BODY { return body(at); }, arrays...);
}

}  // namespace kg
