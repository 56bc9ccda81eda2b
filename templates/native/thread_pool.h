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

#include "native/float_mode.h"
#include "native/preemption.h"

namespace thread_pool {

constexpr int max_threads = 256;
constexpr i64 spin_nanoseconds = 200'000, nap_after_nanoseconds = 2'000'000, longest_nap_nanoseconds = 2'000'000;

struct alignas(128) Counter { u64 value; };

struct alignas(128) Desk {
    u64 stretch;  // the end in the high half, the next task in the low
    u64 job_number;
    preemption::Watched* call;
    kg::Job job;
    void* context;
    int team;      // how many desks the job has
    bool is_even;  // each has one task, so a worker need not look at the others
};

struct alignas(128) Bed {
    bool is_asleep = false;
    pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_cond_t wake = PTHREAD_COND_INITIALIZER;
};

struct State {
    pthread_mutex_t in_use = PTHREAD_MUTEX_INITIALIZER;
    u64 jobs = 0, left_to_workers = 0;
    int workers = 0, started = 0;
    pthread_t handles[max_threads]{};
    Counter finished_by_workers{};
    Desk desks[max_threads]{};
    Bed beds[max_threads];
};

State state;
u64 forks = 0;

// Python sets these, under the GIL. There are no threads until it has, nor in a forked child until it has again.
int wanted_threads = 0, cores = 1;

template <class T> T peek(const T& shared) { return __atomic_load_n(&shared, __ATOMIC_RELAXED); }

inline bool is_crowded() { return peek(wanted_threads) > peek(cores); }
inline bool is_awake() { return peek(state.workers) && !peek(state.beds[1].is_asleep); }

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

inline void run_task(preemption::Thread& thread, preemption::Watched& call, kg::Job job, void* context, int task) {
    preemption::attempt(thread, call, [=] { job(context, task); });
}

bool has_tasks(u64 stretch) { return u32(stretch) < stretch >> 32; }

// The job stays as it is from a successful claim until that task is reported as finished.
u64 clear_desk(preemption::Thread& thread, Desk& desk) {
    u64 finished = 0;
    for (u64 seen = peek(desk.stretch); has_tasks(seen);) {
        if (!__atomic_compare_exchange_n(&desk.stretch, &seen, seen + 1, true, __ATOMIC_ACQUIRE, __ATOMIC_RELAXED)) continue;
        for (int line = 0; line < 4; ++line) __builtin_prefetch(static_cast<char*>(desk.context) + 64 * line);
        run_task(thread, *desk.call, desk.job, desk.context, int(u32(seen++)));
        ++finished;
    }
    return finished;
}

// Each thread wakes two more, and only while they have work: in a crowd most would get a core too late to find any.
void wake_next(int self, int team) {
    for (int next = 2 * self + 1; next <= 2 * self + 2 && next < team; ++next) {
        Bed& bed = state.beds[next];
        if (!__atomic_load_n(&bed.is_asleep, __ATOMIC_SEQ_CST)) continue;
        if (is_crowded() && !has_tasks(peek(state.desks[team - 1].stretch))) return;
        pthread_mutex_lock(&bed.lock);
        pthread_mutex_unlock(&bed.lock);
        pthread_cond_signal(&bed.wake);
    }
}

// Spinning yields, since another process may be waiting for the core.
void await_job(int self, u64 last) {
    const auto idle = [&] { return __atomic_load_n(&state.desks[self].job_number, __ATOMIC_SEQ_CST) == last; };
    for (i64 deadline = 0; !is_crowded(); sched_yield()) {
        for (int spin = 0; spin < 256; ++spin, relax())
            if (!idle()) return;
        if (!deadline) deadline = now() + spin_nanoseconds;
        else if (now() >= deadline) break;
    }
    Bed& bed = state.beds[self];
    pthread_mutex_lock(&bed.lock);
    __atomic_store_n(&bed.is_asleep, true, __ATOMIC_SEQ_CST);
    while (idle()) pthread_cond_wait(&bed.wake, &bed.lock);
    __atomic_store_n(&bed.is_asleep, false, __ATOMIC_RELAXED);
    pthread_mutex_unlock(&bed.lock);
}

void* work(void* number) {
    const int self = int(reinterpret_cast<i64>(number));
    const DefaultFloatMode mode;
    preemption::Thread thread;
    while (pthread_setspecific(preemption::thread_key, &thread)) sleep(1);  // there is no memory
    for (Desk& own = state.desks[self];;) {
        const u64 job_number = __atomic_load_n(&own.job_number, __ATOMIC_SEQ_CST);
        const int team = peek(own.team), desks = peek(own.is_even) && !is_crowded() ? 1 : team;
        wake_next(self, team);
        for (int offset = 0; offset < desks; ++offset) {
            const u64 finished = clear_desk(thread, state.desks[offset ? (self + offset) % team : self]);
            if (finished) __atomic_add_fetch(&state.finished_by_workers.value, finished, __ATOMIC_RELEASE);
        }
        await_job(self, job_number);
    }
}

// A thread that can't be started is done without. Signals, but for their ticks, stay with the program's own threads.
void start_workers(int count) {
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, stacks::own_bytes);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    for (i64 number = state.workers + 1; number <= count; ++number)
        state.started += !pthread_create(&state.handles[state.started], &attributes, work, reinterpret_cast<void*>(number));
    __atomic_store_n(&state.workers, count, __ATOMIC_RELAXED);
    pthread_attr_destroy(&attributes);
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
}

// Naps are a small part of the wait so far, so they add little to it.
template <class IsOver> void await_workers(preemption::Watched& call, IsOver is_over) {
    for (int spin = 0; spin < 2048; ++spin, relax())
        if (is_over()) return;
    bool has_hurried = false;
    for (const i64 start = now(); !is_over();) {
        const i64 waited = now() - start;
        if (waited < nap_after_nanoseconds) {
            sched_yield();
            continue;
        }
        call.look_around(call);
        // Where cores are short, their own ticks may be long in coming.
        if (call.has_stopped() && !has_hurried) {
            for (int index = 0; index < state.started; ++index) pthread_kill(state.handles[index], preemption::tick_signal);
            has_hurried = true;
        }
        const timespec nap{0, long(waited / 64 < longest_nap_nanoseconds ? waited / 64 : longest_nap_nanoseconds)};
        nanosleep(&nap, nullptr);
    }
}

// Shielded. Once the call has stopped, the tasks that are left end at once.
void run(preemption::Thread& thread, preemption::Watched& call, kg::Job job, void* context, int tasks) {
    const int threads = peek(wanted_threads);
    if (threads <= 1 || &thread != call.caller || pthread_mutex_trylock(&state.in_use)) {
        for (int task = 0; task < tasks; ++task) run_task(thread, call, job, context, task);
        return;
    }
    if (state.workers < threads - 1) start_workers(threads - 1);
    ++state.jobs;
    const int team = tasks < threads ? tasks : threads;
    for (int index = team - 1; index >= 0; --index) {
        const u64 start = (tasks * index + team - 1) / team, stop = (tasks * (index + 1) + team - 1) / team;
        Desk& desk = state.desks[index];
        desk.call = &call, desk.job = job, desk.context = context;
        __atomic_store_n(&desk.team, team, __ATOMIC_RELAXED), __atomic_store_n(&desk.is_even, tasks == team, __ATOMIC_RELAXED);
        __atomic_store_n(&desk.stretch, stop << 32 | start, __ATOMIC_RELEASE);
        __atomic_store_n(&desk.job_number, state.jobs, __ATOMIC_RELEASE);
    }
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
    wake_next(0, team);
    u64 due = state.left_to_workers + tasks;
    // A signal handler that this thread runs meanwhile may fork, and the child has no workers to wait for.
    const u64 forks_before = forks;
    const auto is_over = [&] { return __atomic_load_n(&state.finished_by_workers.value, __ATOMIC_ACQUIRE) == due || forks != forks_before; };
    for (int index = 0; index < team && (index == 0 || !is_over()); ++index) due -= clear_desk(thread, state.desks[index]);
    await_workers(call, is_over);
    if (forks != forks_before) return;
    state.left_to_workers = due;
    pthread_mutex_unlock(&state.in_use);
}

// A forked child has none of the workers, and starts its own. Its limits may differ too.
void forget() {
    new (&state) State;
    ++forks, wanted_threads = 0;
}

}  // namespace thread_pool
