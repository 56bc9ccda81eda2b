// The undo log of a `mut` argument, as an instance sees it. The runtime keeps it: see native/undo_log.h.
#pragma once
#include "kgen/types.h"

namespace kg {

// An array is saved in blocks of elements, counted in row-major order, each before its first write.
// A table of two levels says which are, so that a few writes to a huge array touch little of it.
struct Backup {
    enum State : u8 { unsaved, being_saved, saved };
    static constexpr int max_rank = 32;

    State** leaves;  // null if none of its blocks is saved
    i64 elements;
    int block_bits, leaf_bits;
    char* data;
    int element_bytes, rank;
    i64 shape[max_rank], strides[max_rank];

    KG_INLINE bool has_saved(u64 element) const {
        if (element >= u64(elements)) return true;
        const u64 block = element >> block_bits;
        const State* const leaf = __atomic_load_n(leaves + (block >> leaf_bits), __ATOMIC_ACQUIRE);
        return leaf && __atomic_load_n(reinterpret_cast<const u8*>(leaf) + (block & ((1ull << leaf_bits) - 1)), __ATOMIC_ACQUIRE) == saved;
    }
};

}  // namespace kg
