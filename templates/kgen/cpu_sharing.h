// How tasks accumulate into one target without atomics: partial results, private copies, or owners.
#pragma once
#include "kgen/cpu_call.h"
#include "kgen/operators.h"

namespace kg {

// Every task calls it. In the last to arrive it returns true, with the result in `value`, folded in order.
template <class Op, class T> bool tally(Task& task, Tally* tally, Op op, T& value) {
    static_assert(sizeof(T) <= sizeof tally->partials[0]);
    if (task.split.tasks == 1) return true;
    __builtin_memcpy(tally->partials[task.turn.index], &value, sizeof value);
    if (__atomic_add_fetch(&tally->arrived, 1, __ATOMIC_ACQ_REL) < task.split.tasks) return false;
    using Total = either<is<Op, Add>, extended<T>, T>;
    Total total = identity<Total>(op);
    for (int index = 0; index < task.split.tasks; ++index) {
        T partial;
        __builtin_memcpy(&partial, tally->partials[index], sizeof partial);
        total = op(total, Total(partial));
    }
    value = T(total);
    return true;
}

KG_INLINE constexpr bool may_be_row(i64 fixed_extent) { return fixed_extent < 0 || fixed_extent >= shortest_row; }
template <class... Sizes> KG_INLINE f64 sum_of(Sizes... sizes) { return (0.0 + ... + f64(sizes)); }
template <class... Types> KG_INLINE constexpr bool any_float() { return (... || is_float<Types>); }

// The subscripts that a task owns. The ends are open, so that one outside the axis still meets its guard.
KG_INLINE Range owned(const Task& task, i64 extent) {
    if (task.split.way != Way::owners) return {lowest<i64>(), highest<i64>()};
    const Range range = slice(0, extent, task.turn.index, task.split.tasks);
    return {task.turn.index ? range.start : lowest<i64>(), task.turn.index < task.split.tasks - 1 ? range.stop - 1 : highest<i64>()};
}

KG_INLINE i64 owned_first(const Task& task, i64 extent) { return owned(task, extent).start; }
KG_INLINE i64 owned_last(const Task& task, i64 extent) { return owned(task, extent).stop; }

// Copies lie a few cache lines apart, and each is filled by the thread that uses it. The first seat has none.
template <class T> KG_INLINE i64 copy_stride(i64 elements) { return (elements + 383 / i64(sizeof(T))) & -(128 / i64(sizeof(T))); }

template <class T, int Rank> KG_INLINE Scratch<T, 1> copies(Call& call, const Launch& part, View<T, Rank> target) {
    return call.try_scratch<T>(false, (part.split.seats - 1) * copy_stride<T>(target.size()));
}

// Without memory for the copies, one task does it all.
template <class... Copies> KG_INLINE void need_copies(Launch& part, const Copies&... copies) {
    if (!(... && copies.data)) part.split.tasks = part.split.seats = 1, part.split.way = Way::alone;
}

template <class Op, class T, int Rank>
KG_INLINE View<T, Rank> own_copy(const Task& task, Op op, View<T, Rank> target, i64 layout, Buffer<T, 1> copies) {
    if (task.turn.seat == 0) return target;
    target.data = copies.data + (task.turn.seat - 1) * copy_stride<T>(target.size());
    if (layout == strided) target.strides = dense_strides(target.shape);
    if (task.turn.is_first) fill(target, identity<T>(op));
    return target;
}

template <class Op, class T, int Rank>
void merge(Call& call, const Launch& part, Op op, View<T, Rank> target, i64 layout, Buffer<T, 1> copies) {
    const int seats = part.split.seats;
    if (seats == 1) return;
    const i64 size = target.size();
    const int tasks = size < 4 * task_work ? 1 : seats;
    call.each_task(tasks, [&](int index) {
        const Range range = slice(0, size, index, tasks);
        for (int copy = 0; copy < seats - 1; ++copy) {
            // A store of bytes could change whatever is captured, and the loop wouldn't vectorise.
            T *const from = copies.data + copy * copy_stride<T>(size), *const to = target.data;
            if (layout == strided)
                for (i64 i = range.start; i < range.stop; ++i) update(op, target.at(unravel(i, target.shape)), from[i]);
            else
                for (i64 i = range.start; i < range.stop; ++i) update(op, to[i], truth(from[i]));
        }
    });
}

}  // namespace kg
