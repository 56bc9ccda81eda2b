"""The library and the examples, respelled at random, keep their verdicts and their schedules."""

import random
import re
import textwrap
from collections import Counter
from pathlib import Path

import pytest

from kgen import ir
from kgen.analysis.verdicts import live_checks
from kgen.check import check_source
from kgen.diagnostics import Source
from kgen.driver.in_memory import prove_text
from kgen.driver.pipeline import proved_ops
from kgen.explain.schedules import schedule_of
from kgen.ir.walk import find
from kgen.passes.pipeline import CPU, GPU
from tests.passes.normalize.respelling import respelled

ROOT = Path(__file__).parents[3]
SPECS = sorted((*ROOT.glob("specs/*.kg"), *ROOT.glob("examples/*.kg")))


def ops_of(path, text):
    return {op.name: op for op in proved_ops(check_source(Source(path.name, text), path.parent))}


def has_an_order(op):
    """Its first fault, or its last store, depends on the order of its loops."""
    is_guarded = any(check.kind != "total" for loop in find(op.body, ir.Loop) for check in live_checks(op, loop))
    return is_guarded or any(step.operator == "last" for step in find(op.body, ir.Accumulate))


def verdicts_of(op):
    return Counter(
        (one.kind, one.subject, one.axis, op.findings.verdict(one).place) for one in live_checks(op, op.body)
    )


def told(steps):
    """Kernels are named after their lines, which move."""
    for step in steps:
        assert "is left out" not in step.text
        yield re.sub(r"_(loop|step)_[\d_]+", r"_\1", step.text)
        yield from step.notes
        yield from told(step.steps)


@pytest.mark.parametrize("path", SPECS, ids=lambda path: path.stem)
def test_a_respelled_spec_gets_the_same_verdicts_and_schedules(path, seed=0):
    text = path.read_text(encoding="utf-8")
    ops = ops_of(path, text)
    fixed = {name for name, op in ops.items() if has_an_order(op)}
    other_text = respelled(text, random.Random(f"{path.stem} {seed}"), 4 + 3 * len(ops), fixed)
    assert other_text != text
    for name, other in ops_of(path, other_text).items():
        assert verdicts_of(other) == verdicts_of(ops[name]), other_text
        for target in (CPU, GPU):
            assert list(told(schedule_of(other, target))) == list(told(schedule_of(ops[name], target))), other_text


SPELLINGS = {
    "x: f32[N]) -> (out: f32[N]": (
        "i = 0\nwhile i != N:\n    out[i] = x[i]\n    i = 1 + i",
        "i = 0\nwhile true:\n    done = i >= N\n    if done:\n        break\n    out[i] = x[i]\n    i += 1",
        "parallel i in 0..N >> 1:\n    out[i << 1] = x[i]\n    out[(i << 1) | 1] = 1",
    ),
    "x: f32[N, D]) -> (out: f32[N, D]": (
        "parallel p in 0..D * N:\n    i = p // D\n    out[i, p - i * D] = x[i, p % D]",
    ),
    "x: f32[N], j: i64[N]) -> (out: f32[N]": (
        "parallel i in 0..N:\n    out[i] = x[0 if j[i] < 0 else N - 1 if j[i] >= N else j[i]]",
        "parallel i in 0..N:\n    ok = 0 <= j[i] < N\n    if not ok:\n        continue\n    out[i] = x[j[i]]",
    ),
    "x: f32[N]) -> (out: f32[N + 1]": (
        "out[sum(1 for i in 0..N if x[i] > 0)] = 1",
        "n = 0\nfor i in 0..N:\n    n = n + i64(x[i] > 0)\nout[n] = 1",
    ),
}


@pytest.mark.parametrize(("signature", "body"), [(one, body) for one, bodies in SPELLINGS.items() for body in bodies])
def test_the_prover_needs_no_normal_form(signature, body):
    (op,) = prove_text(f"op f({signature}):\n" + textwrap.indent(body, "    "))
    assert not live_checks(op, op.body)
