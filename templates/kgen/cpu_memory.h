// Scratch memory on the CPU, freed when it goes out of scope.
#pragma once
#include "kgen/arrays.h"
#include "kgen/cpu_interface.h"

namespace kg {

template <class... Extents> KG_INLINE bool is_allocatable(Extents... extents) {
    return count(i64(extents)...) <= size_limit && (true && ... && (extents <= size_limit));
}

// Whether a call ends when there is no memory, or goes on with a null address.
enum class Need { required, optional };

class Allocation {
    static constexpr i64 small_bytes = 1024;
    alignas(64) char small[small_bytes];
    Frame& frame;
    Block block;

    KG_INLINE void* from_frame(i64 bytes, bool zeroed) {
        block.bytes = bytes;
        frame.allocate(frame, block, zeroed);
        return block.address;
    }

public:
    void* const address;

    // `bytes` is negative for more than there can be.
    Allocation(Frame& frame, Need need, i64 bytes, bool zeroed)
        : frame(frame), address(bytes < 0 ? nullptr : bytes <= small_bytes ? small : from_frame(bytes, zeroed)) {
        if (!address && need == Need::required) frame.abandon(Status::out_of_memory);
        if (zeroed && address == small) __builtin_memset(small, 0, bytes);
    }
    Allocation(const Allocation&) = delete;
    ~Allocation() {
        if (address && address != small) frame.release(block);
    }
};

template <class T, int Rank> struct Scratch : Buffer<T, Rank> {
    Allocation allocation;

    template <class... Extents>
    KG_INLINE Scratch(Frame& frame, Need need, bool zeroed, Extents... extents)
        : allocation(frame, need, is_allocatable(extents...) ? count(extents...) * i64(sizeof(T)) : -1, zeroed) {
        Buffer<T, Rank>::operator=(buffer_of(dense_view(static_cast<T*>(allocation.address), extents...)));
    }
};

// Each allocation is still freed by its first owner.
template <class T, int Rank> KG_INLINE void swap(Buffer<T, Rank>& one, Buffer<T, Rank>& other) {
    T* const data = one.data;
    one.data = other.data, other.data = data;
}

// An array of one iteration, of constant size: on the stack, where the compiler sees that nothing else
// reaches it, unless it is large. Together a kernel's take at most half of the stack that native/stacks.h promises.
template <class T, i64 Elements, int Sharers = 16, bool Small = (Elements <= (2 << 20) / Sharers / i64(sizeof(T)))> struct Local {
    alignas(64) T data[Elements > 0 ? Elements : 1];
    KG_INLINE explicit Local(Frame&) {}
};
template <class T, i64 Elements, int Sharers> struct Local<T, Elements, Sharers, false> : Scratch<T, 1> {
    explicit Local(Frame& frame) : Scratch<T, 1>(frame, Need::required, false, Elements) {}
};

}  // namespace kg
