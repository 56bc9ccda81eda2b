"""Reads an op's body once, top to bottom, with symbols for values.

Branches are joined again after each `if`. A loop's body is read once for an arbitrary iteration, after all that the
loop changes has been forgotten. So nothing that one iteration checks or writes is known to another, whatever their
order, except through an inferred invariant of a sequential loop, or a summary of a loop that has finished.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from kgen import ir
from kgen.ir.types import kinds
from kgen.ir.walk import arrays_written, assigned_in, find, reads_in, regions, variables_in
from kgen.prove import scans, summaries
from kgen.prove.evaluate import Evaluator
from kgen.prove.invariants import Invariant, settle
from kgen.prove.paths import Access, Claim, ParallelRun, Path, Range, Run, State
from kgen.prove.signature import bind, within_limit
from kgen.prove.terms import FALSE, ONE, ZERO, Symbol, Term, cdiv, equal, extreme, implies, lift, select, within
from kgen.prove.values import by_instance, is_whole
from kgen.prove.verifying import Verified, same_position, verify

_MOST_WEIGHT = 128
_ENDLESS = lift(1 << 128)
"""More iterations than any `while` runs."""


@dataclass
class _Exits:
    breaks: list[State] = field(default_factory=list)
    continues: list[State] = field(default_factory=list)


def _is_counted(type_: ir.Type) -> bool:
    """Whether its values may serve as positions, and so are worth following through memory and around loops."""
    return kinds(type_) <= {"signed", "unsigned"}


def _may_add_to(variable: ir.Var, value: ir.Expr) -> bool:
    additions = (node for node in find(value, ir.Binary) if node.operator in ("+", "-"))
    return any(variable in variables_in(addition) for addition in additions)


class Execution(Evaluator):
    def __init__(self, op: ir.Op) -> None:
        super().__init__(op.span)
        self.parallel_runs: list[ParallelRun] = []
        self.counted_runs: list[ParallelRun] = []
        """Those of the `for` loops that might run in parallel."""
        self.verified: list[Verified] = []
        self._exits: list[_Exits] = []
        self._in_blocks = 0
        self._unsettled: list[Invariant] = []
        self.signature = bind(op, self)
        self._block(op.body)

    def _block(self, block: ir.Block) -> None:
        for statement, settles in regions(block):
            self.span = statement.span
            entry, mark, first = settles and self.state.copy(), self.knowledge.serial, len(self.accesses)
            self._statement(statement)
            for total in settles:
                if entry and total.check:
                    goal = summaries.total_fits(
                        Run(entry, mark, self.accesses[first:], ()), total.subject, self.knowledge
                    )
                    self.claims.append(Claim(total.check, self.state.path, goal, exact=False))

    def _statement(self, statement: ir.Statement) -> None:
        match statement:
            case ir.Declare(variable, value) | ir.Assign(variable, value):
                self.state.values[variable] = self._light(variable, self._assigned(variable, value), self.state)
            case ir.Store(target, value):
                stored = self.value(value)
                self._store(target.array, self.subscripts(target), stored)
            case ir.Accumulate():
                self._accumulate(statement)
            case ir.ArgReduce():
                self._arg_reduce(statement)
            case ir.Allocate(array, fill):
                filler = ZERO if fill is None else self.value(fill)
                self._allocate(array, contents := self.unknown(array.name, array.element))
                if _is_counted(array.element):
                    self.state.assume(self.knowledge.add_law(contents, partial(equal, filler)))
            case ir.If():
                self._if(statement)
            case ir.Loop() if statement.is_parallel:
                self._parallel(statement)
            case ir.Loop() | ir.While():
                self._sequential(statement)
            case ir.Break() | ir.Continue():
                exits = self._exits[-1]
                (exits.breaks if isinstance(statement, ir.Break) else exits.continues).append(self.state.copy())
                self.state.path = self.state.path.taking(FALSE)
            case ir.Require():
                self._require(statement)
            case ir.Verify():
                if verified := verify(statement, self, self.verified):
                    self.verified.append(verified)
            case ir.Offsets():
                self._allocate(statement.array, scans.offsets(statement.check, self._terms(statement), self))
            case ir.Argsort():
                self._allocate(statement.array, scans.argsort(statement.term.type, self._terms(statement), self))
            case _:
                raise AssertionError(f"the prover doesn't know {type(statement).__name__}")

    def _assigned(self, variable: ir.Var, value: ir.Expr) -> Term:
        """A float that is added to may be a sum, whose terms are regrouped."""
        term = self.value(value)
        if "float" not in kinds(variable.type) or not _may_add_to(variable, value):
            return term
        unknown = self.unknown(variable.name, variable.type)()
        return by_instance(lambda element: unknown if element.kind == "float" else term, variable.type)

    def _light(self, variable: ir.Var, value: Term, state: State) -> Term:
        """A symbol that equals a heavy value, so that no question holds the whole of a long computation."""
        if value.weight <= _MOST_WEIGHT:
            return value
        symbol = self.knowledge.symbol(variable.name, lift(value.low), lift(value.high))()
        state.assume(equal(symbol, value))
        return symbol

    def _allocate(self, array: ir.Array, contents: Symbol) -> None:
        self.state.assume(within_limit(self.shape(array)))
        self.state.contents[array] = contents

    def _forget(self, array: ir.Array) -> Symbol:
        self.state.contents[array] = self.unknown(array.name, array.element)
        return self.state.contents[array]

    def _store(self, array: ir.Array, indices: Sequence[Term], value: Term) -> None:
        self.accesses.append(Access(array, indices, "store", value, self.state.path, self.span))
        old = self.state.contents[array]
        new = self._forget(array)
        if _is_counted(array.element):

            def law(element: Term) -> Term:
                return equal(element, select(same_position(element.args, indices), value, old(*element.args)))

            self.state.assume(self.knowledge.add_law(new, law))

    def _accumulate(self, statement: ir.Accumulate) -> None:
        target = statement.target
        if isinstance(target, ir.Var):
            value = self.value(statement.value)
            self.accesses.append(Access(target, (), statement.operator, value, self.state.path, self.span))
            return
        indices = self.subscripts(target)
        path = self.state.path  # the element may be touched before the value's checks are made
        self.accesses.append(
            Access(target.array, indices, statement.operator, self.value(statement.value), path, self.span)
        )
        self._forget(target.array)

    def _arg_reduce(self, statement: ir.ArgReduce) -> None:
        self.value(statement.value)
        # Whichever candidate wins, it is as if its iteration had stored last.
        for variable, value in ((statement.winner, self.value(statement.candidate)), (statement.found, ONE)):
            self.accesses.append(Access(variable, (), "store", value, self.state.path, self.span))

    def _require(self, statement: ir.Require) -> None:
        goal = self.condition(statement.condition)
        loaded = (self.state.contents[load.array] for load in reads_in(statement.condition))
        # If it were dropped, its loads would go too, and with them the range checks that the path now relies on.
        self.claim(statement.check, goal, must_run=any(contents in self.verified_ranges for contents in loaded))

    def _if(self, statement: ir.If) -> None:
        condition = self.condition(statement.condition)
        before = self.state
        ends, leaves = [], False
        for taken, block in ((condition, statement.then), (~condition, statement.otherwise)):
            self.state = before.copy()
            self.state.path = inside = before.path.taking(taken)
            self._block(block)
            ends.append(self.state)
            leaves |= self.state.path.reach is not inside.reach
        self.state = self._join(before.path, condition, *ends)
        if not leaves:
            self.state.path = replace(self.state.path, reach=before.path.reach)

    def _join(self, before: Path, condition: Term, one: State, other: State) -> State:
        """The state that is `one` if `condition` holds, and `other` if not. Both have come from `before`."""
        if FALSE in (one.path.reach, other.path.reach):
            return other if one.path.reach is FALSE else one
        learned = implies(condition, one.path.since(before)) & implies(~condition, other.path.since(before))
        joined = State(replace(before.assuming(learned), reach=one.path.reach | other.path.reach))
        # Few variables differ, and these operations on dicts and sets hash none of the others.
        joined.values = one.values | other.values
        for (variable, value), other_value in zip(one.values.items(), list(joined.values.values()), strict=False):
            if value is not other_value:
                joined.values[variable] = self._light(variable, select(condition, value, other_value), joined)
        for variable in set(one.values) ^ set(other.values):
            del joined.values[variable]
        for array in filter(other.contents.__contains__, one.contents):
            first, second = one.contents[array], other.contents[array]
            joined.contents[array] = first if first is second else self.unknown(array.name, array.element)
            if first is not second and _is_counted(array.element):
                joined.assume(
                    self.knowledge.add_law(joined.contents[array], partial(_either, condition, first, second))
                )
        return joined

    def _join_all(self, before: Path, states: Sequence[State]) -> State:
        joined, *others = states
        for other in others:
            joined = self._join(before, self.knowledge.unknown_formula(), joined, other)
        return joined

    def _enter(self, name: str, start: Term, stop: Term) -> Range:
        counter = self.knowledge.symbol(name, lift(start.low), lift(max(stop.high - 1, start.low)), "counter")()
        range_ = Range(counter, start, stop, name, counter)
        path = self.state.path
        self.state.path = replace(path.taking(within(counter, start, stop)), ranges=(*path.ranges, range_))
        return range_

    def _iteration(self, body: ir.Block) -> list[State]:
        """Reads a loop's body. Leaves the state at its end, and returns those at each `break`."""
        before = self.state.path
        self._exits.append(_Exits())
        self._block(body)
        exits = self._exits.pop()
        self.state = self._join_all(before, [self.state, *exits.continues])
        return exits.breaks

    def _begin(self, loop: ir.Loop | ir.While) -> tuple[Run, tuple[int, int]]:
        """Forgets the arrays that change from one iteration to the next."""
        run = Run(self.state.copy(), self.knowledge.serial, (), ())
        for array in self._unstable(loop):
            self._forget(array)
        return run, (len(self.accesses), len(self.claims))

    def _unstable(self, loop: ir.Loop | ir.While) -> list[ir.Array]:
        written = arrays_written(loop.body)
        per_thread = isinstance(loop, ir.Loop) and loop.kind == "threads"
        return [a for a in self.state.contents if a in written or (per_thread and a.space == "private")]

    def _finish(self, loop: ir.Loop | ir.While, begun: Run, counts: tuple[int, int]) -> Run:
        """Adds the loop's summaries to the state after it."""
        run = replace(begun, accesses=self.accesses[counts[0] :], claims=self.claims[counts[1] :])
        for array in self._unstable(loop):
            after = self._forget(array)
            if _is_counted(array.element) and array.space != "private" and array in run.entry.contents:
                self.state.assume(summaries.changed(run, array, run.entry.contents[array], after, self.knowledge))
        self.state.assume(summaries.required(run, self.knowledge))
        if not self._exits:
            settle(self._unsettled, self.knowledge)
            self._unsettled.clear()
        return run

    def _parallel(self, loop: ir.Loop) -> tuple[State, int]:
        """Returns the state at the end of an iteration, and the loop's mark."""
        start, stop = self.value(loop.start), self.value(loop.stop)
        begun, counts = self._begin(loop)
        assigned = assigned_in(loop.body)
        accumulated = [variable for variable in self.state.values if variable in assigned]
        for variable in accumulated:
            del self.state.values[variable]
        range_ = self._enter(loop.variable.name, start, stop)
        self.state.values[loop.variable] = range_.counter
        self._in_blocks += loop.kind == "blocks"
        self._iteration(loop.body)
        self._in_blocks -= loop.kind == "blocks"
        end, self.state = self.state, begun.entry.copy()
        run = self._finish(loop, begun, counts)
        for variable in accumulated:
            after = self.unknown(variable.name, variable.type)
            if is_whole(variable.type):
                before = partial(run.entry.values.__getitem__, variable)
                self.state.assume(summaries.changed(run, variable, before, after, self.knowledge))
            self.state.values[variable] = after()
        self.parallel_runs.append(ParallelRun(loop, range_, run))
        return end, run.mark

    def _terms(self, scan: ir.Offsets | ir.Argsort) -> scans.Terms:
        term = ir.Var(f"{scan.array.name}#term", scan.term.type)
        body = (*scan.body, ir.Declare(term, scan.term, scan.span))
        end, mark = self._parallel(ir.Loop("parallel", scan.variable, ir.Const(0, ir.I64), scan.count, body, scan.span))
        return scans.Terms(end.values[term], end.path, mark)

    def _sequential(self, loop: ir.Loop | ir.While) -> None:
        start, stop, step = ZERO, _ENDLESS, None
        if isinstance(loop, ir.Loop):
            start, stop = self.value(loop.start), self.value(loop.stop)
            step = None if loop.step is None else self.value(loop.step)
        begun, counts = self._begin(loop)
        entry, assigned = begun.entry, assigned_in(loop.body)
        changing = [variable for variable in entry.values if variable in assigned]

        head = self._forget_values(changing)
        name = loop.variable.name if isinstance(loop, ir.Loop) else ""
        range_ = self._enter(name, start, stop) if step is None else self._enter_by_steps(name, start, stop, step)
        done = range_.counter - range_.start
        invariant = Invariant(entry.values, {v: head[v] for v in changing if _is_counted(v.type)}, done)
        self.state.assume(self.knowledge.add_promise(partial(invariant.at, head, done)))
        if isinstance(loop, ir.While) or any(isinstance(node, ir.Break) for node in _own_statements(loop.body)):
            self.state.path = self.state.path.taking(self.knowledge.unknown_formula())

        if isinstance(loop, ir.While):
            condition = self.condition(loop.condition)
            left = self.state.copy()
            left.assume(~condition)
            self.state.path = self.state.path.taking(condition)
        else:
            self.state.values[loop.variable] = range_.value
        breaks = self._iteration(loop.body)
        counted_from = range_.start if isinstance(loop, ir.Loop) else None
        invariant.guess(self.state, self.state.path.since(entry.path), begun.mark, counted_from)
        self._unsettled.append(invariant)

        if isinstance(loop, ir.Loop):
            self.state = left = entry.copy()
            trips = extreme("max", range_.stop - range_.start, ZERO)
            left.assume(self.knowledge.add_promise(partial(invariant.at, self._forget_values(changing), trips)))
        joined = self._join_all(entry.path, [left, *breaks])
        self.state = State(
            replace(entry.path, facts=joined.path.facts),
            {variable: joined.values[variable] for variable in entry.values},
            dict(entry.contents),
        )
        run = self._finish(loop, begun, counts)
        if isinstance(loop, ir.Loop) and step is None and not breaks and not self._in_blocks:
            self.counted_runs.append(ParallelRun(loop, range_, run))

    def _forget_values(self, variables: Sequence[ir.Var]) -> dict[ir.Var, Term]:
        values = {variable: self.unknown(variable.name, variable.type)() for variable in variables}
        self.state.values |= values
        return values

    def _enter_by_steps(self, name: str, start: Term, stop: Term, step: Term) -> Range:
        range_ = self._enter(name, ZERO, cdiv(stop - start, step))
        range_ = replace(range_, value=start + range_.counter * step)
        path = self.state.path.assuming(within(range_.value, start, stop))
        self.state.path = replace(path, ranges=(*path.ranges[:-1], range_))
        return range_


def _either(condition: Term, first: Symbol, second: Symbol, element: Term) -> Term:
    return equal(element, select(condition, first(*element.args), second(*element.args)))


def _own_statements(block: ir.Block) -> list[ir.Statement]:
    """The statements of a block and of its branches, without those of inner loops."""
    branches = (statement.then + statement.otherwise for statement in block if isinstance(statement, ir.If))
    return [*block, *(statement for branch in branches for statement in _own_statements(branch))]
