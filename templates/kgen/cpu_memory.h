// Scratch memory on the CPU, freed when it goes out of scope.
#pragma once
#include "kgen/arrays.h"
#include "kgen/cpu_interface.h"

namespace kg {

// Thrown to end a call early.
struct Stop { Status status; };

template <class... Extents> KG_INLINE i64 allocatable(Extents... extents) {
    const i64 elements = count(i64(extents)...);
    if (KG_UNLIKELY(elements > size_limit || (false || ... || (extents > size_limit)))) throw Stop{Status::out_of_memory};
    return elements;
}

class Allocation {
    static constexpr i64 small_bytes = 1024;
    alignas(64) char small[small_bytes];
    Frame& frame;
    i64 bytes;

public:
    void* const address;

    Allocation(Frame& frame, i64 bytes, bool zeroed)
        : frame(frame), bytes(bytes), address(bytes <= small_bytes ? small : frame.allocate(bytes, zeroed, frame.threads)) {
        if (!address) throw Stop{Status::out_of_memory};
        if (zeroed && address == small) __builtin_memset(small, 0, bytes);
    }
    Allocation(const Allocation&) = delete;
    ~Allocation() {
        if (address != small) frame.release(address, bytes);
    }
};

template <class T, int Rank> struct Scratch : Buffer<T, Rank> {
    Allocation allocation;

    template <class... Extents>
    KG_INLINE Scratch(Frame& frame, bool zeroed, Extents... extents) : allocation(frame, allocatable(extents...) * i64(sizeof(T)), zeroed) {
        Buffer<T, Rank>::operator=(buffer_of(dense_view(static_cast<T*>(allocation.address), extents...)));
    }
};

// An array of one iteration, of constant size: on the stack, where the compiler sees that nothing else
// reaches it, unless it is large.
template <class T, i64 Elements, bool Small = (Elements <= (128 << 10) / i64(sizeof(T)))> struct Local {
    alignas(64) T data[Elements > 0 ? Elements : 1];
    KG_INLINE explicit Local(Frame&) {}
};
template <class T, i64 Elements> struct Local<T, Elements, false> : Scratch<T, 1> {
    explicit Local(Frame& frame) : Scratch<T, 1>(frame, false, Elements) {}
};

}  // namespace kg
