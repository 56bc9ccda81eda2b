// Loops that run in vector lanes, and their reductions: see kgen/passes/cpu/vectorize.
#pragma once
#include "kgen/simd_memory.h"

namespace kg {

// How many iterations run in step, to fill so many registers with elements of so many bits. 1 is for a scalar loop.
KG_INLINE constexpr i64 lane_count(bool is_wanted, i64 registers, i64 element_bits, i64 fixed_extent) {
#ifdef KG_NO_LANES
    is_wanted = false;
#endif
    if (fixed_extent < 0) registers = min(registers, 4ll);  // or short rows would never fill them
    i64 lanes = is_wanted && !careful ? min(registers * simd::register_bytes * 8 / element_bits, 64ll) : 1;
    while (fixed_extent >= 0 && lanes > 1 && lanes > fixed_extent) lanes /= 2;
    return fixed_extent >= 0 && fixed_extent < 4 ? 1 : lanes;
}
KG_INLINE constexpr i64 vector_bits() { return simd::register_bytes * 8; }

}  // namespace kg

namespace kg::simd {

enum Outcome { done, failed, again };

enum Ways { masked = 0, has_whole = 1, may_overlap = 2, may_repeat = 4, ends_narrow = 8 };

template <int W, int Bytes> KG_INLINE auto first_lanes(int count) { return test(Less(), lane_numbers<signed_of<Bytes>, W>(), splat<W>(signed_of<Bytes>(count))); }
template <int W, int Bytes> KG_INLINE auto one_lane(int lane) { return test(Equal(), lane_numbers<signed_of<Bytes>, W>(), splat<W>(signed_of<Bytes>(lane))); }
KG_INLINE constexpr int lanes_for(i64 iterations) { return iterations <= 2 ? 2 : 2 * lanes_for((iterations + 1) / 2); }

// The body is given its first iteration and a mask, whose type has the width. `Length` is the loop's, or -1.
//
// With `has_whole` it is compiled once more, for vectors with no mask. With `may_overlap`, iterations can be run twice,
// so that the last vector is whole too. With `may_repeat` the body may ask to run `again`, before it has had an effect:
// a whole vector then runs masked, as do those after it, and a masked one lane by lane.
template <int W, int ElementBits, i64 Length, int Way, class Body> KG_INLINE bool fails_in_lanes(i64 start, i64 stop, Body& body) {
    if constexpr (W > 1) {
        constexpr int bytes = ElementBits / 8;
        constexpr bool is_known = Length >= 0 && (Way & has_whole), repeats = Way & may_repeat;
        constexpr i64 rest = is_known ? Length % W : W - 1;
        constexpr int Last = is_known && rest ? lanes_for(rest) : Way & ends_narrow ? kg::min(W, register_bytes / bytes) : W;
        constexpr bool ends_whole = is_known && rest && (rest == Last || ((Way & may_overlap) && Length >= Last));
        i64 left = extent(start, stop);
        if (is_known && left != Length) __builtin_trap();
        if constexpr (Way & has_whole) {
            const bool overlaps = !is_known && (Way & may_overlap) && left > W;
            Outcome outcome = done;
            do {
                for (; left >= W; left -= W, start += W)
                    if (KG_UNLIKELY((outcome = body(start, All<W, bytes>())) != done)) break;
            } while (overlaps && outcome == done && left && (start = stop - W, left = W));
            if constexpr (ends_whole)
                if (outcome == done && (outcome = body(stop - Last, All<Last, bytes>())) == done) left = 0;
            if (KG_UNLIKELY(outcome == failed)) return true;
        }
        if constexpr (repeats || (rest && !ends_whole)) {
            while (left > 0) {
                const int present = int(kg::min(left, i64(Last)));
                auto active = first_lanes<Last, bytes>(present);
                for (int lane = -1;; active = one_lane<Last, bytes>(lane)) {
                    const Outcome outcome = body(start, active);
                    if (KG_UNLIKELY(outcome == failed)) return true;
                    if (!repeats || (outcome == done && lane < 0) || ++lane == present) break;
                }
                left -= present, start += present;
                if ((Way & has_whole) && !repeats && (is_known || Last == W)) break;
            }
        }
    }
    return false;
}

// Lanes that have left a loop wait for the others, which may never leave it. So after a long wait each runs alone.
constexpr i64 longest_wait = 1 << 22;
template <class M, class N> KG_INLINE bool has_waited(i64& turns, const M& running, const N& active) {
    return KG_UNLIKELY(++turns > longest_wait) && any(without(active, running));
}

template <class Op, class V> KG_INLINE type_of<V> fold(Op op, const V& a) {
    using T = type_of<V>;
    if constexpr (is<T, bool>) return is<Op, And> || is<Op, Min> || is<Op, Multiply> ? !any(negated(a)) : any(a);
    else if constexpr (width_of<V> == 1 && is<T, i128>) return i128(u128(a.top.all[0]) << 64 | a.bottom.all[0]);
    else if constexpr (width_of<V> == 1) return a.all[0];
    else return fold(op, updated(op, half<0>(a), half<1>(a)));
}

// The last vector of a loop may be narrower than the others.
template <class V, class Change, class M> KG_INLINE void in_first_lanes(V& a, Change change, const M& active) {
    if constexpr (width_of<M> == width_of<V>) {
        change(a);
    } else {
        auto low = half<0>(a);
        in_first_lanes(low, change, active);
        a = join(low, half<1>(a));
    }
}

// A reduction over the lanes' iterations. A lane's f32 sum hands over to an f64 before its chain gets long.
template <class Op, class T, int W> struct Partial {
    static constexpr bool is_carried = is<Op, Add> && is<T, f32>;
    decltype(as<T, W>(T())) lanes = as<T, W>(identity<T>(Op()));
    f64 carry = -0.0;
    int terms = 0;

    template <class M, class A> KG_INLINE void take(const M& active, const A& value) {
        in_first_lanes(lanes, [&](auto& part) KG_LAMBDA { update(active, Op(), part, value); }, active);
        if constexpr (is_carried)
            if (KG_UNLIKELY(++terms == longest_chain / 2)) carry += fold(Op(), lanes), lanes = splat<W>(-0.0f), terms = 0;
    }
    KG_INLINE T total() const {
        if constexpr (is_carried) return f32(carry + fold(Op(), lanes));
        else return fold(Op(), lanes);
    }
};

template <bool Highest, class T, int W> struct Partial<Best<Highest>, T, W> {
    using Held = either<is<T, bool>, u8, T>;
    Mask<W, sizeof(T)> found{};
    Lanes<Held, W> best{};
    Lanes<i64, W> winner{};

    template <class M, class A, class B> KG_INLINE void take(const M& active, const A& value, const B& position) {
        auto challenging = [&](auto& has, auto& leader, auto& place) KG_LAMBDA { challenge(active, Best<Highest>(), value, position, has, leader, place); };
        in_first_lanes(found, [&](auto& has) KG_LAMBDA {
            in_first_lanes(best, [&](auto& leader) KG_LAMBDA {
                in_first_lanes(winner, [&](auto& place) KG_LAMBDA { challenging(has, leader, place); }, active);
            }, active);
        }, active);
    }
    KG_INLINE Entrant<T> total() const {
        using Order = either<Highest, Max, Min>;
        const Held leader = fold(Order(), pick(found, best, splat<W>(identity<Held>(Order()))));
        auto ties = without(found, beats<Held, Highest>(splat<W>(leader), best));
        return {T(leader), fold(Min(), pick(ties, winner, splat<W>(highest<i64>()))), any(found)};
    }
};

// The carries of a variable's lanes, as in sums.h. The totals lie apart, in memory, so that the counts get registers.
template <class V> struct Totals {
    f64 of[is<type_of<V>, f32> ? width_of<V> : 1];
    KG_INLINE explicit Totals(const V&) {}
};
template <class V> struct Carries {
    static constexpr int W = width_of<V>;
    static constexpr bool is_needed = is<type_of<V>, f32>;
    Totals<V>& totals;
    int terms = 0;
    bool is_used = false;

    KG_INLINE explicit Carries(Totals<V>& totals) : totals(totals) {}
    KG_INLINE void make_room(V& sums, i64 more) {
        if constexpr (is_needed) {
            if (KG_UNLIKELY(terms + int(more) > longest_chain)) {
                store_all(totals.of, add<f64>(sums, is_used ? load_all<W>(totals.of) : splat<W>(-0.0)));
                asm("" : "+m"(totals));
                sums = splat<W>(-0.0f), terms = 0, is_used = true;
            }
            terms += int(more);
        }
    }
    KG_INLINE V total(const V& sums) const {
        if constexpr (is_needed)
            if (KG_UNLIKELY(is_used)) return convert<f32>(add<f64>(sums, load_all<W>(totals.of)));
        return sums;
    }
    KG_INLINE void finish(V& sums) { sums = total(sums); }
    template <class M> KG_INLINE void forget(const M& active) {
        if constexpr (is_needed)
            if (is_used) store_all(totals.of, pick(active, splat<W>(-0.0), load_all<W>(totals.of)));
    }
};

}  // namespace kg::simd

namespace simd = kg::simd;
