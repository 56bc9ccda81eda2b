// How tasks accumulate into one target without atomics: partial results, private copies, or owners.
#pragma once
#include "kgen/cpu_call.h"
#include "kgen/operators.h"

namespace kg {

// Every task calls it. In the last to arrive it returns true, with the result in `value`, folded in order.
template <class Op, class T> bool tally(Task& task, Tally* tally, Op op, T& value) {
    static_assert(sizeof(T) <= sizeof tally->partials[0]);
    __builtin_memcpy(tally->partials[task.index], &value, sizeof value);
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

constexpr i64 shortest_row = 8;
KG_INLINE constexpr bool may_be_row(i64 fixed_extent) { return fixed_extent < 0 || fixed_extent >= shortest_row; }
template <class... Sizes> KG_INLINE f64 sum_of(Sizes... sizes) { return (0.0 + ... + f64(sizes)); }
template <class... Types> KG_INLINE constexpr bool any_float() { return (... || is_float<Types>); }

struct Contention {
    f64 elements;    // of the targets
    i64 row;         // how many neighbouring elements one update reaches
    bool can_copy;   // the operators allow regrouping
    bool can_own;    // each task can run every iteration, and skip the targets of others
    bool rounds;     // regrouping changes the result's bits
    bool is_harmless;  // tasks store one constant, and need copies only to stop cache lines bouncing
};

// A copy is filled, and then crosses to another core to be merged. That pays if the updates outnumber its elements,
// several times over while they hit the cache. Owners all read every subscript, which pays if each brings a row of
// work. Failing both, one task does it all.
KG_INLINE Split share(const Call& call, Split split, Contention contention) {
    const int threads = min(split.tasks, call.frame.threads);
    const bool is_cached = contention.elements <= 32 * task_work;
    if (contention.is_harmless && !(is_cached && contention.elements <= 4 * split.work)) return split;
    const f64 updates_each = split.work / max(contention.elements, 1.0);
    // Past the first, copies of 8-byte elements must still take less memory than 4-byte subscripts do.
    const f64 affordable = contention.is_harmless ? 8 : 1 + (is_cached ? updates_each / 3 : max(min(updates_each, 1.0), updates_each / 2));
    const bool may_copy = contention.can_copy && !(contention.rounds && call.frame.deterministic);
    const int copies = may_copy ? int(min(affordable, f64(threads))) : 1;
    const bool may_own = contention.can_own && contention.row >= shortest_row && split.work >= 8 * task_work;
    if (copies < threads && may_own) return {split.work, threads, -1, Split::owners};
    return {split.work, copies, split.axis, copies > 1 ? Split::copies : Split::in_place};
}

// The subscripts that a task owns. The ends are open, so that one outside the axis still meets its guard.
KG_INLINE Range owned(const Task& task, i64 extent) {
    if (task.split.sharing != Split::owners) return {lowest<i64>(), highest<i64>()};
    const Range range = slice(0, extent, task.index, task.split.tasks);
    return {task.index ? range.start : lowest<i64>(), task.index < task.split.tasks - 1 ? range.stop - 1 : highest<i64>()};
}

KG_INLINE i64 owned_first(const Task& task, i64 extent) { return owned(task, extent).start; }
KG_INLINE i64 owned_last(const Task& task, i64 extent) { return owned(task, extent).stop; }

// Copies lie a few cache lines apart, and each is filled by the task that uses it. The first task has none.
template <class T> KG_INLINE i64 copy_stride(i64 elements) { return (elements + 383 / i64(sizeof(T))) & -(128 / i64(sizeof(T))); }

template <class T, int Rank> KG_INLINE Scratch<T, 1> copies(Call& call, const Split& split, View<T, Rank> target) {
    return call.try_scratch<T>(false, split.sharing == Split::copies ? (split.tasks - 1) * copy_stride<T>(target.size()) : 0);
}

// Without memory for the copies, one task does it all.
template <class... Copies> KG_INLINE Split if_copied(Split split, const Copies&... copies) {
    return (... && copies.data) ? split : Split{split.work};
}

template <class Op, class T, int Rank>
KG_INLINE View<T, Rank> own_copy(const Task& task, Op op, View<T, Rank> target, i64 layout, Buffer<T, 1> copies) {
    if (task.split.sharing != Split::copies || task.index == 0) return target;
    target.data = copies.data + (task.index - 1) * copy_stride<T>(target.size());
    if (layout == strided) target.strides = dense_strides(target.shape);
    fill(target, identity<T>(op));
    return target;
}

template <class Op, class T, int Rank>
void merge(Call& call, const Split& split, Op op, View<T, Rank> target, i64 layout, Buffer<T, 1> copies) {
    if (split.sharing != Split::copies) return;
    const i64 size = target.size();
    const int tasks = size < 4 * task_work ? 1 : split.tasks;
    call.each_task(tasks, [&](int index) {
        const Range range = slice(0, size, index, tasks);
        for (int copy = 0; copy < split.tasks - 1; ++copy) {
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
