// The x86 instructions that convert f16, for where the portable code of types.h would be the bottleneck.
#pragma once
#include "kgen/cpu_loops.h"

#if defined(__F16C__) && !defined(__clang__)
#define KG_F16C
#endif

namespace kg {

// As `cast`, in code that can't be vectorised.
template <class To, class From> KG_INLINE To cast_one(From value) noexcept {
#ifdef KG_F16C
    using Shorts = short __attribute__((vector_size(16)));
    using Floats = f32 __attribute__((vector_size(16)));
    if constexpr (is<From, f16> && !is<To, f16>) return cast<To>(__builtin_ia32_vcvtph2ps(Shorts{short(value)})[0]);
    if constexpr (is<From, f32> && is<To, f16>) return f16(__builtin_ia32_vcvtps2ph(Floats{value}, 0)[0]);
#endif
    return cast<To>(value);
}

// Part of a row, of a tile's width at most, in the type that holds it.
template <class T> struct Row {
    const T* data;
    i64 stride;

    KG_INLINE Row(const T* data, i64 stride, f32*, i64) : data(data), stride(stride) {}
    KG_INLINE held<T> operator[](i64 lane) const { return cast<held<T>>(truth(data[lane * stride])); }
};

#ifdef KG_F16C
template <> struct Row<f16> {
    f32* values;

    // GCC takes these builtins to throw, and would keep a loop's sums in memory for that.
    KG_INLINE Row(const f16* data, i64 stride, f32* buffer, i64 width) noexcept : values(buffer) {
        i64 lane = 0;
#ifdef __AVX512F__
        convert<16>(data, lane, stride == 1 ? width : 0, [](auto x) { return __builtin_ia32_vcvtph2ps512_mask(x, Vector<f32, 16>{}, 0xffff, 4); });
#endif
        convert<8>(data, lane, stride == 1 ? width : 0, [](auto x) { return __builtin_ia32_vcvtph2ps256(x); });
        for (; lane < width; ++lane) values[lane] = cast_one<f32>(data[lane * stride]);
    }
    KG_INLINE f32 operator[](i64 lane) const { return values[lane]; }

private:
    template <class T, int Lanes> using Vector __attribute__((vector_size(Lanes * sizeof(T)))) = T;

    template <int Lanes, class Instruction> KG_INLINE void convert(const f16* data, i64& lane, i64 width, Instruction instruction) {
        for (; lane + Lanes <= width; lane += Lanes) {
            Vector<short, Lanes> halves;
            __builtin_memcpy(&halves, data + lane, sizeof halves);
            const auto floats = instruction(halves);
            __builtin_memcpy(values + lane, &floats, sizeof floats);
        }
    }
};
#endif

template <class T> using plain = decltype(truth(*static_cast<T*>(nullptr)));

template <class T, int Rank, class... Indices> KG_INLINE Row<plain<T>> row(const View<T, Rank>& array, View<f32, 1> buffer, i64 width, Indices... first) {
    return Row<plain<T>>(&array(first...), array.strides[Rank - 1], buffer.data, width);
}
template <class T> KG_INLINE held<T> at(const Row<T>& row, i64 lane) { return row[lane]; }

}  // namespace kg
