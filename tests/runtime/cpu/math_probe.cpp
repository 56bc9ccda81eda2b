// Prints, for each math function and precision: its worst error in ulp against `long double`, the operands that had it,
// and how many lanes differed from the scalar. The argument is the number of random operands.
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "kgen/math.h"

using Exact = long double;
constexpr int lanes = 32;

u64 state = 1;
u64 random_word() {
    u64 z = state += 0x9e3779b97f4a7c15;
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9, z = (z ^ z >> 27) * 0x94d049bb133111eb;
    return z ^ z >> 31;
}
f64 uniform(f64 size) { return f64(i64(random_word())) * 0x1p-63 * size; }

template <class T> T draw(int kind) {
    const bool single = sizeof(T) == 4;
    const T least = kg::reinterpret<T>(kg::bits_of<T>(1)), most = T(single ? __FLT_MAX__ : __DBL_MAX__);
    const T special[] = {0, least, 1 / most, most, 1, 2, 3, 10, 0.5, 0.625, T(INFINITY), T(NAN), T(log(most)), T(log(least)), T(1e22)};
    switch (kind) {
        case 0: return special[random_word() % (sizeof special / sizeof(T))] * (random_word() & 1 ? 1 : -1);
        case 1: return kg::reinterpret<T>(kg::bits_of<T>(random_word())) + T(uniform(0));  // the sum quiets a NaN
        case 2: return uniform(1);
        case 3: return 1 + uniform(0.45);
        case 4: return uniform(7);
        case 5: return uniform(single ? 260 : 2100);
        case 6: return ldexp(uniform(1), int(uniform(60)));
        case 7: return 1 + ldexp(uniform(1), -int(random_word() % 50));
        default: return T(rint(ldexp(uniform(1), random_word() % 31)) * 1.57079632679489661923132L);
    }
}
constexpr int kinds = 9;

template <class T> f64 ulps(T value, Exact exact) {
    if (exact != exact || value != value) return exact != exact && value != value ? 0 : INFINITY;
    if (!signbit(value) != !signbit(exact)) return INFINITY;
    if (exact == 0 || isinf(value) || isinf(exact)) return value == T(exact) ? 0 : INFINITY;
    const int digits = kg::math::fraction_bits<T>, lowest = 1 - int(kg::math::bias<T>), exponent = ilogbl(exact);
    return f64(ldexpl(fabsl(value - exact), digits - (exponent > lowest ? exponent : lowest)));
}

template <class T> using Routine = void (*)(const T*, const T*, T*);

template <class T> void probe(const char* name, int count, Exact (*exact)(Exact, Exact), Routine<T> scalars, Routine<T> vectors) {
    T x[lanes], y[lanes], one[lanes], many[lanes], worst_x = 0, worst_y = 0;
    f64 worst = 0;
    int unequal = 0;
    for (int round = 0; round < count / lanes; ++round) {
        const bool is_mixed = round % 5 == 4;
        for (int at = 0; at < lanes; ++at)
            x[at] = draw<T>(is_mixed ? random_word() % kinds : round % kinds), y[at] = draw<T>(round / kinds % kinds);
        scalars(x, y, one), vectors(x, y, many);
        for (int at = 0; at < lanes; ++at) {
            const f64 error = ulps(one[at], exact(x[at], y[at]));
            if (error > worst) worst = error, worst_x = x[at], worst_y = y[at];
            unequal += !kg::same_bits(one[at], many[at]) && !(isnan(one[at]) && isnan(many[at]));
        }
    }
    printf("%s f%d %.3f %a %a %d\n", name, int(kg::bits<T>), worst, worst_x, worst_y, unequal);
}

template <class V, class T, class Function> void apply(const T* x, const T* y, T* out, Function function) {
#pragma GCC unroll 1
    for (int at = 0; at < lanes; at += sizeof(V) / sizeof(T)) {
        V first, second;
        __builtin_memcpy(&first, x + at, sizeof(V)), __builtin_memcpy(&second, y + at, sizeof(V));
        const V result = function(first, second);
        __builtin_memcpy(out + at, &result, sizeof(V));
    }
}

#define ROUTINE(T, V, call) [](const T* a, const T* b, T* out) { apply<V>(a, b, out, [](V x, V y) { return kg::call; }); }
#define PROBE_AS(T, name, operands, exact)                                                         \
    {                                                                                              \
        using V = kg::math::vector<T, BYTES>;                                                      \
        probe<T>(#name, count, [](Exact x, Exact y) { return exact; }, ROUTINE(T, T, name operands), ROUTINE(T, V, name operands)); \
    }
#define PROBE(name, operands, exact) PROBE_AS(f32, name, operands, exact) PROBE_AS(f64, name, operands, exact)
#define ONE(name) PROBE(name, (x), name##l(x))
#define TWO(name) PROBE(name, (x, y), name##l(x, y))

int main(int, char** arguments) {
    const int count = atoi(arguments[1]);
    ONE(floor) ONE(ceil) ONE(trunc) ONE(fabs) ONE(sqrt) ONE(exp) ONE(exp2) ONE(expm1) ONE(log) ONE(log2) ONE(log10) ONE(log1p)
    ONE(erf) ONE(sin) ONE(cos) ONE(tan) ONE(asin) ONE(acos) ONE(atan) ONE(sinh) ONE(cosh) ONE(tanh)
    TWO(copysign) TWO(fmod) TWO(hypot) TWO(atan2)
    PROBE(round, (x), rintl(x)) PROBE(rsqrt, (x), 1 / sqrtl(x)) PROBE(float_power, (x, y), powl(x, y))
}
