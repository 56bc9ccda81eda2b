// The operators of arithmetic.h and math.h, and their guards' tests, in vector lanes. `T` is the type of the operands
// in the language. Each lane gets the value that a scalar would.
//
// Operations on i64s run in 32 bits if their operands are held so, and the result is sure to fit. Given a `Doubt`, they
// also do where it may not, and note there whether it didn't. The loop then runs those iterations again, with none.
#pragma once
#include "kgen/simd_values.h"

namespace kg::simd {

struct Sure {};
template <int W> struct Doubt {
    Lanes<i32, W> signs{};
    bool is_raised = false;
    i64 terms = 0;
};
// Only whole vectors are run in doubt, so that the loop's masked version can take over.
template <class M> KG_INLINE auto doubt(const M&) { return either<is_all<M>, Doubt<width_of<M>>, Sure>(); }
KG_INLINE bool is_raised(Sure) { return false; }
template <int W> KG_INLINE bool is_raised(Doubt<W>& doubt) {
#ifdef __SSE2__  // which reads signs alone. With AVX-512 a comparison would go to a mask register and back
    const bool was = doubt.is_raised | any_flag(doubt.signs);
#else
    const bool was = doubt.is_raised | any(test(KG_OF(x < 0), doubt.signs));
#endif
    return doubt.is_raised = false, doubt.signs = splat<W>(0), was;
}
template <int W> KG_INLINE void note(Doubt<W>& doubt, const Lanes<i32, W>& signs) { doubt.signs = map<i32>(Either(), doubt.signs, signs); }

template <class D> constexpr bool is_sure = is<D, Sure> || is<D, Sure&>;
template <class A> constexpr bool is_narrow = is<type_of<A>, i32>;
template <class T, class D, class... A> constexpr bool narrows = is<T, i64> && (... && (is_narrow<A> || (!is_sure<D> && !is_lanes<A>)));
// What an operation runs in, if its result lies between its operands.
template <class T, class D, class... A> using Fitted = either<narrows<T, D, A...>, i32, either<is<T, bool>, u8, T>>;

template <class U, int W, class A, class D> KG_INLINE Lanes<U, W> operand(const A& a, D& doubt) {
    if constexpr (is<U, i32> && !is_narrow<A> && !is_sure<D>) {
        doubt.is_raised |= kg::misfits<i32>(lane_of(a, 0));
        if constexpr (is_ramp<A>) doubt.is_raised |= kg::misfits<i32>(a.slope) | kg::misfits<i32>(lane_of(a, W - 1));
    }
    return as<U, W>(a);
}
template <class T, class A> KG_INLINE auto result(const A& a) {
    if constexpr (is<T, bool>) return as<bool, width_of<A>>(a);
    else return a;
}

#define KG_BINARY(name) template <class T, class A, class B, class D = Sure> KG_INLINE auto name(const A& a, const B& b, D&& doubt = {})
#define KG_OPERANDS(...)                  \
    constexpr int W = width_of<A, B>;     \
    using U = __VA_ARGS__;                \
    Lanes<U, W> left = operand<U, W>(a, doubt), right = operand<U, W>(b, doubt);
#define KG_GROWING either<is_sure<D>, either<is<T, bool>, u8, T>, Fitted<T, D, A, B>>

template <class To, class A, class D = Sure> KG_INLINE auto cast(const A& a, D&& doubt = {}) {
    using From = type_of<A>;
    constexpr int W = width_of<A>;
    constexpr bool is_small = !is_float<From> && (sizeof(From) < 4 || is<From, i32>);
    if constexpr (W == 0) {
        return kg::cast<either<is<To, i64> && is_small, i32, To>>(a);
    } else if constexpr (is<To, i64> && is_small) {
        return as<i32, W>(a);
    } else if constexpr (is<To, i64> && is_float<From> && !is_sure<D>) {
        auto value = as<held<From>, W>(a);
        note(doubt, flags<W, 4>(test(KG_OF(!(kg::fabs(x) < 0x1p31f)), value)));
        return as<i32, W>(value);
    } else if constexpr (is_float<To> && is_ramp<A> && !is_sure<D>) {
        return as<To, W>(operand<i32, W>(a, doubt));
    } else {
        return as<To, W>(a);
    }
}

// Signed integers wrap.
template <class Function, class T, int W> KG_INLINE Lanes<T, W> wrapped(Function function, const Lanes<T, W>& a, const Lanes<T, W>& b) {
    if constexpr (is_signed<T>) return map<T>(function, recast<bits_of<T>>(a), recast<bits_of<T>>(b));
    else return map<T>(function, a, b);
}
struct Plus { template <class V> KG_INLINE V operator()(V x, V y) const { return x + y; } };
struct Minus { template <class V> KG_INLINE V operator()(V x, V y) const { return x - y; } };
struct Times { template <class V> KG_INLINE V operator()(V x, V y) const { return x * y; } };
struct Over { template <class V> KG_INLINE V operator()(V x, V y) const { return x / y; } };
struct Less { template <class V> KG_INLINE auto operator()(V x, V y) const { return x < y; } };
struct AtMost { template <class V> KG_INLINE auto operator()(V x, V y) const { return x <= y; } };
struct Equal { template <class V> KG_INLINE auto operator()(V x, V y) const { return x == y; } };
// These are negative where the result has wrapped.
struct SumSign { template <class V> KG_INLINE V operator()(V x, V y, V sum) const { return (x ^ sum) & (y ^ sum); } };
struct DifferenceSign { template <class V> KG_INLINE V operator()(V x, V y, V difference) const { return (x ^ y) & (x ^ difference); } };

KG_BINARY(add) {
    KG_OPERANDS(KG_GROWING)
    if constexpr (is<U, i128>) {
        auto bottom = map<u64>(Plus(), left.bottom, right.bottom);
        return Lanes<i128, W>{bottom, wrapped(Minus(), wrapped(Plus(), left.top, right.top), test(Less(), bottom, right.bottom).lanes)};
    } else {
        auto sum = wrapped(Plus(), left, right);
        if constexpr (is<T, i64> && is<U, i32>) note(doubt, map<i32>(SumSign(), left, right, sum));
        return result<T>(sum);
    }
}
KG_BINARY(subtract) {
    KG_OPERANDS(KG_GROWING)
    if constexpr (is<U, i128>) {
        auto borrows = test(Less(), left.bottom, right.bottom).lanes;
        return Lanes<i128, W>{map<u64>(Minus(), left.bottom, right.bottom), wrapped(Plus(), wrapped(Minus(), left.top, right.top), borrows)};
    } else {
        auto difference = wrapped(Minus(), left, right);
        if constexpr (is<T, i64> && is<U, i32>) note(doubt, map<i32>(DifferenceSign(), left, right, difference));
        return result<T>(difference);
    }
}
KG_BINARY(multiply) {
    KG_OPERANDS(KG_GROWING)
    if constexpr (is<T, i64> && is<U, i32>)
        note(doubt, test(KG_OF_BOTH(kg::fabs(x * y) > 0x1.ffp30f), convert<f32>(left), convert<f32>(right)).lanes);
    if constexpr (is<U, i128>) return lane_by_lane<U>(~0ull >> (64 - W), [](U x, U y) { return kg::multiply(x, y); }, left, right);
    else return result<T>(wrapped(Times(), left, right));
}
template <class T, class A, class B> KG_INLINE auto divide(const A& a, const B& b) {
    return map<floating<T>>(Over(), as<floating<T>, width_of<A, B>>(a), as<floating<T>, width_of<A, B>>(b));
}

#define KG_BITWISE(name, Function)                                       \
    KG_BINARY(name) {                                                    \
        if constexpr (is<T, bool>) return combine(Function(), a, b);     \
        else { KG_OPERANDS(Fitted<T, D, A, B>) return map<U>(Function(), left, right); } \
    }
KG_BITWISE(bit_and, Both) KG_BITWISE(bit_or, Either) KG_BITWISE(bit_xor, Unequal)

#define KG_COMPARISON(name, Function) \
    KG_BINARY(name) { KG_OPERANDS(Fitted<T, D, A, B>) return test(Function(), left, right); }
KG_COMPARISON(less, Less) KG_COMPARISON(at_most, AtMost) KG_COMPARISON(equal, Equal)
KG_BINARY(unequal) { return negated(equal<T>(a, b, doubt)); }

template <class T, class M, class A, class B> KG_INLINE auto choose(const M& first, const A& a, const B& b) {
    using U = Fitted<T, Sure, A, B>;
    constexpr int W = width_of<M, A, B>;
    if constexpr (is<T, bool>) return one_of(both(first, a), without(b, first));
    else return pick(first, as<U, W>(a), as<U, W>(b));
}

// The first operand if it wins, and the second for a tie or a NaN.
template <bool Higher, class V> KG_INLINE V winner(V x, V y) {
#ifdef __AVX2__
    if constexpr (is_float<math::lane<V>>) {
        V won;
        if constexpr (Higher && sizeof x[0] == 4) asm("vmaxps %2, %1, %0" : "=v"(won) : "v"(x), "v"(y));
        else if constexpr (Higher) asm("vmaxpd %2, %1, %0" : "=v"(won) : "v"(x), "v"(y));
        else if constexpr (sizeof x[0] == 4) asm("vminps %2, %1, %0" : "=v"(won) : "v"(x), "v"(y));
        else asm("vminpd %2, %1, %0" : "=v"(won) : "v"(x), "v"(y));
        return won;
    }
#endif
    if constexpr (Higher) return x > y ? x : y;
    else return x < y ? x : y;
}
template <bool Higher, class T> struct Extreme {
    template <class V> KG_INLINE V operator()(V x, V y) const {
        if constexpr (is_float<T>) {
            // The two orders differ only for a NaN, whose bits survive an `or`, and for zeros.
            auto one = math::words(winner<Higher>(x, y)), other = math::words(winner<Higher>(y, x));
            return (V)(Higher ? (one | other) ^ ((one ^ other) & math::sign_bit<V>) : one | other);
        } else {
            return winner<Higher>(x, y);
        }
    }
};
KG_BINARY(min) { KG_OPERANDS(Fitted<T, D, A, B>) return result<T>(map<U>(Extreme<false, U>(), left, right)); }
KG_BINARY(max) { KG_OPERANDS(Fitted<T, D, A, B>) return result<T>(map<U>(Extreme<true, U>(), left, right)); }

template <class T, class A, class D = Sure> KG_INLINE auto negate(const A& a, D&& doubt = {}) {
    if constexpr (is_float<T>) return map<T>(KG_OF(-x), as<T, width_of<A>>(a));
    else return subtract<T>(0, a, doubt);
}
template <class T, class A> KG_INLINE auto invert(const A& a) { return bit_xor<T>(a, -1); }
template <class T, class A, class D = Sure> KG_INLINE auto abs(const A& a, D&& doubt = {}) {
    if constexpr (is_float<T>) return map<T>(KG_OF(kg::fabs(x)), as<T, width_of<A>>(a));
    else if constexpr (is_signed<T>) return max<T>(a, negate<T>(a, doubt));
    else return a;
}

template <bool Left, class U, int W, class B> KG_INLINE Lanes<U, W> shifted(const Lanes<U, W>& a, const B& count, int most) {
    if constexpr (!width_of<B>) {
        const int by = u64(count) < u64(most) ? int(count) : most;
        return map<U>([by](auto x) KG_LAMBDA { return Left ? x << by : x >> by; }, a);
    } else {
        using Word = bits_of<U>;
        auto by = recast<U>(map<Word>(Both(), as<Word, W>(count), splat<W>(Word(most))));
        return map<U>(KG_OF_BOTH(Left ? x << y : x >> y), a, by);
    }
}
template <class T, class A, class B> KG_INLINE auto shift_left(const A& a, const B& count) {
    return recast<T>(shifted<true>(as<bits_of<T>, width_of<A, B>>(a), count, bits<T> - 1));
}
template <class T, class A, class B> KG_INLINE auto shift_right(const A& a, const B& count) {
    using U = either<width_of<B> != 0, T, Fitted<T, Sure, A>>;
    return shifted<false>(as<U, width_of<A, B>>(a), count, bits<U> - 1);
}

// Whether an active lane of an integer needs more than so many bits.
template <int Bits, class M, class A> KG_INLINE bool is_beyond(const M& active, const A& a) {
    using T = type_of<A>;
    constexpr u64 lift = is_signed<T> ? 1ull << Bits : 0;
    if constexpr (sizeof(T) < 8) return false;
    else if constexpr (!width_of<A>) return (u64(a) + lift) >> (Bits + 1);
    else return any(active, test(KG_OF((x + lift) >> (Bits + 1) != 0), as<u64, width_of<A>>(a)));
}

// A floored quotient of integers under 2^53 is the same in f64. An integer under 2^51 fits the fraction of `rounder`.
constexpr f64 rounder = 0x1.8p52;
template <int W, class A> KG_INLINE Lanes<f64, W> small_to_float(const A& a) {
    if constexpr (is_narrow<A> || !width_of<A>) return as<f64, W>(a);
    else return map<f64>(KG_OF((vector<f64, sizeof x>)(x + reinterpret<u64>(rounder)) - rounder), as<u64, W>(a));
}
template <class T, int W> KG_INLINE Lanes<T, W> small_to_integer(const Lanes<f64, W>& a) {
    if constexpr (is<T, i32>) return convert<i32>(a);
    else return convert<T>(map<u64>(KG_OF(math::words(x + rounder) - reinterpret<u64>(rounder)), a));
}
enum Division { floored, remainder, ceiled };
template <Division Kind, class T, class M, class A, class B, class D> KG_INLINE auto divided(const M& active, const A& a, const B& b, D& doubt) {
    constexpr int W = width_of<M>;
    auto exact = [](T x, T y) { return Kind == floored ? kg::floor_divide(x, y) : Kind == remainder ? kg::modulo(x, y) : kg::cdiv(x, y); };
    if constexpr (is_float<T> || is<T, bool>) {
        return lane_by_lane<T>(bits_in(active), exact, a, b);
    } else {
        using U = KG_GROWING;
        auto in_floats = [](const Lanes<f64, W>& dividend, const Lanes<f64, W>& divisor) KG_LAMBDA {
            return map<f64>(KG_OF_BOTH(Kind == floored ? kg::floor(x / y) : Kind == ceiled ? kg::ceil(x / y) : x - kg::floor(x / y) * y), dividend, divisor);
        };
        if constexpr (is<U, i32> && is<T, i64>) {
            auto dividend = operand<i32, W>(a, doubt);
            note(doubt, test(Equal(), dividend, splat<W>(lowest<i32>())).lanes);
            return small_to_integer<i32>(in_floats(convert<f64>(dividend), convert<f64>(operand<i32, W>(b, doubt))));
        } else {
            if (KG_UNLIKELY(is_beyond<50>(active, a) || is_beyond<50>(active, b))) return lane_by_lane<T>(bits_in(active), exact, a, b);
            return small_to_integer<T>(in_floats(small_to_float<W>(a), small_to_float<W>(b)));
        }
    }
}
#define KG_PARTIAL(name) template <class T, class M, class A, class B, class D = Sure> KG_INLINE auto name(const M& active, const A& a, const B& b, D&& doubt = {})
KG_PARTIAL(floor_divide) {
    using Result = decltype(divided<floored, T>(active, a, b, doubt));
    if constexpr (is_ramp<A> && !width_of<B>) {
        // Mostly all lanes have one quotient.
        const u32 first = a.first, divisor = b;
        const bool is_small = (u64(a.first) | u64(b) | u64(a.slope)) >> 31 == 0 && b > 0;
        if (is_small && first % divisor + u64(a.slope) * (width_of<A> - 1) < divisor) return Result(splat<width_of<A>>(type_of<Result>(first / divisor)));
    }
    return Result(divided<floored, T>(active, a, b, doubt));
}
KG_PARTIAL(modulo) { return divided<remainder, T>(active, a, b, doubt); }
KG_PARTIAL(cdiv) { return divided<ceiled, T>(active, a, b, doubt); }

// Inactive lanes get an operand that sends no function down a slow path.
template <class T, class M, class A> KG_INLINE auto tamed(const M& active, const A& a) { return pick(active, as<T, width_of<M>>(a), as<T, width_of<M>>(0.5)); }
KG_PARTIAL(power) {
    if constexpr (is_float<T>) return map<T>(KG_OF_BOTH(float_power(x, y)), tamed<T>(active, a), as<T, width_of<M>>(b));
    else return lane_by_lane<T>(bits_in(active), [](T x, T y) { return kg::power(x, y); }, a, b);
}
#define KG_FUNCTION(name, prepared)                                                                         \
    template <class T, class M, class... A> KG_INLINE auto name(const M& active, const A&... a) {            \
        return map<T>([](auto... x) KG_LAMBDA { return kg::name(x...); }, prepared...);                      \
    }
#define KG_QUICK(name) KG_FUNCTION(name, (as<T, width_of<M>>(a)))
#define KG_TAMED(name) KG_FUNCTION(name, tamed<T>(active, a))
KG_QUICK(floor) KG_QUICK(ceil) KG_QUICK(trunc) KG_QUICK(round) KG_QUICK(copysign) KG_QUICK(sqrt) KG_QUICK(rsqrt)
KG_TAMED(exp) KG_TAMED(exp2) KG_TAMED(expm1) KG_TAMED(log) KG_TAMED(log2) KG_TAMED(log10) KG_TAMED(log1p) KG_TAMED(erf)
KG_TAMED(sin) KG_TAMED(cos) KG_TAMED(tan) KG_TAMED(asin) KG_TAMED(acos) KG_TAMED(atan) KG_TAMED(atan2) KG_TAMED(hypot)
KG_TAMED(sinh) KG_TAMED(cosh) KG_TAMED(tanh)
#define KG_PREDICATE(name) \
    template <class T, class M, class A> KG_INLINE auto name(const M&, const A& a) { return test(KG_OF(kg::name(x)), as<T, width_of<M>>(a)); }
KG_PREDICATE(isnan) KG_PREDICATE(isinf) KG_PREDICATE(isfinite)

template <class T, class A> KG_INLINE auto is_nan(const A& a) {
    if constexpr (is_float<T> && width_of<A>) return test(KG_OF(x != x), a);
    else return is_float<T> && lane_of(a, 0) != lane_of(a, 0);
}
KG_BINARY(precedes) { return one_of(less<T>(a, b), without(is_nan<T>(b), is_nan<T>(a))); }
KG_BINARY(same_bits) {
    if constexpr (is_float<T>) return test(Equal(), recast<bits_of<T>>(as<T, width_of<A, B>>(a)), recast<bits_of<T>>(as<T, width_of<A, B>>(b)));
    else return equal<T>(a, b);
}
template <class T, bool Highest, class A, class B> KG_INLINE auto beats(const A& a, const B& b) {
    if constexpr (Highest) return negated(one_of(at_most<T>(a, b), is_nan<T>(b)));
    else return negated(one_of(at_most<T>(b, a), is_nan<T>(b)));
}

// The tests of guards. One that can't fail gives a plain `false`.
#define KG_OVERFLOW(name, Function, Sign)                                                    \
    KG_PARTIAL(name) {                                                                       \
        if constexpr (!is_signed<T>) return false;                                           \
        else {                                                                               \
            KG_OPERANDS(Fitted<T, D, A, B>)                                                  \
            if constexpr (is<U, i32>) return false;                                          \
            else return test(KG_OF(x < 0), map<U>(Sign(), left, right, wrapped(Function(), left, right))); \
        }                                                                                    \
    }
KG_OVERFLOW(add_overflows, Plus, SumSign) KG_OVERFLOW(subtract_overflows, Minus, DifferenceSign)
KG_PARTIAL(multiply_overflows) {
    if constexpr (!is_signed<T>) return false;
    else return KG_UNLIKELY(is_beyond<31>(active, a) || is_beyond<31>(active, b)) &&
                any(lane_by_lane<bool>(bits_in(active), [](T x, T y) { return kg::multiply_overflows(x, y); }, a, b));
}
KG_PARTIAL(power_overflows) {
    if constexpr (!is_signed<T>) return false;
    else return lane_by_lane<bool>(bits_in(active), [](T x, T y) { return kg::power_overflows(x, y); }, a, b);
}
KG_PARTIAL(shift_overflows) {
    if constexpr (!is_signed<T>) return false;
    else return unequal<T>(shift_right<T>(shift_left<T>(a, b), b), a);
}
template <class T, class A> KG_INLINE auto negate_overflows(const A& a) {
    if constexpr (!is_signed<T> || is_narrow<A>) return false;
    else if constexpr (!width_of<A>) return kg::negate_overflows(a);
    else return equal<T>(a, lowest<T>());
}
KG_PARTIAL(divide_overflows) {
    if constexpr (!is_signed<T> || is_narrow<A>) return false;
    else return both(negate_overflows<T>(a), equal<T>(as<T, width_of<M>>(b), -1));
}
template <class T, class A> KG_INLINE auto divides_by_zero(const A& a) {
    if constexpr (is_float<T>) return false;
    else return equal<T>(a, 0);
}
template <class T, class A> KG_INLINE auto is_negative_integer(const A& a) {
    if constexpr (!is_signed<T>) return false;
    else return less<T>(a, 0);
}

template <class To, class A> KG_INLINE auto misfits(const A& a) {
    using From = type_of<A>;
    constexpr int W = width_of<A>;
    if constexpr (is_float<From> && (is_signed<To> || is_unsigned<To>)) {
        using F = held<From>;
        constexpr F low = F(lowest<To>()), high = F(highest<To>() / 2 + 1) * 2;
        if constexpr (low - 1 == low) return test(KG_OF(~((x >= low) & (x < high))), as<F, W>(a));
        else return test(KG_OF(~((x > low - 1) & (x < high))), as<F, W>(a));
    } else if constexpr (is_signed<To> && is<From, i128>) {
        auto bottom = recast<i64>(a.bottom);
        return one_of(unequal<i64>(a.top, test(KG_OF(x < 0), bottom).lanes), misfits<To>(bottom));
    } else if constexpr (is_signed<To> && is_signed<From> && sizeof(To) < sizeof(From)) {
        using Word = bits_of<From>;
        return test(KG_OF((x - Word(lowest<To>())) >> bits<To> != 0), as<Word, W>(a));
    } else if constexpr (is_signed<To> && is_unsigned<From> && sizeof(To) <= sizeof(From)) {
        return test(KG_OF(x >> (bits<To> - 1) != 0), a);
    } else {
        return false;
    }
}

template <class T, class A, class B> KG_INLINE auto outside(const A& value, const B& extent) {
    if constexpr (is_narrow<A> && !width_of<B>) return test(KG_OF_BOTH((x < 0) | (x > y)), value, splat<width_of<A>>(i32(kg::min(i64(extent) - 1, i64(highest<i32>())))));
    else return at_most<u64>(extent, value);
}
template <class T, class A, class B> KG_INLINE auto below(const A& value, const B& low) {
    if constexpr (is_unsigned<T>) return without(less<i64>(value, low), misfits<i64>(as<T, width_of<A, B>>(value)));
    else return less<i64>(value, low);
}
template <class T, class A, class B> KG_INLINE auto differs(const A& value, const B& other) {
    if constexpr (is_unsigned<T>) return one_of(unequal<i64>(value, other), misfits<i64>(as<T, width_of<A, B>>(value)));
    else return unequal<i64>(value, other);
}

// The values of the first and the last active lane, which bound the others'.
template <class M, int W> KG_INLINE i64 at_first(const M& active, Ramp<W> a) { return lane_of(a, lowest_bit(bits_in(active))); }
template <class M, int W> KG_INLINE i64 at_last(const M& active, Ramp<W> a) { return lane_of(a, 63 - __builtin_clzll(bits_in(active))); }

// Accumulations, as in operators.h.
template <class T, class A, class B> KG_INLINE auto applied(Add, const A& a, const B& b) { return add<T>(a, b); }
template <class T, class A, class B> KG_INLINE auto applied(Multiply, const A& a, const B& b) { return multiply<T>(a, b); }
template <class T, class A, class B> KG_INLINE auto applied(Min, const A& a, const B& b) { return min<T>(a, b); }
template <class T, class A, class B> KG_INLINE auto applied(Max, const A& a, const B& b) { return max<T>(a, b); }
template <class T, class A, class B> KG_INLINE auto applied(Or, const A& a, const B& b) { return bit_or<T>(a, b); }
template <class T, class A, class B> KG_INLINE auto applied(And, const A& a, const B& b) { return bit_and<T>(a, b); }

template <class A, class B> struct Factors { A left; B right; };
template <class A, class B> KG_INLINE auto lane_of(const Factors<A, B>& term, int lane) { return Product<type_of<A>>{lane_of(term.left, lane), lane_of(term.right, lane)}; }
template <class T, class Term, bool Negated, class M, class A, class B> KG_INLINE auto product(const M&, const A& a, const B& b) {
    auto left = as<T, width_of<M>>(a), right = as<T, width_of<M>>(b);
    using Factor = decltype(as<T, width_of<M>>(a));
    if constexpr (is_float<T> && Negated) return Factors<Factor, Factor>{negate<T>(left), right};
    else if constexpr (is_float<T>) return Factors<Factor, Factor>{left, right};
    else if constexpr (Negated) return negate<Term>(cast<Term>(multiply<T>(left, right)));
    else return cast<Term>(multiply<T>(left, right));
}

template <class Op, class V, class A> KG_INLINE auto updated(Op op, const V& old, const A& value) {
    using T = type_of<V>;
    constexpr int W = width_of<V>;
    return as<T, W>(applied<held<T>>(op, as<held<T>, W>(old), as<held<T>, W>(value)));
}
template <class V, class A, class B> KG_INLINE auto updated(Add, const V& old, const Factors<A, B>& term) {
    using T = held<type_of<V>>;
    constexpr int W = width_of<V>;
    auto fused = [](auto x, auto y, auto sum) KG_LAMBDA { return multiply_add(x, y, sum); };
    return as<type_of<V>, W>(map<T>(fused, as<T, W>(term.left), as<T, W>(term.right), as<T, W>(old)));
}
template <class M, class Op, class V, class A> KG_INLINE void update(const M& active, Op op, V& variable, const A& value) {
    assign(active, variable, updated(op, variable, value));
}

// In doubt, a variable of i64 is held in 32 bits, and an exact total in 64.
template <class T, class M, class D> using Shortened = either<is_sure<D>, T, either<is<T, i128>, i64, either<is<T, i64> && About<M>::mask_bytes <= 4, i32, T>>>;
// A total starts within 2^61, and so do its wide terms. It then takes 2^30 narrow terms to get to 2^62.
template <class T, class Held, class M, class A, class D> KG_INLINE auto shortened(const M& active, const A& value, D& doubt) {
    constexpr int W = width_of<M>;
    if constexpr (is<T, Held> || is_narrow<A>) {
        return value;
    } else if constexpr (is<Held, i32> && !is_lanes<A>) {
        return operand<i32, W>(value, doubt);
    } else {
        auto wide = as<either<is<type_of<A>, i128>, i128, i64>, W>(value);
        doubt.is_raised |= any(active, misfits<Held>(wide)) | (is<Held, i64> && is_beyond<61>(active, as<i64, W>(wide)));
        return as<Held, W>(wide);
    }
}
template <class T, class M, class A, class N, class D> KG_INLINE auto variable(const M& whole, const A& value, const N& active, D& doubt) {
    return variable<Shortened<T, M, D>>(whole, shortened<T, Shortened<T, M, D>>(active, value, doubt));
}
template <class T, class M, class V, class A, class D> KG_INLINE void assign(const M& active, V& variable, const A& value, D& doubt) {
    assign(active, variable, shortened<T, type_of<V>>(active, value, doubt));
}
template <class T, class M, class Op, class V, class A, class D> KG_INLINE void update(const M& active, Op op, V& variable, const A& value, D& doubt) {
    if constexpr (is<T, type_of<V>>) {
        update(active, op, variable, value);
    } else if constexpr (is<T, i128> && is<Op, Add>) {
        update(active, op, variable, shortened<T, i64>(active, value, doubt));
        doubt.is_raised |= is_narrow<A> ? ++doubt.terms >> 30 : is_beyond<61>(active, variable);
    } else if constexpr (is<T, i64> && is<Op, Add>) {
        assign<T>(active, variable, add<T>(variable, value, doubt), doubt);
    } else {
        assign<T>(active, variable, applied<T>(op, variable, value), doubt);
    }
}

// For entrants that come in order.
template <class M, bool Highest, class A, class B, class Found, class T, int W>
KG_INLINE void challenge(const M& active, Best<Highest>, const A& value, const B& position, Found& found, Lanes<T, W>& best, Lanes<i64, W>& winner) {
    auto entrant = as<T, W>(value);
    auto wins = both(active, one_of(beats<T, Highest>(entrant, best), negated(found)));
    assign(active, found, true), assign(wins, best, entrant), assign(wins, winner, position);
}

}  // namespace kg::simd
