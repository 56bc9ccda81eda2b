// Runs compiled code for Python: the frame's services, the GIL, and Python's signal handlers.
#pragma once
#include "native/memory_pool.h"
#include "native/scheduler.h"
#include "native/undo_log.h"

namespace {

// Taking the GIL may mean a wait of 5 ms for another thread.
constexpr i64 nanoseconds_between_signal_checks = 200'000'000;

struct Running : preemption::Watched {
    PyThreadState* released;
    PyObject* raised;  // by a signal handler
    undo_log::Log log;

    void drop_gil() {
        if (!released) released = PyEval_SaveThread();
    }
    void take_gil() {
        if (released) PyEval_RestoreThread(released);
        released = nullptr;
    }
};

// Only it runs signal handlers. Another might be ended by taking the GIL, if the interpreter is exiting.
bool is_main_thread() {
#ifdef __APPLE__
    return pthread_main_np();
#else
    return syscall(SYS_gettid) == getpid();
#endif
}

PyObject* take_exception() {
    PyObject *type, *error, *traceback;
    PyErr_Fetch(&type, &error, &traceback);
    PyErr_NormalizeException(&type, &error, &traceback);
    if (traceback) PyException_SetTraceback(error, traceback);
    Py_XDECREF(type), Py_XDECREF(traceback);
    return error;
}

void look_around(preemption::Watched& watched) {
    Running& call = static_cast<Running&>(watched);
    call.drop_gil();
    static i64 next_check = 0;
    if (call.has_stopped() || !is_main_thread() || thread_pool::now() < next_check) return;
    const u64 forks = thread_pool::forks;
    call.take_gil();
    if (PyErr_CheckSignals() == 0 && forks != thread_pool::forks)
        PyErr_SetString(PyExc_RuntimeError, "a signal handler forked during a kgen call, which can't go on in the child");
    if (PyErr_Occurred()) call.raised = take_exception(), call.stop(kg::Status::interrupted);
    call.drop_gil();
    next_check = thread_pool::now() + nanoseconds_between_signal_checks;
}

void release_gil(kg::Frame& frame) {
    Running& call = static_cast<Running&>(frame);
    if (!call.released) preemption::shielded(*call.caller, [&] { call.drop_gil(); });
}

void run_tasks(kg::Frame& frame, kg::Job job, void* context, int tasks) {
    preemption::Thread& thread = *preemption::known_thread();
    preemption::shielded(thread, [&] { thread_pool::run(thread, static_cast<Running&>(frame), job, context, tasks); });
}

void allocate_block(kg::Frame& frame, kg::Block& block, bool zeroed) {
    preemption::Thread& thread = *preemption::known_thread();
    preemption::shielded(thread, [&] {
        block.address = memory_pool::allocate(static_cast<Running&>(frame), block.bytes, zeroed);
        if (block.address) block.earlier = thread.attempt->held, thread.attempt->held = &block;
    });
}

void release_block(kg::Block& block) {
    preemption::Thread& thread = *preemption::known_thread();
    preemption::shielded(thread, [&] {
        kg::Block** link = &thread.attempt->held;
        while (*link != &block) link = &(*link)->earlier;
        *link = block.earlier;
        memory_pool::release(block.address, block.bytes);
    });
}

kg::Backup* open_backup(kg::Frame& frame, const kg::Backup& array) {
    return undo_log::open(static_cast<Running&>(frame), static_cast<Running&>(frame).log, array);
}

void back_up(kg::Frame& frame, const kg::Backup& backup, const i64* box) {
    undo_log::save(static_cast<Running&>(frame), static_cast<Running&>(frame).log, backup, box);
}

void run_shielded(void (*work)(void*), void* context) {
    preemption::shielded(*preemption::known_thread(), [=] { work(context); });
}

// Takes and returns with the GIL. The status is `interrupted` if, and only if, `call.raised` holds an exception.
KG_INLINE kg::Status run_instance(kg::Instance instance, Running& call) {
    call.threads = thread_pool::wanted_threads, call.status = kg::Status::done;
    call.allocate = allocate_block, call.release = release_block, call.free_block = memory_pool::release;
    call.run = run_tasks, call.release_gil = release_gil, call.shielded = run_shielded, call.look_around = look_around;
    call.advance = scheduler::advance, call.run_part = scheduler::run;
    call.open_backup = open_backup, call.back_up = back_up, call.log.is_open = false;
    call.released = nullptr, call.raised = nullptr;
    preemption::attempt(*call.caller, call, [&] { instance(call); });
    scheduler::end_gap(call);
    if (call.log.is_open) undo_log::close(call.log, /*restores=*/call.has_stopped());
    call.take_gil();
    return call.raised ? kg::Status::interrupted : call.status;
}

// Calls `work`, which gives a status, on a stack that has room. What needs the room must not be inlined.
template <class Work> KG_INLINE kg::Status with_room(Running& call, Work work) {
    kg::Status status = kg::Status::out_of_memory;
    call.written = 0;
    if ((call.caller = preemption::calling_thread())) call.caller->stack.with_room([&] { status = work(); });
    return status;
}

}  // namespace
