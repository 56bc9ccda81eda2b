"""The interpreter, watching for what the prover promised: no race, no contention, no failure of a proved check.

It also notices a call whose float accumulations would round, since targets may then differ.
"""

import math
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from unittest import mock

import numpy as np

from kgen import ir
from kgen.analysis import sums
from kgen.interpret import Fault, evaluate_exact, statements
from kgen.interpret.expressions import State
from kgen.ir.types import wide
from kgen.ir.walk import checks_in


class Unsound(Exception):
    """The prover's findings don't hold for this call."""


class OrderMatters(Exception):
    """Another order of a float accumulation might round differently."""


@contextmanager
def watching(op):
    """While it lasts, the interpreter must run only `op`."""
    with (
        mock.patch.object(statements, "State", partial(_WatchedState, op.as_written())),
        mock.patch.object(statements, "_Runner", _WatchedRunner),
    ):
        yield


@dataclass
class _RunningLoop:
    loop: ir.Loop
    iteration: int = 0
    """Counts from 1. Its bounds come before."""
    uses: dict = field(default_factory=dict)
    """For each element and each kind of use, the iterations that made it."""


def _commute(first, second):
    return first == second or {first, second} == {"+", "-"}


class _WatchedState(State):
    def __init__(self, op, types, arguments):
        super().__init__(types, arguments)
        self.op, self.arguments = op, arguments
        self.running = []
        self.located = None

    def locate(self, load):
        self.located = super().locate(load)
        return self.located

    def value(self, expr):
        value = super().value(expr)
        if self.running and type(expr) is ir.Load:
            self.note(expr.array, "load")
        return value

    def note(self, array, use):
        """`use` is of the element that was located last."""
        for running in self.running:
            if not (iteration := running.iteration):
                continue
            variable, uses = running.loop.variable.name, running.uses.setdefault(self.located, {})
            for other, iterations in uses.items():
                if len(iterations) == 1 and iteration in iterations:
                    continue
                meeting = f"two iterations over {variable} meet at {array.name}{list(self.located[1])}"
                if not running.loop.is_parallel:
                    if (variable, array.name) in self.op.findings.apart and {use, other} != {"load"}:
                        raise Unsound(f"found apart, but {meeting}")
                elif not _commute(use, other):
                    raise Unsound(f"a race: {meeting}, with {other} and {use}")
                elif use != "load" and (variable, array.name) in self.op.findings.uncontended:
                    raise Unsound(f"found uncontended, but {meeting}")
            uses.setdefault(use, set()).add(iteration)


class _WatchedRunner(statements._Runner):
    def __init__(self, state, max_steps):
        super().__init__(state, max_steps)
        self.totals = {}

    def run(self, block):
        state = self._state
        if state.running and block is state.running[-1].loop.body:
            state.running[-1].iteration += 1
        if block is not state.op.body:
            return super().run(block)
        verdicts = {check: state.op.findings.verdict(check) for check in checks_in(block)}
        values = {**state.arguments, **state.variables}
        tests = {check: evaluate_exact(v.test, values) for check, v in verdicts.items() if v.place == "host"}
        try:
            super().run(block)
        except Fault as fault:
            if verdicts[fault.check].place == "proved" or tests.get(fault.check):
                raise Unsound(f"its verdict is `{verdicts[fault.check].place}`, but {fault}") from None
            raise
        if failed := [check for check, holds in tests.items() if not holds]:
            raise Unsound(f"the host's test of `{failed[0].span.text}` fails, but the call raises nothing")
        return None

    def _loop(self, loop):
        running = self._state.running
        running.append(_RunningLoop(loop))
        super()._loop(loop)
        running.pop()

    def _execute(self, statement):
        if self._state.running and not isinstance(statement, ir.Accumulate) and sums.term_of(statement):
            with suppress(Fault):  # the statement itself raises the first
                self._note_addition(statement)
        jump, state = super()._execute(statement), self._state
        if isinstance(statement, ir.Store):
            memory, index = state.located
            state.note(statement.target.array, f"a store of {memory.load(index)}")
        elif isinstance(statement, ir.Declare):
            self.totals.pop(statement.variable.name, None)
        return jump

    def _note_addition(self, statement):
        """A loop's `t = t + v` is a sum like any other."""
        state, target = self._state, sums.target_of(statement)
        element = state.element(wide(target.type))
        if element.kind == "float":
            place = target.name if isinstance(target, ir.Var) else state.locate(target)
            for term in _terms_of(sums.term_of(statement), state):
                self._terms_at(place, element).include("+", state.value(target), term)

    def _terms_at(self, place, element):
        return self.totals.setdefault(place, _Terms(np.finfo(np.float64 if element.bits == 64 else np.float32)))

    def _accumulate(self, statement):
        state, target = self._state, statement.target
        if isinstance(target, ir.Var):
            place, total = target.name, state.value(target)
        else:
            place = memory, index = state.locate(target)
            total = memory._cells.item(memory._offset(index))
            state.note(target.array, statement.operator)
        element = state.element(statement.value.type)
        is_regrouped = self._parallel_depth or (state.running and statement.operator != "*")
        if is_regrouped and element.kind == "float" and statement.operator in ("+", "-", "*"):
            self._terms_at(place, element).include(statement.operator, total, state.value(statement.value))
        super()._accumulate(statement)


def _terms_of(term, state):
    if isinstance(term, ir.Binary) and term.operator in ("+", "-"):
        return _terms_of(term.left, state) + _terms_of(term.right, state)
    return [state.value(term)]


@dataclass
class _Terms:
    """Bounds on every partial result of an accumulation, in any order."""

    limits: np.finfo
    magnitude: float = 0
    finest_bit: float = math.inf
    digits: int = 0
    exponents: int = 0

    def include(self, operator, total, term):
        numbers = [abs(number) for number in (total, term) if number and math.isfinite(number)]
        if operator == "*":
            for number in numbers if not self.digits else numbers[-1:]:
                self.digits += (round(number / _lowest_bit(number)) - 1).bit_length()
                self.exponents += abs(math.frexp(number)[1] - 1)
            is_exact = self.digits <= self.limits.nmant and self.exponents + self.digits < self.limits.maxexp - 30
        else:
            self.magnitude = max(self.magnitude + sum(numbers[-1:]), sum(numbers))
            self.finest_bit = min((self.finest_bit, *map(_lowest_bit, numbers)))
            is_exact = self.magnitude < min(self.finest_bit * 2**self.limits.nmant, float(self.limits.max))
        if not is_exact:
            raise OrderMatters


def _lowest_bit(number):
    numerator, denominator = number.as_integer_ratio()
    return (numerator & -numerator) / denominator
