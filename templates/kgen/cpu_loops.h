// Helpers for the loops that the CPU's scheduling rules write.
#pragma once
#include "kgen/sums.h"

#ifdef __clang__
#define KG_INDEPENDENT _Pragma("clang loop vectorize(assume_safety)")
#else
#define KG_INDEPENDENT _Pragma("GCC ivdep")
#endif

namespace kg {

// How many iterations of a loop run in step with each other, when each has variables to keep.
constexpr i64 widest_tile = 128;
KG_INLINE constexpr i64 tile(i64 fixed_extent) { return careful ? 1 : fixed_extent > 0 ? min(fixed_extent, widest_tile) : widest_tile; }

// A sum in a loop that can't be vectorised. Terms go to its parts in turn, so that none waits for the one before.
template <class T, int Turns> struct Staggered {
    T a, b, c, d;
    KG_INLINE T total() const { return Turns == 2 ? add(a, b) : add(add(a, b), add(c, d)); }
};
template <int Turns, class T> KG_INLINE Staggered<T, Turns> staggered(T zero) { return {zero, zero, zero, zero}; }
template <class T, int Turns, class V> KG_INLINE void stagger(Staggered<T, Turns>& sum, V term) {
    update(Add(), sum.a, term);
    if constexpr (is<T, i128>) return;
    else if constexpr (Turns == 2) sum = {sum.b, sum.a, sum.c, sum.d};
    else sum = {sum.b, sum.c, sum.d, sum.a};
}
template <class T, int Turns, class V> KG_INLINE void update(Add, Staggered<T, Turns>& sum, V term) { stagger(sum, term); }
template <class T, int Turns, class V> KG_INLINE void update(Add, Staggered<T, Turns>& sum, Product<V> term) { stagger(sum, term); }

// How many turns of such a loop go together. Where its length is data, the leftover turns cost one more mispredicted
// branch, which in a huge call outweighs the gain.
constexpr int turns = 4, ragged_turns = huge ? 1 : turns, pair = huge ? 1 : 2;
KG_INLINE i64 after_pairs(i64 start, i64 stop) { return pair == 1 || KG_UNLIKELY(stop < start) ? stop : stop - ((start ^ stop) & 1); }

// A lane that has nothing to load is given a place that is safe to read.
inline constexpr u64 harmless = 0;
template <class T, int Rank, class... Indices> KG_INLINE u64 address_of(const View<T, Rank>& array, Indices... indices) {
    u64 offset = 0;
    int axis = 0;
    ((offset += u64(indices) * u64(array.strides[axis++])), ...);
    return reinterpret_cast<u64>(array.data) + offset * sizeof(T);
}
template <class T, int Rank, class... Indices> KG_INLINE u64 address_if(bool wanted, const View<T, Rank>& array, Indices... indices) {
    return choose(wanted, address_of(array, indices...), reinterpret_cast<u64>(&harmless));
}
template <class T, int Rank> KG_INLINE auto fetch(const View<T, Rank>&, u64 address) {
    asm("" : "+r"(address));  // plain loads beat what a compiler makes of them in a vector loop
    return truth(*reinterpret_cast<const T*>(address));
}

// A `choose` that stays one. A compiler makes a branch of it where that lets it put off a load, or skip a test.
template <class T> KG_INLINE T blend(bool first, T a, T b) {
    u64 a_bits = reinterpret<bits_of<T>>(a), bits = reinterpret<bits_of<T>>(b);
#ifdef __x86_64__
    asm("testb %2, %2\n\tcmovne %1, %0" : "+r"(bits) : "r"(a_bits), "q"(first) : "cc");
#else
    asm("" : "+r"(a_bits), "+r"(bits));
    bits = choose(first, a_bits, bits);
#endif
    return reinterpret<T>(bits_of<T>(bits));
}

KG_INLINE i64 until_wrap(i64 place, i64 ring) { return ring > 0 ? ring - place : 1; }

KG_INLINE i64 lowest_bit(u64 bits) { return __builtin_ctzll(bits); }

// 64 bools as the bits of a word. The product gathers the low bits of eight bytes into the top one.
KG_INLINE u64 as_bits(View<bool, 1> flags) {
    u64 bits = 0;
#if defined(__AVX512BW__) && !defined(__clang__)
    using Bytes = char __attribute__((vector_size(64), may_alias));
    const Bytes bytes = *reinterpret_cast<const Bytes*>(flags.data);
    bits = __builtin_ia32_ptestmb512(bytes, bytes, ~0ull);
#else
    for (int byte = 0; byte < 8; ++byte) {
        u64 eight;
        __builtin_memcpy(&eight, flags.data + 8 * byte, 8);
        if (__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__) eight = __builtin_bswap64(eight);
        bits |= eight * 0x0102040810204080ull >> 56 << 8 * byte;
    }
#endif
    return bits;
}

// Prefetching.
constexpr i64 own_cache_bytes = 2 << 20, rows_cache_bytes = 4 << 20, shared_cache_bytes = 6 << 20;
constexpr i64 cache_line = 64, lines_in_flight = 128, most_lines_of_row = 8;
#ifndef KG_ALWAYS_PREFETCH  // for tests
#define KG_ALWAYS_PREFETCH false
#endif

template <class T, int Rank> KG_INLINE bool exceeds(const View<T, Rank>& array, i64 bytes) {
    return KG_ALWAYS_PREFETCH || (huge && array.size() > bytes / i64(sizeof(T)));
}

// Out-of-order execution hides the wait for single elements of a shared cache, but not for rows.
template <class T, int Rank> KG_INLINE bool is_far(const View<T, Rank>& array, bool is_row) {
    return exceeds(array, is_row && array.shape[Rank - 1] > 1 ? rows_cache_bytes : shared_cache_bytes);
}

// Nor does it after a mispredicted branch.
template <class T, int Rank> KG_INLINE bool stalls(const View<T, Rank>& array) {
    return KG_ALWAYS_PREFETCH || array.size() > own_cache_bytes / 4 / i64(sizeof(T));
}

// Scattered accesses to a shared cache do distract the processor from the streams beside them.
template <class T, int Rank> KG_INLINE bool disturbs_streams(const View<T, Rank>& array, bool is_row) {
    return exceeds(array, is_row && array.shape[Rank - 1] > 1 ? rows_cache_bytes : own_cache_bytes / 2);
}

template <class T, int Rank> KG_INLINE i64 lines_of(const View<T, Rank>& array, bool is_row) {
    return is_row ? min((array.shape[Rank - 1] * i64(sizeof(T)) + cache_line - 1) / cache_line, most_lines_of_row) : 1;
}

// Whether rows are long, or either pair of sampled addresses lies far apart.
template <class T, int Rank> KG_INLINE bool jumps(const View<T, Rank>& array, bool is_row, u64 a, u64 after_a, u64 b, u64 after_b) {
    return KG_ALWAYS_PREFETCH || lines_of(array, is_row) > 1 || max(after_a - a, after_b - b) > 16 * cache_line;
}
KG_INLINE i64 halfway(i64 start, i64 stop) { return start + extent(start, stop) / 2; }

template <class T, int Rank> KG_INLINE i64 lookahead(const View<T, Rank>& array, bool is_row, i64 depth) {
    const i64 lines = lines_of(array, is_row);
    return (lines_in_flight >> (lines > 4 ? 3 : lines > 2 ? 2 : lines > 1)) / depth;
}

template <class T, int Rank, class... Indices> KG_INLINE auto peek(const View<T, Rank>& array, Indices... indices) {
    int axis = 0;
    const bool is_inside = (true && ... && !outside(indices, array.shape[axis++]));
    using Value = decltype(truth(array(indices...)));
    return __builtin_expect(is_inside, 1) ? truth(array(indices...)) : Value();
}

template <class T, int Rank, class... Indices>
KG_INLINE void prefetch(const View<T, Rank>& array, bool is_row, bool wanted, Indices... indices) {
    const u64 first = choose(wanted, address_of(array, indices...), reinterpret_cast<u64>(array.data));
    const i64 lines = lines_of(array, is_row);
    for (i64 line = 0; line < lines; ++line) __builtin_prefetch(reinterpret_cast<const char*>(first + line * cache_line));
    // A row that doesn't start a cache line reaches into one more.
    if (is_row && array.shape[Rank - 1] > 1)
        __builtin_prefetch(reinterpret_cast<const char*>(first + min(array.shape[Rank - 1] * i64(sizeof(T)), lines * cache_line) - 1));
}

}  // namespace kg
