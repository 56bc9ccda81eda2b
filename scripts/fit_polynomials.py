"""Derives the polynomials of the CPU's math functions. It needs mpmath.

python scripts/fit_polynomials.py > templates/kgen/math_polynomials.h
"""

from __future__ import annotations

import textwrap
from collections.abc import Callable
from typing import Any, NamedTuple

import mpmath
from mpmath import mp, mpf

mp.prec = 400
Real = Any
_POINTS, _ROUNDS = 120, 12


class Fit(NamedTuple):
    meaning: str
    function: Callable[[Real], Real]
    weight: Callable[[Real], Real]
    """What an error of 1 in the polynomial does to the relative error of the result."""
    interval: tuple[float, float]
    terms: tuple[int, int]
    """For f32, and for f64."""
    single_stop: float | None = None
    """Where f32's interval ends, if sooner."""


def _odd(name: str, stop: float, terms: tuple[int, int]) -> Fit:
    def ratio(z: Real) -> Real:
        return getattr(mp, name)(mp.sqrt(z)) / mp.sqrt(z)

    return Fit(f"{name}(x) = x + x^3 p(x^2)", lambda z: (ratio(z) - 1) / z, lambda z: z / ratio(z), (0, stop**2), terms)


def _log_rest(z: Real) -> Real:
    return (2 * mp.atanh(mp.sqrt(z)) / mp.sqrt(z) - 2) / z


FITS = {
    "exp": Fit(
        "exp(x) = 1 + x + x^2 p(x)",
        lambda x: (mp.expm1(x) - x) / x**2,
        lambda x: x**2 / mp.expm1(x),
        (-0.347, 0.347),
        (5, 10),
    ),
    "exp2": Fit("2^x = 1 + x p(x)", lambda x: (2**x - 1) / x, lambda x: x / 2**x, (-0.5, 0.5), (6, 11)),
    "log": Fit("2 atanh(x) = 2 x + x^3 p(x^2)", _log_rest, lambda z: z / 2, (0, 0.0295), (3, 7)),
    "long_log": Fit(
        "2 atanh(x) = 2 x + 2/3 x^3 + x^5 p(x^2)",
        lambda z: (_log_rest(z) - mpf(2) / 3) / z,
        lambda z: z**2 / 2,
        (0, 0.0295),
        (3, 7),
    ),
    "sin": _odd("sin", 0.8, (3, 6)),
    "cos": Fit("cos(x) = 1 + x^2 p(x^2)", lambda z: (mp.cos(mp.sqrt(z)) - 1) / z, lambda z: z, (0, 0.64), (4, 7)),
    "asin": _odd("asin", 0.5, (5, 12)),
    "atan": _odd("atan", 1, (9, 20)),
    "tanh": _odd("tanh", 0.625, (5, 11)),
    "erf": Fit("erf(x) = x + x p(x^2)", lambda z: mp.erf(mp.sqrt(z)) / mp.sqrt(z) - 1, lambda z: 1, (0, 1), (7, 12)),
    "erfc": Fit(
        "1 - erf(1 + x) = exp(p(x))", lambda x: mp.log(mp.erfc(1 + x)), lambda x: mp.erfc(1 + x), (0, 5), (7, 18), 3
    ),
}


def coefficients(fit: Fit, terms: int, precision: int, stop: float) -> tuple[list[float], float]:
    """Nearly minimax, by Lawson's reweighted least squares, and the largest error in units of the last place. The
    coefficients are rounded one by one, from the lowest, and those above each make up for its rounding."""
    start = fit.interval[0]
    points = [start + (stop - start) * (1 - mp.cospi((k + mpf(0.5)) / _POINTS)) / 2 for k in range(_POINTS)]
    columns = [[fit.weight(x) * x**power for x in points] for power in range(terms)]
    wanted = [fit.weight(x) * fit.function(x) for x in points]
    shares, found = [mpf(1)] * _POINTS, []
    while columns:
        for _ in range(1 if found else _ROUNDS):
            weighted = [[share * value for share, value in zip(shares, one, strict=True)] for one in columns]
            normal = mpmath.matrix([[mp.fdot(one, other) for other in columns] for one in weighted])
            solution = list(mp.lu_solve(normal, [mp.fdot(one, wanted) for one in weighted]))
            errors = [abs(mp.fdot(solution, row) - goal) for goal, *row in zip(wanted, *columns, strict=True)]
            shares = [share * error for share, error in zip(shares, errors, strict=True)] if not found else shares
        with mp.workprec(precision):
            rounded = +solution[0]
        found.append(float(rounded))
        wanted = [goal - rounded * value for goal, value in zip(wanted, columns.pop(0), strict=True)]
    return found, float(max(map(abs, wanted)) * 2**precision)


def _call(opening: str, values: list[float], suffix: str) -> str:
    spelled = (f"{digits.rstrip('0')}p{power}{suffix}" for digits, power in (one.hex().split("p") for one in values))
    text = f"{opening} return polynomial(x, {', '.join(spelled)});"
    return textwrap.fill(text, 140, initial_indent=" " * 4, subsequent_indent=" " * 8, break_on_hyphens=False)


def main() -> None:
    print("// Written by scripts/fit_polynomials.py. Errors are the fits' own, in units of the last place.")
    print('#pragma once\n#include "kgen/math_lanes.h"\n\nnamespace kg::math {')
    for name, fit in FITS.items():
        single, single_error = coefficients(fit, fit.terms[0], 24, fit.single_stop or fit.interval[1])
        double, double_error = coefficients(fit, fit.terms[1], 53, fit.interval[1])
        print(f"\n// {fit.meaning}, to {single_error:.2g} in f32 and {double_error:.2g} in f64.")
        print(f"template <class V> KG_INLINE V {name}_polynomial(V x) {{")
        print(_call("if constexpr (is_single<V>)", single, "f"), _call("else", double, ""), "}", sep="\n")
    print("\n}  // namespace kg::math")


if __name__ == "__main__":
    main()
