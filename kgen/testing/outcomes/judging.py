"""Whether the interpreter, the reference and the targets agree on one call.

The interpreter goes first. If it raises, so must every target, with the same error and nothing changed. If it
returns, all must give the reference's results, or its own where there is no reference. A call that it can't finish
goes on only if it is sure to end, since nothing can interrupt a kernel.
"""

from __future__ import annotations

import traceback
import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from hypothesis.errors import UnsatisfiedAssumption

from kgen import ir
from kgen.interpret import Fault, OutOfSteps
from kgen.ir.walk import rewrite
from kgen.runtime.binding.binder import Binding
from kgen.runtime.core.errors import KernelError, ToolchainError
from kgen.runtime.op import op_of
from kgen.testing.model.calls import Call
from kgen.testing.model.contract import Contract
from kgen.testing.model.subjects import Subject
from kgen.testing.outcomes.oracle import interpreted
from kgen.testing.outcomes.targets import Outcome, Target
from kgen.testing.outcomes.tolerance import Array, Tolerance, differing, holds_floats, movement

_QUICK_STEPS = 2000
"""The interpreter's budget for a call whose results the reference gives anyway."""
_ATTRIBUTES = ("array", "axis", "position", "value", "bounds", "file", "line", "argument_index", "status")
_INTERPRETER, _REFERENCE = Target("interpreter"), Target("reference")


class Mismatch(Exception):
    """A disagreement on a call. `callee` names the target, or the reference, whose outcome shows it."""

    def __init__(self, problem: str, call: Call, callee: str) -> None:
        super().__init__(problem)
        self.call, self.callee = call, callee


class Agreed(NamedTuple):
    error: KernelError | None = None


def failed_check(error: KernelError | None) -> ir.Check | None:
    """The check behind an error of the interpreter's."""
    return error.__cause__.check if error and isinstance(error.__cause__, Fault) else None


def described(error: BaseException) -> str:
    """An error in the user's Python, with the place where it was raised."""
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename.endswith(".py")]
    place = f", at {frames[-1].filename}:{frames[-1].lineno}" if frames else ""
    return f"{type(error).__name__}: {error}{place}"


class Judge:
    def __init__(self, subject: Subject, contract: Contract, steps: int) -> None:
        self.subject, self.contract, self.steps = subject, contract, steps
        self.unfinished = 0
        """How many calls were dropped because the interpreter ran out of steps."""
        self.last_refusal: KernelError | None = None
        """Why the latest call didn't seem valid."""

    def bind(self, call: Call) -> Binding:
        return op_of(self.subject.compiled).bind(list(call.values.values()))

    def _interpret(self, call: Call, steps: int | None, op: ir.Op | None = None) -> Outcome | None:
        try:
            return _INTERPRETER.run(interpreted(op or self.subject.op, self.subject.compiled, steps), call)
        except (OutOfSteps, MemoryError):
            return None

    def _needs_no_interpreter(self, call: Call, is_supplied: bool) -> bool:
        return self.subject.reference is not None and (is_supplied or (call.is_tame and not self.contract.may_not_end))

    def _first_opinion(self, call: Call, is_supplied: bool) -> Outcome | None:
        if self._needs_no_interpreter(call, is_supplied):
            return self._interpret(call, min(self.steps, _QUICK_STEPS))
        outcome = self._interpret(call, None if is_supplied else self.steps)
        self.unfinished += outcome is None
        return outcome

    def seems_valid(self, call: Call) -> bool:
        """Whether the interpreter finds no fault in the call. Nothing is compiled."""
        outcome = self._first_opinion(call, is_supplied=False)
        if outcome and outcome.error:
            self.last_refusal = outcome.error
        return outcome.error is None if outcome else self._needs_no_interpreter(call, is_supplied=False)

    def breaks_only(self, call: Call, check: ir.Check) -> bool:
        """Whether the call, which fails `check`, keeps the op's other invariants."""

        def without(node: Any) -> Any:
            return () if isinstance(node, ir.Verify | ir.Require) and node.check == check else node

        op = self.subject.op.as_written()
        # Past the missing check, the body could allocate anything. Then only the signature's invariants are tried.
        may_go_on = call.is_tame and check.kind not in ("size", "shape")
        statements = tuple(one for one in op.body if may_go_on or isinstance(one, ir.Verify))
        stop = ir.Require(ir.Const(False, ir.BOOL), ir.Check(-1, "require", op.span), op.span)  # no results are wanted
        outcome = self._interpret(call, _QUICK_STEPS, replace(op, body=(*rewrite(statements, without), stop)))
        other = failed_check(outcome.error if outcome else None)
        return other not in self.contract.breakable

    def judge(self, call: Call, targets: Sequence[Target], is_supplied: bool = False) -> Agreed | None:
        """None if the call can't be judged, or the reference leaves it out. Raises `Mismatch`."""
        read = self._first_opinion(call, is_supplied)
        if read is None and not (targets and self._needs_no_interpreter(call, is_supplied)):
            return None
        try:
            outcomes = {target.name: self._run(target, call) for target in targets}
        except MemoryError:
            return None
        if read:
            outcomes = {"interpreter": read, **outcomes}
        judge_name, error = next((name, outcome.error) for name, outcome in outcomes.items())
        for name, outcome in outcomes.items():
            if _identity(outcome.error) != _identity(error):
                problem = f"the {name} {_ending(outcome.error)}\nbut the {judge_name} {_ending(error)}"
                raise Mismatch(problem, call, name)
            self._expect_unchanged(name, call, outcome)
        with np.errstate(all="ignore"), suppress(UnsatisfiedAssumption):
            if error:
                self._expect_reference_to_refuse(call, error)
            else:
                self._compare(call, outcomes)
            return Agreed(error)
        return None

    def _run(self, target: Target, call: Call) -> Outcome:
        try:
            return target.run(self.subject.compiled, call)
        except ToolchainError:
            raise
        except RuntimeError as error:
            raise Mismatch(f"the {target.name} fails: {error}", call, target.name) from None

    def _expect_unchanged(self, name: str, call: Call, outcome: Outcome) -> None:
        for parameter in self.contract.arrays:
            if parameter.name in call.arrays and (outcome.error or not parameter.mutable):
                before, after = call.arrays[parameter.name], outcome.arguments[parameter.name]
                if before.tobytes() != after.tobytes():
                    why = "the call raised" if outcome.error else "it isn't `mut`"
                    raise Mismatch(f"the {name} changed {parameter.name}, though {why}:\n{after}", call, name)

    def _refer(self, call: Call) -> Outcome:
        assert self.subject.reference
        try:
            with warnings.catch_warnings(action="ignore"):
                outcome = _REFERENCE.run(self.subject.reference, replace(call, strided=False))
            if outcome.error:
                raise outcome.error
        except UnsatisfiedAssumption:
            raise
        except Exception as error:
            raise Mismatch(f"the reference raises {described(error)}", call, "reference") from None
        return outcome

    def _expect_reference_to_refuse(self, call: Call, error: KernelError) -> None:
        """A subscript that fails although every invariant holds is a mistake, if the reference has a result."""
        check = failed_check(error)
        if not (self.subject.reference and check and check.kind == "subscript" and call.is_tame):
            return
        if error.value < 0 and min(call.integers, default=0) < 0:  # NumPy counts from the end
            return
        try:
            self._refer(call)
        except Mismatch:
            return
        problem = f"the call keeps every invariant, and the reference has a result, but the spec {_ending(error)}"
        raise Mismatch(problem, call, "interpreter")

    def _outputs(self, outcome: Outcome, call: Call) -> dict[str, Array]:
        """The results and the `mut` arguments."""
        names = [result.name for result in self.subject.op.results]
        if len(outcome.results) != len(names):
            problem = f"the reference gives {len(outcome.results)} results, but the op has {len(names)}"
            raise Mismatch(problem, call, "reference")
        updated = [one.name for one in self.contract.arrays if one.mutable and one.name in outcome.arguments]
        return dict(zip(names, outcome.results, strict=True)) | {name: outcome.arguments[name] for name in updated}

    def _compare(self, call: Call, outcomes: dict[str, Outcome]) -> None:
        source = "reference" if self.subject.reference else "interpreter"
        expectation = self._outputs(self._refer(call) if self.subject.reference else outcomes[source], call)
        types = {name: ir.types.ELEMENTS[element] for name, element in self.bind(call).types.items()}
        tolerance = Tolerance(self.subject.op, types, call, self.subject.tolerance)
        for name, outcome in outcomes.items():
            for output, actual in self._outputs(outcome, call).items():
                expected, who = expectation[output], "spec" if name == "interpreter" else name
                if expected.dtype.kind not in "biufV":
                    raise Mismatch(f"the reference gives {expected!r} for {output}, not numbers", call, source)
                if actual.shape != expected.shape:
                    problem = f"{output} has shape {actual.shape} by the {who}, but {expected.shape} by the {source}"
                    raise Mismatch(problem, call, name)
                allowance = None
                if holds_floats(actual):
                    expected = expected.astype(actual.dtype)
                    allowance = tolerance.allowance(expected)
                    if differing(actual, expected, allowance).any():
                        allowance = allowance + self._sensitivity(tolerance, output, expected)
                if (wrong := np.argwhere(differing(actual, expected, allowance))).shape[0]:
                    at = tuple(wrong[0].tolist())
                    place = f"{output}{list(at) if at else ''}"
                    allowed = f" (±{allowance[at]:.2g})" if allowance is not None and allowance[at] else ""
                    problem = f"{place} is {actual[at]} by the {who}, but {expected[at]}{allowed} by the {source}"
                    raise Mismatch(problem, call, name)

    def _sensitivity(self, tolerance: Tolerance, output: str, expected: Array) -> Array:
        def nearby(call: Call) -> Array:
            """The output for perturbed inputs, or `expected` if they raise or change its shape."""
            try:
                outcome = self._refer(call) if self.subject.reference else self._interpret(call, self.steps)
            except (Mismatch, UnsatisfiedAssumption):
                return expected
            moved = self._outputs(outcome, call)[output] if outcome and not outcome.error else expected
            return moved if moved.shape == expected.shape else expected

        moves = [movement(expected, *map(nearby, pair)) for pair in tolerance.jittered()]
        return np.asarray(np.max([np.zeros(expected.shape), *moves], axis=0))


def _identity(error: KernelError | None) -> str | None:
    """An error's type and attributes as text, so that NaNs compare equal."""
    if error is None:
        return None
    return f"{type(error).__name__}({', '.join(f'{name}={getattr(error, name)!r}' for name in _ATTRIBUTES)})"


def _ending(error: KernelError | None) -> str:
    return f"raises {error}\n  {_identity(error)}" if error else "returns"
