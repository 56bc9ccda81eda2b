// Allocations that fail on demand, in the CPU instances of a batch.
#pragma once
#include "kgen/cpu_interface.h"

namespace shortage {

// tests/support/shortage.py has the same fields.
struct Shortage { i64 first, lasting, asked, refused; };

static Shortage* current;
static decltype(kg::Frame::allocate) allocate;
static decltype(kg::Frame::make_result) make_result;
static decltype(kg::Frame::back_up) back_up;

static bool refuses() {
    const i64 turn = __atomic_fetch_add(&current->asked, 1, __ATOMIC_RELAXED);
    const bool refuses = current->lasting ? turn >= current->first : turn == current->first;
    __atomic_fetch_add(&current->refused, refuses, __ATOMIC_RELAXED);
    return refuses;
}

static kg::Frame& imposed_on(kg::Frame& frame) {
    allocate = frame.allocate, make_result = frame.make_result, back_up = frame.back_up;
    frame.allocate = [](kg::Frame& frame, kg::Block& block, bool zeroed) {
        if (refuses()) block.address = nullptr;
        else allocate(frame, block, zeroed);
    };
    frame.make_result = [](auto& frame, auto... others) { return refuses() ? nullptr : make_result(frame, others...); };
    frame.back_up = [](kg::Frame& frame, const kg::Backup& backup, const i64* box) {
        if (refuses()) frame.abandon(kg::Status::out_of_memory);
        back_up(frame, backup, box);
    };
    return frame;
}

}  // namespace shortage

KG_EXPORT void watch_shortage(shortage::Shortage* shortage) { shortage::current = shortage; }
