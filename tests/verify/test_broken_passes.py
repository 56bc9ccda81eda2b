"""A pass that breaks the IR fails the build, by name."""

from dataclasses import dataclass, replace
from unittest import mock

import pytest

import kgen
from kgen import ir
from kgen.analysis import lanes
from kgen.driver.in_memory import prove_text
from kgen.explain.schedules import schedule_of
from kgen.ir import build
from kgen.ir.types import F32
from kgen.ir.walk import find, rewrite, unchecked
from kgen.passes.cpu.vectorize import vectorize
from kgen.passes.driver import on_loops, on_op
from kgen.passes.pipeline import CPU, GPU
from tests.support.passes import ahead_of, instead_of

on_both = pytest.mark.parametrize("target", [CPU, GPU], ids=lambda target: target.name)

GATHER = """\
op gather(x: i64[N], idx: i64[K]) -> (out: i64[K]):
    parallel k in 0..K:
        out[k] = x[idx[k]] * 3
"""
DIFFERENCES = """\
op differences(x: f32[N]) -> (out: f32[N]):
    parallel i in 0..N:
        if i > 0:
            out[i] = x[i] - x[i - 1]
"""
DOUBLED = """\
op doubled(x: mut f32[N]):
    parallel i in 0..N:
        x[i] *= 2
"""
RUNNING = """\
op running(x: mut f32[N]):
    for i in 3..N:
        x[i] = x[i] * x[i - 3]
"""


def refusal(spec, patch):
    with patch, pytest.raises(kgen.SpecError) as caught:
        kgen.compile(spec)
    assert "this is a fault in kgen" in str(caught.value)
    return str(caught.value)


def rewriting(change):
    def broken(op):
        return replace(op, body=rewrite(op.body, change))

    return on_op(broken)


@on_both
@pytest.mark.parametrize("kind", ["subscript", "overflow"])
def test_a_dropped_guard(target, kind):
    def drops_a_guard(_, kernel):
        return rewrite(kernel.body, lambda node: () if isinstance(node, ir.Guard) and node.check.kind == kind else node)

    message = refusal(GATHER, ahead_of(target, "guard_host", on_loops(drops_a_guard)))
    assert f"pass `drops_a_guard`, the {kind} check of" in message


@on_both
def test_a_dropped_check(target):
    broken = rewriting(lambda node: unchecked(node) if isinstance(node, ir.Load) else node)
    assert "the subscript check of" in refusal(GATHER, ahead_of(target, "outline_kernels", broken))


@on_both
def test_a_guard_behind_its_access(target):
    def guards_too_late(_, kernel):
        def change(node):
            if not isinstance(node, ir.Loop | ir.ForEachSlot):
                return node
            return replace(node, body=tuple(sorted(node.body, key=lambda one: isinstance(one, ir.Guard))))

        return rewrite(kernel.body, change)

    assert "nothing shows that `x[" in refusal(GATHER, ahead_of(target, "guard_host", on_loops(guards_too_late)))


@on_both
def test_a_proved_load_above_its_condition(target):
    def hoist(node):
        if not isinstance(node, ir.If):
            return node
        (load,) = (one for one in find(node.then, ir.Load) if isinstance(one.indices[0], ir.Binary))
        early = ir.Var("early#1", load.type)
        return ir.Declare(early, load, node.span), rewrite(node, lambda one: early if one == load else one)

    message = refusal(DIFFERENCES, ahead_of(target, "outline_kernels", rewriting(hoist)))
    assert "nothing shows that `x[i - 1]` is inside its array" in message


@on_both
@pytest.mark.parametrize(("length", "fits"), [(ir.Const(64, ir.I64), False), (ir.Var("N"), True)])
def test_a_buffer_of_the_passes_own(target, length, fits):
    buffer = ir.Array("buffer#1", F32, (length,), "scratch")

    def through_a_buffer(op):
        def change(node):
            if not isinstance(node, ir.Store):
                return node
            element = build.element(buffer, *node.target.indices)
            return replace(node, target=element), replace(node, value=element)

        return replace(op, body=(ir.Allocate(buffer, None, op.span), *rewrite(op.body, change)))

    patch = ahead_of(target, "outline_kernels", on_op(through_a_buffer))
    if fits:
        with patch:
            kgen.compile(DIFFERENCES)
    else:
        assert "nothing shows that `buffer[i]` is inside its array" in refusal(DIFFERENCES, patch)


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        (lambda lanes: lanes._replace(varying=frozenset()), "is uniform, but differs between lanes"),
        (lambda lanes: lanes._replace(may_overlap=True), "vectors overlap"),
    ],
)
def test_lanes_of_the_wrong_form(change, problem):
    def broken(plan, kernel):
        def in_loop(node):
            lanes = type(node) is ir.Loop and node.form.lanes
            return replace(node, form=ir.LoopForm(lanes=change(lanes))) if lanes else node

        kernel = vectorize(plan, kernel)
        return replace(kernel, body=rewrite(kernel.body, in_loop))

    assert problem in refusal(DOUBLED, instead_of(CPU, "vectorize", broken))


def test_lanes_that_depend_on_each_other():
    def broken(plan, kernel):
        with mock.patch.object(lanes, "loop_obstacle", lambda _: None):
            return vectorize(plan, kernel)

    assert "an earlier one has written" in refusal(RUNNING, instead_of(CPU, "vectorize", broken))


@on_both
def test_a_variable_out_of_its_scope(target):
    broken = rewriting(lambda node: replace(node, value=ir.Var("lost#1", F32)) if type(node) is ir.Store else node)
    assert "`lost#1` is used where it isn't declared" in refusal(DIFFERENCES, ahead_of(target, "skip_zeros", broken))


@on_both
def test_a_value_of_another_type(target):
    broken = rewriting(lambda node: replace(node, value=build.ONE) if type(node) is ir.Store else node)
    assert "the kind Store is unknown, or has the wrong types" in refusal(
        DIFFERENCES, ahead_of(target, "skip_zeros", broken)
    )


@dataclass(frozen=True)
class Novelty:
    span: object


@on_both
def test_an_unknown_statement(target):
    def adds_a_novelty(op):
        return replace(op, body=(*op.body, Novelty(op.span)))

    assert "the kind Novelty is unknown" in refusal(DIFFERENCES, ahead_of(target, "skip_zeros", on_op(adds_a_novelty)))


def left_out(spec, target=CPU):
    (op,) = prove_text(spec)
    return [step.text for step in schedule_of(op, target) if "is left out" in step.text]


# `at` changes, so only the branches' origins can show that the loads are still behind their tests.
SEARCH = """\
op search(x: f32[N], start: i64[K]) -> (out: f32[K]):
    parallel k in 0..K:
        at = start[k]
        at = at // 2
        {}
"""
SEARCHES = {
    "merged": "if at >= 0:\n            if at < N:\n                out[k] = x[at]",
    "negated": "if not (at >= 0 and at < N):\n            pass\n        else:\n            out[k] = x[at]",
    "chosen": "out[k] = 0 if at < 0 or at >= N else x[at]",
    "sorted": "out[k] = f32(at < N and at >= 0 and x[at] > 0 and k > 1)",
}


@pytest.mark.parametrize("name", SEARCHES)
def test_a_proof_is_followed_through_the_normal_form(name):
    assert not left_out(SEARCH.format(SEARCHES[name]))


def swaps_the_arms(node):
    is_branch = isinstance(node, ir.If | ir.Select)
    return replace(node, then=node.otherwise, otherwise=node.then) if is_branch else node


def swaps_the_operands(node):
    return replace(node, left=node.right, right=node.left) if isinstance(node, ir.Logic) else node


def weakens_the_test(node):
    return replace(node, operator="or" if node.operator == "and" else "and") if isinstance(node, ir.Logic) else node


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("merged", swaps_the_arms),
        ("chosen", swaps_the_arms),
        ("sorted", swaps_the_operands),
        ("sorted", weakens_the_test),
    ],
)
def test_an_optional_pass_that_loses_a_proof_is_left_out(name, change):
    with ahead_of(CPU, "skip_zeros", replace(rewriting(change), is_optional=True)):
        (note,) = left_out(SEARCH.format(SEARCHES[name]))
    assert note.startswith("`broken` is left out: after it, on line")
    assert "nothing shows that `x[at]` is inside its array" in note


def test_a_store_may_leave_a_branch_only_if_both_arms_make_it():
    spec = SEARCH.replace("out: f32[K]", "out: f32[N]").replace("parallel", "for")
    lines = ("if at in 0..N:", "    if k > 1:", "        out[at] = 1", "    else:", "        out[at] = 2")
    assert not left_out(spec.format("\n        ".join(lines)))

    def takes_the_first_arm(node):
        return node.then if isinstance(node, ir.If) and node.otherwise else node

    one_sided = "if at in 0..N:\n            out[at] = 1\n        elif N > 0:\n            out[0] = 2"
    patch = ahead_of(CPU, "skip_zeros", rewriting(takes_the_first_arm))
    assert "nothing shows that `out[at]`" in refusal(spec.format(one_sided), patch)
