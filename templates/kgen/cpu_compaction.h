// AVX-512's compress and expand, for kgen/passes/scans/compress.py. Each call takes the elements under 64 bits.
#pragma once
#include "kgen/cpu_halves.h"

#if defined(__AVX512BW__) && defined(__AVX512VL__) && !defined(__clang__)
#define KG_COMPACTS
#endif

namespace kg {

// `row` elements go together, which the instructions allow only if it is one.
template <class T, class U, int Rank> KG_INLINE bool can_compact(const View<T, Rank>& to, const View<U, Rank>& from, i64 row) {
#ifdef KG_COMPACTS
    return sizeof(T) > 1 && row == 1 && to.strides[0] == 1 && from.strides[0] == 1;
#else
    return false;
#endif
}

// Masked accesses touch only their own elements. 16-bit elements are moved as 32-bit ones.
template <bool Compresses, class T> KG_INLINE i64 compact(T* to, const T* from, u64 bits) noexcept {
    i64 moved = 0;
#ifdef KG_COMPACTS
    using Shorts = short __attribute__((vector_size(32)));
    using Ints = int __attribute__((vector_size(64)));
    using Longs = i64 __attribute__((vector_size(64)));
    constexpr int lanes = sizeof(T) == 8 ? 8 : 16;
    for (int first = 0; first < 64; first += lanes) {
        const u32 spread = bits >> first & ((1 << lanes) - 1), count = __builtin_popcount(spread), packed = (1 << count) - 1;
        const void* const source = from + (Compresses ? first : moved);
        void* const target = to + (Compresses ? moved : first);
        const u32 loaded = Compresses ? spread : packed, stored = Compresses ? packed : spread;
        if (huge) __builtin_prefetch(static_cast<const char*>(source) + 16 * cache_line), __builtin_prefetch(static_cast<char*>(target) + 16 * cache_line, 1);
        const auto move = [=](Ints x) { return Compresses ? __builtin_ia32_compresssi512_mask(x, x, spread) : __builtin_ia32_expandsi512_mask(x, x, spread); };
        if constexpr (sizeof(T) == 8) {
            Longs x = __builtin_ia32_loaddqudi512_mask(static_cast<const i64*>(source), Longs{}, loaded);
            x = Compresses ? __builtin_ia32_compressdi512_mask(x, x, spread) : __builtin_ia32_expanddi512_mask(x, x, spread);
            __builtin_ia32_storedqudi512_mask(static_cast<i64*>(target), x, stored);
        } else if constexpr (sizeof(T) == 4) {
            const Ints x = __builtin_ia32_loaddqusi512_mask(static_cast<const int*>(source), Ints{}, loaded);
            __builtin_ia32_storedqusi512_mask(static_cast<int*>(target), move(x), stored);
        } else {
            const Shorts x = __builtin_ia32_loaddquhi256_mask(static_cast<const short*>(source), Shorts{}, loaded);
            const Shorts y = __builtin_convertvector(move(__builtin_convertvector(x, Ints)), Shorts);
            __builtin_ia32_storedquhi256_mask(static_cast<short*>(target), y, stored);
        }
        moved += count;
    }
#endif
    return moved;
}

template <class To, class From> KG_INLINE i64 compress(const To& to, const From& from, i64 position, i64 count, u64 bits) {
    return compact<true>(to.data + count, from.data + position, bits);
}
template <class To, class From> KG_INLINE i64 expand(const To& to, const From& from, i64 position, i64 count, u64 bits) {
    return compact<false>(to.data + position, from.data + count, bits);
}

}  // namespace kg
