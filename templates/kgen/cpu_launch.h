// What an instance tells the runtime of a launch, and how the runtime (native/scheduler.h) answers that it is to be cut.
#pragma once
#include "kgen/types.h"

namespace kg {

constexpr int task_limit = 256;
constexpr i64 shortest_row = 8;  // that owners are worth

struct Range { i64 start, stop; };

// An axis of a nest. A whole one has a constant extent that the kernel relies on, and is never cut.
struct Axis {
    i64 start, stop;
    bool whole;
    i64 grain = 1;  // pieces shorter than this are cut only to give each thread one
};

struct Estimate {
    f64 work;        // in scalar accesses
    bool is_uneven;  // some loop's length depends on data
    bool is_guess;   // and not even its mean is known
    bool rounds;     // the bits of the kernel's reductions depend on where the nest is cut
};

// The arrays that several iterations update. With no elements there are none.
struct Contention {
    f64 elements;
    i64 row;           // how many neighbouring elements one update reaches
    u64 free_axes;     // as bits: those of the nest on which tasks that are cut apart never meet
    bool can_copy;     // the operators allow regrouping
    bool can_own;      // each task can run every iteration, and skip the targets of others
    bool rounds;       // regrouping changes the result's bits
    bool is_harmless;  // tasks store one constant, and need copies only to stop cache lines bouncing
};

enum class Way : u8 { alone, in_place, copies, owners };

// `part` of one axis is cut into tasks, of whole units. Owners each run all of it.
struct Split {
    int tasks = 1, axis = -1;
    Range part;
    int unit_bits;
    Way way = Way::alone;
    int seats = 1;  // with copies: how many threads take tasks. Each but the first has a copy

    KG_INLINE Range piece(i64 index) const {
        const u64 length = u64(part.stop) - u64(part.start), units = length >> unit_bits, each = units / tasks, extra = units % tasks;
        const auto start = [&](u64 at) { return i64(part.start + ((at * each + (at < extra ? at : extra)) << unit_bits)); };
        return {start(index), index == tasks - 1 ? part.stop : start(index + 1)};
    }
};

// A task. With no copies, its number in a job is just its index.
struct Turn {
    int index, seat;
    bool is_first;  // of its seat

    static KG_INLINE int number(int index, int seat, bool is_first) { return index | seat << 8 | is_first << 16; }
    static KG_INLINE Turn of(int number) { return {number & 255, number >> 8 & 255, number >> 16 != 0}; }
};

// What the launches of one kernel have cost. Threads share it, and only speed depends on it.
struct History {
    f32 quiet_below;  // less work than this is known to be too little to share
    u32 quiet_launches;
    f32 latest_pace;
    u64 of_size[32][3];  // the runtime's, for each power of two of work

    KG_INLINE u32 count_quiet() {
        const u32 count = __atomic_load_n(&quiet_launches, __ATOMIC_RELAXED) + 1;
        __atomic_store_n(&quiet_launches, count, __ATOMIC_RELAXED);
        return count;
    }
    // Whether to spare a launch the clock. Some are timed all the same, since the data may change.
    KG_INLINE bool skips(f64 work) {
        f32 limit;
        __atomic_load(&quiet_below, &limit, __ATOMIC_RELAXED);
        return work < limit && count_quiet() % 32;
    }
};

struct Launch {
    History* history;
    f64 task_work;
    Estimate estimate;
    Contention contention;
    const Axis* axes;
    int rank;
    Split split;
    enum : u8 { unplanned, quiet, probing, timed, last } stage;
    // The runtime's.
    u64 may_cut;
    bool is_dynamic, is_typical;
    i64 began;
    f64 share;  // of the work, in this part
};

}  // namespace kg
