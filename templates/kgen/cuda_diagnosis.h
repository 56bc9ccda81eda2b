// Finds the first fault of a deferred call, among the invariants that its kernels test only in passing.
//
// An ordinary call that fails is repeated, with a kernel for each invariant. A deferred one can't be, since its
// arguments may have changed by then. So the first thread to fail goes through those arrays itself, in order, and
// writes what it finds to a second record. That needs no fence, which would slow the kernel's atomics.
#pragma once
#include "kgen/cuda_task.h"
#include "kgen/repeats.h"

namespace kg {

template <class T> KG_INLINE bool is_below(T, None, bool otherwise) { return otherwise; }
template <class T> KG_INLINE bool is_below(T value, i64 bound, bool) { return below(value, bound); }

struct Diagnosis {
    const Task& task;
    bool has_found = false;

    KG_INLINE Fault& record() const { return task.launch.fault[1]; }

    // True in one thread at most, until the record is cleared.
    KG_INLINE bool is_mine() const {
        if (KG_UNLIKELY(task.strayed && task.launch.call)) return !read_fresh(record().version) && !atomicExch(&record().version, 1ull);
        return false;
    }

    template <class... Operands> KG_INLINE void fail(i64 site, Operands... operands) {
        write(record(), report(site, operands...));
        record().launch = task.launch.number();
        has_found = true;
    }

    // The first position from `start` that fails, or `stop`. The loads of a batch overlap.
    template <int Batch, class Fails> KG_INLINE i64 search(i64 start, i64 stop, Fails fails) const {
        if (has_found) return stop;
#pragma unroll 1
        for (; Batch > 1 && start + Batch <= stop; start += Batch) {
            bool any = false;
#pragma unroll
            for (int i = 0; i < Batch; ++i) any |= fails(start + i);
            if (any) break;
        }
#pragma unroll 1
        for (; start < stop; ++start)
            if (fails(start)) return start;
        return stop;
    }

    template <class T, int Rank, class Low, class High, class Padding>
    KG_INLINE void test_range(i64 site, const View<T, Rank>& array, Low low, High high, Padding padding) {
        const i64 first = search<Rank == 1 ? 8 : 1>(0, array.size(), [&](i64 p) {
            const auto value = array.at(unravel(p, array.shape));
            return (is_below(value, low, false) || !is_below(value, high, true)) && !is_padding(value, padding);
        });
        if (first < array.size()) fail_at(*this, site, array, unravel(first, array.shape), low, high);
    }

    template <class T> KG_INLINE void test_sorted(i64 site, const View<const T, 1>& array) {
        const auto value_at = [&](i64 p) { return cast<wide<T>>(truth(array(p))); };
        const i64 first = search<4>(1, array.size(), [&](i64 p) { return precedes(value_at(p), value_at(p - 1)); });
        if (first < array.size()) fail(site, value_at(first), None{}, None{}, first);
    }
};

}  // namespace kg
