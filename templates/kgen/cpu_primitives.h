// Steps that no loop of the language can spell: running totals, sorting, and the search for repeats.
#pragma once
#include "kgen/cpu_call.h"
#include "kgen/cpu_division.h"
#include "kgen/repeats.h"

namespace kg {

KG_INLINE int stretches(Call& call, i64 elements) {
    const f64 work = f64(elements) / 2;
    call.expect_work(work);
    return call.thorough ? 1 : int(max(min(work / task_work, f64(call.frame.threads)), 1.0));
}

// `terms[0]` is free, and the term at position p is `terms[p + 1]`.
template <class Overflowed> void scan(Call& call, View<i64, 1> terms, Overflowed overflowed) {
    const i64 count = terms.shape[0] - 1;
    i64* const data = terms.data + 1;
    const int tasks = stretches(call, count);
    i64 before[task_limit];
    before[0] = 0;
    if (tasks > 1) {
        call.each_task(tasks - 1, [&](int index) {
            const Range range = slice(0, count, index, tasks);
            u64 sum = 0;
            for (i64 p = range.start; p < range.stop; ++p) sum += data[p];
            before[index + 1] = i64(sum);
        });
        for (int index = 1; index < tasks; ++index) before[index] = add(before[index], before[index - 1]);
    }
    terms(0) = 0;
    call.each_task(tasks, [&](int index) {
        const Range range = slice(0, count, index, tasks);
        i64 total = before[index];
        for (i64 p = range.start; p < range.stop; ++p) {
            if (KG_UNLIKELY(__builtin_add_overflow(total, data[p], &total))) return overflowed(p);
            data[p] = total;
        }
    });
}

// Integers that are in the order of the keys, with NaN last and the two zeros equal.
template <class T> KG_INLINE u64 rank_of(T key) {
    if constexpr (is_float<T>) {
        using Bits = bits_of<T>;
        const Bits sign = Bits(1) << (bits<T> - 1), word = reinterpret<Bits>(key + T(0));
        return key != key ? Bits(~Bits(0)) : word & sign ? Bits(~word) : word | sign;
    } else {
        return u64(key) ^ (is_signed<T> ? 1ull << 63 : 0);
    }
}

// Apart, so that what the functions hold stays in registers.
template <class Digit> __attribute__((noinline)) void count_digits(Range range, i64* __restrict counts, Digit digit) {
#pragma GCC unroll 4
    for (i64 p = range.start; p < range.stop; ++p) ++counts[digit(p)];
}
template <class Digit, class Word>
__attribute__((noinline)) void place_words(Range range, i64* __restrict places, u64* __restrict to, Digit digit, Word word) {
#pragma GCC unroll 4
    for (i64 p = range.start; p < range.stop; ++p) to[places[digit(p)]++] = word(p);
}

// One stable pass of a radix sort.
template <class Digit, class Word> void distribute(Call& call, int tasks, i64 count, i64 digits, u64* to, Digit digit, Word word) {
    const auto storage = call.scratch<i64>(true, tasks, digits);
    i64* const counts = storage.data;
    call.each_task(tasks, [=](int index) { count_digits(slice(0, count, index, tasks), counts + index * digits, digit); });
    for (i64 value = 0, total = 0; value < digits; ++value) {
        for (int index = 0; index < tasks; ++index) {
            i64& slot = counts[index * digits + value];
            total += slot;
            slot = total - slot;
        }
    }
    call.each_task(tasks, [=](int index) { place_words(slice(0, count, index, tasks), counts + index * digits, to, digit, word); });
}

// Sorts words that hold a position in their low bits and as much of its key as fits above, lowest part first.
template <class T> void argsort(Call& call, View<T, 1> keys, View<i64, 1> order_view) {
    const i64 count = keys.shape[0];
    int tasks = stretches(call, count);
    struct Survey { u64 low, high, descents; } surveys[task_limit];
    call.each_task(tasks, [&](int index) {
        const Range range = slice(0, count, index, tasks);
        Survey survey{~0ull, 0, 0};
        if (range.start == 0 && count) survey.low = survey.high = rank_of(keys(0));
        for (i64 p = max(range.start, 1ll); p < range.stop; ++p) {
            const u64 rank = rank_of(keys(p));
            survey = {min(survey.low, rank), max(survey.high, rank), survey.descents + (rank < rank_of(keys(p - 1)))};
        }
        surveys[index] = survey;
    });
    Survey all = surveys[0];
    for (int index = 1; index < tasks; ++index)
        all = {min(all.low, surveys[index].low), max(all.high, surveys[index].high), all.descents + surveys[index].descents};

    const int position_bits = bit_length(count), key_bits = all.descents ? bit_length(all.high - all.low) : 0;
    // What fits one core's cache is sorted there, in wider passes.
    const bool is_cached = count <= 8 * task_work;
    if (is_cached && key_bits) tasks = 1;
    // Keys of a small range need only be counted, in one pass. The tasks' counts take half the positions' room at most.
    const i64 most_tasks = key_bits && key_bits <= 18 ? count / (2 * i64(all.high - all.low + 1)) : 0;
    const bool are_few = most_tasks >= min(tasks, 4);
    if (are_few) tasks = int(min(i64(tasks), most_tasks));
    const int widest = are_few ? 18 : min(is_cached ? 15 : 11, max(position_bits, 4)), passes = int(cdiv(key_bits, widest));
    const int width = int(cdiv(key_bits, max(passes, 1))), passes_per_part = (64 - position_bits) / max(width, 1);
    const u64 positions = (1ull << position_bits) - 1, low = all.low;
    const auto spare = call.scratch<u64>(false, passes > 1 ? count : 0);
    u64* const order = reinterpret_cast<u64*>(order_view.data);
    u64 *to = passes % 2 ? order : spare.data, *from = passes % 2 ? spare.data : order;
    const auto key_at = [=](i64 p) { return rank_of(keys(p)) - low; };
    if (passes == 1) return distribute(call, tasks, count, i64(all.high - low) + 1, order, key_at, [](i64 p) { return p; });
    const auto sort_words = [&](int shift, u64 kept, auto word) {
        const u64 mask = (1ull << width) - 1;
        distribute(call, tasks, count, mask + 1, to, [=](i64 p) { return word(p) >> shift & mask; }, [=](i64 p) { return word(p) & kept; });
    };
    for (int pass = 0; pass < passes; ++pass) {
        const int shift = position_bits + pass % passes_per_part * width, sorted_bits = pass * width;
        const u64 kept = pass == passes - 1 ? positions : ~0ull;
        if (pass % passes_per_part) {
            sort_words(shift, kept, [=](i64 p) { return from[p]; });
        } else {
            sort_words(shift, kept, [=](i64 p) {
                const u64 position = pass ? from[p] & positions : p;
                return key_at(position) >> sorted_bits << position_bits | position;
            });
        }
        u64* const filled = to;
        to = from, from = filled;
    }
    if (passes) return;
    call.each_task(tasks, [&](int index) {
        const Range range = slice(0, count, index, tasks);
        for (i64 p = range.start; p < range.stop; ++p) order[p] = p;
    });
}

// Values that lie close together are marked in a bitmap; others go into a hash table of positions plus one.
template <class T, int Rank, class Padding> void find_repeats(Call& call, i64 site, View<T, Rank> array, Padding padding) {
    const i64 size = array.size();
    if (size < 2) return;
    if (size > 2 * task_work) call.release_gil();
    const auto value_at = [&](i64 p) { return array.at(unravel(p, array.shape)); };
    u64 low = ~0ull, high = 0;
    for (i64 p = 0; p < size; ++p) low = min(low, rank_of(value_at(p))), high = max(high, rank_of(value_at(p)));
    const i64 slots = slots_for(size);
    const bool close = (high - low) / 64 < u64(slots);
    const auto table = call.scratch<u64>(true, close ? i64((high - low) / 64 + 1) : slots);
    for (i64 p = 0; p < size; ++p) {
        const auto value = value_at(p);
        if (is_padding(value, padding)) continue;
        bool repeated;
        if (close) {
            const u64 bit = rank_of(value) - low;
            repeated = table.data[bit / 64] >> bit % 64 & 1;
            table.data[bit / 64] |= 1ull << bit % 64;
        } else {
            i64 slot = first_slot(u64(value), slots);
            while (table.data[slot] && value_at(table.data[slot] - 1) != value) slot = (slot + 1) & (slots - 1);
            repeated = table.data[slot];
            table.data[slot] = p + 1;
        }
        if (KG_UNLIKELY(repeated)) {
            fail_at(call, site, array, unravel(p, array.shape));
            call.frame.leave();
        }
    }
}

}  // namespace kg
