// Loads, stores and accumulations in vector lanes. No inactive lane's element is written, and nothing outside an array
// is read. `Step` is how many elements lie between neighbouring lanes, or 0 if the instance doesn't fix that.
#pragma once
#include "kgen/simd_arithmetic.h"

namespace kg::simd {

template <class T> using plain = decltype(truth(*static_cast<T*>(nullptr)));
template <class T> using element = either<is<plain<T>, bool>, u8, plain<T>>;

// It wraps, and is anything for a lane that is inactive.
template <class T, int Rank, class... I> KG_INLINE u64 offset_of(const View<T, Rank>& array, int lane, const I&... indices) {
    static_assert(sizeof...(I) == Rank);
    u64 offset = 0;
    int axis = 0;
    ((offset += u64(lane_of(indices, lane)) * u64(array.strides[axis++])), ...);
    return offset;
}
template <class T, int Rank, class... I> KG_INLINE auto first_address(const View<T, Rank>& array, const I&... indices) {
    return (element<T>*)array.data + i64(offset_of(array, 0, indices...));
}

template <int W, class T> KG_INLINE Lanes<T, W> load_all(const T* from) {
    if constexpr (is_split<T, W>) {
        return {load_all<W / 2>(from), load_all<W / 2>(from + W / 2)};
    } else {
        vector<raw<T>, W * sizeof(T)> values;
        __builtin_memcpy(&values, from, sizeof values);
        if constexpr (slots<T, W> == W) return {values};
        else return {part<0, W>(values, upto<slots<T, W>>())};
    }
}
template <class T, int W> KG_INLINE void store_all(T* to, const Lanes<T, W>& a) {
    if constexpr (is_split<T, W>) {
        store_all(to, a.low), store_all(to + W / 2, a.high);
    } else {
        // As elements, so that the compiler knows that no other type's values change.
        typedef raw<T> Elements __attribute__((vector_size(W * sizeof(T)), aligned(1)));
        if constexpr (is_half<T> || slots<T, W> != W) __builtin_memcpy(to, &a.all, W * sizeof(T));
        else *reinterpret_cast<Elements*>(to) = a.all;
    }
}

#if defined(__AVX512BW__) && defined(__AVX512VL__) && defined(__AVX512DQ__)
#define KG_MASK_REGISTERS
constexpr int narrowest_masked = 1;
#elif defined(__AVX2__)
constexpr int narrowest_masked = 4;
#else
constexpr int narrowest_masked = 16;
#endif

// The compilers' builtins differ in their pointers' types.
struct Pointer {
    const void* to;
    template <class T> KG_INLINE operator T*() const { return (T*)to; }
};
template <int Bytes> using Word = either<Bytes == 1, char, signed_of<Bytes>>;
#define KG_MASKED(bytes, length, ...) if constexpr (sizeof(T) == bytes && sizeof(V) == length) __VA_ARGS__;
#define KG_EACH_LENGTH(BY, bytes, name) BY(bytes, 16, name##128_mask) BY(bytes, 32, name##256_mask) BY(bytes, 64, name##512_mask)
#define KG_EACH_SIZE(BY, name) KG_EACH_LENGTH(BY, 1, name##qi) KG_EACH_LENGTH(BY, 2, name##hi) KG_EACH_LENGTH(BY, 4, name##si) KG_EACH_LENGTH(BY, 8, name##di)
#define KG_LOAD(bytes, length, builtin) KG_MASKED(bytes, length, values = builtin(at, V{}, signs(active)))
#define KG_STORE(bytes, length, builtin) KG_MASKED(bytes, length, builtin(at, (V)a.all, signs(active)))

// With zeros in the rest of the register.
template <class T, int W> KG_INLINE auto only_lanes(const Lanes<T, W>& active) { return active.all & (Register<T, W>)(lane_numbers<T, W>().all < W); }

template <class T, int W> KG_INLINE Lanes<T, W> load_masked(const Lanes<signed_of<sizeof(T)>, W>& active, const T* from) noexcept {
    if constexpr (is_split<T, W>) {
        return {load_masked(active.low, from), load_masked(active.high, from + W / 2)};
    } else {
        using V = Register<Word<sizeof(T)>, W>;
        const Pointer at{from};
        V values;
#if defined(KG_MASK_REGISTERS)
        KG_EACH_SIZE(KG_LOAD, __builtin_ia32_loaddqu)
#elif defined(__AVX2__)
        KG_MASKED(4, 16, values = __builtin_ia32_maskloadd(at, only_lanes(active)))
        KG_MASKED(4, 32, values = __builtin_ia32_maskloadd256(at, active.all))
        KG_MASKED(8, 16, values = __builtin_ia32_maskloadq(at, only_lanes(active)))
        KG_MASKED(8, 32, values = __builtin_ia32_maskloadq256(at, active.all))
#endif
        return {(Register<T, W>)values};
    }
}
template <class T, int W> KG_INLINE void store_masked(const Lanes<signed_of<sizeof(T)>, W>& active, T* to, const Lanes<T, W>& a) noexcept {
    if constexpr (is_split<T, W>) {
        store_masked(active.low, to, a.low), store_masked(active.high, to + W / 2, a.high);
    } else {
        using V = Register<Word<sizeof(T)>, W>;
        const Pointer at{to};
#if defined(KG_MASK_REGISTERS)
        KG_EACH_SIZE(KG_STORE, __builtin_ia32_storedqu)
#elif defined(__AVX2__)
        // Some processors take a dozen cycles over each masked store.
        const u64 lanes = signs(active);
        if (lanes == (1 << W) - 1) return store_all(to, a);
        if (lanes == 0) return;
        KG_MASKED(4, 16, __builtin_ia32_maskstored(at, only_lanes(active), (V)a.all))
        KG_MASKED(4, 32, __builtin_ia32_maskstored256(at, active.all, (V)a.all))
        KG_MASKED(8, 16, __builtin_ia32_maskstoreq(at, only_lanes(active), (V)a.all))
        KG_MASKED(8, 32, __builtin_ia32_maskstoreq256(at, active.all, (V)a.all))
#endif
    }
}

template <int W, class T> __attribute__((noinline)) Lanes<T, W> load_some(u64 active, const T* from, i64 step) noexcept {
    Lanes<T, W> values{};
    KG_EACH_LANE(lane, active) set_lane(values, lane, from[i64(lane * step)]);
    return values;
}
template <class T, int W> __attribute__((noinline)) void store_some(u64 active, T* to, Lanes<T, W> a) noexcept {
    KG_EACH_LANE(lane, active) to[lane] = lane_of(a, lane);
}

// Whether so many elements from an address on lie between the first and the last of an array that isn't empty.
template <class T, int Rank> KG_INLINE bool spans(const View<T, Rank>& array, const void* from, i64 elements) {
    i64 last = 0;
    for (int axis = 0; axis < Rank; ++axis) last += (array.shape[axis] - 1) * array.strides[axis];
    const i64 first = i64(u64(from) - u64(array.data)) / i64(sizeof(T));
    return first >= 0 && first + elements <= last + 1;
}

// Takes lane I from the register that holds element I * Step, of those that cover them all. The last ends with them.
template <int Step, int Which, class V, int... I> KG_INLINE V merged(V so_far, V next, Indices<I...>) {
    constexpr int W = sizeof...(I), start = Which == Step - 1 ? (W - 1) * Step + 1 - W : Which * W;
    return KG_SHUFFLE(so_far, next, (I * Step >= Which * W ? (I * Step < start + W ? W + I * Step - start : -1) : Which == 1 ? I * Step : I)...);
}
template <class V, int... I> KG_INLINE V reversed(V x, Indices<I...>) { return KG_SHUFFLE(x, x, (int(sizeof...(I)) - 1 - I)...); }
template <int Step, int W, class T> KG_INLINE Lanes<T, W> load_spaced(const T* from) {
    if constexpr (is_split<T, W>) {
        return {load_spaced<Step, W / 2>(from), load_spaced<Step, W / 2>(from + W / 2 * Step)};
    } else if constexpr (Step == -1) {
        return {reversed(load_all<W>(from - (W - 1)).all, upto<W>())};
    } else if constexpr (Step == 2) {
        using V = vector<either<sizeof(T) == 4, f32, either<sizeof(T) == 8, f64, raw<T>>>, W * sizeof(T)>;
        return {(Register<T, W>)evens<1>((V)load_all<W>(from).all, (V)load_all<W>(from + W - 1).all, upto<W>())};
    } else {
        auto values = load_all<W>(from).all;
        values = merged<Step, 1>(values, load_all<W>(from + W).all, upto<W>());
        if constexpr (Step > 3) values = merged<Step, 2>(values, load_all<W>(from + 2 * W).all, upto<W>());
        return {merged<Step, Step - 1>(values, load_all<W>(from + (W - 1) * Step + 1 - W).all, upto<W>())};
    }
}

// Operands that are read lane by lane go through memory, where a compiler would take them out of registers one by one.
template <class A> KG_INLINE void spill(A& a) {
    if constexpr (is_lanes<A>) asm("" : "+m"(a));
}
template <class A, class B> KG_INLINE void spill(Factors<A, B>& term) { spill(term.left), spill(term.right); }

template <class T, int Rank, class... I> KG_INLINE T& at_lane(const View<T, Rank>& array, int lane, const I&... indices) {
    return array.data[i64(offset_of(array, lane, indices...))];
}
template <int First, class T, int Rank, int... L, class... I> KG_INLINE auto fetched(Indices<L...>, const View<T, Rank>& array, const I&... indices) {
    using E = element<T>;
    return Register<E, sizeof...(L)>{raw<E>((const E&)at_lane(array, First + L, indices...))...};
}
// Plain loads are as quick as the instruction that gathers, and on some processors several times quicker.
template <int W, int First, class T, int Rank, class... I> KG_INLINE Lanes<element<T>, W> load_parts(const View<T, Rank>& array, const I&... indices) {
    if constexpr (is_split<T, W>) return {load_parts<W / 2, First>(array, indices...), load_parts<W / 2, First + W / 2>(array, indices...)};
    else return {fetched<First>(upto<W>(), array, indices...)};
}
template <int W, class T, int Rank, class... I> KG_INLINE auto load_apart(const View<T, Rank>& array, I... indices) {
    (spill(indices), ...);
    return load_parts<W, 0>(array, indices...);
}
// If one lane is active, every axis has an element 0.
template <class M, class A> KG_INLINE auto or_zero(const M& active, const A& index) {
    if constexpr (is_all<M> || !width_of<A>) return index;
    else return choose<type_of<A>>(active, index, type_of<A>());
}

template <i64 Step, class M, class T, int Rank, class... I> KG_INLINE Lanes<element<T>, width_of<M>> load_elements(const M& active, const View<T, Rank>& array, const I&... indices) {
    constexpr int W = width_of<M>;
    constexpr bool is_spaced = Step && Step >= -1 && Step <= 4 && slots<T, W> == W && (Step < 3 || sizeof(T) == 4 || register_bytes == 64);
    if constexpr (Step == 1) {
        const auto* from = first_address(array, indices...);
        if constexpr (is_all<M>) return load_all<W>(from);
        else if constexpr (sizeof(T) >= narrowest_masked) return load_masked(flags<W, sizeof(T)>(active), from);
        else return any(active) && spans(array, from, W) ? load_all<W>(from) : load_some<W>(bits_in(active), from, 1);
    } else if constexpr (is_all<M> && is_spaced) {
        return load_spaced<Step, W>(first_address(array, indices...));
    } else if constexpr (!is_all<M> && !(... || is_lanes<I>)) {
        const u64 lanes = bits_in(active);
        if (lanes == bits_in(every(active))) return load_elements<Step>(every(active), array, indices...);
        return load_some<W>(lanes, first_address(array, indices...), offset_of(array, 1, indices...) - offset_of(array, 0, indices...));
    } else {
        if (!any(active)) return splat<W>(element<T>());
        return load_apart<W>(array, or_zero(active, indices)...);
    }
}
template <i64 Step, class M, class T, int Rank, class... I> KG_INLINE auto load(const M& active, const View<T, Rank>& array, const I&... indices) {
    return as<plain<T>, width_of<M>>(load_elements<Step>(active, array, indices...));
}

template <int Last, class A> KG_INLINE i64 end_lane(const A& a) {
    if constexpr (!is_lanes<A>) return lane_of(a, 0);
    else if constexpr (is_split<type_of<A>, width_of<A>>) return end_lane<Last>(half<Last>(a));
    else return a.all[Last * (width_of<A> - 1)];
}
// For subscripts that only rise or only fall from lane to lane, and are often all the same.
template <i64 Step, class M, class T, int Rank, class... I> KG_INLINE auto load_stairs(const M& active, const View<T, Rank>& array, const I&... indices) {
    if constexpr (is_all<M>)
        if ((... && (end_lane<0>(indices) == end_lane<1>(indices))))
            return as<plain<T>, width_of<M>>(splat<width_of<M>>((const element<T>&)array(end_lane<0>(indices)...)));
    return load<Step>(active, array, indices...);
}

// Lane by lane, in their order, so that several may reach one element.
struct Last {};
template <class Op, class T, class A> KG_INLINE void update_one(Op op, T& target, A value) {
    if constexpr (is<Op, Last>) target = kg::cast<T>(value);
    else kg::update(op, target, value);
}
template <class M, class Op, class A, class T, int Rank, class... I> KG_INLINE void scatter(const M& active, Op op, A value, const View<T, Rank>& array, I... indices) {
    spill(value), (spill(indices), ...);
    if constexpr (is_all<M>) {
        _Pragma("GCC unroll 4") for (int lane = 0; lane < width_of<M>; ++lane) update_one(op, at_lane(array, lane, indices...), lane_of(value, lane));
    } else {
        KG_EACH_LANE(lane, bits_in(active)) update_one(op, at_lane(array, lane, indices...), lane_of(value, lane));
    }
}

template <i64 Step, class M, class A, class T, int Rank, class... I> KG_INLINE void store(const M& active, const A& value, const View<T, Rank>& array, const I&... indices) {
    constexpr int W = width_of<M>;
    if constexpr (Step == 1) {
        auto* to = first_address(array, indices...);
        auto values = as<element<T>, W>(value);
        if constexpr (is_all<M>) store_all(to, values);
        else if constexpr (sizeof(T) >= narrowest_masked) store_masked(flags<W, sizeof(T)>(active), to, values);
        else if (const u64 lanes = bits_in(active); lanes == bits_in(every(active))) store_all(to, values);
        else if (lanes) store_some(lanes, to, values);
    } else {
        scatter(active, Last(), value, array, indices...);
    }
}
template <i64 Step, class M, class Op, class A, class T, int Rank, class... I>
KG_INLINE void accumulate(const M& active, Op op, const A& value, const View<T, Rank>& array, const I&... indices) {
    if constexpr (Step == 1) store<1>(active, updated(op, load<1>(active, array, indices...), value), array, indices...);
    else scatter(active, op, value, array, indices...);
}

// Each lane has a record of neighbouring elements, and the subscripts are those of its first.
template <class V, int Fields> struct Record { V of[Fields]; };
template <class V, class... Same> KG_INLINE Record<V, 1 + sizeof...(Same)> record(const V& first, const Same&... others) { return {{first, others...}}; }

// Gives register `Which` of the records the lanes that hold one field.
template <int Fields, int Which, int Field, class V, int... I> KG_INLINE V with_field(V so_far, V values, Indices<I...>) {
    constexpr int W = sizeof...(I);
    return KG_SHUFFLE(so_far, values, ((Which * W + I) % Fields == Field ? W + (Which * W + I) / Fields : Field == 1 ? (Which * W + I) / Fields : I)...);
}
template <int Which, class T, int W, class... Rest> KG_INLINE void interleave(T* to, Lanes<T, W> first, Lanes<T, W> second, Rest... rest) {
    constexpr int fields = 2 + sizeof...(rest);
    if constexpr (is_split<T, W>) {
        interleave<0>(to, first.low, second.low, rest.low...), interleave<0>(to + fields * W / 2, first.high, second.high, rest.high...);
    } else if constexpr (Which < fields) {
        Register<T, W> later[] = {rest.all..., first.all}, values = with_field<fields, Which, 1>(first.all, second.all, upto<W>());
        if constexpr (fields > 2) values = with_field<fields, Which, 2>(values, later[0], upto<W>());
        if constexpr (fields > 3) values = with_field<fields, Which, 3>(values, later[1], upto<W>());
        store_all(to + Which * W, Lanes<T, W>{values});
        interleave<Which + 1>(to, first, second, rest...);
    }
}
template <i64 Step, int... F, class M, class V, class T, int Rank, class... I>
KG_INLINE void store_fields(Indices<F...>, const M& active, Record<V, sizeof...(F)> fields, const View<T, Rank>& array, I... indices) {
    constexpr int W = width_of<M>;
    if constexpr (is_all<M> && Step == sizeof...(F) && slots<T, W> == W) {
        interleave<0>(first_address(array, indices...), as<element<T>, W>(fields.of[F])...);
    } else {
        KG_EACH_LANE(lane, bits_in(active)) {
            T* first = &at_lane(array, lane, indices...);
            ((first[F * array.strides[Rank - 1]] = lane_of(fields.of[F], lane)), ...);
        }
    }
}
template <i64 Step, class M, class V, int Fields, class... Place> KG_INLINE void store_records(const M& active, const Record<V, Fields>& fields, const Place&... place) {
    store_fields<Step>(upto<Fields>(), active, fields, place...);
}

// The last axis of an array that each lane has for itself is the lane's. Only the lanes' own code ever sees it.
template <class M, class A, class T, int Rank, class... I> KG_INLINE void store_own(const M& active, const A& value, const View<T, Rank>& array, const I&... indices) {
    constexpr int W = width_of<M>;
    auto* to = first_address(array, indices...);
    store_all(to, pick(active, as<element<T>, W>(value), load_all<W>(to)));
}

// The `Step` of a subscript with this slope, given the fixed extents of the later axes, or -1.
template <class... Extents> KG_INLINE constexpr i64 step(i64 layout, int rank, i64 slope, Extents... later) {
    const bool is_dense = layout != strided || (contiguous_rows && rank > 1 && sizeof...(later) == 0);
    return is_dense && count(later...) < 1 << 20 ? slope * count(later...) : 0;
}

}  // namespace kg::simd
