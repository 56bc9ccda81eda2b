// Keeps what a call overwrites in its `mut` arguments, and puts it back if the call doesn't finish.
//
// A block is saved once, so the log never outgrows the arrays, and its entries can be restored in any order.
#pragma once
#include "kgen/arithmetic.h"
#include "native/memory_pool.h"

namespace undo_log {

using kg::Backup, kg::max, kg::min;

constexpr i64 block_bytes = 256, first_chunk_bytes = 4096;

struct Chunk {
    Chunk* earlier;
    i64 bytes;
};

// The elements follow it.
struct Entry {
    Entry* earlier;
    const Backup* backup;
    i64 first, count;
};

// Threads mostly have one each.
struct alignas(128) Shelf {
    bool is_taken;
    char *free, *end;
    i64 bytes;
    Chunk* chunks;
    Entry* entries;
};

struct Log {
    static constexpr int shelf_count = 16;
    bool is_open;  // the shelves mean nothing until it is
    Shelf shelves[shelf_count];
};

inline i64 aligned(i64 bytes) { return (bytes + 15) & -16; }

// Makes sure of so many free bytes, and of up to `hoped` if it has to allocate.
bool make_room(preemption::Watched& call, Shelf& shelf, i64 needed, i64 hoped) {
    if (shelf.end - shelf.free >= needed) return true;
    const i64 bytes = aligned(max(max(hoped, needed) + i64(sizeof(Chunk)), max(first_chunk_bytes, min(shelf.bytes, max(shelf.bytes / 8, 1ll << 15)))));
    Chunk* const chunk = static_cast<Chunk*>(memory_pool::allocate(call, bytes, false));
    if (!chunk) return call.stop(kg::Status::out_of_memory), false;
    *chunk = {shelf.chunks, bytes};
    shelf.chunks = chunk, shelf.bytes += bytes;
    shelf.free = reinterpret_cast<char*>(chunk + 1), shelf.end = reinterpret_cast<char*>(chunk) + bytes;
    return true;
}

void* take_zeros(preemption::Watched& call, Shelf& shelf, i64 bytes) {
    if (!make_room(call, shelf, aligned(bytes), 0)) return nullptr;
    shelf.free += aligned(bytes);
    return memset(shelf.free - aligned(bytes), 0, bytes);
}

bool is_dense(const Backup& backup) {
    i64 stride = 1;
    for (int axis = backup.rank - 1; axis >= 0; stride *= backup.shape[axis--])
        if (backup.shape[axis] > 1 && backup.strides[axis] != stride) return false;
    return true;
}

// Calls `move` with each stretch of the entry's elements: where it lies in the array and in the log, and its bytes.
template <class Move> void each_stretch(Entry& entry, Move move) {
    const Backup& backup = *entry.backup;
    const i64 size = backup.element_bytes;
    char* logged = reinterpret_cast<char*>(&entry + 1);
    if (is_dense(backup)) return move(backup.data + entry.first * size, logged, entry.count * size);
    const i64 width = backup.shape[backup.rank - 1], step = backup.strides[backup.rank - 1];
    for (i64 at = entry.first, stop = entry.first + entry.count; at < stop;) {
        i64 offset = 0;
        for (i64 axis = backup.rank - 1, rest = at; axis >= 0; rest /= backup.shape[axis--]) offset += rest % backup.shape[axis] * backup.strides[axis];
        const i64 count = min(stop - at, width - at % width), together = step == 1 ? count : 1;
        for (i64 done = 0; done < count; done += together, logged += together * size) move(backup.data + (offset + done * step) * size, logged, together * size);
        at += count;
    }
}

inline u8* leaf_of(const Backup& backup, i64 block) {
    return reinterpret_cast<u8*>(__atomic_load_n(backup.leaves + (block >> backup.leaf_bits), __ATOMIC_ACQUIRE));
}

// The first of these blocks that isn't saved, or `stop`.
i64 first_unsaved(const Backup& backup, i64 block, i64 stop) {
    const i64 mask = (1ll << backup.leaf_bits) - 1;
    for (; block < stop; ++block) {
        const u8* const leaf = leaf_of(backup, block);
        if (!leaf) return block;
        using Eight = u64 __attribute__((may_alias));
        const auto eight = [&] { return __atomic_load_n(reinterpret_cast<const Eight*>(leaf + (block & mask)), __ATOMIC_ACQUIRE); };
        if (block % 8 == 0 && eight() == Backup::saved * 0x0101010101010101ull) block += 7;
        else if (__atomic_load_n(leaf + (block & mask), __ATOMIC_ACQUIRE) != Backup::saved) return block;
    }
    return stop;
}

// Saves as many blocks from `block` on as it can claim in one leaf. Returns false if there is no memory.
bool save_some(preemption::Watched& call, Shelf& shelf, const Backup& backup, i64 block, i64 stop) {
    const i64 leaf_blocks = 1ll << backup.leaf_bits, bytes_each = i64(backup.element_bytes) << backup.block_bits;
    if (!leaf_of(backup, block)) {
        Backup::State *none = nullptr, *const leaf = static_cast<Backup::State*>(take_zeros(call, shelf, leaf_blocks));
        if (!leaf) return false;
        __atomic_compare_exchange_n(backup.leaves + (block >> backup.leaf_bits), &none, leaf, false, __ATOMIC_RELEASE, __ATOMIC_RELAXED);
    }
    // Room for the whole run, with its later leaves and entries.
    const i64 hoped = (stop - block) * bytes_each + ((stop - block) / leaf_blocks + 1) * (leaf_blocks + 2 * i64(sizeof(Entry)));
    if (!make_room(call, shelf, sizeof(Entry) + bytes_each, stop - block > 1 ? hoped : 0)) return false;
    u8* const states = leaf_of(backup, block) + block % leaf_blocks;
    const i64 most = min(min(stop - block, leaf_blocks - block % leaf_blocks), (shelf.end - shelf.free - i64(sizeof(Entry))) / bytes_each);
    i64 claimed = 0;
    for (u8 state = Backup::unsaved; claimed < most; ++claimed)
        if (!__atomic_compare_exchange_n(states + claimed, &state, Backup::being_saved, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED)) break;
    if (!claimed) return sched_yield(), true;  // another thread is at it
    const i64 first = block << backup.block_bits;
    Entry& entry = *new (shelf.free) Entry{shelf.entries, &backup, first, min(claimed << backup.block_bits, backup.elements - first)};
    each_stretch(entry, [](char* in_array, char* in_log, i64 bytes) { memcpy(in_log, in_array, bytes); });
    shelf.free += sizeof(Entry) + claimed * bytes_each;
    __atomic_store_n(&shelf.entries, &entry, __ATOMIC_RELEASE);
    for (i64 index = 0; index < claimed; ++index) __atomic_store_n(states + index, Backup::saved, __ATOMIC_RELEASE);
    return true;
}

Shelf& take_shelf(Log& log, const preemption::Thread& thread) {
    for (u64 index = reinterpret_cast<u64>(&thread) * 0x9E3779B97F4A7C15 >> 32, tries = 1;; ++index, ++tries) {
        Shelf& shelf = log.shelves[index % Log::shelf_count];
        if (!__atomic_test_and_set(&shelf.is_taken, __ATOMIC_ACQUIRE)) return shelf;
        if (tries % Log::shelf_count == 0) sched_yield();
    }
}

// Returns only once the elements are saved.
void save_run(preemption::Watched& call, Log& log, const Backup& backup, i64 start, i64 stop_element) {
    const i64 stop = ((stop_element - 1) >> backup.block_bits) + 1;
    for (i64 block = start >> backup.block_bits; (block = first_unsaved(backup, block, stop)) < stop;) {
        preemption::Thread& thread = *preemption::known_thread();
        preemption::shielded(thread, [&] {
            Shelf& shelf = take_shelf(log, thread);
            save_some(call, shelf, backup, block, stop);
            __atomic_clear(&shelf.is_taken, __ATOMIC_RELEASE);
        });
    }
}

// `row` counts the rows of the axes before `axis`, and the box is whole enough on those after `last` to be taken for whole.
void save_rows(preemption::Watched& call, Log& log, const Backup& backup, const kg::Range* box, int axis, int last, i64 row, i64 width) {
    const i64 first = row * backup.shape[axis];
    if (axis == last) return save_run(call, log, backup, (first + box[axis].start) * width, (first + box[axis].stop) * width);
    for (i64 index = box[axis].start; index < box[axis].stop; ++index) save_rows(call, log, backup, box, axis + 1, last, first + index, width);
}

// Each axis has a start and a length, which may reach outside the array.
void save(preemption::Watched& call, Log& log, const Backup& backup, const i64* starts_and_lengths) {
    if (!backup.rank) return save_run(call, log, backup, 0, 1);
    kg::Range box[Backup::max_rank];
    for (int axis = 0; axis < backup.rank; ++axis) {
        const i64 start = starts_and_lengths[2 * axis], length = starts_and_lengths[2 * axis + 1], extent = backup.shape[axis];
        if (start >= extent || length <= 0 || start + length <= 0 || !extent) return;
        box[axis] = {max(start, 0ll), min(start + length, extent)};
    }
    int last = backup.rank - 1;
    i64 width = 1;
    const auto is_whole_enough = [&] {
        const i64 length = box[last].stop - box[last].start;
        return 2 * length > backup.shape[last] || backup.shape[last] * width <= 1ll << backup.block_bits;
    };
    while (last > 0 && is_whole_enough()) width *= backup.shape[last--];
    save_rows(call, log, backup, box, 0, last, 0, width);
}

// Before any task runs. `array` says where the elements lie.
Backup* open(preemption::Watched& call, Log& log, const Backup& array) {
    Backup* backup = nullptr;
    preemption::shielded(*call.caller, [&] {
        if (!log.is_open) log = {true};
        Shelf& shelf = take_shelf(log, *call.caller);
        if ((backup = static_cast<Backup*>(take_zeros(call, shelf, sizeof(Backup))))) {
            *backup = array;
            backup->block_bits = __builtin_ctzll(block_bytes / array.element_bytes);
            // The leaves' addresses take about as much room as one leaf.
            const i64 blocks = (array.elements >> backup->block_bits) + 1;
            backup->leaf_bits = max((64 - __builtin_clzll(8 * blocks)) / 2, 6);
            backup->leaves = static_cast<Backup::State**>(take_zeros(call, shelf, ((blocks >> backup->leaf_bits) + 1) * sizeof(void*)));
        }
        shelf.is_taken = false;
    });
    return backup;
}

// After every task has ended.
void close(Log& log, bool restores) {
    for (const Shelf& shelf : log.shelves)
        for (Entry* entry = restores ? shelf.entries : nullptr; entry; entry = entry->earlier)
            each_stretch(*entry, [](char* in_array, char* in_log, i64 bytes) { memcpy(in_array, in_log, bytes); });
    for (const Shelf& shelf : log.shelves)
        for (Chunk *chunk = shelf.chunks, *earlier; chunk; chunk = earlier) earlier = chunk->earlier, memory_pool::release(chunk, chunk->bytes);
}

}  // namespace undo_log
