// Runs a CUDA grid on one CPU thread: block after block, with a fibre for each thread that has to wait.
//
// Blocks and threads start in an order that the seed shuffles, and a thread runs until it waits or ends, so a
// missing barrier shows as a wrong result. Waits that a GPU leaves undefined are refused. Not reentrant.
#define KG_SIMULATOR_ITSELF
#include "simulator/cuda.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "simulator/fibres.h"

namespace {

using kg::simulator::Kernel;

constexpr int max_threads = 1024;
constexpr size_t stack_bytes = 1 << 20;  // CUDA allows a thread half of this

struct Thread {
    enum State { unborn, ready, waiting, ended } state;
    int fibre;
    u32 mask;  // of the lanes that it waits for; 0 at a block's barrier
    u64 offered;
    int source;
    u64 received;
};

kg::simulator::Machine machine;
Kernel kernel;
const void* arguments;
const char* refusal;
Thread threads[max_threads];
kg::Fibre scheduler, fibres[max_threads];
char* stacks;
int started_fibres, idle_fibres[max_threads], idle_count;
u32 at_barrier, at_warp_meeting[max_threads / 32];
u64 random_state;

u64 next_random() {
    random_state = random_state * 6364136223846793005ull + 1442695040888963407ull;
    return random_state >> 33;
}

void shuffle_order(u32* order, u32 size) {
    const u64 style = next_random() % 4;
    for (u32 i = 0; i < size; ++i) order[i] = style == 0 ? size - 1 - i : i;
    for (u32 i = size; style > 1 && i > 1; --i) {
        const u32 other = next_random() % i, moved = order[other];
        order[other] = order[i - 1];
        order[i - 1] = moved;
    }
}

u64 wait(Thread& thread) {
    kg::switch_fibre(fibres[thread.fibre], scheduler);
    return thread.received;
}

Thread& arrive(u32 mask, u64 offered, int source) {
    Thread& thread = threads[machine.thread.x];
    thread = {Thread::waiting, thread.fibre, mask, offered, source, 0};
    return thread;
}

// Wakes the threads of a meeting. Each gets the word of its source lane, or else the `or` of all.
void release(Thread* first, u32 count, u32 mask) {
    u64 any = 0;
    for (u32 i = 0; i < count; ++i) {
        if (mask && !(mask >> i & 1)) continue;
        if (first[i].mask != mask) refusal = "threads met with different masks";
        any |= first[i].offered;
    }
    for (u32 i = 0; i < count; ++i) {
        if (mask && !(mask >> i & 1)) continue;
        first[i].received = first[i].source < 0 ? any : first[first[i].source].offered;
        first[i].state = Thread::ready;
    }
}

bool block_any(bool flag) {
    Thread& thread = arrive(0, flag, -1);
    if (++at_barrier == machine.block_size.x) {
        at_barrier = 0;
        release(threads, machine.block_size.x, 0);
    }
    return wait(thread);
}

u64 meet_lanes(u32 mask, u64 value, int source) {
    const u32 warp = machine.thread.x / 32, lane = machine.thread.x % 32;
    if (!(mask >> lane & 1) || (source >= 0 && !(mask >> source & 1))) refusal = "a warp operation names an absent lane";
    if (mask == 1u << lane) return value;
    Thread& thread = arrive(mask, value, source);
    at_warp_meeting[warp] |= 1u << lane;
    if ((at_warp_meeting[warp] & mask) == mask) {
        at_warp_meeting[warp] &= ~mask;
        release(threads + 32 * warp, 32, mask);
    }
    return wait(thread);
}

bool warp_any(u32 mask, bool flag) { return meet_lanes(mask, flag, -1); }

void run_threads_forever() {
    while (true) {
        kernel(&machine, arguments);
        Thread& thread = threads[machine.thread.x];
        thread.state = Thread::ended;
        idle_fibres[idle_count++] = thread.fibre;
        wait(thread);
    }
}

int take_fibre() {
    if (idle_count) return idle_fibres[--idle_count];
    kg::start_fibre(fibres[started_fibres], stacks + started_fibres * stack_bytes, stack_bytes, run_threads_forever);
    return started_fibres++;
}

void run_block() {
    const u32 size = machine.block_size.x;
    u32 order[max_threads];
    shuffle_order(order, size);
    for (u32 i = 0; i < size; ++i) threads[i].state = Thread::unborn;
    for (u32 living = size; living && !refusal;) {
        bool moved = false;
        for (u32 i = 0; i < size; ++i) {
            Thread& thread = threads[order[i]];
            if (thread.state == Thread::waiting || thread.state == Thread::ended) continue;
            if (thread.state == Thread::unborn) thread.fibre = take_fibre();
            machine.thread.x = order[i];
            kg::switch_fibre(scheduler, fibres[thread.fibre]);
            living -= thread.state == Thread::ended;
            moved = true;
        }
        if (!moved) refusal = "threads wait at a barrier that others never reach";
    }
}

}  // namespace

// Returns null, or why a GPU would not have run the launch.
KG_EXPORT const char* kg_simulate(Kernel entry, const void* packed, u32 blocks, u32 block_size, u64 shared, u64 seed) {
    if (!blocks || blocks >> 31 || !block_size || block_size > max_threads) return "the grid or the block has an illegal size";
    if (!stacks) {
        void* mapped = mmap(0, max_threads * stack_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
        if (mapped == MAP_FAILED) return "there is no memory for the threads' stacks";
        stacks = static_cast<char*>(mapped);
    }
    kernel = entry, arguments = packed, random_state = seed, refusal = nullptr;
    started_fibres = idle_count = at_barrier = 0;
    memset(at_warp_meeting, 0, sizeof at_warp_meeting);
    machine = {{0}, {0}, {block_size}, {blocks}, static_cast<char*>(malloc(shared)), block_any, warp_any, meet_lanes};
    u32* order = static_cast<u32*>(malloc(blocks * sizeof(u32)));
    shuffle_order(order, blocks);
    for (u32 i = 0; i < blocks && !refusal; ++i) {
        memset(machine.shared, 0xa5, shared);
        machine.block.x = order[i];
        run_block();
    }
    free(order);
    free(machine.shared);
    return refusal;
}
