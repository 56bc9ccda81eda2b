// The terms of a contraction, tiled for the registers: see kgen/passes/cpu/contract.py.
#pragma once
#include "kgen/arrays.h"

#define KG_UNROLLED _Pragma("GCC unroll 8")

namespace kg {

// A block of sums has 6 rows, of 2 vectors in 16 registers or of 4 in 32. The columns of such blocks are a *strip*.
KG_INLINE constexpr i64 register_rows() { return 6; }
#if defined(__AVX512F__) || defined(__aarch64__)
constexpr int strip_vectors = 4;
#else
constexpr int strip_vectors = 2;
#endif
template <class T> KG_INLINE constexpr i64 strip(T) { return strip_vectors * math::register_bytes / sizeof(T); }

// A tile's sums and operands fit one core's cache.
template <class T> KG_INLINE constexpr i64 tile_columns(T) { return 1024 / sizeof(T); }
// `others` is how many tiles there are for each piece of the rows.
KG_INLINE i64 tile_rows(i64 rows, i64 columns, i64 depth, i64 others, bool has_whole_rows, bool is_triangle) {
    i64 most = is_triangle ? 48 : 192;
    // Long rows take no more memory than the right operand does.
    if (has_whole_rows) most = min(most, max(max((1 << 16) / max(columns, 1ll), min(depth / 2, 48ll)), 2ll));
    // Threads get like shares of a few tiles.
    const i64 pieces = max(cdiv(rows, most), cdiv(4ll, max(others, 1ll)));
    const bool is_small = count(rows, columns, depth) < 1 << 18;
    return is_small ? most : min(most, max(cdiv(rows, pieces + (pieces & others & 1)) + register_rows() - 1, 24ll));
}

KG_INLINE bool is_worth_tiling(i64 rows, i64 columns, i64 depth) {
#ifdef KG_ALWAYS_TILE  // for tests
    return rows > 0 && columns > 0 && depth > 0;
#else
    return rows >= 4 && columns >= 4 && depth >= 4 && count(rows, columns, depth) >= 4096;
#endif
}

// Copies of overlapping windows pay if many rows use them, or if the row that they move along is too short for vectors.
KG_INLINE bool is_worth_copying(i64 rows, i64 row_length) {
#ifdef KG_ALWAYS_TILE
    return true;
#else
    return rows >= 32 || row_length < 32;
#endif
}

// The length of an axis's pieces, if each of its steps has `later` points and a piece may have `most`.
KG_INLINE i64 piece_length(i64 extent, i64 later, i64 most, i64 grain) {
    const i64 longest = max(most / max(later, 1ll), 1ll), even = max(cdiv(extent, cdiv(extent, longest)), 1ll);
    return later == 1 ? min(cdiv(even, grain) * grain, longest) : even;
}

struct Products {
    template <class V> static KG_INLINE V add(V sum, V left, V right) { return math::fma(left, right, sum); }
};
struct SquaredDifferences {
    template <class V> static KG_INLINE V add(V sum, V left, V right) { return math::fma(left - right, left - right, sum); }
};
struct AbsoluteDifferences {
    template <class V> static KG_INLINE V add(V sum, V left, V right) { return sum + math::fabs(left - right); }
};

// An operand's value for a row or a column, at a depth.
template <class T> struct Packed {
    const T* data;
    i64 step, depth_step;
};

template <class Terms, int Vectors, class T>
__attribute__((noinline)) void add_strip(T* totals, i64 rows, i64 columns, i64 width, i64 depth, Packed<T> left, Packed<T> right, bool is_first) {
    typedef T V __attribute__((vector_size(math::register_bytes)));
    typedef T Unaligned __attribute__((vector_size(math::register_bytes), aligned(sizeof(T)), may_alias));
    constexpr int lanes = math::lanes<V>, full = Vectors * lanes, block_rows = register_rows(), deepest = 128;
    depth = max(min(depth, i64(deepest)), 0ll);
    // The strip is copied, so that it stays in the first cache, and padded to whole vectors.
    alignas(64) T packed[deepest][full], edge[block_rows][full] = {};
    if (width == full && right.step == 1) {
        for (i64 k = 0; k < depth; ++k)
            KG_UNROLLED for (int at = 0; at < full; at += lanes) *(Unaligned*)&packed[k][at] = *(const Unaligned*)(right.data + k * right.depth_step + at);
    } else {
        if (width < full) __builtin_memset(packed, 0, depth * sizeof packed[0]);
        for (i64 column = 0; column < width; ++column)
            _Pragma("GCC unroll 4") for (i64 k = 0; k < depth; ++k) {
                T value = right.data[column * right.step + k * right.depth_step];
                asm("" : "+g"(value));  // not worth the time that it takes to vectorise
                packed[k][column] = value;
            }
    }
    for (i64 top = 0; top < rows; top += block_rows) {
        const i64 height = min(rows - top, i64(block_rows));
        V sums[block_rows][Vectors];
        const T* lefts[block_rows];
        KG_UNROLLED for (int row = 0; row < block_rows; ++row) {
            lefts[row] = left.data + (top + min(i64(row), height - 1)) * left.step;
            KG_UNROLLED for (int at = 0; at < Vectors; ++at) sums[row][at] = math::splat<V>(-0.0f);
        }
        for (i64 k = 0, offset = 0; k < depth; ++k, offset += left.depth_step) {
            KG_UNROLLED for (int row = 0; row < block_rows; ++row) {
                const V value = math::splat<V>(lefts[row][offset]);
                KG_UNROLLED for (int at = 0; at < Vectors; ++at) sums[row][at] = Terms::add(sums[row][at], value, V(*(const Unaligned*)&packed[k][at * lanes]));
            }
        }
        T* const corner = totals + top * columns;
        const bool is_whole = height == block_rows && width == full;
        KG_UNROLLED for (int row = 0; row < block_rows; ++row) {
            Unaligned* const to = reinterpret_cast<Unaligned*>(is_whole ? corner + row * columns : edge[row]);
            KG_UNROLLED for (int at = 0; at < Vectors; ++at) to[at] = is_first || !is_whole ? sums[row][at] : to[at] + sums[row][at];
        }
        if (!is_whole)
            for (i64 row = 0; row < height; ++row)
                for (i64 column = 0; column < width; ++column)
                    corner[row * columns + column] = is_first ? edge[row][column] : corner[row * columns + column] + edge[row][column];
    }
}

// Each array is dense, and is read as a matrix. All sizes follow from the arrays' own, so nothing lies outside them.
template <class Terms, class T, int Rank, int LeftRank, int RightRank>
KG_INLINE void contract(View<T, Rank> totals, View<T, LeftRank> left, View<T, RightRank> right, i64 rows, i64 terms,
                        bool left_along_depth, bool right_along_depth, bool is_first) {
    if (rows <= 0 || totals.size() < rows) return;
    const i64 columns = totals.size() / rows, depth = min(left.size() / rows, right.size() / columns);
    constexpr i64 lanes = math::register_bytes / sizeof(T);
    for (i64 first = 0, width; first < columns; first += width) {
        const i64 rest = columns - first;
        const auto add = rest <= lanes ? add_strip<Terms, 1, T> : rest <= 2 * lanes ? add_strip<Terms, 2, T> : add_strip<Terms, strip_vectors, T>;
        width = min(rest, strip(T()));
        add(totals.data + first, rows, columns, width, min(terms, depth), left_along_depth ? Packed<T>{left.data, depth, 1} : Packed<T>{left.data, 1, rows},
            right_along_depth ? Packed<T>{right.data + first * depth, depth, 1} : Packed<T>{right.data + first, 1, columns}, is_first);
    }
}
// An instance of integers has these calls, but doesn't come to them.
template <class Terms, class T, int Rank, class... Operands> KG_INLINE void add_terms(View<T, Rank> totals, Operands... operands) {
    if constexpr (is_float<T>) contract<Terms>(totals, operands...);
}
template <class... Operands> KG_INLINE void add_products(Operands... operands) { add_terms<Products>(operands...); }
template <class... Operands> KG_INLINE void add_squared_differences(Operands... operands) { add_terms<SquaredDifferences>(operands...); }
template <class... Operands> KG_INLINE void add_absolute_differences(Operands... operands) { add_terms<AbsoluteDifferences>(operands...); }

// Adds the totals of one piece to what is carried, and leaves them as the totals so far.
template <class T, int Rank> KG_INLINE void carry_over(View<T, Rank> totals, View<f64, Rank + 1> carried, bool is_first) {
    for (i64 at = 0, size = min(totals.size(), carried.size()); at < size; ++at)
        totals.data[at] = T(carried.data[at] = is_first ? totals.data[at] : carried.data[at] + totals.data[at]);
}

}  // namespace kg
