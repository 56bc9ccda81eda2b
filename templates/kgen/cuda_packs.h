// Packs: neighbouring iterations that one thread runs in step, so that it moves 16 bytes with one instruction.
#pragma once
#include "kgen/cuda_arrays.h"

namespace kg {

constexpr int widest_access = 16;

template <class T, int Width> struct Pack {
    T of[Width];

    KG_INLINE T& operator[](i64 slot) { return of[slot]; }
    KG_INLINE const T& operator[](i64 slot) const { return of[slot]; }
};

template <int Width> struct PackWidth {
    KG_INLINE constexpr operator int() const { return Width; }
};

// One access for the narrowest type, unless the widest then needs more than two. It divides a row that is fixed.
// kgen/runtime/cuda/launch_shapes.py has the same rule.
template <class... Types> KG_INLINE constexpr int pack_width(bool is_allowed, i64 fixed_row) {
    int width = large && is_allowed ? widest_access : 1, narrowest = widest_access;
    const int sizes[] = {int(sizeof(Types))...};
    for (const int size : sizes) narrowest = kg::min(narrowest, size), width = kg::min(width, 2 * widest_access / size);
    width = kg::min(width, widest_access / narrowest);
    while (fixed_row > 0 && fixed_row % width) width /= 2;
    return width;
}

template <class T, int Width> constexpr int access_bytes = sizeof(T) * Width < widest_access ? sizeof(T) * Width : widest_access;

// Whether every pack that starts at a multiple of `Width` along `axis` is contiguous and aligned.
template <int Width, class T, int Rank> KG_INLINE bool holds_packs(View<T, Rank> array, int axis) {
    bool holds = reinterpret_cast<u64>(array.data) % access_bytes<T, Width> == 0;
    for (int other = 0; other < Rank; ++other)
        holds &= other == axis ? array.strides[other] == 1 : array.shape[other] <= 1 || array.strides[other] % Width == 0;
    return holds;
}

template <int Width> KG_INLINE bool shifts_by_packs(i64 shift) { return shift % Width == 0; }

// Calls `run(width, start, stop)` for the nest's whole packs, and then for what is left, one iteration at a time.
template <int Width, class Run> KG_INLINE void in_packs(const Task& task, i64 count, i64 row, bool arrays_hold_packs, Run run) {
    i64 packed = 0;
    if constexpr (Width > 1) {
        if (arrays_hold_packs && (row % Width == 0 || row == count)) packed = count - count % Width;
        run(PackWidth<Width>(), i64(0), packed);
    }
    if (!task.failed) run(PackWidth<1>(), packed, count);
}

// A power of two divides this if it divides every row. A row whose length isn't known is -1.
template <class... Rows> KG_INLINE constexpr i64 common_row(Rows... rows) { return (0 | ... | kg::max(i64(rows), i64(0))); }

// Calls `run(width)` for a kernel whose team loops walk rows.
template <int Width, class Run> KG_INLINE void in_packed_rows(i64 row, bool arrays_hold_packs, Run run) {
    if constexpr (Width > 1)
        if (arrays_hold_packs && row % Width == 0) return run(PackWidth<Width>());
    run(PackWidth<1>());
}

#ifdef __CUDACC__
template <int Bytes> using Word = either<Bytes == 16, uint4, either<Bytes == 8, uint2, bits_of<u8[Bytes]>>>;

template <int Bytes> KG_INLINE void load_word(void* to, const void* from) {
    const Word<Bytes> word = *static_cast<const Word<Bytes>*>(from);
    memcpy(to, &word, Bytes);
}
template <int Bytes> KG_INLINE void store_word(void* to, const void* from) {
    Word<Bytes> word;
    memcpy(&word, from, Bytes);
    *static_cast<Word<Bytes>*>(to) = word;
}
#endif

template <int Width, class T> KG_INLINE Pack<T, Width> load_pack(const T& first) {
    Pack<T, Width> pack;
    if constexpr (Width == 1) {
        pack[0] = truth(first);
    } else {
        constexpr int bytes = access_bytes<T, Width>;
        for (int slot = 0; slot < Width; slot += bytes / sizeof(T)) load_word<bytes>(pack.of + slot, &first + slot);
        for (int slot = 0; slot < Width; ++slot) pack[slot] = truth(pack[slot]);
    }
    return pack;
}

template <class T, int Width> KG_INLINE void store_pack(T& first, Pack<T, Width> pack) {
    if constexpr (Width == 1) {
        first = pack[0];
    } else {
        constexpr int bytes = access_bytes<T, Width>;
        for (int slot = 0; slot < Width; slot += bytes / sizeof(T)) store_word<bytes>(&first + slot, pack.of + slot);
    }
}

template <class Op, class T, class V, int Width> KG_INLINE void update_pack(Op op, T& first, Pack<V, Width> values) {
    auto pack = load_pack<Width>(first);
    for (int slot = 0; slot < Width; ++slot) update(op, pack[slot], values[slot]);
    store_pack(first, pack);
}

// An accumulation operator, on packs.
template <class Op> struct Each {
    template <class P> static KG_INLINE P identity() {
        P pack;
        for (auto& element : pack.of) element = Op::template identity<decltype(truth(element))>();
        return pack;
    }
    template <class T, int Width> KG_INLINE Pack<T, Width> operator()(Pack<T, Width> a, Pack<T, Width> b) const {
        for (int slot = 0; slot < Width; ++slot) a[slot] = Op()(a[slot], b[slot]);
        return a;
    }
};
template <class Op> KG_INLINE Each<Op> each(Op) { return {}; }
template <class T, int Width, class Op> KG_INLINE auto identity_pack(Op op) { return identity<Pack<T, Width>>(each(op)); }

template <class T, int Width> KG_INLINE Pack<T, Width> shuffle(u32 mask, Pack<T, Width> pack, int lane) {
    for (int slot = 0; slot < Width; ++slot) pack[slot] = shuffle(mask, pack[slot], lane);
    return pack;
}

}  // namespace kg
