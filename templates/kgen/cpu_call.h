// A call on the CPU: binding, allocation, and launches.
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

KG_INLINE Range slice(i64 start, i64 stop, i64 index, i64 count) {
    const i64 length = extent(start, stop), each = length / count, extra = length % count;
    const i64 first = start + index * each + min(index, extra);
    return {first, index == count - 1 ? stop : first + each + (index < extra)};
}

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

struct Call;

struct Task {
    Call& call;
    Frame& frame;
    const Split& split;
    Turn turn;

    KG_INLINE Range range(int axis, Axis bounds) const {
        if (bounds.whole || axis != split.axis) return {bounds.start, bounds.stop};
        return split.tasks == 1 || split.way == Way::owners ? split.part : split.piece(turn.index);
    }
    KG_INLINE i64 start(int axis, Axis bounds) const { return range(axis, bounds).start; }
    KG_INLINE i64 stop(int axis, Axis bounds) const { return range(axis, bounds).stop; }
    template <class... Operands> KG_INLINE void fail(i64 site, Operands... operands);

    // These return once the elements are in the undo log.
    template <class... Ends> KG_INLINE void back_up(const Backup* backup, Ends... starts_and_lengths) {
        const i64 box[] = {i64(starts_and_lengths)..., 0};
        frame.back_up(frame, *backup, box);
    }
    template <class... Indices> KG_INLINE void back_up_element(const Backup* backup, Indices... indices) {
        u64 element = 0;
        int axis = 0;
        ((element = element * backup->shape[axis++] + u64(indices)), ...);
        if (KG_UNLIKELY(!backup->has_saved(element))) {
            const i64 box[][2] = {{i64(indices), 1}..., {}};
            frame.back_up(frame, *backup, reinterpret_cast<const i64*>(box));
        }
    }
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
    // An instance suits a call only if it leaves out just the checks that the call's frozen arguments settle.
    template <class Holds> KG_INLINE void settle(int claim, int argument, Holds holds) {
        const Facts* const facts = frame.arguments[argument].facts;
        agrees &= (facts && holds(*facts)) == is_settled(claim);
    }
    template <class... Bounds> KG_INLINE void settle_range(int claim, int argument, Bounds... bounds) {
        settle(claim, argument, [&](const Facts& facts) { return facts.is_within(bounds...); });
    }
    KG_INLINE void settle_sorted(int claim, int argument) {
        settle(claim, argument, [](const Facts& facts) { return facts.is_sorted != 0; });
    }
    template <class Padding> KG_INLINE void settle_unique(int claim, int argument, Padding padding) {
        settle(claim, argument, [&](const Facts& facts) { return facts.is_unique(padding); });
    }
    KG_INLINE void settle_partitions(int claim, int argument, i64 low, i64 high) {
        settle(claim, argument, [&](const Facts& facts) { return facts.partitions(low, high); });
    }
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
    template <class T, int Rank> const Backup* backup_of(View<T, Rank> array, bool is_due) {
        if (!is_due) return nullptr;
        Backup backup;
        backup.data = reinterpret_cast<char*>(array.data), backup.element_bytes = sizeof(T), backup.rank = Rank, backup.elements = array.size();
        for (int axis = 0; axis < Rank; ++axis) backup.shape[axis] = array.shape[axis], backup.strides[axis] = array.strides[axis];
        return frame.open_backup(frame, backup);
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

    KG_INLINE void expect_work(f64 work) {
        if (work >= 2 * task_work) release_gil();
    }

    // Returns only if every task has run to its end.
    template <class Body> KG_INLINE void each_task(int tasks, Body body) {
        if (tasks == 1) body(0);
        else frame.run(frame, [](void* context, int index) { (*static_cast<Body*>(context))(index); }, &body, tasks);
        if (KG_UNLIKELY(frame.has_stopped())) frame.leave();
    }

    // On this thread, as one task.
    template <class Arguments> void launch(void (*kernel)(const Arguments&, Task&), const Arguments& arguments, const Split& split = {}) {
        announce_writes();
        Task task{*this, frame, split, {}};
        kernel(arguments, task);
        if (KG_UNLIKELY(frame.has_stopped())) frame.leave();
    }

    template <class Arguments> void launch(void (*kernel)(const Arguments&, Task&), Launch& part, const Arguments& arguments) {
        if (part.split.tasks == 1) return launch(kernel, arguments, part.split);
        announce_writes();
        // By value, so that a worker finds it all in neighbouring cache lines.
        struct alignas(64) Context {
            Call& call;
            Frame& frame;
            decltype(kernel) function;
            Split split;
            Arguments arguments;
        } context{*this, frame, kernel, part.split, arguments};
        const Job job = [](void* address, int turn) {
            const Context& context = *static_cast<Context*>(address);
            Task task{context.call, context.frame, context.split, Turn::of(turn)};
            context.function(context.arguments, task);
        };
        frame.run_part(frame, part, job, &context);
        if (KG_UNLIKELY(frame.has_stopped())) frame.leave();
    }

    KG_INLINE void announce_writes() {
        if (to_write & ~frame.written) frame.written |= to_write;  // workers read that cache line
        __atomic_signal_fence(__ATOMIC_SEQ_CST);
    }
};

template <auto Kernel> History history_of;

// A launch over a nest. It has one part, or two if it starts with a probe.
template <auto Kernel, int Rank> struct Parts : Launch {
    Frame& frame;
    const Axis nest[Rank];

    template <class... Axes> KG_INLINE Parts(Call& call, Estimate estimate, Contention contention, Axes... bounds) : frame(call.frame), nest{bounds...} {
        History& history = history_of<Kernel>;
        const bool is_quiet = !estimate.is_guess && (estimate.work < kg::task_work / 64 || (estimate.work < 2 * kg::task_work && (frame.threads == 1 || history.skips(estimate.work))));
        stage = is_quiet ? quiet : unplanned;
        if (is_quiet) return;
        this->history = &history, this->task_work = kg::task_work, this->estimate = estimate, this->contention = contention;
        axes = nest, rank = Rank;
    }

    KG_INLINE bool next() {
        if (stage == quiet) return stage = last, true;
        return stage != last && frame.advance(frame, *this);
    }
};

template <auto Kernel, class... Axes> KG_INLINE auto parts(Call& call, Estimate estimate, Contention contention, Axes... bounds) {
    return Parts<Kernel, sizeof...(Axes)>(call, estimate, contention, bounds...);
}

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
