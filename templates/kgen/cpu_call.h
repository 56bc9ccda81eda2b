// A call on the CPU: binding, allocation, and cutting a kernel's nest into tasks for the thread pool.
//
// Tasks only notice that something failed, and the others are then abandoned. The call is repeated thoroughly, on one
// thread, to find what.
#pragma once
#include "kgen/cpu_memory.h"

namespace kg {

// In scalar accesses: less doesn't pay for waking a thread. Tests lower it, to send small inputs down the threaded paths.
#ifndef KG_TASK_WORK
#define KG_TASK_WORK 8192
#endif
constexpr f64 task_work = KG_TASK_WORK;
constexpr int task_limit = 256;

struct Range { i64 start, stop; };

KG_INLINE Range slice(i64 start, i64 stop, i64 index, i64 count) {
    const i64 length = extent(start, stop), each = length / count, extra = length % count;
    const i64 first = start + index * each + min(index, extra);
    return {first, index == count - 1 ? stop : first + each + (index < extra)};
}

// An axis of a nest. A whole one has a constant extent that the kernel relies on, and is never cut.
struct Axis {
    i64 start, stop;
    bool whole;
    i64 grain = 1;  // pieces shorter than this are cut only to give each thread one
};

// The outermost axis may be all that there is to cut.
KG_INLINE constexpr bool stays_whole(i64 fixed_extent, bool is_outermost) {
    return fixed_extent >= 0 && fixed_extent <= (is_outermost ? 1 : 1024);
}

// The partial results of a reduction over a nest.
struct Tally {
    int arrived = 0;
    alignas(8) char partials[task_limit][24];

    Tally() {}
    operator Tally*() { return this; }
};

struct Split {
    f64 work = 0;
    int tasks = 1;
    int axis = -1;
    enum { in_place, copies, owners } sharing = in_place;
};

struct Call;

struct Task {
    Call& call;
    Frame& frame;
    const Split& split;
    int index;

    KG_INLINE Range range(int axis, Axis bounds) const {
        if (bounds.whole || axis != split.axis) return {bounds.start, bounds.stop};
        return slice(bounds.start, bounds.stop, index, split.tasks);
    }
    KG_INLINE i64 start(int axis, Axis bounds) const { return range(axis, bounds).start; }
    KG_INLINE i64 stop(int axis, Axis bounds) const { return range(axis, bounds).stop; }
    template <class... Operands> KG_INLINE void fail(i64 site, Operands... operands);
};

struct Call {
    Frame& frame;
    const bool thorough = frame.thorough;
    bool agrees = true;
    u64 to_write = 0;

    KG_INLINE i64 extent(int argument, int axis) const { return frame.arguments[argument].shape[axis]; }
    KG_INLINE i64 word(int argument) const { return frame.arguments[argument].word; }
    template <class T, int Rank> KG_INLINE Buffer<T, Rank> array(int argument) const {
        View<T, Rank> view{reinterpret_cast<T*>(word(argument)), {}, {}};
        for (int axis = 0; axis < Rank; ++axis) view.strides.of[axis] = frame.arguments[argument].strides[axis];
        return buffer_of(view);
    }

    // Binding. Whatever disagrees is left to Python, which has unbounded integers and the messages.
    KG_INLINE i64 size(int setting_index, i64 value) {
        agrees &= u64(value) <= u64(size_limit) && fixed_or(setting(setting_index), value) == value;
        return value;
    }
    KG_INLINE void expect(int argument, int axis, i64 value) { agrees &= extent(argument, axis) == value; }
    KG_INLINE void test(bool holds) { agrees &= holds; }
    KG_INLINE i64 add(i64 a, i64 b) { return agrees &= !__builtin_add_overflow(a, b, &a), a; }
    KG_INLINE i64 subtract(i64 a, i64 b) { return agrees &= !__builtin_sub_overflow(a, b, &a), a; }
    KG_INLINE i64 multiply(i64 a, i64 b) { return agrees &= !__builtin_mul_overflow(a, b, &a), a; }
    KG_INLINE i64 negatable(i64 a) { return agrees &= !negate_overflows(a), a; }
    KG_INLINE bool declines() {
        if (agrees || frame.trusted) return false;
        return frame.stop(Status::declined), true;
    }

    template <class T, class... Extents> KG_INLINE Buffer<T, sizeof...(Extents)> result(int index, bool zeroed, Extents... extents) {
        if (KG_UNLIKELY(!is_allocatable(extents...))) frame.abandon(Status::out_of_memory);
        auto view = dense_view(static_cast<T*>(nullptr), extents...);
        view.data = static_cast<T*>(frame.make_result(frame, index, view.shape.of, zeroed));
        if (!view.data) frame.abandon(Status::out_of_memory);
        return buffer_of(view);
    }
    template <class T, class... Extents> KG_INLINE Scratch<T, sizeof...(Extents)> scratch(bool zeroed, Extents... extents) {
        return Scratch<T, sizeof...(Extents)>(frame, Need::required, zeroed, i64(extents)...);
    }
    // Its `data` is null if there is no memory.
    template <class T, class... Extents> KG_INLINE Scratch<T, sizeof...(Extents)> try_scratch(bool zeroed, Extents... extents) {
        return Scratch<T, sizeof...(Extents)>(frame, Need::optional, zeroed, i64(extents)...);
    }
    // Where an array is accumulated: in itself, or for 16-bit floats in f32 beside it.
    template <class T, int Rank, class... Extents> KG_INLINE auto hold(const Buffer<T, Rank>& array, Extents... extents) {
        if constexpr (is_half<T>) return scratch<f32>(false, extents...);
        else return array;
    }
    template <class T> KG_INLINE T read(Buffer<T, 0> cell) const { return *cell.data; }

    template <int Depth> __attribute__((noinline, cold)) void record(Report<Depth> report) {
        if (thorough) write(frame.fault, report);
        frame.stop(Status::faulted);
    }
    template <class... Operands> KG_INLINE void fail(i64 site, Operands... operands) { record(report(site, operands...)); }

    // Of the next launch. What is allocated before that may still fail harmlessly.
    KG_INLINE void will_write(int argument) { to_write |= 1ull << argument % 64; }

    KG_INLINE Tally tally() const { return Tally(); }
    KG_INLINE void release_gil() { frame.release_gil(frame); }

    // Cuts the first axis that is long enough, or else the longest. A steady split ignores the number of threads.
    template <class... Axes> KG_INLINE Split split(f64 work, bool steady, Axes... bounds) {
        Split split{work};
        if (work < 2 * task_work) return split;
        release_gil();
        if (thorough || (frame.threads == 1 && !steady)) return split;
        const i64 wanted = i64(min(work / task_work, f64(steady ? task_limit : min(task_limit, 8 * frame.threads))));
        const Axis axes[] = {bounds..., {0, 0, true}};
        for (int axis = 0; axis < int(sizeof...(Axes)); ++axis) {
            const i64 length = kg::extent(axes[axis].start, axes[axis].stop);
            const i64 most = steady ? length : min(length, max(length / axes[axis].grain, i64(frame.threads)));
            const i64 pieces = axes[axis].whole ? 0 : min(wanted, most);
            // Cutting an outer axis keeps rows together, which is worth having fewer pieces.
            if (pieces > split.tasks && (split.axis < 0 || pieces >= 4 * split.tasks)) split.tasks = int(pieces), split.axis = axis;
        }
        return split;
    }

    // Returns only if every task has run to its end.
    template <class Body> KG_INLINE void each_task(int tasks, Body body) {
        if (tasks == 1) body(0);
        else frame.run(frame, [](void* context, int index) { (*static_cast<Body*>(context))(index); }, &body, tasks);
        if (KG_UNLIKELY(frame.has_stopped())) frame.leave();
    }

    template <class Arguments> void launch(void (*kernel)(const Arguments&, Task&), const Split& split, const Arguments& arguments) {
        if (to_write) frame.written |= to_write;  // workers read that cache line
        __atomic_signal_fence(__ATOMIC_SEQ_CST);
        // By value, so that a worker finds it all in neighbouring cache lines.
        each_task(split.tasks, [this, &frame = frame, kernel, split, arguments](int index) {
            Task task{*this, frame, split, index};
            kernel(arguments, task);
        });
    }
};

template <class... Operands> KG_INLINE void Task::fail(i64 site, Operands... operands) { call.fail(site, operands...); }

// Estimates of work.
KG_INLINE f64 trips(i64 start, i64 stop) { return f64(extent(start, stop)); }
KG_INLINE f64 vectorised(f64 trips) { return trips <= 1 ? trips : 1 + trips * (1.0 / 6); }
template <class T> KG_INLINE f64 copying(f64 elements, T) { return 8 + elements * (sizeof(T) / 24.0); }
KG_INLINE f64 per(f64 total, f64 iterations) { return total / max(iterations, 1.0); }

KG_INLINE Status enter(Frame& frame, void (*host_program)(Call&)) {
    Call call{frame};
    host_program(call);
    return frame.status;
}

}  // namespace kg
