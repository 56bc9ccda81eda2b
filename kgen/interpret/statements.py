"""Running an op's statements in order. A parallel loop is a plain loop here."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kgen import ir
from kgen.interpret import arithmetic
from kgen.interpret.expressions import State
from kgen.interpret.faults import Fault, OutOfSteps
from kgen.interpret.invariants import verify
from kgen.ir.walk import regions

Jump = ir.Break | ir.Continue | None


def interpret(
    op: ir.Op, types: Mapping[str, ir.Element], values: Mapping[str, Any], *, max_steps: int | None = None
) -> dict[str, NDArray[Any]]:
    """Runs `op` and returns its results by name. Its `mut` arguments change only if it succeeds.

    `values` holds every size, and every parameter but the ranks: an array, a number, an option, or None if absent.
    In arguments and results alike, each group is collapsed to one axis. The prover's findings are ignored.
    Raises `Fault`, `OutOfSteps` after `max_steps` statements and iterations, or `MemoryError`.
    """
    state = State(types, values)
    passed = [p for p in op.parameters if not isinstance(p, ir.RankParameter) and values[p.name] is not None]
    arrays = [parameter for parameter in passed if isinstance(parameter, ir.ArrayParameter)]
    with np.errstate(all="ignore"):
        for size in op.sizes:
            state.variables[size.variable.name] = int(values[size.variable.name])
        for parameter in passed:
            if isinstance(parameter, ir.ScalarParameter):
                number = np.asarray(values[parameter.name]).item()
                state.variables[parameter.name] = arithmetic.cast(number, state.element(parameter.element))
        for parameter in arrays:
            memory, argument = state.allocate(parameter.array), values[parameter.name]
            dtype = arithmetic.dtype_of(memory.element)
            if (argument.shape, argument.dtype.newbyteorder("=")) != (memory.shape, dtype):
                raise ValueError(f"{parameter.name} must have shape {memory.shape} and dtype {dtype}")
            memory.fill(argument)

        _Runner(state, max_steps).run(op.body)

        for parameter in arrays:
            if parameter.mutable:
                values[parameter.name][...] = state.memory(parameter.array).to_numpy()
        return {result.name: state.memory(result.array).to_numpy() for result in op.results}


class _Runner:
    def __init__(self, state: State, max_steps: int | None) -> None:
        self._state = state
        self._steps_left = math.inf if max_steps is None else max_steps
        self._parallel_depth = 0
        self._local: set[ir.Array] = set()
        """The arrays that were allocated inside a parallel loop."""

    def run(self, block: ir.Block) -> Jump:
        """Returns the `break` or `continue` that ended the block early, if any."""
        self._step()
        for statement, settles in regions(block):
            self._step()
            self._state.totals |= {settle.subject: settle.check for settle in settles if settle.check}
            if jump := self._execute(statement):
                return jump
            for settle in settles:
                self._settle(settle)
        return None

    def _step(self) -> None:
        self._steps_left -= 1
        if self._steps_left < 0:
            raise OutOfSteps

    def _execute(self, statement: ir.Statement) -> Jump:
        state = self._state
        match statement:
            case ir.Declare() | ir.Assign():
                state.variables[statement.variable.name] = state.value(statement.value)
            case ir.Store():
                value = state.value(statement.value)
                memory, index = state.locate(statement.target)
                memory.store(index, value)
            case ir.Accumulate():
                self._accumulate(statement)
            case ir.ArgReduce():
                self._arg_reduce(statement)
            case ir.Allocate():
                fill = None if statement.fill is None else state.value(statement.fill)
                memory = state.allocate(statement.array)
                if self._parallel_depth:
                    self._local.add(statement.array)
                if fill is not None:
                    memory.fill(fill)
            case ir.Loop():
                self._loop(statement)
            case ir.While():
                while state.value(statement.condition):
                    if isinstance(self.run(statement.body), ir.Break):
                        break
            case ir.If():
                return self.run(statement.then if state.value(statement.condition) else statement.otherwise)
            case ir.Break() | ir.Continue():
                return statement
            case ir.Require():
                if not state.value(statement.condition):
                    reported = None if statement.value is None else state.value(statement.value)
                    raise state.fault(statement.check, reported)
            case ir.Verify():
                verify(statement, state)
            case ir.Offsets():
                self._offsets(statement)
            case ir.Argsort():
                memory = state.allocate(statement.array)
                keys = [arithmetic.sort_key(term) for term in self._terms(statement)]
                memory.fill(sorted(range(len(keys)), key=keys.__getitem__))
            case _:
                raise AssertionError(f"the interpreter doesn't know {type(statement).__name__}")
        return None

    @contextmanager
    def _inside(self, parallel: bool) -> Iterator[None]:
        self._parallel_depth += parallel
        yield
        self._parallel_depth -= parallel

    def _settle(self, settle: ir.Settle) -> None:
        state, subject, check = self._state, settle.subject, settle.check
        if isinstance(subject, ir.Var):
            element = state.element(subject.type)
            if check and not arithmetic.fits(state.value(subject), element):
                raise state.fault(check, None, element.bounds)
        elif subject.name in state.arrays:  # an optional one may be absent
            memory = state.memory(subject)
            if check and memory.misfits:
                bounds = memory.element.bounds
                raise (
                    Fault(check, min(memory.misfits), None, bounds)
                    if settle.whole
                    else state.fault(check, None, bounds)
                )
            if subject not in self._local:
                memory.round()

    def _loop(self, loop: ir.Loop) -> None:
        state = self._state
        start, stop = state.value(loop.start), state.value(loop.stop)
        step = 1 if loop.step is None else state.value(loop.step)
        outer_thread = state.thread
        with self._inside(loop.is_parallel):
            for value in range(start, stop, step):
                state.variables[loop.variable.name] = value
                if loop.kind == "threads":
                    state.thread = (*outer_thread, value)
                if isinstance(self.run(loop.body), ir.Break):
                    break
        state.thread = outer_thread

    def _accumulate(self, statement: ir.Accumulate) -> None:
        state, target = self._state, statement.target
        if isinstance(target, ir.Var):
            total, value = state.value(target), state.value(statement.value)
            element = state.element(target.type)
            state.variables[target.name] = arithmetic.accumulated(statement.operator, total, value, element)
            return
        memory, index = state.locate(target)
        memory.accumulate(index, statement.operator, state.value(statement.value))

    def _arg_reduce(self, statement: ir.ArgReduce) -> None:
        state = self._state
        value, best = state.value(statement.value), state.value(statement.best)
        beats = value < best if statement.operator == "min" else value > best
        if not state.value(statement.found) or beats or (math.isnan(value) and not math.isnan(best)):
            state.variables[statement.found.name] = True
            state.variables[statement.best.name] = value
            state.variables[statement.winner.name] = state.value(statement.candidate)

    def _terms(self, statement: ir.Offsets | ir.Argsort) -> list[Any]:
        terms = []
        with self._inside(parallel=True):
            for value in range(self._state.value(statement.count)):
                self._state.variables[statement.variable.name] = value
                self.run(statement.body)
                terms.append(self._state.value(statement.term))
        return terms

    def _offsets(self, statement: ir.Offsets) -> None:
        memory = self._state.allocate(statement.array)
        totals = list(itertools.accumulate(self._terms(statement)))
        for position, total in enumerate(totals):
            if total != arithmetic.wrapped(total, ir.I64):
                self._state.variables[statement.variable.name] = position
                raise self._state.fault(statement.check)
        memory.fill([0, *totals])
