// Counts a launch's global memory traffic.
//
// A block pays once for each 32-byte sector that it loads from, and once for each that it stores to: as if it had a
// perfect cache of its own, and shared none with other blocks.
#pragma once
#include <dlfcn.h>

#include <unordered_set>

#include "kgen/types.h"

namespace kg::simulator {

struct Span {
    u64 start, stop, has_records;
    bool holds(u64 address) const { return start <= address && address < stop; }
    // From the array's start, since a GPU's allocations are aligned and NumPy's aren't.
    u64 aligned(u64 address) const { return address - start % 32 / 16 * 16; }
};

inline const Span* find_span(const Span* spans, u64 count, u64 address, u64 bytes) {
    for (const Span* span = spans; span < spans + count; ++span)
        if (span->holds(address) || span->holds(address + bytes - 1)) return span;
    return nullptr;
}

class Traffic {
    std::unordered_set<u64> touched, static_pages;

public:
    // Returns the block's sectors.
    u64 end_block() {
        const u64 sectors = touched.size();
        touched.clear();
        return sectors;
    }

    void count(const Span& array, u64 address, u64 bytes, bool is_store) {
        for (u64 sector = array.aligned(address) / 32; sector <= array.aligned(address + bytes - 1) / 32; ++sector)
            touched.insert(2 * sector + is_store);
    }

    // Whether the memory is a library's own.
    bool is_static(u64 address) {
        Dl_info library;
        if (!static_pages.count(address >> 12) && !dladdr(reinterpret_cast<void*>(address), &library)) return false;
        static_pages.insert(address >> 12);
        return true;
    }
};

}  // namespace kg::simulator
