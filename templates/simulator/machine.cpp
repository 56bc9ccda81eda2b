// Runs a CUDA grid on one CPU thread: block after block, with a fibre for each thread that has to wait.
//
// Blocks and threads start in an order that the seed shuffles, and a thread runs until it waits or ends, so a
// missing barrier shows as a wrong result. What a GPU refuses, or leaves undefined, is refused.
// A thread in a long loop yields, and a few blocks then take turns. Not reentrant.
#define KG_SIMULATOR_ITSELF
#include "simulator/cuda.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include <algorithm>

#include "kgen/cpu_interface.h"
#include "native/fibres.h"
#include "simulator/races.h"
#include "simulator/requests.h"
#include "simulator/statics.h"
#include "simulator/traffic.h"

namespace {

using kg::simulator::Span, kg::simulator::Touch;

constexpr int max_threads = 1024, max_resident_blocks = 16;
constexpr u64 max_shared_bytes = 227 << 10, max_argument_bytes = 32764;
constexpr size_t stack_bytes = 1 << 20;  // CUDA allows a thread half of this

struct Launch {
    kg::simulator::Kernel kernel;
    const void* arguments;
    const Span* arrays;  // the device's memory, if the kernel is metered
    u64 argument_bytes, array_count, blocks, threads, shared, seed;
    u64 atomics, sectors, most_sectors_of_a_block, busy_blocks;  // counted here
    kg::simulator::RequestCounts requests;
    const char* refusal;  // null, or why a GPU would not have run the launch
};

struct Thread {
    enum State { unborn, ready, yielding, waiting, asking, ended } state;  // one that is asking wants its active mask
    int fibre;
    u32 mask;  // of the lanes that it waits for; 0 at a block's barrier
    u64 offered;
    int source;
    u64 received;
};

// One that has started, and not ended.
struct Block {
    u32 index, living, order[max_threads];
    u64 number;  // to `races`
    bool is_busy;
    Thread threads[max_threads];
    kg::Fibre fibres[max_threads];
    char *stacks, *shared;
    int started_fibres, idle_fibres[max_threads], idle_count;
    u32 at_barrier, at_warp_meeting[max_threads / 32];
    kg::simulator::Statics statics;
};

kg::simulator::Machine machine;
Launch* launch;
kg::Frame* frame;
kg::simulator::Traffic traffic;
kg::simulator::Requests requests;
kg::simulator::Races races;
bool is_in_atomic;
const char* refusal;
kg::Fibre scheduler;
Block resident[max_resident_blocks], *block;
std::vector<u32> block_order;
u64 random_state;

// Ctrl-C may abandon a launch anywhere else.
template <class Work> void shielded(Work work) {
    frame->shielded([](void* work) { (*static_cast<Work*>(work))(); }, &work);
}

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
    kg::switch_fibre(block->fibres[thread.fibre], scheduler);
    return thread.received;
}

Thread& arrive(u32 mask, u64 offered, int source) {
    Thread& thread = block->threads[machine.thread.x];
    thread = {Thread::waiting, thread.fibre, mask, offered, source, 0};
    return thread;
}

// Wakes the threads of a meeting, each with the word that it asked for.
void release(Thread* first, u32 count, u32 mask) {
    u64 any = 0;
    for (u32 i = 0; i < count; ++i)
        if (!mask || mask >> i & 1) any |= first[i].offered;
    for (u32 i = 0; i < count; ++i) {
        if (mask && !(mask >> i & 1)) continue;
        first[i].received = first[i].source < 0 ? any : first[first[i].source].offered;
        if (first[i].source == kg::simulator::equal_lanes) {
            first[i].received = 0;
            for (u32 j = 0; j < count; ++j) first[i].received |= mask & u32(first[j].offered == first[i].offered) << j;
        }
        first[i].state = Thread::ready;
    }
}

bool block_any(bool flag) {
    Thread& thread = arrive(0, flag, -1);
    if (++block->at_barrier == machine.block_size.x) {
        block->at_barrier = 0;
        races.barrier();
        release(block->threads, machine.block_size.x, 0);
    }
    return wait(thread);
}

u64 meet_lanes(u32 mask, u64 value, int source) {
    const u32 warp = machine.thread.x / 32, lane = machine.thread.x % 32;
    if (!(mask >> lane & 1) || (source >= 0 && !(mask >> source & 1))) refusal = "a warp operation names an absent lane";
    if (mask == 1u << lane) return source == kg::simulator::equal_lanes ? mask : value;
    Thread& thread = arrive(mask, value, source);
    block->at_warp_meeting[warp] |= 1u << lane;
    // A lane that is at another meeting may still come to this one.
    bool is_complete = (block->at_warp_meeting[warp] & mask) == mask;
    for (u32 other = 0; is_complete && other < 32; ++other) is_complete = !(mask >> other & 1) || block->threads[32 * warp + other].mask == mask;
    if (is_complete) {
        block->at_warp_meeting[warp] &= ~mask;
        if (source == kg::simulator::no_lane && launch->array_count) races.warp_barrier(warp, mask);
        release(block->threads + 32 * warp, 32, mask);
    }
    return wait(thread);
}

u32 active_lanes() {
    Thread& thread = arrive(0, reinterpret_cast<u64>(__builtin_return_address(0)), -1);
    thread.state = Thread::asking;
    return wait(thread);
}

// Lanes that ask at one place in the code mostly run together, but CUDA doesn't promise it.
bool answer_asking_lanes() {
    bool answered = false;
    for (u32 first = 0; first < machine.block_size.x; ++first) {
        if (block->threads[first].state != Thread::asking) continue;
        Thread* const warp = block->threads + first / 32 * 32;
        u32 mask = 0;
        for (u32 lane = first % 32; lane < 32 && warp + lane < block->threads + machine.block_size.x; ++lane)
            mask |= u32(warp[lane].state == Thread::asking && warp[lane].offered == block->threads[first].offered) << lane;
        if (next_random() % 64 == 0) mask &= u32(next_random()) | 1u << first % 32;
        for (u32 lane = 0; lane < 32; ++lane)
            if (mask >> lane & 1) warp[lane].received = mask, warp[lane].state = Thread::ready;
        answered = true;
    }
    return answered;
}

void yield() {
    Thread& thread = block->threads[machine.thread.x];
    thread.state = Thread::yielding;
    wait(thread);
}

// The thread never runs again.
void stop_thread(const char* reason) {
    refusal = reason;
    wait(block->threads[machine.thread.x]);
}

void expect_aligned(const void* at, u64 bytes) {
    if (reinterpret_cast<u64>(at) % bytes) stop_thread("a wide or atomic access is misaligned");
}

bool is_within(const void* at, const void* start, u64 bytes) {
    return reinterpret_cast<u64>(at) - reinterpret_cast<u64>(start) < bytes;
}

void start_atomic(const void* at, u64 bytes) {
    expect_aligned(at, bytes);
    launch->atomics += !is_within(at, machine.shared, launch->shared);
    is_in_atomic = true;
    races.atomic(machine.thread.x);
}
void end_atomic() { is_in_atomic = false; }
void fence() { races.fence(machine.thread.x); }

// Returns null, or what is wrong with the access.
const char* note_touch(const void* at, u64 bytes, bool is_store, const void* code) {
    const u64 address = reinterpret_cast<u64>(at);
    const Span* const array = find_span(launch->arrays, launch->array_count, address, bytes);
    if (array) traffic.count(*array, address, bytes, is_store);
    else if (!is_within(at, machine.shared, launch->shared) && !traffic.is_static(address))
        return "it touches memory that isn't the device's";
    // Threads look at a record without waiting, where either value will do.
    if (array && array->has_records) return nullptr;
    if (array && !is_in_atomic) requests.note(code, machine.thread.x, array->aligned(address), bytes);
    if (array && !block->is_busy) block->is_busy = true, ++launch->busy_blocks;
    const Touch kind = is_in_atomic ? Touch::atomic : is_store ? Touch::store : Touch::load;
    return races.note(machine.thread.x, address, bytes, kind, !array) ? nullptr : "two threads race for the same memory";
}

void touch(const void* at, u64 bytes, bool is_store, const void* code) {
    if (is_within(at, block->stacks, max_threads * stack_bytes) || is_within(at, &machine, sizeof machine)) return;
    if (is_within(at, launch->arguments, launch->argument_bytes)) return;
    const char* problem;
    shielded([&] { problem = note_touch(at, bytes, is_store, code); });
    if (problem) stop_thread(problem);
}

void run_threads_forever() {
    while (true) {
        launch->kernel(&machine, launch->arguments);
        Thread& thread = block->threads[machine.thread.x];
        thread.state = Thread::ended;
        block->idle_fibres[block->idle_count++] = thread.fibre;
        wait(thread);
    }
}

int take_fibre() {
    if (block->idle_count) return block->idle_fibres[--block->idle_count];
    kg::start_fibre(block->fibres[block->started_fibres], block->stacks + block->started_fibres * stack_bytes, stack_bytes, run_threads_forever);
    return block->started_fibres++;
}

// False if there is no memory for it.
bool start_block(u32 index) {
    if (!block->stacks) {
        void* mapped = mmap(0, max_threads * stack_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
        if (mapped == MAP_FAILED) return false;
        block->stacks = static_cast<char*>(mapped);
    }
    free(block->shared);
    if (!(block->shared = static_cast<char*>(malloc(launch->shared))) && launch->shared) return false;
    memset(block->shared, 0xa5, launch->shared);
    block->index = index, block->number = races.new_block(), block->living = machine.block_size.x;
    block->is_busy = false;
    block->started_fibres = block->idle_count = block->at_barrier = 0;
    memset(block->at_warp_meeting, 0, sizeof block->at_warp_meeting);
    shuffle_order(block->order, block->living);
    for (u32 i = 0; i < block->living; ++i) block->threads[i].state = Thread::unborn;
    return true;
}

// Until it ends, or some of its threads have yielded and the others wait.
void run_block() {
    const u32 size = machine.block_size.x;
    machine.block.x = block->index, machine.shared = block->shared;
    for (u32 i = 0; i < size; ++i)
        if (block->threads[i].state == Thread::yielding) block->threads[i].state = Thread::ready;
    for (bool has_yielded = false; block->living && !refusal;) {
        bool moved = false;
        for (u32 i = 0; i < size && !refusal; ++i) {
            Thread& thread = block->threads[block->order[i]];
            if (thread.state != Thread::unborn && thread.state != Thread::ready) continue;
            if (thread.state == Thread::unborn) thread.fibre = take_fibre();
            machine.thread.x = block->order[i];
            kg::switch_fibre(scheduler, block->fibres[thread.fibre]);
            block->living -= thread.state == Thread::ended;
            has_yielded |= thread.state == Thread::yielding;
            moved = true;
        }
        if (moved || answer_asking_lanes()) continue;
        if (has_yielded) return;
        refusal = "threads wait at a barrier that others never reach";
    }
}

// Gives the place a new block if it has none, and says whether it now has one.
bool enter_block(u64& started) {
    const bool is_new = !block->living;
    if (!is_new) block->statics.restore(reinterpret_cast<void*>(launch->kernel));
    else if (started == launch->blocks || !start_block(block_order[started])) return false;
    started += is_new;
    races.enter_block(block->number, is_new);
    return true;
}

void leave_block() {
    if (block->living) block->statics.save(reinterpret_cast<void*>(launch->kernel));
    const u64 sectors = traffic.end_block();
    launch->sectors += sectors;
    requests.end_block(launch->requests);
    if (sectors > launch->most_sectors_of_a_block) launch->most_sectors_of_a_block = sectors;
}

void run_grid() {
    int place = 0, empty_in_a_row = 0;
    bool is_in_order = false;
    for (u64 started = 0, ended = 0; ended < launch->blocks && !refusal;) {
        block = resident + place;
        bool has_block;
        shielded([&] { has_block = enter_block(started); });
        if (has_block) {
            run_block();
            shielded(leave_block);
            empty_in_a_row = 0;
            if (!block->living && ++ended) continue;
            // Kernels that yield count on what every GPU does: a block that waits for room has no later one ahead of it.
            if (!is_in_order) std::sort(block_order.begin() + started, block_order.end()), is_in_order = true;
        } else if (++empty_in_a_row == max_resident_blocks) {
            refusal = "there is no memory for the threads' stacks";
        }
        place = (place + 1) % max_resident_blocks;
    }
}

const char* simulate(Launch* wanted) {
    const u64 blocks = wanted->blocks, block_size = wanted->threads;
    if (!blocks || blocks >> 31 || !block_size || block_size > max_threads) return "the grid or the block has an illegal size";
    if (wanted->shared > max_shared_bytes) return "it asks for too much shared memory";
    if (wanted->argument_bytes > max_argument_bytes) return "its arguments are too large";
    launch = wanted, random_state = wanted->seed, refusal = nullptr, is_in_atomic = false;
    machine = {{0}, {0}, {u32(block_size)}, {u32(blocks)}, nullptr,
               block_any, meet_lanes, active_lanes, expect_aligned, start_atomic, end_atomic, fence, yield, touch};
    for (Block& place : resident) place.living = 0;
    shielded([&] { races.end_launch(), traffic.end_block(), requests = {}, block_order.resize(blocks); });  // the last may have been abandoned
    shuffle_order(block_order.data(), blocks);
    run_grid();
    shielded([] { races.end_launch(); });
    return refusal;
}

}  // namespace

// An instance, for the extension module to run. Its argument is the address of a `Launch`.
KG_EXPORT kg::Status kg_simulate(kg::Frame& call) {
    Launch* const wanted = reinterpret_cast<Launch*>(call.arguments[0].word);
    frame = &call;
    call.release_gil(call);
    wanted->refusal = simulate(wanted);
    return kg::Status::done;
}
