"""`kgen explain --sizes`."""

import json
from unittest import mock

import numpy as np
import pytest

import kgen
from kgen.explain.occupancy import occupancy
from kgen.runtime.simulator.device import Simulator

SPEC = """\
op rows[T: float](x: T[N, *D], idx: i32[K] in 0..N, turns: size) -> (out: T[K, *D]):
    for turn in 0..turns:
        parallel k in 0..K, d in 0..D:
            out[k, d] += x[idx[k], d]

op walk(x: f32[N, M]) -> (out: f32[N]):
    require N > 1
    parallel i in 0..N:
        for j in 0..M:
            out[i] = sin(out[i]) + x[i, j]

op kept(x: f32[N]) -> (out: f32[K]):
    at = offsets(i64(x[i] > 0) for i in 0..N)
    K = at[N]
    parallel i in 0..N:
        if x[i] > 0:
            out[at[i]] = x[i]
"""


@pytest.fixture
def explain(project):
    project.write("a.kg", SPEC)
    return lambda *options, status=0: project.kgen("explain", "a.kg", *options, status=status)


def test_the_launches_are_those_of_a_real_call(explain):
    (op,) = json.loads(explain("rows", "--sizes", "N=9,K=600,D=64,turns=3,T=f64", "--json"))
    told = [
        (one["kernel"], one["blocks"], one["threads"]) for one in op["call"]["launches"] for _ in range(one["times"])
    ]
    with (
        mock.patch.multiple(Simulator, load=mock.DEFAULT, launch=mock.DEFAULT) as mocks,
        kgen.simulate(metered=True) as gpu,
    ):
        kgen.compile(SPEC).rows(np.zeros((9, 64)), np.zeros(600, np.int32), 3)
    assert told == [(call.args[1], *call.args[2][:2]) for call in mocks["launch"].call_args_list]
    assert (op["call"]["waits"], op["call"]["types"], op["call"]["warnings"]) == (gpu.waits, {"T": "f64"}, [])


def test_a_few_long_iterations_get_a_warning(explain):
    assert "leaves 131 of 132 multiprocessors idle" in explain("walk", "--sizes", "N=2,M=1_000_000_000_000")


def test_what_follows_a_read_is_not_told(explain):
    told = explain("kept", "--sizes", "N=5")
    assert "waits: 1" in told and "perhaps more: it reads a size" in told


@pytest.mark.parametrize(
    ("sizes", "problem"),
    [
        ("N=2", "walk also needs M"),
        ("N=2,Q=1", "there is no Q; there are N, M"),
        ("N", "NAME=VALUE"),
        ("N=2,M=0.5", "M must be an integer"),
        ("N=2,M=-1", "can't have the shape"),
        ("N=1,M=1", "doesn't hold"),
    ],
)
def test_bad_sizes(explain, sizes, problem):
    assert problem in explain("walk", "--sizes", sizes, status=2)


@pytest.mark.parametrize(
    ("threads", "registers", "shared", "warps"),
    [(256, 32, 0, 64), (256, 33, 0, 48), (32, 16, 0, 32), (128, 16, 100_000, 8)],
)
def test_occupancy(threads, registers, shared, warps):
    assert occupancy(10_000, threads, registers, shared) == warps / 64
