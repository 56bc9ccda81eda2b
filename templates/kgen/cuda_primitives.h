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
        const i64 length = cdiv<i64>(cdiv<i64>(terms, gridDim.x), block_limit) * block_limit;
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
    const Block block;
    const Stretch stretch(terms.shape[0] - 1);
    i64 before = 0;
    for (u32 other = block.rank; other < blockIdx.x; other += block_limit) before = add(before, sums(other));
    before = block.reduce(Add(), before);
    if (thread_index() == 0) terms(0) = 0;

    for (i64 tile = stretch.start; tile < stretch.stop; tile += block_limit) {
        const i64 p = tile + block.rank;
        const i64 term = p < stretch.stop ? terms(p + 1) : 0;
        const i64 earlier = block.scan(term, before);
        if (p >= stretch.stop) continue;
        terms(p + 1) = add(earlier, term);
        task.iteration = p;
        if (add_overflows(earlier, term)) overflowed(p);
    }
}

// Running totals of a condition: see kgen/passes/scans/bit_vector.py. A group's high half is its total, and its low the bits.
KG_INLINE i64 counted_before(u64 group, i64 position) { return i64(group >> 32) + __popc(u32(group) & ~(~0u << (position & 31))); }
KG_INLINE bool is_counted(u64 group, i64 position) { return u32(group) >> (position & 31) & 1; }

// A block takes a tile at a time, and the last block to end turns the tiles' counts into totals.
template <class Test>
KG_INLINE void count_where(i64 count, View<u64, 1> groups, View<i64, 1> tiles, View<u64, 0> arrived, i64& total, Test test) {
    static_assert(32 * block_limit == 1 << 13);
    const Block block;
    const int lane = block.rank % 32;
    for (i64 tile = block.index(); tile < tiles.shape[0]; tile += block.count()) {
        const i64 group = tile * block_limit + block.rank, first_of_warp = 32 * (group - lane);
        u32 bits = 0;
        if (first_of_warp < count) {
            // Neighbouring lanes test neighbours, with no branch between their loads, and then exchange the bits.
            u32 tested = 0;
            _Pragma("unroll 8") for (int round = 0; round < 32; ++round) {
                const i64 position = first_of_warp + 32 * round + lane;
                bool holds;
                test(kg::min(position, count - 1), holds);
                tested |= u32(holds & (position < count)) << round;
            }
            _Pragma("unroll 4") for (int round = 0; round < 32; ++round) {
                const u32 of_round = __ballot_sync(~0u, tested >> round & 1);
                if (round == lane) bits = of_round;
            }
        }
        u32 in_tile = 0;
        const u32 before = block.scan(u32(__popc(bits)), in_tile);
        if (group < groups.shape[0]) groups(group) = u64(before) << 32 | bits;
        if (block.rank == 0) tiles(tile) = in_tile;
    }
    if (!block.is_last_to_arrive(arrived())) return;

    const i64 each = rounds(tiles.shape[0]), start = block.rank * each, stop = kg::min(start + each, tiles.shape[0]);
    i64 mine = 0, all = 0;
    _Pragma("unroll 4") for (i64 tile = start; tile < stop; ++tile) mine += read_fresh(tiles(tile));
    i64 before = block.scan(mine, all);
    _Pragma("unroll 1") for (i64 tile = start; tile < stop; ++tile) {
        const i64 in_tile = read_fresh(tiles(tile));
        tiles(tile) = before;
        before += in_tile;
    }
    if (block.rank == 0) total = all;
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
