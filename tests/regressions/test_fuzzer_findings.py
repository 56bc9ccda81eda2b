"""Small specs on which the compiler once went wrong. Each must build, and agree with the interpreter on both targets.

They run as the fuzzer runs its own, under the sanitizers, since some were wrong in nothing but the memory they touched.
"""

import textwrap

import numpy as np
import pytest

from tests.fuzz import campaign, workers
from tests.fuzz.cases import Case
from tests.fuzz.inputs import Array


def array(values, dtype="int64"):
    return Array(np.array(values, dtype))


def case(text, optimised=False, in_lanes=False, **call):
    return Case(0, textwrap.dedent(text), (call,), optimised, in_lanes=in_lanes)


CASES = {
    "two kernels hold one array in f32": case(
        """
        op f[T: float](x: T[N]) -> (out: T[N]):
            parallel i in 0..N:
                out[0] += x[i]
            parallel i in 0..N:
                out[0] += x[i]
        """,
        x=array([1, 2], "float16"),
    ),
    "a cell is not loaded before it has a value": case(
        """
        op f(x: bool[N]) -> (out: i64[N]):
            if x[0]:
                parallel i in 0..N:
                    out[i] = 1
        """,
        x=array([True], "bool"),
    ),
    "an array of the loop's own is not prefetched": case(
        """
        op f(idx: i64[N] in 0..N, x: i64[N]) -> (out: i64[N]):
            blocks b in 0..N:
                stage = shared(i64, N)
                out[b] = stage[b] + x[idx[b]]
        """,
        idx=array([1, 0]),
        x=array([3, 4]),
    ),
    "lanes in step keep the order of last=": case(
        """
        op f(idx: i64[N] in 0..N) -> (out: i64[N]):
            parallel i in 0..N:
                for k in 0..3:
                    out[i] last= k
                out[idx[i]] last= -1
        """,
        idx=array([1, 0, 3, 2]),
    ),
    "bits that a signed element doesn't have": case(
        """
        op f(x: i64[N]) -> (out: i8[N], mixed: i8[N]):
            parallel i in 0..N:
                out[i] |= x[i]
            for i in 0..N:
                mixed[x[i] % N] += 1
                mixed[0] |= x[i]
        """,
        x=array([1, 386, -1021]),
    ),
    "an atomic on the last of an odd number of bytes": case(
        """
        op f(idx: i64[N] in 0..3) -> (out: u8[3]):
            parallel i in 0..N:
                out[idx[i]] += 1
        """,
        idx=array([2, 2]),
    ),
    "lanes drop a prefetch of an iteration's own array": case(
        """
        op f(idx: i64[8] in 0..3, to: i64[D] in 0..D) -> (out: f32[D]):
            parallel i in 0..D:
                own = zeros(f32, 3, 3)
                out[to[i]] -= sum(own[max(min(i64(own[0, idx[k]]), 2), 0), idx[7 - k]] for k in 0..8)
        """,
        in_lanes=True,
        idx=array([0, 1, 2, 0, 1, 2, 0, 1]),
        to=array([1, 0, 1]),
    ),
    "lanes compare exact totals": case(
        """
        op f(a: i64, x: i64[N, M]) -> (out: i64[N, M]):
            blocks b in 0..N:
                items = private(i64, 2)
                stage = shared(i64, M)
                threads t in 0..M:
                    items[0] = x[b, t]
                    parallel i in b..N:
                        stage[t] += a + -items[i % 2]
                threads t in 0..M:
                    out[b, t] = stage[t]
        """,
        in_lanes=True,
        a=8,
        x=array(np.arange(-40, 40).reshape(2, 40) << 57),
    ),
}


@pytest.fixture(scope="module")
def reports():
    with workers.environment(sanitize=workers.can_sanitize()), workers.Worker() as worker:
        return dict(zip(CASES, worker.run(list(CASES.values())), strict=True))


@pytest.mark.parametrize("name", CASES)
def test_targets_agree_with_the_interpreter(reports, name):
    report = reports[name]
    assert not report.failure, campaign.describe(CASES[name], report.failure)
    assert report.stage == "ran"
