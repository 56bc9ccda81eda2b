"""Where the tests of invariants go. These passes note their decisions in the plan, and leave the loads as they are."""

from dataclasses import replace
from pathlib import Path

from kgen.driver.in_memory import prove_text
from kgen.ir.listing import format_plan
from kgen.ir.plan import Kernel, steps_in
from kgen.passes.pipeline import GPU, make_plan

CASES = Path(__file__).parent / "cases"


def plan_of(case):
    (op,) = prove_text((CASES / f"{case}.kg").read_text())
    return make_plan(op, GPU)


def test_a_range_is_fused_only_if_every_element_is_loaded():
    assert [verify.subject.name for verify in plan_of("fuse_range_tests").fused] == ["idx"]


def test_a_range_is_clamped_only_if_it_may_hold_zero():
    (loop,) = (one for one in steps_in(plan_of("clamp_ranges").steps) if isinstance(one, Kernel) and one.role == "loop")
    assert {verify.subject.name for verify in loop.fused} == {"idx", "later"}
    assert {array.name for array in loop.gpu.clamped} == {"idx"}


def test_a_guarded_load_does_not_give_way_to_the_order_tests_own():
    (op,) = prove_text("op f(ids: sorted i32[N]) -> (out: i32[N]):\n    parallel k in 0..N:\n        out[k] = ids[k]\n")
    plan = make_plan(replace(op, findings=replace(op.findings, verdicts={})), GPU)
    assert plan.carried
    assert "out[k] = ids_value#order" not in format_plan(plan)
