// The record of a failed check. kgen/runtime/binding/faults.py reads it, and words the error.
#pragma once
#include "kgen/types.h"

namespace kg {

struct Operand {
    enum Kind : i64 { none, signed_integer, unsigned_integer, real, boolean } kind;
    i64 word;
};

struct None {};
KG_INLINE Operand operand(None) { return {Operand::none, 0}; }
template <class T> KG_INLINE Operand operand(T value) {
    if constexpr (is_float<T>) return {Operand::real, reinterpret<i64>(cast<f64>(value))};
    else return {is<T, bool> ? Operand::boolean : is_signed<T> ? Operand::signed_integer : Operand::unsigned_integer, i64(value)};
}

// What a guard reports. `site` numbers the guard in the op's table.
template <int Depth> struct Report {
    i64 site;
    Operand value, low, high;
    i64 depth;
    i64 position[Depth ? Depth : 1];
};

// For a guard that failed in vector lanes, where an earlier iteration may have been about to.
constexpr i64 somewhere = -1;

constexpr int max_depth = 128;

struct Fault {
    i64 launch;  // from 1; 0 while nothing has failed; negated once it has halted another
    i64 iteration, part;
    u64 version;  // odd while a GPU thread writes the record
    Report<max_depth> report;
};

template <class Value, class Low, class High, class... Position>
KG_INLINE Report<sizeof...(Position)> report(i64 site, Value value, Low low, High high, Position... position) {
    static_assert(sizeof...(Position) <= max_depth);
    return {site, operand(value), operand(low), operand(high), sizeof...(Position), {i64(position)...}};
}

template <int Depth> KG_INLINE void write(Fault& fault, const Report<Depth>& report) {
    fault.report.site = report.site;
    fault.report.value = report.value;
    fault.report.low = report.low;
    fault.report.high = report.high;
    fault.report.depth = Depth;
    for (int i = 0; i < Depth; ++i) fault.report.position[i] = report.position[i];
}

}  // namespace kg
