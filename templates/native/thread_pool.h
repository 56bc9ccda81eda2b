// The process's worker threads.
//
// The caller works too, and any thread takes any task that is left, so a worker that is slow to wake costs nothing.
// Each thread starts with its own stretch of the tasks, and so meets the same data in its cache call after call.
// A cache line takes as long to cross between cores as a small call takes to run, so few are shared.
#pragma once
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <time.h>

#include "kgen/cpu_interface.h"

namespace thread_pool {

constexpr int max_threads = 256;
constexpr i64 spin_nanoseconds = 200000;

struct alignas(128) Counter { u64 value; };

struct alignas(128) Desk {
    u64 stretch;  // the end in the high half, the next task in the low
    u64 job_number;
    kg::Job job;
    void* context;
};

struct State {
    pthread_mutex_t in_use = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_t sleep_lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_cond_t wake = PTHREAD_COND_INITIALIZER;
    int workers = 0;
    u64 jobs = 0, left_to_workers = 0;
    Counter sleepers{}, finished_by_workers{};
    Desk desks[max_threads]{};
};

State state;
int threads = 1;

inline void relax() {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    asm volatile("yield");
#endif
}

inline i64 now() {
    timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000ll + time.tv_nsec;
}

// The job stays as it is from a successful claim until that task is reported as finished.
u64 clear_desk(Desk& desk) {
    u64 finished = 0;
    for (u64 seen = __atomic_load_n(&desk.stretch, __ATOMIC_RELAXED); u32(seen) < seen >> 32;) {
        if (!__atomic_compare_exchange_n(&desk.stretch, &seen, seen + 1, true, __ATOMIC_ACQUIRE, __ATOMIC_RELAXED)) continue;
        desk.job(desk.context, int(u32(seen++)));
        ++finished;
    }
    return finished;
}

void await_job(const Desk& desk, u64 last) {
    const auto idle = [&] { return __atomic_load_n(&desk.job_number, __ATOMIC_SEQ_CST) == last; };
    for (const i64 deadline = now() + spin_nanoseconds; now() < deadline;)
        for (int spin = 0; spin < 256; ++spin, relax())
            if (!idle()) return;
    pthread_mutex_lock(&state.sleep_lock);
    __atomic_add_fetch(&state.sleepers.value, 1, __ATOMIC_SEQ_CST);
    while (idle()) pthread_cond_wait(&state.wake, &state.sleep_lock);
    __atomic_sub_fetch(&state.sleepers.value, 1, __ATOMIC_SEQ_CST);
    pthread_mutex_unlock(&state.sleep_lock);
}

void* work(void* number) {
    const int self = int(reinterpret_cast<i64>(number));
    while (true) {
        const u64 job_number = __atomic_load_n(&state.desks[self].job_number, __ATOMIC_SEQ_CST);
        for (int offset = 0; offset < threads; ++offset)
            if (const u64 finished = clear_desk(state.desks[(self + offset) % threads]))
                __atomic_add_fetch(&state.finished_by_workers.value, finished, __ATOMIC_RELEASE);
        await_job(state.desks[self], job_number);
    }
}

// A thread that can't be started is done without. Signals stay with the program's own threads.
void start_workers() {
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 8 << 20);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    for (pthread_t thread; state.workers < threads - 1;) pthread_create(&thread, &attributes, work, reinterpret_cast<void*>(i64(++state.workers)));
    pthread_attr_destroy(&attributes);
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
}

void run(kg::Job job, void* context, int tasks) {
    if (threads == 1 || pthread_mutex_trylock(&state.in_use)) {
        for (int task = 0; task < tasks; ++task) job(context, task);
        return;
    }
    if (!state.workers) start_workers();
    ++state.jobs;
    for (int thread = threads - 1; thread >= 0; --thread) {
        const u64 start = (tasks * thread + threads - 1) / threads, stop = (tasks * (thread + 1) + threads - 1) / threads;
        Desk& desk = state.desks[thread];
        if (start == stop) continue;
        desk.job = job, desk.context = context;
        __atomic_store_n(&desk.stretch, stop << 32 | start, __ATOMIC_RELEASE);
        __atomic_store_n(&desk.job_number, state.jobs, __ATOMIC_RELEASE);
    }
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
    if (__atomic_load_n(&state.sleepers.value, __ATOMIC_SEQ_CST)) {
        pthread_mutex_lock(&state.sleep_lock);
        pthread_mutex_unlock(&state.sleep_lock);
        pthread_cond_broadcast(&state.wake);
    }
    state.left_to_workers += tasks;
    const auto all_finished = [] { return __atomic_load_n(&state.finished_by_workers.value, __ATOMIC_ACQUIRE) == state.left_to_workers; };
    for (int thread = 0; thread < threads && (thread == 0 || !all_finished()); ++thread) state.left_to_workers -= clear_desk(state.desks[thread]);
    for (u64 spin = 0; !all_finished(); ++spin) {
        if (spin < 2048) relax();
        else sched_yield();
    }
    pthread_mutex_unlock(&state.in_use);
}

// A forked child has none of the workers, and starts its own.
void forget() { state = State(); }

}  // namespace thread_pool
