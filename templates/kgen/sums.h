// Long f32 sums. A sum stays in f32 for a short chain of terms, and then hands what it has to its carry, which loses nothing.
// A sum of no more terms than that is just as the spec wrote it. kgen/passes/carries.py places the calls.
#pragma once
#include "kgen/arrays.h"
#include "kgen/operators.h"

namespace kg {

constexpr i64 longest_chain = 128;  // as in kgen/analysis/sums.py

KG_INLINE i64 stop_after(i64 start, i64 stop, i64 length) {
    return KG_RARELY(u64(stop) - u64(start) > u64(length)) && start < stop ? start + length : stop;
}

// The end of the iterations that may go together, when each adds so many terms to a sum.
KG_INLINE i64 chunk_stop(i64 start, i64 stop, i64 terms, bool in_f32) {
    return in_f32 ? stop_after(start, stop, max(longest_chain / terms, 1ll)) : stop;
}
KG_INLINE bool is_long(i64 start, i64 stop, i64 terms, bool in_f32) { return KG_UNLIKELY(chunk_stop(start, stop, terms, in_f32) != stop); }

KG_INLINE void hand_over(f32& sum, f64& total) { total += sum, sum = -0.0f; }
// Knuth's TwoSum: what the total can't take stays in the sum. An infinite total would leave NaN, and gets a number instead.
KG_INLINE void hand_over(f32& sum, f32& total) {
    const f32 both = total + sum, taken = both - total, excess = ((both - taken) - total) + (taken - sum);
    constexpr f32 largest_ulp = 0x1p104f;
    total = both, sum = -(excess < largest_ulp ? excess : largest_ulp);
}

// The sums that a place holds: one, those of an array, or those of a pack.
template <class T> KG_INLINE T* first_sum(T& sum, long) { return &sum; }
template <class Array> KG_INLINE auto first_sum(Array& array, int) -> decltype(+array.data) { return array.data; }
template <class Pack> KG_INLINE auto first_sum(Pack& pack, int) -> decltype(+pack.of) { return pack.of; }
template <class Place> KG_INLINE auto sums_at(Place& place) { return first_sum(place, 0); }

template <class T, i64 Sums> struct Carry {
    template <class Place> KG_INLINE void take(Place&) {}
    template <class Place> KG_INLINE void make_room(Place&, i64) {}
    template <class Place> KG_INLINE void finish(Place&) {}
    template <class Place> KG_INLINE void forget(Place&, const T&) {}
    template <class Place> KG_INLINE T total(Place&, const T& sum) const { return sum; }
};

#ifdef __CUDACC__
#define KG_EACH_SUM _Pragma("unroll")
#else
#define KG_EACH_SUM
#endif

template <i64 Sums> struct Carry<f32, Sums> {
    // Many in f64 wouldn't fit a GPU thread's registers.
    using Total = either<(Sums > 8), f32, f64>;
    int terms = 0;
    bool is_used = false;
    Total totals[Sums > 0 ? Sums : 1];

    KG_INLINE Carry() {
        if (Sums == 1) totals[0] = 0;
    }

    template <class Place> KG_INLINE void take(Place& place) {
        f32* const sums = sums_at(place);
        if (!is_used) {
            KG_EACH_SUM for (i64 i = 0; i < Sums; ++i) totals[i] = -0.0f;
        }
        KG_EACH_SUM for (i64 i = 0; i < Sums; ++i) hand_over(sums[i], totals[i]);
        terms = 0, is_used = true;
    }
    template <class Place> KG_INLINE void make_room(Place& place, i64 more) {
        if (KG_UNLIKELY(terms + int(more) > longest_chain)) take(place);
        terms += int(more);
    }
    template <class Place> KG_INLINE void finish(Place& place) {
        if (KG_UNLIKELY(is_used)) {
            f32* const sums = sums_at(place);
            KG_EACH_SUM for (i64 i = 0; i < Sums; ++i) sums[i] = f32(totals[i] + sums[i]);
        }
    }
    // For a sum that has been given a new value.
    template <class Place> KG_INLINE void forget(Place& place, const f32& sum) { totals[Sums == 1 ? 0 : &sum - sums_at(place)] = -0.0; }
    template <class Place> KG_INLINE f32 total(Place& place, const f32& sum) const {
        return is_used ? f32(totals[Sums == 1 ? 0 : &sum - sums_at(place)] + sum) : sum;
    }
};

template <i64 Sums = -1, class Place> KG_INLINE auto carry(Place& place) {
    using T = decltype(truth(*sums_at(place)));
    return Carry<T, (Sums < 0 ? sizeof(Place) / sizeof(T) : Sums)>();
}

}  // namespace kg
