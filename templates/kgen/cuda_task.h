// A GPU thread's place in the sequential order, and how it reports a fault.
//
// There is no assert and no trap. A thread that fails a guard offers its report to the call's record and stops
// working. The record keeps the report that comes first in sequential order, and later launches do nothing.
#pragma once
#include "kgen/arrays.h"
#include "kgen/fault.h"

namespace kg {

// The threads of a block: in the headers' own kernels, and at most in a `blocks` loop.
constexpr int block_limit = 256;
#ifndef KG_BLOCK_SIZE
#define KG_BLOCK_SIZE block_limit
#endif
constexpr int block_size = KG_BLOCK_SIZE;
constexpr int grid_limit = 4096;
KG_INLINE constexpr i64 most_blocks() { return grid_limit; }

// The first member of every kernel's arguments.
struct Launch {
    Fault* fault;     // two records: the second is for cuda_diagnosis.h
    i64 call, place;  // calls that share a record count up in the high bits of `call`

    KG_INLINE i64 number() const { return call + place; }
};

template <class T> KG_INLINE T read_fresh(const T& word) { return *static_cast<const volatile T*>(&word); }

// Whether the report of this `version` comes no later than that place. It holds only if the version hasn't changed since.
KG_INLINE bool is_beaten(const Fault& fault, u64 version, i64 iteration, i64 part) {
    __threadfence();
    const i64 first = read_fresh(fault.iteration);
    const bool is_earlier = version && (first < iteration || (first == iteration && read_fresh(fault.part) <= part));
    __threadfence();
    return is_earlier;
}

// A sequence lock. Losers leave without taking it, so a launch in which every thread fails stays quick.
template <int Depth>
__device__ __noinline__ void offer(Launch launch, i64 iteration, i64 part, Report<Depth> report) {
    Fault& fault = *launch.fault;
    while (true) {
        const u64 version = read_fresh(fault.version);
        if (version & 1) continue;
        if (is_beaten(fault, version, iteration, part)) {
            if (read_fresh(fault.version) == version) return;
        } else if (atomicCAS(&fault.version, version, version + 1) == version) {
            __threadfence();
            fault.launch = launch.number();
            fault.iteration = iteration;
            fault.part = part;
            write(fault, report);
            __threadfence();
            atomicExch(&fault.version, version + 2);
            return;
        }
    }
}

struct Turns { i64 first, stop, step; };

// Recasts a grid-stride loop so that each block has one stretch of it. A GPU starts blocks in order, but a later one
// only when there is room. So an endless iteration can then never keep an earlier one from starting.
KG_INLINE Turns in_order_of_blocks(i64 start, i64 first, i64 stop, i64 step, bool stays) {
    if (stays || stop - start <= step) return {first, stop, step};
    const i64 of_block = step / gridDim.x, stretch = (stop - start + step - 1) / step * of_block;
    return {first + blockIdx.x * (stretch - of_block), kg::min(stop, start + (blockIdx.x + 1) * stretch), of_block};
}

struct Task {
    Launch launch;
    i64 iteration = 0;  // of the kernel's nest
    i64 part = 0;       // counts through the team loops of that iteration
    i64 earlier = 0;    // more than the iterations of the kernel's earlier nests, if it has several
    bool failed = false;
    bool strayed = false;  // whether it has loaded a value outside its range, or ever failed
    u32 own_turns = 0, team_turns = 0;

    // The same in every thread: a fault of this launch doesn't halt it, since an earlier one may yet be found.
    // A graph may bring the launch that failed round again, after halting the checks that it relies on. So a halted
    // launch negates the number, which then matches none.
    KG_INLINE bool halted() const {
        if (!launch.fault) return false;
        const i64 failed_launch = launch.fault->launch;
        if (failed_launch == 0 || failed_launch == launch.number()) return false;
        if (failed_launch > 0 && threadIdx.x == 0) *static_cast<volatile i64*>(&launch.fault->launch) = -failed_launch;
        return true;
    }

    // Starts a later nest of the kernel, whose faults all come after those of the nests before it.
    KG_INLINE bool goes_on_to(i64 nest) {
        earlier = nest << 49;  // an array has at most 2^48 elements
        return !failed;
    }

    // See kgen/passes/gpu/poll.py. A loop asks at each turn, and if so leaves as it would after a fault.
    static constexpr u32 turns_between_looks = 128;
    KG_INLINE bool is_overtaken() { return ++own_turns % turns_between_looks == 0 && (failed = sees_fault_before(part)); }
    template <class Team> KG_INLINE bool is_overtaken(const Team& team) {
        return ++team_turns % turns_between_looks == 0 && (failed = team.sync_any(sees_fault_before(0)));
    }
    KG_INLINE bool sees_fault_before(i64 own_part) const {
        if (!launch.fault) return false;
#ifndef __CUDACC__
        simulator::machine->yield();
#endif
        const u64 version = read_fresh(launch.fault->version);
        if (!version || version & 1) return false;
        return is_beaten(*launch.fault, version, earlier + iteration, own_part - 1) && read_fresh(launch.fault->version) == version;
    }

    // For the thread that has seen every block arrive.
    KG_INLINE bool some_have_failed() const { return launch.fault && read_fresh(launch.fault->launch) != 0; }

    // See kgen/passes/gpu/clamp.py.
    template <class T> KG_INLINE T clamp(T value, bool is_outside) {
        strayed |= is_outside;
        return is_outside ? T(0) : value;
    }

    // Without a report, since a repeated call or a diagnosis finds the first fault. A kernel with no `offer` has no
    // fence either, and only then does the compiler make atomics that return nothing.
    KG_INLINE void report_strays() const {
        if (strayed) *static_cast<volatile i64*>(&launch.fault->launch) = launch.number();
    }

    template <class... Operands> KG_INLINE void fail(i64 site, Operands... operands) {
        failed = strayed = true;
        offer(launch, earlier + iteration, part, report(site, operands...));
    }
};

}  // namespace kg
