// Stops an instance's code wherever it is, so that its loops need never ask whether to go on.
//
// A thread that runs such code gets a signal, a *tick*, after each 10 ms of its own processor time. The code only
// computes: it holds no lock, and its scratch memory is on a list. So the handler may do anything, even run Python, and
// if the call has stopped it frees that memory and jumps out. The runtime's own code is *shielded*: a tick waits for its end.
#pragma once
#include <errno.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include <new>

#include "kgen/cpu_interface.h"
#include "native/stacks.h"
#include "native/trials.h"

// The compiler's own takes a nanosecond, where the library's takes eight.
#ifdef __x86_64__
#define KG_JUMP_BUFFER(name) void* name[5]
#define KG_SET_JUMP(buffer) __builtin_setjmp(buffer)
#define KG_LONG_JUMP(buffer) __builtin_longjmp(buffer, 1)
#else
#define KG_JUMP_BUFFER(name) sigjmp_buf name
#define KG_SET_JUMP(buffer) sigsetjmp(buffer, 0)
#define KG_LONG_JUMP(buffer) siglongjmp(buffer, 1)
#endif

namespace preemption {

constexpr long tick_nanoseconds = 10'000'000;

struct Thread;

struct Watched : kg::Frame {
    Thread* caller;
    void (*look_around)(Watched& call);  // in the caller, now and then during a long call. It may stop the call
    void (*free_block)(void* address, i64 bytes);
};

// A host program or a task, and the way out of it.
struct Attempt {
    Watched* call;
    kg::Block* held;  // the latest
    KG_JUMP_BUFFER(exit);
};

struct Thread {
    Attempt* volatile attempt = nullptr;
    volatile bool is_exposed = false, has_missed_tick = false, is_armed = false;
    bool has_timer = false;
    stacks::Stack stack;
    trials::Trial trial;
#ifdef __linux__
    timer_t timer;

    ~Thread() {
        if (has_timer) timer_delete(timer);
    }
#endif
};

pthread_key_t thread_key;
int tick_signal = 0;

inline Thread* known_thread() { return static_cast<Thread*>(pthread_getspecific(thread_key)); }

// Null if there is no memory.
inline Thread* calling_thread() {
    Thread* thread = known_thread();
    if (KG_UNLIKELY(!thread) && (thread = new (std::nothrow) Thread)) {
        thread->stack.measure();
        if (pthread_setspecific(thread_key, thread)) delete thread, thread = nullptr;
    }
    return thread;
}

// For one tick, so a thread that has left kgen gets at most one more. Without a timer, a call only stops between tasks.
__attribute__((noinline)) void arm(Thread& thread) {
    thread.is_armed = true;
#ifdef __linux__
    if (!thread.has_timer) {
        sigevent event{};
        event.sigev_notify = SIGEV_THREAD_ID, event.sigev_signo = tick_signal;
#ifdef sigev_notify_thread_id
        event.sigev_notify_thread_id = int(syscall(SYS_gettid));
#else
        event._sigev_un._tid = int(syscall(SYS_gettid));
#endif
        if (!tick_signal || timer_create(CLOCK_THREAD_CPUTIME_ID, &event, &thread.timer)) return;
        thread.has_timer = true;
        sigset_t tick;
        sigemptyset(&tick), sigaddset(&tick, tick_signal);
        pthread_sigmask(SIG_UNBLOCK, &tick, nullptr);
    }
    const itimerspec once{{0, 0}, {0, tick_nanoseconds}};
    timer_settime(thread.timer, 0, &once, nullptr);
#endif
}

// The fences keep the compiler from moving work across the change.
inline void set_exposed(Thread& thread, bool is_exposed) {
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    thread.is_exposed = is_exposed;
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
}

[[noreturn]] __attribute__((noinline)) void leave(Thread& thread) {
    set_exposed(thread, false);
    Attempt& attempt = *thread.attempt;
    for (const kg::Block* block = attempt.held; block; block = block->earlier) attempt.call->free_block(block->address, block->bytes);
    KG_LONG_JUMP(attempt.exit);
}

// Goes back to the instance's code, unless the call has stopped.
__attribute__((noinline)) void catch_up_and_resume(Thread& thread) {
    Watched& call = *thread.attempt->call;
    while (true) {
        if (thread.has_missed_tick) {
            thread.has_missed_tick = false;
            if (call.caller == &thread) call.look_around(call);
        }
        if (call.has_stopped()) leave(thread);
        if (!thread.is_armed) arm(thread);
        set_exposed(thread, true);
        if (!thread.has_missed_tick) return;
        set_exposed(thread, false);
    }
}

// A tick that was missed has disarmed the timer.
KG_INLINE void resume(Thread& thread, const Watched& call) {
    set_exposed(thread, true);
    if (KG_UNLIKELY(!thread.is_armed || call.has_stopped())) set_exposed(thread, false), catch_up_and_resume(thread);
}

void on_tick(int) {
    Thread* const thread = known_thread();
    if (!thread) return;
    thread->is_armed = false, thread->has_missed_tick = thread->attempt;
    if (!thread->is_exposed) return;
    const int error = errno;
    set_exposed(*thread, false);
    catch_up_and_resume(*thread);
    errno = error;
}

// Runs an instance's code until it ends or the call stops.
template <class Work> __attribute__((noinline)) void attempt(Thread& thread, Watched& call, Work work) {
    Attempt attempt;
    attempt.call = &call, attempt.held = nullptr;
    Attempt* const outer = thread.attempt;
    if (!KG_SET_JUMP(attempt.exit)) {
        thread.attempt = &attempt;
        resume(thread, call);
        work();
        set_exposed(thread, false);
    }
    thread.attempt = outer;
}

// For the runtime's code, when an instance calls it. This returns only if the call goes on.
template <class Work> KG_INLINE void shielded(Thread& thread, Work work) {
    set_exposed(thread, false);
    work();
    resume(thread, *thread.attempt->call);
}

// Takes a signal that nobody handles. The first is ignored by default, and debuggers pass it on in silence.
bool start() {
    const auto take = [](int number) {
        struct sigaction action{};
        if (sigaction(number, nullptr, &action) || action.sa_handler != SIG_DFL) return;
        action = {};
        action.sa_handler = on_tick, action.sa_flags = SA_RESTART | SA_NODEFER;  // a jump then has no mask to restore
        if (!sigaction(number, &action, nullptr)) tick_signal = number;
    };
    if (pthread_key_create(&thread_key, [](void* thread) { delete static_cast<Thread*>(thread); })) return false;
#ifdef __linux__
    take(SIGURG);
    for (int number = SIGRTMAX - 1; number >= SIGRTMIN && !tick_signal; --number) take(number);
#endif
    return true;
}

// A forked child inherits no timer.
void forget() {
    if (Thread* const thread = known_thread()) thread->has_timer = thread->is_armed = false;
}

}  // namespace preemption
