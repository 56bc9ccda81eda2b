// What each kernel's launches cost, and the *trials* that find out whether another way would be faster.
//
// Kernels that take turns mostly use the same data, which must cross between caches if only some of them are shared.
// So a trial covers all that one thread launches from one launch of its *leader* to the next, a *round*, and they
// change their ways together or not at all. What runs on one thread between launches feels it too, and is counted.
#pragma once
#include "kgen/arithmetic.h"
#include "kgen/cpu_launch.h"

namespace trials {

using kg::Way, kg::max, kg::min;

// In nanoseconds of one thread: what may be worth sharing, what surely is, and what is worth waking a thread for.
constexpr f64 maybe_long = 1'000, surely_long = 8'000, worth_a_wake = 30'000;

// A moving mean. A sample that is far lower shows that the last were disturbed, and one far higher may be so itself.
inline f64 blended(f64 mean, f64 sample) { return !mean || sample < mean / 2 ? sample : mean + (min(sample, 3 * mean) - mean) / 4; }

// Of one kernel, at about one size.
struct Record {
    f32 pace;           // nanoseconds on the clock for a unit of work
    u32 wait;           // launches until the next trial
    u16 threads, team;  // that calls may use, and that the pace was timed with
    Way way, rival;
    u8 defences;
    bool is_timed;
    f64 gap;  // from its end to the next launch that is planned, or to the end of the call

    f64 busy(f64 work) const { return pace * team * work; }
};

// Calls in other threads may tear a record, which spoils one decision.
struct Slot {
    struct Words { u64 of[3]; };
    u64* words;

    static Slot of(const kg::Launch& launch) {
        const u64 power = (kg::reinterpret<u64>(launch.estimate.work + 1) >> 52) - 1023;
        return {launch.history->of_size[min(power, 31ull)]};
    }
    Record load() const {
        Words copy;
        for (int index = 0; index < 3; ++index) copy.of[index] = __atomic_load_n(words + index, __ATOMIC_RELAXED);
        return kg::reinterpret<Record>(copy);
    }
    void store(Record record) const {
        for (int index = 0; index < 3; ++index) __atomic_store_n(words + index, kg::reinterpret<Words>(record).of[index], __ATOMIC_RELAXED);
    }
};

struct Member {
    Slot slot;
    Way way;
    int team;
    f64 time, work, gap_time, gaps;
};

struct Trial {
    static constexpr int most_members = 16;

    int member_count = 0;  // the first is the leader. With none, there is no trial
    int round, rounds, patience;
    f64 busy;  // the leader's
    Way incumbent;
    Member members[most_members];
    Slot latest{};  // the launch whose gap is running, if any
    i64 ended;

    void start(Slot slot, const Record& record, Way rival, f64 work) {
        busy = record.busy(work), incumbent = record.way;
        round = 0, rounds = busy < worth_a_wake ? 12 : busy < 3e5 ? 4 : busy < 1e7 ? 3 : 1, patience = 64;
        members[0] = {slot, rival}, member_count = 1;
    }

    Member* find(Slot slot) {
        for (int index = 0; index < member_count; ++index)
            if (members[index].slot.words == slot.words) return members + index;
        return nullptr;
    }

    // At the start of each launch. The leader may never come again.
    void pass(Slot slot) {
        if (!member_count) return;
        if (slot.words != members[0].slot.words) member_count = --patience ? member_count : 0;
        else if (patience = 64; ++round > rounds) conclude();
    }

    // Far longer kernels stay out: their noise would drown the leader's gain, and to run them alone would cost too much.
    Member* join(Slot slot, const Record& record, f64 work, Way shared) {
        if (Member* const member = find(slot); member || !member_count) return member;
        if (member_count == most_members || !record.is_timed || record.busy(work) > 8 * busy) return nullptr;
        const bool turns_shared = incumbent == Way::alone && record.way == Way::alone && record.busy(work) >= maybe_long / 2;
        members[member_count] = {slot, members[0].way == Way::alone ? Way::alone : turns_shared ? shared : record.way};
        return members + member_count++;
    }

    // The first rounds move the data.
    void note(Member& member, const Record& record, f64 time, f64 work, int team) {
        const bool is_hopeless = &member == members && busy >= worth_a_wake && time > 3 * record.pace * work;
        if (is_hopeless) rounds = round;
        if (round <= rounds / 3 && !is_hopeless) return;
        member.time += min(time, 3 * record.busy(work)), member.work += work, member.team = team;
    }

    void end_gap(i64 now) {
        Record record = latest.load();
        const f64 gap = f64(max(now - ended, 1ll));
        if (Member* const member = find(latest); !member) record.gap = blended(record.gap, gap), latest.store(record);
        else if (round > rounds / 3) member->gap_time += min(gap, 3 * record.gap), ++member->gaps;
        latest = {};
    }

    // The loser is tried again once that costs a small part of the time since, and less often the more it has lost.
    void conclude() {
        f64 tried = 1, usual = 1;
        for (int index = 0; index < member_count; ++index) {
            const Member& member = members[index];
            const Record record = member.slot.load();
            tried += member.time + member.gap_time, usual += record.pace * member.work + record.gap * member.gaps;
        }
        // In a close race, short launches leave the other cores free, and long ones keep them in case the work grows.
        const f64 handicap = busy < worth_a_wake ? 1.03 : 0.97;
        const Way rival = members[0].way;
        const bool wins = tried < usual * (rival == Way::alone ? handicap : incumbent == Way::alone ? 1 / handicap : 0.97);
        const f64 loss = min(max(max(tried, usual) / min(tried, usual) - 1, 0.25), 256.0);
        for (int index = 0; index < member_count; ++index) {
            const Member& member = members[index];
            Record record = member.slot.load();
            if (wins && member.work) record.pace = f32(member.time / member.work), record.team = u16(member.team);
            if (wins && member.gaps) record.gap = member.gap_time / member.gaps;
            if (member.way != record.way) {
                record.defences = wins ? 0 : min(record.defences + 1, 5);
                record.rival = wins ? record.way : member.way, record.way = wins ? member.way : record.way;
                record.wait = u32(16 * loss * rounds) << record.defences | 7;
            }
            member.slot.store(record);
        }
        member_count = 0;
    }
};

}  // namespace trials
