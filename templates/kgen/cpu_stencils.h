// The sizes of a stencil's tiles: see kgen/passes/cpu/time_tiles.py. `slope` is how far their edges move in a step.
#pragma once
#include "kgen/arrays.h"

namespace kg {

constexpr i64 most_steps_at_once = 16;

// 0 if tiles would gain nothing. Otherwise at least twice the slope, or two seams would meet.
KG_INLINE i64 stencil_rows(i64 threads, i64 rows, i64 row_bits, i64 arrays, i64 slope) {
#ifdef KG_ALWAYS_TILE  // for tests
    return rows > 0 ? max(rows / 3, 2 * slope + 1) : 0;
#else
    const i64 row_bytes = max(count(row_bits / 8, arrays), 1ll), bytes = count(row_bytes, rows), fewest = max(8 * slope, 1ll);
    // A core's own cache, or else its share of the last one.
    constexpr i64 own = 384 << 10, shared = 4 << 20;
    const i64 cache = own / row_bytes >= fewest ? own : shared, most = cache / row_bytes;
    if (bytes / threads <= 2 * cache) return 0;
    const i64 length = cdiv(rows, cdiv(cdiv(rows, max(most, 1ll)), threads) * threads);
    return length >= max(fewest / 2, 1ll) ? length : 0;
#endif
}

KG_INLINE i64 stencil_steps(i64 rows, i64 slope) { return slope ? max(min(rows / (2 * slope), most_steps_at_once), 1ll) : most_steps_at_once; }

}  // namespace kg
