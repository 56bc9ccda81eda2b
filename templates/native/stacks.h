// Kernels keep arrays on the stack, and a Python thread may have as little as 32 KiB. A call then moves to a spare one.
#pragma once
#include <pthread.h>
#include <sys/mman.h>

#include "kgen/types.h"
#include "native/fibres.h"

namespace stacks {

constexpr u64 needed_bytes = 4 << 20, own_bytes = 2 * needed_bytes;
constexpr u64 guard_bytes = 256 << 10;

// A thread's.
class Stack {
    u64 low = 0, high = 0;  // unknown bounds leave no room
    char* spare = nullptr;
    bool is_on_spare = false;

    struct Visit {
        void (*work)(void* context);
        void* context;
        kg::Fibre home, away;
    };
    static inline thread_local Visit* starting;

    static void arrive() {
        Visit& visit = *starting;
        visit.work(visit.context);
        kg::switch_fibre(visit.away, visit.home);
    }

    __attribute__((noinline)) bool on_spare(void (*work)(void*), void* context) {
        if (is_on_spare) return work(context), true;
        if (!spare) {
            void* const mapped = mmap(nullptr, own_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
            if (mapped == MAP_FAILED) return false;
            mprotect(mapped, guard_bytes, PROT_NONE);
            spare = static_cast<char*>(mapped);
        }
        Visit visit{work, context};
        starting = &visit, is_on_spare = true;
        kg::start_fibre(visit.away, spare, own_bytes, arrive);
        kg::switch_fibre(visit.home, visit.away);
        is_on_spare = false;
        return true;
    }

public:
    void measure() {
#if defined(__APPLE__)
        high = reinterpret_cast<u64>(pthread_get_stackaddr_np(pthread_self()));
        low = high - pthread_get_stacksize_np(pthread_self());
#elif defined(__linux__)
        pthread_attr_t attributes;
        if (pthread_getattr_np(pthread_self(), &attributes)) return;
        void* start;
        size_t bytes;
        if (!pthread_attr_getstack(&attributes, &start, &bytes)) low = reinterpret_cast<u64>(start), high = low + bytes;
        pthread_attr_destroy(&attributes);
#endif
    }
    ~Stack() {
        if (spare) munmap(spare, own_bytes);
    }

    // False, with nothing done, if there is no memory for a stack. What needs the room must not be inlined in `work`.
    template <class Work> KG_INLINE bool with_room(Work work) {
        const u64 here = reinterpret_cast<u64>(__builtin_frame_address(0));
        if (KG_UNLIKELY(here < low + needed_bytes || here > high)) return on_spare([](void* work) { (*static_cast<Work*>(work))(); }, &work);
        return work(), true;
    }
};

}  // namespace stacks
