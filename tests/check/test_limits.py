"""Long specs check, and give shallow IR. Deep or exploding ones are refused, never with a RecursionError."""

import pytest

from kgen.check import check_source
from kgen.diagnostics import Source
from kgen.ir.printer import format_op
from kgen.syntax import limits
from tests.support.interpreted import call

HEAD = "op f(k: i64) -> (out: i64):\n"


def assigning(value):
    return f"{HEAD}    out = {value}\n"


def nested(line, depth):
    return HEAD + "".join(f"{' ' * (n + 1)}{line.format(n=n)}\n" for n in range(depth)) + f"{' ' * (depth + 1)}out += 1"


def elifs(count):
    return f"{HEAD}    if k < 0: out = 0\n" + "".join(f"    elif k == {n}: out = {n + 1}\n" for n in range(count))


def helpers(body, count):
    chain = "".join(f"def g{n}(v): return {body.format(g=f'g{n + 1}')}\n" for n in range(count))
    return f"{chain}def g{count}(v): return v\n{assigning('g0(k)')}"


def early_returns(count):
    tests = "".join(f"    if v == {n}: return {n + 1}\n" for n in range(count))
    return f"def g(v):\n{tests}    return 0\n{assigning('g(k)')}"


LONG = {
    "sum": (assigning(" + ".join(["k"] * 1000)), 2000),
    "or": (assigning(" or ".join(f"k == {n}" for n in range(500))), 1),
    "max": (assigning(f"max({', '.join(f'k + {n}' for n in range(500))})"), 501),
    "elifs": (elifs(55), 3),
    "returns": (early_returns(60), 3),
    "ifs": (nested("if k > 0:", 55), 1),
    "loops": (nested("for i{n} in 0..1:", 28), 1),
    "defs": (helpers("{g}(v) + 1", 14), 16),
    "sizes": (
        HEAD + "    n0 = k\n" + "".join(f"    n{n + 1} = max(n{n}, n{n})\n" for n in range(200)) + "    out = n200",
        2,
    ),
    "literals": ("def g(c, v): return v if c else v\n" + assigning("g(k > 0, " * 40 + "1" + ")" * 40), 1),
}

TOO_MUCH = {
    "characters": ("#" * (limits.CHARACTERS + 1), "characters"),
    "brackets": (assigning("(" * 2000 + "k" + ")" * 2000), "brackets nest"),
    "indents": (nested("if k > 0:", 200), "blocks nest"),
    "signs": (assigning("-" * 2000 + "k"), "nest more than"),
    "conditionals": (assigning("k if k > 0 else " * 1000 + "0"), "nest more than"),
    "comparisons": (assigning(" < ".join(["k"] * 1000)), "nest more than"),
    "arguments": ("def g(v): return v\n" + assigning("g(" * 64 + "k" + ")" * 64), "nest more than"),
    "subscripts": ("op f(x: i64[N]) -> (out: i64): out = " + "x[" * 64 + "0" + "]" * 64, "nest more than"),
    "calls of calls": (assigning("k" + "(1)" * 1000), "nest more than"),
    "variables": (assigning(f"sum(1 for {', '.join(f'i{n} in 0..1' for n in range(200))})"), "nest more than"),
    "elifs": (elifs(1000), "nest more than"),
    "returns": (early_returns(1000), "`return`s"),
    "defs": (helpers("{g}(v)", 1000), "nest more than"),
    "ops": ("".join(f"op g{n}(): g{n + 1}()\n" for n in range(40)) + "op g40(): pass", "nest more than"),
    "doubling": (helpers("{g}(v) + {g}(v) + {g}(v) + {g}(v)", 12), "with its calls inlined"),
    "constant": ("const A = " + "-" * 2000 + "1", "nest more than"),
    "power": ("const A = 9 ** 9 ** 9 ** 9", "isn't a constant"),
    "parameters": (f"op f({', '.join(f'x{n}: f32[N] = none' for n in range(200))}): pass", "parameters"),
    "inlined depth": (
        early_returns(60).replace("return 0", "return h(v)")
        + early_returns(60).replace("g(", "h(").replace("op f", "op e"),
        "nests more than",
    ),
}


@pytest.mark.parametrize("name", LONG)
def test_long(name):
    text, expected = LONG[name]
    checked = check_source(Source("a.kg", text))
    assert not checked.diagnostics
    (op,) = checked.ops
    assert format_op(op).startswith("op f(")
    assert call(op, 2) == expected


@pytest.mark.parametrize("name", TOO_MUCH)
def test_too_much(name):
    text, cause = TOO_MUCH[name]
    diagnostics = check_source(Source("a.kg", text)).diagnostics
    assert diagnostics and all(cause in diagnostic.message for diagnostic in diagnostics)
