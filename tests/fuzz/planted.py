"""Bugs to plant in the compiler, to show that the fuzzer finds them. Each function gives a patch.

Those that the verifier would refuse are planted with the verifier off: tests/verify has them with it on.
"""

from contextlib import contextmanager
from dataclasses import replace
from unittest import mock

from kgen import ir, verify
from kgen.ir import build
from kgen.ir.walk import rewrite
from kgen.lower import code, cpu
from kgen.lower.expressions import ExpressionLowerer
from kgen.lower.statements import StatementLowerer, functor
from kgen.passes import guards, invariants, reuse_loads, zeros
from kgen.passes.gpu import atomics
from kgen.passes.pipeline import GPU
from kgen.passes.transaction import _Protector
from kgen.prove import races
from kgen.prove.execute import Execution
from kgen.runtime.cuda import call as cuda_call
from kgen.runtime.cuda import traced_call
from kgen.runtime.cuda.traced_call import TracedCall
from tests.support.passes import instead_of


@contextmanager
def _unverified(patch):
    with patch, mock.patch.object(verify, "check_safety", lambda *_: None):
        yield


def _wrapping(owner, name, wrapper):
    """`wrapper` gets the original ahead of its arguments."""
    original = getattr(owner, name)
    return mock.patch.object(owner, name, lambda *arguments, **named: wrapper(original, *arguments, **named))


def bound_off_by_one():
    def guard_range(original, self, verify, *rest):
        high = verify.high and build.arithmetic("+", verify.high, build.ONE)
        original(self, replace(verify, high=high), *rest)

    return _wrapping(guards._Guards, "guard_range", guard_range)


def _unguarded(kind):
    def guard(original, self, check, *rest, **named):
        if check.kind != kind:
            original(self, check, *rest, **named)

    return _unverified(_wrapping(guards._Guards, "guard", guard))


def dropped_guard():
    return _unguarded("overflow")


def subscripts_unguarded():
    return _unguarded("subscript")


def dropped_barrier():
    return instead_of(GPU, "place_barriers", lambda _, kernel: kernel.body)


def truncating_division():
    def binary(original, self, node):
        lowered = original(self, node)
        return code.Infix("/", *lowered.arguments) if (node.operator, node.type) == ("//", ir.I64) else lowered

    return _wrapping(ExpressionLowerer, "binary", binary)


def step_ignored():
    def loop(original, self, node):
        original(self, replace(node, step=None))

    return _wrapping(StatementLowerer, "loop", loop)


def range_fused_into_a_partial_read():
    return mock.patch.object(invariants, "reads_all", lambda *_: build.TRUE)


def zero_fill_dropped():
    return _wrapping(zeros, "zero_fills", lambda original, *given: dict.fromkeys(original(*given), build.FALSE))


def argument_changed_before_a_fault():
    return mock.patch.object(_Protector, "block", lambda _, block: block)


def load_reused_after_a_store():
    return mock.patch.object(reuse_loads, "arrays_written", lambda _: set())


def last_store_unordered():
    def select_atomics(plan, kernel):
        def change(node):
            is_stamped = isinstance(node, ir.Atomic) and node.way == "stamped"
            return ir.Store(node.target, node.value, node.span) if is_stamped else node

        return rewrite(atomics.select_atomics(plan, kernel), change)

    return instead_of(GPU, "select_atomics", select_atomics)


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


def fault_record_shared():
    """A trace's launches look at its record even if the call returns, and gives the record back, before they run."""

    def send(original, self, module, kernel, grid, can_fail, *rest):
        must_wait, self.must_wait = self.must_wait or can_fail, True
        original(self, module, kernel, grid, can_fail, *rest)
        self.must_wait = must_wait

    return _wrapping(TracedCall, "send", send)


@contextmanager
def launches_not_held():
    """A launch may write an argument before the call has all its memory. A trace allocates first, and hides that."""
    with (
        mock.patch.object(cuda_call.CudaCall, "will_write", lambda *_: None),
        mock.patch.object(traced_call, "is_short", lambda _: False),
    ):
        yield
