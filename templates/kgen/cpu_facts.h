// What is known of a frozen argument: `Facts` of kgen/runtime/core/frozen.py, whose answers these must match.
#pragma once
#include "kgen/fault.h"

namespace kg {

struct __attribute__((packed)) Facts {
    i128 is_sorted, is_of_integers, extreme_count, repeat_count;
    i128 extremes[4];  // the two lowest values and the two highest, in order
    i128 repeated[2];

    static bool equals(i128, None) { return false; }
    static bool equals(i128 value, i64 other) { return value == other; }
    static i128 or_else(None, i128 open_end) { return open_end; }
    static i128 or_else(i64 bound, i128) { return bound; }

    template <class Low, class High, class Padding> bool is_within(Low low, High high, Padding padding) const {
        for (int i = 0; i < extreme_count; ++i) {
            const i128 value = extremes[i];
            if (!equals(value, padding) && (value < or_else(low, value) || value >= or_else(high, value + 1))) return false;
        }
        return is_of_integers;
    }
    template <class Padding> bool is_unique(Padding padding) const {
        return is_of_integers && (repeat_count == 0 || (repeat_count == 1 && equals(repeated[0], padding)));
    }
    bool partitions(i64 low, i64 high) const {
        return is_sorted && extreme_count && extremes[0] == low && extremes[extreme_count - 1] == high;
    }
};

}  // namespace kg
