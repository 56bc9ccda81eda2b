"""Results that are too large, signatures that are very long, and memory over many calls."""

import contextlib
import gc
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest

import kgen
from kgen import ops
from kgen.syntax import limits
from tests.support.probes import probes


@pytest.mark.parametrize(
    ("name", "too_large", "modest"),
    [
        ("grid", (2**24, 2**24), (2, 2)),
        ("grid", (2**48, 2**48), (2, 2)),
        ("grid", (2**32, 2**32), (2, 2)),
        ("spread", (np.array([2**47, 2**47]),), (np.array([1, 3]),)),
        ("spread", (np.array([2**61]),), (np.array([4]),)),
        ("scratched", (2**48, 0), (2, 0)),
    ],
)
def test_too_much_memory(target, name, too_large, modest):
    op = getattr(probes(), name)
    for _ in range(2):
        with pytest.raises(MemoryError):
            target(op, *too_large)
        assert not target(op, *modest).any()


def test_an_empty_result_may_be_long(target):
    assert target(probes().grid, 2**48, 0).shape == (2**48, 0)


def test_the_pool_gives_its_memory_back():
    kgen.empty_pool()
    kept = probes().grid(1024, 1024)
    kept[:] = 1
    assert kgen.empty_pool() == 0
    probes().grid(1024, 1024).fill(2)
    assert not probes().grid(1024, 1024).any()
    assert kgen.empty_pool() >= kept.nbytes
    assert np.all(kept == 1)


@pytest.mark.parametrize("result_count", [1, limits.PARAMETERS - 1], ids=["arguments", "results"])
def test_an_op_with_the_most_parameters(result_count):
    count, ones = limits.PARAMETERS - result_count, ", ".join("1" * 8)
    arguments = ", ".join(f"x{i}: i64[{ones}]" for i in range(count))
    results = ", ".join(f"y{i}: i64" for i in range(result_count))
    spec = f"op f({arguments}) -> ({results}):\n    y{result_count - 1} = x{count - 1}[{ones.replace('1', '0')}]\n"
    call = f"f(*[np.full([{ones}], i + 1) for i in range({count})])"
    script = f"import kgen, numpy as np\nf = kgen.compile({spec!r}).f\nprint(np.sum({call}), np.sum({call}))"
    # In a process of its own, since the way to fail is to overrun the stack.
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == f"{count} {count}\n"


# The interpreter keeps some thousands of attribute names, which would pass for a leak.
forget_looked_up_names = getattr(sys, "_clear_internal_caches", None) or sys._clear_type_cache

X, GOOD, BAD = np.ones(4), np.array([0, 3]), np.array([0, 4])
LARGE = np.zeros(5000, np.int64)
CALLS = {
    "native": lambda: ops.gather(X, GOOD),
    "large": lambda: ops.gather(X, LARGE),
    "converted": lambda: ops.gather(X, [0, 3]),
    "several results": lambda: ops.sparse_fill_empty_rows_grad(GOOD, X),
    "a bad index": lambda: ops.sparse_fill_empty_rows_grad(BAD, X),
    "a bad dtype": lambda: ops.gather(X, X),
    "too large": lambda: probes().grid(2**48, 2**48),
}


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
@pytest.mark.parametrize("mode", [contextlib.nullcontext, kgen.simulate])
def test_calls_leave_nothing_behind(mode, call):
    result_class = type(ops.sparse_fill_empty_rows_grad(GOOD, X))

    def after(calls):
        for _ in range(calls):
            with contextlib.suppress(kgen.KernelError, MemoryError):
                call()
        gc.collect()
        forget_looked_up_names()
        return tracemalloc.get_traced_memory()[0], list(map(sys.getrefcount, (X, GOOD, BAD, X.dtype, result_class)))

    with mode():
        after(2)
        gc.freeze()  # or each collection would walk all that earlier tests have left
        tracemalloc.start()
        try:
            (memory, references), (later_memory, later_references) = after(20), after(300)
        finally:
            tracemalloc.stop()
            gc.unfreeze()
    assert later_references == references
    assert later_memory - memory < 300 * 16
