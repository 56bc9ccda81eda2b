// Finds data races. Threads switch only where they wait, so a race that loses updates on a GPU loses none here.
//
// Two threads race if one stores plainly to a byte that the other loads or updates, and nothing orders them: a barrier of
// their block, a `__syncwarp` of both, or a release in the earlier's block and an acquire in the later's. A release is a
// fence and then an atomic, and an acquire the reverse. A shuffle orders nothing.
// Two stores may meet, since the language allows that for equal values. Unequal ones show in the results.
#pragma once
#include <unordered_map>
#include <vector>

#include "kgen/types.h"

namespace kg::simulator {

enum class Touch { load, store, atomic };

class Races {
    struct Access {
        u64 time : 41, block : 13, thread : 10;  // blocks count in the order in which they run; 0 is none
    };
    struct History {
        Access store, latest, of_another_thread;
    };
    static constexpr u64 page_bytes = 256;

    std::unordered_map<u64, History[page_bytes]> pages;
    std::vector<u64> released_at{0};  // by block
    u64 block = 0, now = 1, acquired_at = 0, barrier_at = 0, met_at[1024][32] = {};
    Access last_fence{}, last_atomic{};

    Access by(u32 thread) const { return {now, block, thread}; }

    static bool is_same_thread(Access a, Access b) { return a.block == b.block && a.thread == b.thread; }

    bool is_ordered(Access earlier, Access later, bool is_shared) const {
        if (!earlier.block || is_same_thread(earlier, later)) return true;
        if (released_at[earlier.block] > earlier.time && acquired_at > earlier.time) return true;
        if (earlier.block != later.block) return is_shared;
        const bool is_same_warp = earlier.thread / 32 == later.thread / 32;
        return barrier_at > earlier.time || (is_same_warp && met_at[later.thread][earlier.thread % 32] > earlier.time);
    }

public:
    u64 new_block() { return released_at.push_back(0), released_at.size() - 1; }
    void enter_block(u64 number, bool is_new) {
        block = number, last_fence = last_atomic = {};
        if (is_new) acquired_at = 0;
    }
    void end_launch() { pages.clear(), released_at.resize(1); }
    void barrier() { barrier_at = ++now; }

    void fence(u32 thread) {
        ++now, last_fence = by(thread);
        if (is_same_thread(last_atomic, last_fence)) acquired_at = now;
    }

    void atomic(u32 thread) {
        last_atomic = by(thread);
        if (is_same_thread(last_atomic, last_fence)) released_at[block] = last_fence.time;
    }

    void warp_barrier(u32 warp, u32 mask) {
        ++now;
        for (u32 lane = 0; lane < 32; ++lane)
            for (u32 other = 0; mask >> lane & 1 && other < 32; ++other)
                if (mask >> other & 1) met_at[32 * warp + lane][other] = now;
    }

    // Returns false for a race. Loads may meet atomics, as the first load of a compare-and-swap loop does.
    bool note(u32 thread, u64 address, u64 bytes, Touch touch, bool is_shared) {
        const Access access = by(thread);
        History* page = nullptr;
        for (u64 byte = address; byte < address + bytes; ++byte) {
            if (!page || byte % page_bytes == 0) page = pages[byte / page_bytes];
            History& history = page[byte % page_bytes];
            if (touch == Touch::store) {
                if (!is_ordered(history.latest, access, is_shared)) return false;
                if (!is_ordered(history.of_another_thread, access, is_shared)) return false;
                history = {access, {}, {}};
            } else {
                if (!is_ordered(history.store, access, is_shared)) return false;
                if (!is_same_thread(history.latest, access)) history.of_another_thread = history.latest;
                history.latest = access;
            }
        }
        return true;
    }
};

}  // namespace kg::simulator
