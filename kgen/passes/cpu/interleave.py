"""Interleaves the searches of a vector's lanes, so that their cache misses overlap. `share_uniform_work` calls it.

    parallel i in a tile:                   while true:
        while lo < hi:                          for each i: address[i] = that of keys[mid[i]], if lo[i] < hi[i]
            mid = (lo + hi) // 2                if no lane has lo < hi: break
            if keys[mid] < q[i]: ...            for each i: key[i] = what lies at address[i]
                                                for each i: the rest of the body, if-converted

A search is a `while` loop whose next load depends on its last iteration. The first and the third loop vectorise. If the
body can't be split so, a round runs it whole for each lane that isn't done.
"""

from __future__ import annotations

from collections.abc import Callable

from kgen import ir
from kgen.analysis import effects, verdicts
from kgen.ir.build import FALSE, ONE, TRUE, ZERO, intrinsic
from kgen.ir.plan import Kernel
from kgen.ir.types import U64
from kgen.ir.walk import assigned_in, map_children, moved, reads_in, variables_in
from kgen.passes.cpu.if_conversion import IfConverter, NeedsBranches, any_of
from kgen.passes.cpu.straighten import decisions_in

ROUND = "round"
"""The label of the loops over the lanes, which are shaped for the C++ compiler's own vectoriser."""


def is_chasing(loop: ir.While) -> bool:
    """Whether the loop is a search: its subscripts change as it goes, and it has no inner loop, jump or store.

    One whose condition loads is left alone, unless it goes down a tree. Such probes are mostly short, and all would
    wait for the longest.
    """
    if reads_in(loop.condition) and not _is_descent(loop):
        return False
    waits = any(variables_in(load.indices) & (assigned_in(loop) | effects.declared_in(loop)) for load in reads_in(loop))
    return waits and not effects.holds(loop.body, ir.Loop, ir.While, ir.Break, ir.Continue, ir.Store, ir.Accumulate)


def _is_descent(loop: ir.While) -> bool:
    """Whether a turn compares data, and either way loads where to go next."""
    return any(reads_in(one.then) and reads_in(one.otherwise) for one in decisions_in(loop))


def in_rounds(
    op: ir.Op, kernel: Kernel, loop: ir.While, name: str, over_lanes: Callable[[ir.Block], ir.Loop]
) -> tuple[ir.While, set[ir.Var]]:
    """The loop of rounds, and its new variables of which each lane needs its own."""
    busy, span = ir.Var(f"busy#{name}"), loop.span
    notice = ir.Accumulate(busy, "|", ONE, span)
    turn = _Turn(op, kernel, name)
    try:
        passes = turn.passes(loop, busy)
    except NeedsBranches:
        passes, turn = (
            [(ir.If(loop.condition, (*loop.body, notice), (), span, origin=loop.origin),)],
            _Turn(op, kernel, name),
        )
    first, *rest = map(over_lanes, passes)
    leave = ir.If(ir.Compare("==", busy, ZERO), (ir.Break(span),), (), span)
    kept = {variable for fetch in turn.fetches.values() for variable in fetch}
    return ir.While(TRUE, (ir.Declare(busy, ZERO, span), first, leave, *rest), span), kept


class _Turn(IfConverter):
    """Splits one iteration of a search at its loads."""

    def __init__(self, op: ir.Op, kernel: Kernel, name: str) -> None:
        super().__init__(op, kernel)
        self.name = name
        self.fetches: dict[ir.Load, tuple[ir.Var, ir.Var]] = {}
        """Each load's address and value."""
        self.paths: dict[ir.Load, ir.Expr] = {}
        self.last_load = 0

    def passes(self, loop: ir.While, busy: ir.Var) -> list[ir.Block]:
        span = loop.span
        is_busy = self.named(self.value(loop.condition), "is_busy")
        self.last_load = len(self.statements)
        self.block((ir.If(is_busy, loop.body, (), span),))
        waiting = {value for _, value in self.fetches.values()}
        early: list[ir.Statement] = []
        for statement in self.statements[: self.last_load]:
            if not variables_in(statement) & waiting:
                early.append(statement)
            elif isinstance(statement, ir.Declare):
                waiting.add(statement.variable)
            else:
                raise NeedsBranches
        if variables_in((is_busy, *self.fetches, *self.paths.values())) & waiting:
            raise NeedsBranches

        fetch: list[ir.Statement] = []
        for load, (address, value) in self.fetches.items():
            array = ir.ArrayRef(load.array)
            early.append(ir.Declare(address, intrinsic("address_if", self.paths[load], array, *load.indices), span))
            fetch.append(ir.Declare(value, intrinsic("fetch", array, address), span))
        changed = sorted(effects.outer_assigned(loop), key=lambda variable: variable.name)
        results = {variable: self.declared(self.values[variable], "next") for variable in changed}
        late = [s for place, s in enumerate(self.statements) if place >= self.last_load or isinstance(s, ir.Declare)]
        return [
            (*early, ir.Accumulate(busy, "|", ir.Cast(is_busy, ir.I64), span)),
            tuple(fetch),
            (*late, *(ir.Assign(variable, result, span) for variable, result in results.items())),
        ]

    def load(self, load: ir.Load, path: ir.Expr) -> ir.Expr:
        load = map_children(load, lambda index: self.value(index, path))
        if verdicts.has_guard(self.op, self.kernel, load):
            self.guard(load, path)
        name = f"{ir.spelled(load.array.name)}_{{}}#{self.name}_{len(self.fetches)}"
        self.fetches.setdefault(load, (ir.Var(name.format("at"), U64), ir.Var(name.format("value"), load.type)))
        self.paths[load] = any_of(self.paths.get(load, FALSE), path)
        self.last_load = len(self.statements)
        return self.fetches[load][1]

    def guard(self, expr: ir.Expr, path: ir.Expr) -> None:
        self.statements.append(ir.If(path, (ir.Evaluate(moved(expr, self.op), self.span),), (), self.span))
