// Whole kernels that no loop of the language can spell: running totals, and the search for repeats.
#pragma once
#include "kgen/cuda_teams.h"
#include "kgen/repeats.h"

namespace kg {

// Running totals take two launches over one grid, in which each block has a stretch of the terms.
// `terms[0]` is free, and the term at position p is `terms[p + 1]`.
struct Stretch {
    i64 start, stop;

    KG_INLINE explicit Stretch(i64 terms) {
        const i64 length = rounds((terms + gridDim.x - 1) / gridDim.x) * block_limit;
        start = kg::min(terms, blockIdx.x * length);
        stop = kg::min(terms, start + length);
    }
};

KG_INLINE void sum_stretches(View<i64, 1> terms, View<i64, 1> sums) {
    const Stretch stretch(terms.shape[0] - 1);
    i64 sum = 0;
    for (i64 p = stretch.start + threadIdx.x; p < stretch.stop; p += block_limit) sum = add(sum, terms(p + 1));
    sum = Block().reduce(Add(), sum);
    if (threadIdx.x == 0) sums(blockIdx.x) = sum;
}

// Totals wrap, so they are exact up to the first overflow, which is the fault that the record keeps.
template <class Overflowed>
KG_INLINE void scan_stretches(Task& task, View<i64, 1> terms, View<i64, 1> sums, Overflowed overflowed) {
    __shared__ i64 of_warp[block_limit / 32];
    const Block block;
    const Stretch stretch(terms.shape[0] - 1);
    const int lane = block.rank % 32, warp = block.rank / 32;
    i64 before = 0;
    for (u32 other = block.rank; other < blockIdx.x; other += block_limit) before = add(before, sums(other));
    before = block.reduce(Add(), before);
    if (thread_index() == 0) terms(0) = 0;

    for (i64 tile = stretch.start; tile < stretch.stop; tile += block_limit) {
        const i64 p = tile + block.rank;
        const i64 term = p < stretch.stop ? terms(p + 1) : 0;
        i64 total = term;
        for (int distance = 1; distance < 32; distance *= 2) {
            const i64 earlier = shuffle(~0u, total, (lane - distance) & 31);
            if (lane >= distance) total = add(total, earlier);
        }
        if (lane == 31) of_warp[warp] = total;
        block.sync();
        for (int other = 0; other < block_limit / 32; ++other) {
            if (other == warp) total = add(total, before);
            before = add(before, of_warp[other]);
        }
        block.sync();
        if (p >= stretch.stop) continue;
        terms(p + 1) = total;
        task.iteration = p;
        if (add_overflows(subtract(total, term), term)) overflowed(p);
    }
}

// A slot holds the lowest position seen of one value, counted back from the end so that 0 is free.
// Whichever of two equal elements arrives second reports the later one.
template <class T, int Rank, class Padding>
KG_INLINE void find_repeats(Task& task, i64 site, View<T, Rank> array, Padding padding, View<u64, 1> table) {
    const i64 size = array.size(), slots = table.size();
    for (i64 p = thread_index(); p < size; p += thread_count()) {
        const auto value = array.at(unravel(p, array.shape));
        if (is_padding(value, padding)) continue;
        const u64 mine = size - p;
        for (i64 slot = first_slot(u64(value), slots);; slot = (slot + 1) & (slots - 1)) {
            const u64 holder = atomicCAS(&table(slot), 0ull, mine);
            if (holder == 0) break;
            if (array.at(unravel(size - i64(holder), array.shape)) != value) continue;
            task.iteration = size - i64(kg::min(atomicMax(&table(slot), mine), mine));
            fail_at(task, site, array, unravel(task.iteration, array.shape));
            break;
        }
    }
}

}  // namespace kg
