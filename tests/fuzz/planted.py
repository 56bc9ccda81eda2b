"""Bugs to plant in the compiler, to show that the fuzzer finds them. Each function gives a patch."""

from dataclasses import replace
from unittest import mock

from kgen import ir
from kgen.analysis import coverage
from kgen.ir import build
from kgen.lower import code, cpu
from kgen.lower.cuda_kernel import CudaKernel
from kgen.lower.expressions import ExpressionLowerer
from kgen.lower.statements import StatementLowerer, functor
from kgen.passes import invariants, outline, reuse_loads
from kgen.passes.gpu.mapping import CudaMapping
from kgen.prove import races
from kgen.prove.execute import Execution


def _wrapping(owner, name, wrapper):
    """`wrapper` gets the original ahead of its arguments."""
    original = getattr(owner, name)
    return mock.patch.object(owner, name, lambda *arguments, **named: wrapper(original, *arguments, **named))


def bound_off_by_one():
    def guard_range(original, self, verify, *rest):
        high = verify.high and build.arithmetic("+", verify.high, build.ONE)
        original(self, replace(verify, high=high), *rest)

    return _wrapping(ExpressionLowerer, "guard_range", guard_range)


def _unguarded(kind):
    def guard(original, self, check, *rest, **named):
        if check.kind != kind:
            original(self, check, *rest, **named)

    return _wrapping(ExpressionLowerer, "guard", guard)


def dropped_guard():
    return _unguarded("overflow")


def subscripts_unguarded():
    return _unguarded("subscript")


def dropped_barrier():
    return mock.patch.object(CudaMapping, "waits_after", lambda *_: False)


def truncating_division():
    def binary(original, self, node):
        lowered = original(self, node)
        return code.Infix("/", *lowered.arguments) if (node.operator, node.type) == ("//", ir.I64) else lowered

    return _wrapping(ExpressionLowerer, "binary", binary)


def step_ignored():
    return _wrapping(StatementLowerer, "loop", lambda original, self, loop: original(self, replace(loop, step=None)))


def range_fused_into_a_partial_read():
    return mock.patch.object(invariants, "reads_all", lambda *_: build.TRUE)


def zero_fill_dropped():
    return mock.patch.object(coverage, "_stores_all", lambda *_: build.TRUE)


def argument_changed_before_a_fault():
    return mock.patch.object(outline, "protect_arguments", lambda _, body: (body, {}))


def load_reused_after_a_store():
    return mock.patch.object(reuse_loads, "arrays_written", lambda _: set())


def last_store_unordered():
    return mock.patch.object(CudaKernel, "update", StatementLowerer.update)


def copies_always_added():
    return mock.patch.object(cpu, "functor", lambda _: functor("+"))


def stale_fact():
    """The prover takes a variable to keep its first value through a loop that changes it."""

    def forget_values(_, self, variables):
        return {variable: self.state.values[variable] for variable in variables}

    return _wrapping(Execution, "_forget_values", forget_values)


def last_iteration_unproved():
    return _wrapping(
        Execution, "_enter", lambda original, self, name, start, stop: original(self, name, start, stop - 1)
    )


def race_missed():
    return mock.patch.object(races, "_conflict", lambda *_: False)


def contention_missed():
    return mock.patch.object(races._Meeting, "may_be", lambda _: False)
