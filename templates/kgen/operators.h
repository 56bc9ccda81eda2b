// Accumulation operators as values, for the code that regroups them: lanes, private copies and atomics.
#pragma once
#include "kgen/arithmetic.h"

namespace kg {

struct Add {
    // Negative, since 0.0 + -0.0 loses the sign.
    template <class T> static KG_INLINE T identity() { return cast<T>(-0.0f); }
    template <class T> KG_INLINE T operator()(T a, T b) const { return add(a, b); }
};
struct Multiply {
    template <class T> static KG_INLINE T identity() { return cast<T>(1.0f); }
    template <class T> KG_INLINE T operator()(T a, T b) const { return multiply(a, b); }
};
struct Min {
    template <class T> static KG_INLINE T identity() { return highest<T>(); }
    template <class T> KG_INLINE T operator()(T a, T b) const { return kg::min(a, b); }
};
struct Max {
    template <class T> static KG_INLINE T identity() { return lowest<T>(); }
    template <class T> KG_INLINE T operator()(T a, T b) const { return kg::max(a, b); }
};
struct Or {
    template <class T> static KG_INLINE T identity() { return T(0); }
    template <class T> KG_INLINE T operator()(T a, T b) const { return bit_or(a, b); }
};
struct And {
    template <class T> static KG_INLINE T identity() { return T(-1); }
    template <class T> KG_INLINE T operator()(T a, T b) const { return bit_and(a, b); }
};

// Whether `a` comes strictly before `b` in a sorted array.
template <class T> KG_INLINE bool precedes(T a, T b) { return a < b || (kg::isnan(b) && !kg::isnan(a)); }

// A C++ compiler may turn `?:` into a branch.
template <class T> KG_INLINE T choose(bool first, T a, T b) {
#ifdef __CUDACC__
    return first ? a : b;
#else
    using Bits = bits_of<T>;
    const Bits a_bits = reinterpret<Bits>(a), b_bits = reinterpret<Bits>(b);
    return reinterpret<T>(Bits(b_bits ^ ((a_bits ^ b_bits) & -Bits(first))));
#endif
}

// The state of an argmin or argmax.
template <class T> struct Entrant {
    T value;
    i64 position;
    bool found;
};

template <bool Highest> struct Best {
    template <class E> static KG_INLINE E identity() { return E{}; }
    template <class T> static KG_INLINE bool beats(T a, T b) {
        return !(Highest ? a <= b : a >= b) & !kg::isnan(b);
    }
    template <class T> KG_INLINE Entrant<T> operator()(Entrant<T> a, Entrant<T> b) const {
        const bool wins = b.found & (!a.found | beats(b.value, a.value) | (!beats(a.value, b.value) & (b.position < a.position)));
        return {choose(wins, b.value, a.value), choose(wins, b.position, a.position), bool(a.found | b.found)};
    }
};
using ArgMin = Best<false>;
using ArgMax = Best<true>;

template <class T> KG_INLINE Entrant<T> entrant(T value, i64 position) { return {value, position, true}; }

template <class Op, class T> KG_INLINE void settle(Op op, Entrant<T> entrant, bool& found, T& best, i64& winner) {
    const Entrant<T> leader = op(Entrant<T>{best, winner, found}, entrant);
    found = leader.found, best = leader.value, winner = leader.position;
}

// For entrants that come in order, and so lose every tie.
template <class Op, class T> KG_INLINE void challenge(Op, Entrant<T> entrant, bool& found, T& best, i64& winner) {
    const bool wins = !found | Op::beats(entrant.value, best);
    found = true, best = choose(wins, entrant.value, best), winner = choose(wins, entrant.position, winner);
}

template <class T, class Op> KG_INLINE T identity(Op) { return Op::template identity<T>(); }

template <class Op, class T, class V> KG_INLINE void update(Op op, T& target, V value) {
    target = cast<T>(op(cast<held<T>>(truth(target)), cast<held<T>>(value)));
}

// A term of a sum, before it is rounded. For integers there is nothing to put off.
template <class T> struct Product { T left, right; };
template <class T, class Term> KG_INLINE auto product(T a, T b) {
    if constexpr (is_float<T>) return Product<T>{a, b};
    else return Term(multiply(a, b));
}
template <class T, class Term> KG_INLINE auto negated_product(T a, T b) {
    if constexpr (is_float<T>) return Product<T>{-a, b};
    else return negate(Term(multiply(a, b)));
}
template <class T, class V> KG_INLINE void update(Add, T& target, Product<V> term) {
    target = cast<T>(multiply_add<held<T>>(held<T>(term.left), held<T>(term.right), cast<held<T>>(target)));
}

}  // namespace kg
