import pytest

from kgen.ir.printer import format_expr
from tests.support.interpreted import checked_ops


@pytest.mark.parametrize(
    "text",
    [
        "a - (b - 1) - a * (b + 1)",
        "(-a) ** 2 + -a ** -b",
        "(a ** b) ** 2",
        "(a | b) & 3 << a",
        "not (a < b or b < a) and (a == b) == (b > 0)",
        "(a if a > 0 else b) + 1 if b > 0 else 0",
        "x[x[a] + 1] * min(a, abs(b))",
        "i32(sqrt(f32(a)))",
    ],
)
def test_an_expression_prints_as_it_was_written(text):
    op = checked_ops(f"op f(a: i64, b: i64, x: i32[N]):\n    v = {text}")["f"]
    assert format_expr(op.body[-1].value) == text
