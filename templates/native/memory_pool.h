// Memory for scratch arrays and large results.
//
// The kernel takes longer to hand out fresh pages than an op takes to fill them, so the most recently freed
// blocks are kept for reuse, up to a bound, and large ones use huge pages.
#pragma once
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "native/thread_pool.h"

namespace memory_pool {

constexpr i64 huge_page = 2 << 20;
constexpr i64 worth_keeping = 32 << 10, large = 1 << 20;
constexpr i64 kept_bytes_limit = 512 << 20;
constexpr int kept_blocks_limit = 64;

struct Block {
    char* address;
    i64 bytes;
};

pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
Block kept[kept_blocks_limit];  // oldest first
int kept_blocks = 0;
i64 kept_bytes = 0;

// Sizes are rounded up by at most an eighth, so that similar calls share blocks.
i64 rounded(i64 bytes) {
    i64 unit = 4096;
    while (unit * 16 <= bytes) unit *= 2;
    return (bytes + unit - 1) / unit * unit;
}

Block remove(int index) {
    const Block block = kept[index];
    memmove(kept + index, kept + index + 1, (--kept_blocks - index) * sizeof(Block));
    kept_bytes -= block.bytes;
    return block;
}

void give_back(Block block) {
    if (block.bytes < huge_page) free(block.address);
    else munmap(block.address, block.bytes);
}

void shrink_to(int blocks, i64 bytes) {
    while (kept_blocks > blocks || kept_bytes > bytes) {
        give_back(remove(0));
    }
}

// Returns the bytes freed.
i64 empty() {
    pthread_mutex_lock(&lock);
    const i64 freed = kept_bytes;
    shrink_to(0, 0);
    pthread_mutex_unlock(&lock);
    return freed;
}

char* reuse(i64 bytes) {
    char* address = nullptr;
    pthread_mutex_lock(&lock);
    for (int index = kept_blocks - 1; index >= 0 && !address; --index)
        if (kept[index].bytes == bytes) address = remove(index).address;
    pthread_mutex_unlock(&lock);
    return address;
}

char* map(i64 bytes) {
    void* const mapped = mmap(nullptr, bytes + huge_page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapped == MAP_FAILED) return empty() ? map(bytes) : nullptr;
    const i64 lead = -reinterpret_cast<i64>(mapped) & (huge_page - 1);
    char* const address = static_cast<char*>(mapped) + lead;
    if (lead) munmap(mapped, lead);
    munmap(address + bytes, huge_page - lead);
#ifdef MADV_HUGEPAGE
    madvise(address, bytes, MADV_HUGEPAGE);
#endif
    return address;
}

void zero(preemption::Watched& call, Block block) {
    if (block.bytes < (call.threads > 1 ? large / 8 : 8 * large)) {
        memset(block.address, 0, block.bytes);
        return;
    }
    struct Stretches : Block { int count; } stretches{block, thread_pool::peek(thread_pool::wanted_threads)};
    const kg::Job zero_stretch = [](void* context, int task) {
        const Stretches& whole = *static_cast<Stretches*>(context);
        const i64 start = whole.bytes * task / whole.count, stop = whole.bytes * (task + 1) / whole.count;
        memset(whole.address + start, 0, stop - start);
    };
    thread_pool::run(*preemption::known_thread(), call, zero_stretch, &stretches, stretches.count);
}

void* allocate(preemption::Watched& call, i64 bytes, bool zeroed) {
    void* address = bytes < worth_keeping ? nullptr : reuse(rounded(bytes));
    if (!address && rounded(bytes) >= huge_page) return map(rounded(bytes));
    if (!address && posix_memalign(&address, 64, bytes < worth_keeping ? bytes : rounded(bytes))) return nullptr;
    if (zeroed) zero(call, {static_cast<char*>(address), bytes});
    return address;
}

void release(void* address, i64 bytes) {
    if (bytes < worth_keeping) return free(address);
    bytes = rounded(bytes);
    if (bytes > kept_bytes_limit) return give_back({static_cast<char*>(address), bytes});
    pthread_mutex_lock(&lock);
    shrink_to(kept_blocks_limit - 1, kept_bytes_limit - bytes);
    kept[kept_blocks++] = {static_cast<char*>(address), bytes};
    kept_bytes += bytes;
    pthread_mutex_unlock(&lock);
}

void before_fork() { pthread_mutex_lock(&lock); }
void after_fork() { pthread_mutex_unlock(&lock); }

}  // namespace memory_pool
