// Decides how each launch meets the threads, from what the kernel's launches have turned out to cost.
//
// An estimate of work says only how launches of one kernel compare. For each size, the scheduler times the way that it
// uses, now and then tries another (trials.h), and keeps the faster. Where the estimate is a guess, a launch
// that is expected to be short *probes*: it runs its first iterations alone, and shares the rest if they prove long.
#pragma once
#include <math.h>

#include "kgen/arithmetic.h"
#include "native/thread_pool.h"

namespace scheduler {

using namespace trials;
using kg::Launch, trials::Slot;

constexpr f64 shortest_task = 3'000, slow_iteration = 8;  // in nanoseconds
constexpr f64 usual_pace = 0.5;  // for a unit of work, until one has been timed
constexpr f64 usual_task_work = 8192, pretended_pace = 1'000;

// About nanoseconds. The processor's own counter takes a third of the system's time to read, and runs at 2 to 4 GHz.
inline i64 clock() {
#ifdef __x86_64__
    return i64(__builtin_ia32_rdtsc() / 8 * 3);
#else
    return thread_pool::now();
#endif
}

template <class Ends> i64 length_of(const Ends& ends) { return ends.stop <= ends.start ? 0 : i64(min(u64(ends.stop) - u64(ends.start), 1ull << 62)); }

f64 iterations_of(const Launch& launch) {
    f64 iterations = 1;
    for (int axis = 0; axis < launch.rank; ++axis) iterations *= f64(length_of(launch.axes[axis]));
    return iterations;
}

template <class T> void publish(T& shared, T value) { __atomic_store(&shared, &value, __ATOMIC_RELAXED); }

// Cuts the first axis that is long enough, or else the longest. With no `threads`, the cut doesn't depend on them.
void cut(Launch& launch, i64 wanted, i64 threads) {
    kg::Split& split = launch.split;
    const auto pieces = [&](int axis, i64 length) {
        return min(wanted, threads ? min(length, max(length / launch.axes[axis].grain, threads)) : length);
    };
    split.tasks = 1;
    if (split.axis >= 0) {  // by a probe
        if (launch.may_cut >> split.axis & 1) split.tasks = int(max(pieces(split.axis, length_of(split.part)), 1ll));
    } else {
        for (int axis = 0; axis < launch.rank; ++axis) {
            const kg::Axis& bounds = launch.axes[axis];
            const i64 most = bounds.whole || !(launch.may_cut >> axis & 1) ? 0 : pieces(axis, length_of(bounds));
            // Cutting an outer axis keeps rows together, which is worth having fewer pieces.
            if (most > split.tasks && (split.axis < 0 || most >= 4 * split.tasks))
                split.tasks = int(most), split.axis = axis, split.part = {bounds.start, bounds.stop};
        }
    }
    // Whole vectors and cache lines, where that leaves the tasks about equal.
    split.unit_bits = split.axis == launch.rank - 1 && length_of(split.part) >= 256 * split.tasks ? 5 : 0;
}

// The ways that a launch may take, and the one to try first.
struct Options {
    bool in_place, owners;
    int copies;
    Way first;

    bool has(Way way) const { return way == Way::in_place ? in_place : way == Way::copies ? copies > 1 : way == Way::alone || owners; }
    Way after(Way way) const {
        do way = Way((int(way) + 1) % 4);
        while (!has(way));
        return way;
    }
};

// How many tasks can update the targets in place without meeting, even in a cache line.
i64 tasks_apart(const Launch& launch) {
    i64 most = 0;
    for (int axis = 0; axis < launch.rank; ++axis) {
        const kg::Axis& bounds = launch.axes[axis];
        const i64 length = length_of(bounds);
        if (!bounds.whole && launch.contention.free_axes >> axis & 1) most = max(most, axis && axis == launch.rank - 1 ? length / 64 : length);
    }
    return most;
}

// A copy is filled, and then crosses to another core to be merged. That may pay if the updates outnumber its elements,
// several times over while they hit the cache. Owners all read every subscript, which pays if each brings a row of work.
Options options_of(const kg::Frame& frame, const Launch& launch, f64 busy) {
    const kg::Contention& contention = launch.contention;
    if (!contention.elements) return {true, false, 1, Way::in_place};
    if (frame.deterministic && launch.estimate.rounds) return {false, false, 1, Way::alone};
    const f64 work = launch.estimate.work, cached = 32 * launch.task_work;
    const bool is_cached = contention.elements <= cached;
    const f64 updates_each = work / contention.elements;
    // Past the first, copies of 8-byte elements must still take less memory than 4-byte subscripts do.
    f64 affordable = 1 + (is_cached ? updates_each / 3 : max(min(updates_each, 1.0), updates_each / 2));
    // Slow iterations pay for more than their number says, within the same bounds on memory.
    affordable = max(affordable, 1 + min(busy / 4, max(cached, contention.elements)) / contention.elements);
    if (contention.is_harmless) affordable = is_cached && updates_each >= 0.25 ? 8 : 1;
    const bool may_copy = contention.can_copy && !(frame.deterministic && contention.rounds);
    const int copies = may_copy ? int(min(affordable, f64(frame.threads))) : 1;
    const bool owners = contention.can_own && (contention.row >= kg::shortest_row || busy >= slow_iteration * iterations_of(launch)) && max(work, busy) >= 8 * launch.task_work;
    const i64 apart = contention.is_harmless ? 0 : tasks_apart(launch);
    const bool is_outermost_apart = apart >= frame.threads && contention.free_axes & 1;
    const Way first = is_outermost_apart                                    ? Way::in_place
                      : owners && (copies < frame.threads || updates_each < (is_cached ? 1 : 8)) ? Way::owners
                      : copies > 1                                          ? Way::copies
                      : contention.is_harmless || apart > 1                 ? Way::in_place
                                                                            : Way::alone;
    return {contention.is_harmless || apart > 1, owners, copies, first};
}

// A float reduction is cut by its size alone, so that it gives the same bits each time. This is 0 for other kernels.
i64 steady_tasks(const kg::Frame& frame, const Launch& launch) {
    if (!launch.estimate.rounds || launch.contention.elements) return 0;
    const f64 least = frame.deterministic && launch.estimate.is_guess ? 64 : 1;
    return i64(min(max(launch.estimate.work / launch.task_work, least), f64(kg::task_limit)));
}

// More tasks even out the threads' shares, and each costs a little to start: the best number grows as a square root.
i64 tasks_for(f64 busy, int threads, bool is_uneven) {
    const f64 each = busy / threads;
    if (each < shortest_task) return i64(min(max(busy / shortest_task, 2.0), f64(threads)));
    return min(threads * i64(min(sqrt(each / shortest_task * (is_uneven ? 8 : 1)), f64(kg::task_limit))), i64(kg::task_limit));
}

void arrange(kg::Frame& frame, Launch& launch, Way way, const Options& options, f64 busy) {
    kg::Split& split = launch.split;
    i64 wanted = way == Way::alone ? 1 : tasks_for(busy, frame.threads, launch.estimate.is_uneven);
    if (launch.contention.elements && !launch.contention.is_harmless && way == Way::in_place) {
        launch.may_cut = launch.contention.free_axes;
        // Tasks that are cut on an inner axis each go through all of the outer ones.
        if (!(launch.may_cut & 1)) wanted = min(wanted, min(tasks_apart(launch), i64(frame.threads)));
    }
    launch.is_dynamic = way == Way::copies && wanted > options.copies && (launch.estimate.is_guess || !launch.contention.rounds);
    const i64 steady = steady_tasks(frame, launch);
    if (steady && (frame.deterministic || way == Way::alone || steady >= frame.threads || busy < worth_a_wake)) cut(launch, steady, 0);
    else if (way == Way::owners) split.tasks = int(min(wanted, i64(frame.threads)));
    else cut(launch, way == Way::copies && !launch.is_dynamic ? min(wanted, i64(options.copies)) : wanted, frame.threads);
    split.way = split.tasks > 1 ? way : Way::alone;
    split.seats = split.way == Way::copies ? min(split.tasks, options.copies) : 1;
    if (split.way != Way::alone || busy >= surely_long) frame.release_gil(frame);
}

int team_of(const kg::Frame& frame, const kg::Split& split) {
    return split.way == Way::alone ? 1 : split.way == Way::copies ? split.seats : min(split.tasks, frame.threads);
}

bool can_probe(const kg::Frame& frame, const Launch& launch, const Options& options) {
    const bool is_steady = frame.deterministic ? launch.estimate.rounds || launch.contention.rounds : steady_tasks(frame, launch) > 1;
    return launch.estimate.is_guess && (options.first != Way::alone || launch.contention.can_copy) && !is_steady;
}

// Returns whether there was an axis to cut.
bool start_probe(kg::Frame& frame, Launch& launch) {
    kg::Split& split = launch.split;
    if (launch.contention.free_axes & 1) launch.may_cut = 1;
    cut(launch, min(8 * frame.threads, kg::task_limit), frame.threads);
    launch.may_cut = ~0ull;
    if (split.axis < 0) return false;
    split.part = split.piece(0), launch.share = 1.0 / split.tasks, split.tasks = 1;
    launch.stage = Launch::probing;
    return true;
}

Trial& trial_of(kg::Frame& frame) { return static_cast<preemption::Watched&>(frame).caller->trial; }

// At the start of a launch, and at the end of a call.
inline void end_gap(kg::Frame& frame) {
    if (Trial& trial = trial_of(frame); trial.latest.words) trial.end_gap(clock());
}

// To run a long launch alone costs as much as many shared ones.
Record shared_record(const kg::Frame& frame, f64 pace, f64 busy, Way way) {
    return {f32(pace), u32(busy < 4 * worth_a_wake ? 8 : 16 * (frame.threads - 1)), u16(frame.threads), 1, way};
}

Record first_record(const kg::Frame& frame, const Launch& launch) {
    f32 latest;
    __atomic_load(&launch.history->latest_pace, &latest, __ATOMIC_RELAXED);
    const f64 work = launch.estimate.work;
    f64 busy = work * (latest ? latest : usual_pace);
    // Of only a few iterations of unknown length, a probe would take too many.
    if (!latest && launch.estimate.is_guess && iterations_of(launch) < 8 * frame.threads && !launch.estimate.rounds && !launch.contention.elements)
        busy = 8 * frame.threads * worth_a_wake;
    if (busy < surely_long) return {f32(busy / work), 2, u16(frame.threads), 1};
    return shared_record(frame, busy / work, busy, options_of(frame, launch, busy).first);
}

// Only a stream of short launches repays waking a worker.
bool is_in_stream() {
    static i64 latest;
    const i64 before = thread_pool::peek(latest), now = clock();
    publish(latest, now);
    return now - before < thread_pool::spin_nanoseconds / 2 && !thread_pool::is_crowded();
}

void begin(kg::Frame& frame, Launch& launch) {
    const Slot slot = Slot::of(launch);
    const f64 work = launch.estimate.work;
    Trial& trial = trial_of(frame);
    end_gap(frame);
    trial.pass(slot);
    Record record = slot.load();
    if (record.threads != frame.threads) slot.store(record = first_record(frame, launch));
    const f64 busy = record.busy(work);
    const Options options = options_of(frame, launch, busy);
    const Member* const member = trial.join(slot, record, work, options.first);
    Way way = member ? member->way : record.way;
    if (!options.has(way)) way = options.first;
    launch.is_typical = way == Way::alone || busy >= worth_a_wake || thread_pool::is_awake();
    if (!launch.is_typical && !is_in_stream()) way = Way::alone;
    else if (!launch.is_typical && member == trial.members) trial.round = 0;  // until they are awake
    // A short launch whose cost is known can't spare two looks at the clock each time.
    const bool is_known = !member && !launch.estimate.is_guess && busy < worth_a_wake && record.is_timed && record.wait % 8 && record.wait > 8;
    if (is_known) --record.wait, slot.store(record);
    launch.stage = is_known ? Launch::last : Launch::timed, launch.share = 1;
    if (way != Way::alone || member || !can_probe(frame, launch, options) || !start_probe(frame, launch)) arrange(frame, launch, way, options, busy);
    if (!is_known) launch.began = clock();
}

void after_probe(kg::Frame& frame, Launch& launch, bool is_timed) {
    kg::Split& split = launch.split;
    split.part = {split.part.stop, launch.axes[split.axis].stop};
    launch.stage = is_timed ? Launch::timed : Launch::last;
    const i64 time = clock();
    const Slot slot = Slot::of(launch);
    const f64 work = launch.estimate.work, expected = is_timed ? slot.load().busy(work) : 0;
    const f64 whole = is_timed ? f64(time - launch.began) / launch.share : work * pretended_pace, rest = 1 - launch.share;
    launch.share = 1;
    if (whole * rest < worth_a_wake || whole < 4 * expected) {
        if (expected < maybe_long / 2 && launch.history->count_quiet() % 4) launch.stage = Launch::last;
        return;
    }
    const Options options = options_of(frame, launch, whole);
    slot.store(shared_record(frame, whole / work, whole, options.first));
    launch.share = rest, launch.began = time, launch.is_typical = true;
    arrange(frame, launch, options.first, options, whole);
}

Way rival_of(const kg::Frame& frame, const Launch& launch, const Record& record) {
    const f64 busy = record.busy(launch.estimate.work);
    if (record.way == Way::alone && busy < maybe_long) return Way::alone;
    const Options options = options_of(frame, launch, busy);
    if (record.way == Way::alone && !record.defences) return options.first;
    const Way next = options.after(record.rival);
    return next == record.way ? options.after(next) : next;
}

void learn(kg::Frame& frame, const Launch& launch) {
    const Slot slot = Slot::of(launch);
    Trial& trial = trial_of(frame);
    trial.ended = clock(), trial.latest = launch.is_typical ? slot : Slot{};
    const f64 work = launch.estimate.work, time = f64(max(trial.ended - launch.began, 1ll)) / launch.share;
    const int team = team_of(frame, launch.split);
    Record record = slot.load();
    if (!launch.is_typical) {
        record.pace = max(record.pace, f32(time / work) / record.team / 4);
    } else if (Member* const member = trial.find(slot)) {
        return trial.note(*member, record, time, work, team);
    } else {
        record.pace = f32(blended(record.is_timed ? record.pace : 0, time / work)), record.team = u16(team), record.is_timed = true;
        if (record.busy(work) < maybe_long / 2) {
            record.way = Way::alone, record.team = 1, record.wait = record.defences = 0;
        } else if (record.wait) {
            --record.wait;
        } else if (const Way rival = rival_of(frame, launch, record); rival == record.way || trial.member_count) {
            record.wait = 23;
        } else {
            trial.start(slot, record, rival, work);
        }
    }
    slot.store(record);
    publish(launch.history->latest_pace, record.pace * record.team);
    publish(launch.history->quiet_below, f32(record.busy(work) < maybe_long / 2 ? min(maybe_long / record.pace, 2 * work) : 0));
}

// Plans the launch's next part, and returns whether it has one.
bool advance(kg::Frame& frame, Launch& launch) {
    // Tests lower the unit, to send small inputs down every threaded path whatever the clock says.
    const bool is_timed = launch.task_work == usual_task_work;
    if (launch.stage == Launch::timed) return learn(frame, launch), false;
    if (launch.stage == Launch::probing) return after_probe(frame, launch, is_timed), true;
    if (launch.estimate.is_guess || launch.estimate.work >= 2 * launch.task_work) frame.release_gil(frame);
    launch.stage = Launch::last, launch.may_cut = ~0ull;
    if (frame.thorough) return true;
    if (frame.threads > 1 && is_timed) return begin(frame, launch), true;
    const f64 busy = is_timed ? 0 : launch.estimate.work * pretended_pace;
    const Options options = options_of(frame, launch, busy);
    if (frame.threads == 1 || !can_probe(frame, launch, options) || i64(launch.estimate.work) % 3 || !start_probe(frame, launch))
        arrange(frame, launch, frame.threads == 1 || busy < 4 * maybe_long ? Way::alone : options.first, options, busy);
    return true;
}

// Threads take tasks in order, and a seat with their first, so that a thread that comes too late has no copy to merge.
struct Queue {
    kg::Job job;
    void* context;
    const kg::Frame& frame;
    int tasks, taken, seats;

    static void serve(void* self, int) {
        Queue& queue = *static_cast<Queue*>(self);
        for (int index, seat = -1; !queue.frame.has_stopped() && (index = __atomic_fetch_add(&queue.taken, 1, __ATOMIC_RELAXED)) < queue.tasks;) {
            const bool is_first = seat < 0;
            if (is_first) seat = __atomic_fetch_add(&queue.seats, 1, __ATOMIC_RELAXED);
            queue.job(queue.context, kg::Turn::number(index, seat, is_first));
        }
    }
};

// Runs the tasks of a part. The job's number is a `Turn`.
void run(kg::Frame& frame, Launch& launch, kg::Job job, void* context) {
    kg::Split& split = launch.split;
    Queue queue{job, context, frame, split.tasks, 0, 0};
    if (split.way == Way::alone) {
        for (int index = 0; index < split.tasks && !frame.has_stopped(); ++index) job(context, index);
    } else if (split.way != Way::copies) {
        frame.run(frame, job, context, split.tasks);
    } else if (launch.is_dynamic) {
        frame.run(frame, Queue::serve, &queue, split.seats);
        split.seats = queue.seats;
    } else {
        const kg::Job own_seat = [](void* self, int index) {
            static_cast<Queue*>(self)->job(static_cast<Queue*>(self)->context, kg::Turn::number(index, index, true));
        };
        frame.run(frame, own_seat, &queue, split.tasks);
    }
}

}  // namespace scheduler
