// Arrays as kernels see them, and the settings that make one instance of an op.
#pragma once
#include "kgen/arithmetic.h"

namespace kg {

template <int Index, class First, class... Rest> struct Pick : Pick<Index - 1, Rest...> {};
template <class First, class... Rest> struct Pick<0, First, Rest...> { using type = First; };

template <class... Values> KG_INLINE constexpr i64 pick(int index, Values... values) {
    const i64 all[] = {i64(values)...};
    return all[index];
}

// An instance is compiled with KG_TYPES, one for each type parameter, and KG_SETTINGS: the flags below,
// then one for each argument (its Layout, choice or static value) and each size (its value, or -1 if not fixed).
template <int Index> using type = typename Pick<Index, KG_TYPES>::type;
KG_INLINE constexpr i64 setting(int index) { return pick(index, KG_SETTINGS); }
enum Layout : i64 { absent, dense, strided };

// The careful instance finds the first fault of a call known to fail: it guards the checks that are otherwise
// tested on the host, and keeps loops in the spec's order.
constexpr bool careful = setting(0) & 1;
// On a GPU, float accumulations are made in the spec's order.
constexpr bool deterministic = setting(0) & 2;
// On the CPU, some argument is too large for a core's own cache.
constexpr bool huge = setting(0) & 4;
// On a GPU, the call is large enough to repay packs, copies, pieces and the merging of atomics.
constexpr bool large = setting(0) & 8;
// On a GPU, no array spans 2^31 elements. Subscripts are checked at their full width first.
using Offset = either<(setting(0) & 16) != 0, i32, i64>;
// On the CPU, the rows of all strided arguments are contiguous. GCC finds that out only in loops without fused products.
constexpr bool contiguous_rows = setting(0) & 32;
// A frozen argument shows that this claim holds (kgen/analysis/claims.py), so its check is left out.
KG_INLINE constexpr bool is_settled(int claim) { return setting(0) >> (24 + claim) & 1; }

KG_INLINE constexpr i64 fixed_or(i64 fixed, i64 size) { return fixed >= 0 ? fixed : size; }

// The number of values in start..stop, and of iterations in a nest. Both saturate, far past any loop that ends.
constexpr i64 endless = 1ll << 62;
KG_INLINE constexpr i64 extent(i64 start, i64 stop) {
    return stop <= start ? 0 : u64(stop) - u64(start) > u64(endless) ? endless : stop - start;
}
template <class... Extents> KG_INLINE constexpr i64 count(Extents... extents) {
    if ((false || ... || (extents <= 0))) return 0;
    return (1.0 * ... * f64(extents)) >= f64(endless) ? endless : (i64(1) * ... * extents);
}

// Steps a loop's variable without passing `stop`, where it could overflow.
KG_INLINE i64 advance(i64 value, i64 step, i64 stop) { return u64(stop) - u64(value) > u64(step) ? value + step : stop; }

template <int Rank> struct Coordinates {
    i64 of[Rank ? Rank : 1];
    KG_INLINE constexpr i64 operator[](int axis) const { return of[axis]; }
};

// The last axis varies fastest. 64-bit division is many times slower than 32-bit, on a GPU above all.
template <int Rank> KG_INLINE Coordinates<Rank> unravel(i64 flat, Coordinates<Rank> shape) {
    Coordinates<Rank> at{};
    for (int axis = Rank - 1; axis > 0; --axis) {
        const u64 extent = shape[axis];
        i64 rest = 0;
        if (axis > 1 || shape[0] != 1) rest = (u64(flat) | extent) >> 32 ? i64(u64(flat) / extent) : i64(u32(flat) / u32(extent));
        at.of[axis] = flat - rest * i64(extent);
        flat = rest;
    }
    at.of[0] = flat;
    return at;
}
template <class... Extents> KG_INLINE auto unravel(i64 flat, Extents... extents) {
    return unravel(flat, Coordinates<sizeof...(Extents)>{{extents...}});
}

template <class T, int Rank> struct View {
    T* data;
    Coordinates<Rank> shape, strides;

    template <class... Indices> KG_INLINE T& operator()(Indices... indices) const {
        static_assert(sizeof...(Indices) == Rank);
        return at({{i64(indices)...}});
    }
    template <class Integer = Offset> KG_INLINE T& at(Coordinates<Rank> indices) const {
        Integer offset = 0;
        for (int axis = 0; axis < Rank; ++axis) offset += Integer(indices[axis]) * Integer(strides[axis]);
        return data[offset];
    }
    KG_INLINE i64 size() const {
        u64 elements = 1;
        for (int axis = 0; axis < Rank; ++axis) elements *= shape[axis];
        return i64(elements);
    }
};

template <int Rank> KG_INLINE Coordinates<Rank> dense_strides(Coordinates<Rank> shape) {
    Coordinates<Rank> strides{};
    i64 stride = 1;
    for (int axis = Rank - 1; axis >= 0; --axis) {
        strides.of[axis] = stride;
        stride = multiply(stride, shape[axis]);
    }
    return strides;
}

template <class T, class... Extents> KG_INLINE View<T, sizeof...(Extents)> dense_view(T* data, Extents... extents) {
    const Coordinates<sizeof...(Extents)> shape{{i64(extents)...}};
    return {data, shape, dense_strides(shape)};
}

// What the host passes for an array. Strides count elements.
template <class T, int Rank> struct Buffer {
    T* data;
    Coordinates<Rank> strides;

    KG_INLINE operator Buffer<const T, Rank>() const { return {data, strides}; }

    // Dense strides are worked out again from the extents, so that the compiler sees the constants among them.
    template <class... Extents> KG_INLINE View<T, Rank> view(i64 layout, Extents... extents) const {
        View<T, Rank> view = dense_view(data, extents...);
        if (layout == strided) view.strides = strides;
        if (contiguous_rows && Rank > 1) view.strides.of[Rank - 1] = 1;
        return view;
    }
};

template <class T> struct Buffer<T, 0> {
    T* data;

    KG_INLINE operator Buffer<const T, 0>() const { return {data}; }
    KG_INLINE View<T, 0> view(i64) const { return dense_view(data); }
};

template <class T, int Rank> KG_INLINE Buffer<T, Rank> buffer_of(View<T, Rank> view) {
    if constexpr (Rank == 0) return {view.data};
    else return {view.data, view.strides};
}

template <class T, int Rank> KG_INLINE void fill(View<T, Rank> dense, T value) {
    for (i64 i = 0, size = dense.size(); i < size; ++i) dense.data[i] = value;
}

}  // namespace kg
