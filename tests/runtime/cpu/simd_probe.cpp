// Compares the operations of templates/kgen/simd_*.h with their scalar twins, in WIDTH lanes. Prints each that differs.
#include <stdio.h>
#include <string.h>

#define KG_TYPES f32
#define KG_SETTINGS 0
#include "kgen/simd_loops.h"

using namespace kg;
constexpr int W = WIDTH, rounds = 400;
u64 state = 1, compared = 0;

u64 draw() { return (state = state * 6364136223846793005 + 1442695040888963407) ^ state >> 29; }

// Of any magnitude, and often at an edge.
template <class T> T any_value() {
    const u64 word = draw(), kind = draw() % 8;
    const i64 sized = i64(word) >> draw() % 64, near_power = i64((word & 8 ? -1ull : 1ull) << draw() % 64) + i64(word % 3) - 1;
    if constexpr (is<T, bool>) return word & 16;
    else if constexpr (is_half<T>) return T(u16(word));
    else if constexpr (is<T, i128>) return kind < 4 ? i128(sized) : i128(sized) * (near_power >> 2);
    else if constexpr (is_float<T>) {
        const T edges[] = {T(0.0), T(-0.0), highest<T>(), lowest<T>(), T(not_a_number()), T(-0.5), T(65520), T(0x1p-25)};
        return kind == 0 ? edges[word % 8] : kind == 1 ? reinterpret<T>(bits_of<T>(word)) : kind < 5 ? T(near_power) : T(sized) / 64;
    } else return T(kind < 3 ? near_power : kind < 5 ? i64(word % 9) - 4 : sized);
}

template <class T> struct Sample {
    T of[W];
    Sample() {
        for (T& value : of) value = any_value<T>();
    }
    auto lanes() const {
        simd::Lanes<either<is<T, bool>, u8, T>, W> all{};
        for (int lane = 0; lane < W; ++lane) simd::set_lane(all, lane, either<is<T, bool>, u8, T>(of[lane]));
        return simd::as<T, W>(all);
    }
};

template <class T> bool agree(T a, T b) {
    if constexpr (is_float<T>) return same_bits(a, b) || (isnan(cast<f64>(a)) && isnan(cast<f64>(b)));
    else return a == b;
}
void report(bool agrees, const char* what, const char* where) {
    ++compared;
    if (!agrees) printf("%s, %s\n", what, where);
}
// In the lanes that meet the condition, which may use their values as `x` and `y`.
#define SAME(condition, vector, scalar)                                                              \
    {                                                                                                \
        auto found = vector;                                                                         \
        for (int lane = 0; lane < W; ++lane) {                                                       \
            const auto x = left.of[lane], y = right.of[lane];                                        \
            using Result = decltype(scalar);                                                         \
            if (condition) report(agree(Result(simd::lane_of(found, lane)), Result(scalar)), #vector, __PRETTY_FUNCTION__); \
        }                                                                                            \
    }
#define OPERANDS(T)                     \
    const Sample<T> left, right;        \
    const Sample<bool> flags;           \
    auto a = left.lanes(), b = right.lanes(); \
    auto active = flags.lanes();
#define BINARY(name) SAME(true, simd::name<T>(a, b), kg::name(T(x), T(y)))
#define PARTIAL(name, condition) SAME(flags.of[lane] && (condition), simd::name<T>(active, a, b), kg::name(T(x), T(y)))

// `Held` is the type that the operands of a `T` are held in.
template <class T, class Held = T> void arithmetic() {
    OPERANDS(Held)
    BINARY(add) BINARY(subtract) BINARY(multiply) BINARY(min) BINARY(max) BINARY(precedes)
    SAME(true, simd::less<T>(a, b), x < y)
    SAME(true, simd::unequal<T>(a, b), x != y)
    SAME(true, simd::abs<T>(a), kg::abs(T(x)))
    SAME(true, simd::choose<T>(active, a, b), T(flags.of[lane] ? x : y))
    if constexpr (!is_float<T>) {
        const i64 extent = any_value<i64>() & highest<i64>();
        const int count = draw() % bits<T>;
        BINARY(bit_xor) PARTIAL(floor_divide, y) PARTIAL(modulo, y) PARTIAL(cdiv, y) PARTIAL(add_overflows, true) PARTIAL(subtract_overflows, true)
        SAME(true, simd::outside<T>(a, extent), kg::outside(T(x), extent))
        SAME(true, simd::shift_right<T>(a, count), kg::shift_right(T(x), count))
        SAME(true, simd::shift_left<T>(a, b), kg::shift_left(T(x), y & (bits<T> - 1)))
        SAME(flags.of[lane] && kg::multiply_overflows(T(x), T(y)), simd::multiply_overflows<T>(active, a, b), true)
    }
}

// What runs in 32 bits is right unless it says that it may not be.
void doubts() {
    using T = i64;
    OPERANDS(i32)
    simd::Doubt<W> doubt;
#define UNLESS_RAISED(vector, scalar) { auto result = vector; const bool is_sure = !is_raised(doubt); SAME(is_sure && y, result, scalar) }
    a = simd::shift_right<T>(a, draw() % 20), b = simd::shift_right<T>(b, draw() % 32);
    for (int lane = 0; lane < W; ++lane) const_cast<i32&>(left.of[lane]) = lane_of(a, lane), const_cast<i32&>(right.of[lane]) = lane_of(b, lane);
    const simd::Ramp<W> ramp{any_value<i64>(), any_value<i8>()};
    UNLESS_RAISED(simd::add<T>(a, b, doubt), T(x) + y)
    UNLESS_RAISED(simd::subtract<T>(a, b, doubt), T(x) - y)
    UNLESS_RAISED(simd::multiply<T>(a, b, doubt), T(x) * y)
    UNLESS_RAISED(simd::floor_divide<T>(active, a, b, doubt), kg::floor_divide<T>(x, y))
    UNLESS_RAISED(simd::less<T>(a, ramp, doubt), x < lane_of(ramp, lane))
}

template <class From, class... To> void casts() {
    OPERANDS(From)
    ([&](To) {
        SAME(true, simd::misfits<To>(a), kg::misfits<To>(x))
        SAME(!kg::misfits<To>(x), simd::cast<To>(a), kg::cast<To>(x))
    }(To()), ...);
}

template <class T, i64 Step> void accesses() {
    const Sample<T> left, right;
    const Sample<bool> flags;
    constexpr i64 length = (W - 1) * (Step < 0 ? -Step : Step) + 1, first = Step < 0 ? length - 1 : 0;
    T* data = new T[length], before[length];  // on the heap, for a sanitizer
    for (i64 i = 0; i < length; ++i) before[i] = data[i] = any_value<T>();
    const auto array = dense_view(data, length);
    const simd::Ramp<W> at{first, Step};
    SAME(true, simd::load<Step>(simd::All<W, 4>(), array, at), T(before[first + lane * Step]))
    SAME(flags.of[lane], simd::load<Step>(flags.lanes(), array, at), T(before[first + lane * Step]))
    simd::store<Step>(flags.lanes(), left.lanes(), array, at);
    for (int lane = 0; lane < W; ++lane)
        if (flags.of[lane]) before[first + lane * Step] = left.of[lane];
    report(!memcmp(before, data, sizeof before), "store", __PRETTY_FUNCTION__);
    delete[] data;
}

template <class Op, class T> void reduction() {
    OPERANDS(T)
    simd::Partial<Op, T, W> partial;
    partial.take(active, a), partial.take(simd::every(active), b);
    T total = identity<T>(Op());
    for (int lane = 0; lane < W; ++lane) total = Op()(Op()(total, right.of[lane]), flags.of[lane] ? left.of[lane] : identity<T>(Op()));
    report(agree(partial.total(), total), "total", __PRETTY_FUNCTION__);
}

int main() {
    for (int round = 0; round < rounds; ++round) {
        arithmetic<i64>(), arithmetic<i64, i32>(), arithmetic<u8>(), arithmetic<u64>(), arithmetic<f32>(), doubts();
        casts<f32, i64, u8, f16, bf16, f64>(), casts<i64, i16, f32, f64, bool, i128>(), casts<u64, i32, f64>(), casts<f16, f32>(), casts<bf16, f32>();
        accesses<bool, 1>(), accesses<f16, 1>(), accesses<f32, 1>(), accesses<f32, 3>(), accesses<f64, 1>(), accesses<f64, 2>(), accesses<i32, -1>();
        reduction<Add, i128>(), reduction<Max, f32>(), reduction<Or, bool>();
#ifdef EVERY_TYPE  // which takes twice as long to compile
        arithmetic<u16>(), arithmetic<u32>(), arithmetic<f64>(), accesses<u8, 2>(), accesses<i16, 4>(), accesses<f32, 4>(), accesses<i64, 3>();
        casts<f64, i64, u64, u32, i32, i8, f16, f32, bool>(), casts<f32, i32, u32, u64>(), casts<i128, i64, i8>(), casts<bool, f16, f64, u8>();
        casts<u32, f32, f64, i64, i32, u8>(), casts<i8, u64, f32, i32>(), casts<u16, i16, f64, i64>(), casts<i32, f16, u8, f64>(), casts<f16, i32, bf16>();
        reduction<Min, f64>(), reduction<And, u8>(), reduction<Multiply, u64>(), reduction<Min, i64>();
#endif
    }
    printf("compared %llu\n", compared);
}
