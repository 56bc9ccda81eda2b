"""A result needs no zeros just where its loops are sure to store every element."""

import pytest

from kgen.analysis.coverage import zero_fills
from kgen.driver.in_memory import prove_text
from kgen.ir.build import FALSE

ROWS = "r in 0..R:\n        if {}:\n            parallel k in p[r]..p[1 + r]:\n                out[k] = 1"


@pytest.mark.parametrize(
    ("loop", "is_covered"),
    [
        ("i in 0..N:\n        out[N - 1 - i] = 1", True),
        ("i in 1..N + 1:\n        out[i - 1] = 1", True),
        ("i in 0..N - 1:\n        out[i + 1] = 1", False),
        ("i in 1..N:\n        out[N - 1 - i] = 1", False),
        ("i in 0..cdiv(N, 2):\n        out[2 * i] = 1", False),
        (ROWS.format("p[r + 1] - p[r] > 0"), True),
        (ROWS.format("p[r] != p[r + 1]"), True),
        (ROWS.format("p[r + 1] - p[r] > 1"), False),
    ],
)
def test_affine_subscripts(loop, is_covered):
    (op,) = prove_text(f"op f(p: i32[R + 1] partitions 0..N, N: size) -> (out: i64[N]):\n    parallel {loop}\n")
    assert (zero_fills(op, op.body)[op.results[0].array] == FALSE) == is_covered
