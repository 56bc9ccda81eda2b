// What the CPU's and the GPU's `unique` checks share: an open hash table, with at least two slots an element.
#pragma once
#include "kgen/arrays.h"
#include "kgen/fault.h"

namespace kg {

KG_INLINE i64 slots_for(i64 elements) {
    i64 slots = 2;
    while (slots < 2 * elements) slots *= 2;
    return slots;
}

KG_INLINE i64 first_slot(u64 value, i64 slots) {
    const int log2_slots = int(reinterpret<u64>(f64(slots)) >> 52) - 1023;
    return i64(value * 0x9e3779b97f4a7c15ull >> (64 - log2_slots));
}

template <class T> KG_INLINE bool is_padding(T, None) { return false; }
template <class T> KG_INLINE bool is_padding(T value, i64 padding) { return !differs(value, padding); }

template <int Axis = 0, class Reporter, class T, int Rank, class Low = None, class High = None, class... Position>
KG_INLINE void fail_at(Reporter& reporter, i64 site, const View<T, Rank>& array, Coordinates<Rank> at, Low low = {}, High high = {}, Position... position) {
    if constexpr (Axis == Rank) reporter.fail(site, array.at(at), low, high, position...);
    else fail_at<Axis + 1>(reporter, site, array, at, low, high, position..., at[Axis]);
}

}  // namespace kg
