"""Takes the branches out of a scalar loop's two-way decisions on data, which a processor would often mispredict.

    while i < M and j < N:              while i < M and j < N:
        if a[i] < b[j]:                     taken = a[i] < b[j]
            out[i + j] = a[i]               out[i + j] = blend(taken, a[i], b[j])
            i += 1                          i, j = blend(taken, i + 1, i), blend(taken, j, j + 1)
        else:
            out[i + j] = b[j]
            j += 1

Both arms are evaluated, so they must be short, and load only what is in range either way. A guard keeps its arm's
condition. A branch with one arm is mostly a rare case, and stays.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Set
from dataclasses import replace
from typing import Any

from kgen import ir
from kgen.analysis import dependence, effects, sums
from kgen.analysis.coverage import unconditional_loads
from kgen.analysis.ranges import Ranges
from kgen.ir import build, types
from kgen.ir.build import TRUE, intrinsic
from kgen.ir.plan import Kernel, Plan
from kgen.ir.walk import (
    header_of,
    kept,
    moved,
    rewrite,
    substitute,
    unchecked,
    variables_in,
    walk,
)
from kgen.passes.cpu.if_conversion import IfConverter, NeedsBranches, all_of, any_of

_MOST_OPERATIONS = 24
_CHEAP = ("+", "-", "*", "min", "max", "&", "|", "^", ">>", "<<")
_TESTS = ("outside", "below", "misfits", "add_overflows", "subtract_overflows")
"""The intrinsics that are cheap, and defined for any operands."""


def straighten_branches(plan: Plan, kernel: Kernel) -> ir.Block:
    return _Straightener(plan.op, kernel).block(kernel.body, Ranges.in_kernel(plan, kernel))


def decisions_in(loop: ir.Loop | ir.While) -> list[ir.If | ir.Select]:
    """The two-way branches on a comparison of two loaded values, of which the loop changes at least one."""
    moving = dependence.changed_in(loop.body) | dependence.made_in((loop,))
    loaded: set[ir.Var] = set()

    def is_data(expr: ir.Expr) -> bool:
        return effects.holds(expr, ir.Load) or bool(variables_in(expr) & loaded)

    for one in dependence.statements_in(loop.body):
        if isinstance(one, ir.Declare | ir.Assign) and is_data(one.value):
            loaded.add(one.variable)

    def is_open(test: ir.Expr) -> bool:
        if isinstance(test, ir.Unary):
            return is_open(test.operand)
        if not isinstance(test, ir.Compare) or isinstance(test.left, ir.Const) or isinstance(test.right, ir.Const):
            return False
        sides = [side for side in header_of(test) if is_data(side) and moving & dependence.sources_of(side)]
        return len(sides) == 2 or (bool(sides) and (isinstance(loop, ir.While) or all(map(is_data, header_of(test)))))

    branches = (one for one in walk(loop.body) if isinstance(one, ir.Select | ir.If))
    return [one for one in branches if one.then and one.otherwise and is_open(one.condition)]


class _Straightener:
    def __init__(self, op: ir.Op, kernel: Kernel) -> None:
        self.op, self.kernel, self.numbers = op, kernel, itertools.count()

    def block(self, block: ir.Block, ranges: Ranges, decisions: Set[int] = frozenset()) -> ir.Block:
        return kept(
            block, tuple(new for one, here in ranges.along(block) for new in self.statement(one, here, decisions))
        )

    def statement(self, statement: ir.Statement, ranges: Ranges, decisions: Set[int]) -> ir.Block:
        if isinstance(statement, ir.Loop) and (statement.form.lanes or _is_for_vectors(statement)):
            return (statement,)
        if isinstance(statement, ir.Loop | ir.While):
            is_innermost = not effects.holds(statement.body, ir.Loop, ir.While)
            decisions = set(map(id, decisions_in(statement))) if is_innermost else set()
        elif decisions and (straight := self.straight(statement, ranges, decisions)):
            return straight
        return (ranges.with_blocks(statement, lambda block, here: self.block(block, here, decisions)),)

    def straight(self, statement: ir.Statement, ranges: Ranges, decisions: Set[int]) -> ir.Block | None:
        converter = _Converter(self.op, self.kernel, ranges, self.numbers)
        try:
            if id(statement) in decisions:
                return converter.of_branch(statement)  # type: ignore[arg-type]
            if isinstance(statement, ir.Declare | ir.Assign | ir.Store):
                select = statement.value.operand if isinstance(statement.value, ir.Cast) else statement.value
                if id(select) in decisions:
                    return converter.of_select(statement, select)  # type: ignore[arg-type]
        except NeedsBranches:
            pass
        return None


def _is_for_vectors(loop: ir.Loop) -> bool:
    """Whether the C++ compiler may vectorise it, which a `blend` would prevent."""
    return loop.is_parallel and not loop.form.is_scalar and not effects.holds(loop.body, ir.If)


def _fits_a_word(type_: ir.Type) -> bool:
    """A float's bits would have to go through other registers and back, while the next iteration waits."""
    return "float" not in types.kinds(type_) and types.I128 not in types.possible(type_)


def _may_be_whole(type_: ir.Type) -> bool:
    return types.kinds(type_) != {"float"}


def _demand_cheap(arms: tuple[Any, ...]) -> None:
    """And defined for any operands."""
    nodes = list(walk(arms))
    is_costly = any(
        (isinstance(node, ir.Binary) and node.operator not in _CHEAP)
        or (isinstance(node, ir.Intrinsic) and node.name not in _TESTS)
        or isinstance(node, ir.Math)
        or (isinstance(node, ir.Unary) and node.operator == "abs")
        or (isinstance(node, ir.Cast) and "float" in types.kinds(node.operand.type) and _may_be_whole(node.type))
        or (isinstance(node, ir.Select | ir.Declare) and types.I128 in types.possible(header_of(node)[-1].type))
        or (isinstance(node, ir.Store | ir.Accumulate) and types.I128 in types.possible(node.value.type))
        for node in nodes
    )
    if is_costly or sum(isinstance(one, ir.Binary | ir.Load) for one in nodes) > _MOST_OPERATIONS:
        raise NeedsBranches


class _Converter(IfConverter):
    def __init__(self, op: ir.Op, kernel: Kernel, ranges: Ranges, numbers: Iterator[int]) -> None:
        super().__init__(op, kernel)
        self.ranges, self.numbers = ranges, numbers  # type: ignore[assignment]
        self.made: list[ir.Load] = []
        """The loads of the condition."""
        self.stored: dict[ir.Load, ir.Var] = {}
        """Each target, with a variable that stands for it."""
        self.names: dict[ir.Expr, ir.Expr] = {}
        self.sums: list[ir.Accumulate] = []

    def of_select(self, statement: ir.Declare | ir.Assign | ir.Store, select: ir.Select) -> ir.Block:
        _demand_cheap((select.then, select.otherwise))
        if not _fits_a_word(select.type):
            raise NeedsBranches
        self.span = statement.span
        value = self.value(replace(select, condition=self.condition(select.condition)))
        value = value if statement.value is select else replace(statement.value, operand=value)  # type: ignore[arg-type]
        return self.finished(replace(statement, value=value))

    def of_branch(self, branch: ir.If) -> ir.Block:
        _demand_cheap((*branch.then, *branch.otherwise))
        self.span = span = branch.span
        self.branch(replace(branch, condition=self.condition(branch.condition)), TRUE)
        results = {variable: self.declared(value, "next") for variable, value in list(self.values.items())}
        stores = [ir.Store(target, results.pop(variable), span) for target, variable in self.stored.items()]
        is_partly_stored = variables_in(tuple(self.statements)) & set(self.stored.values())
        changed = {step.target for step in self.sums} & (variables_in(tuple(self.statements)) | results.keys())
        if is_partly_stored or changed or not all(_fits_a_word(one.type) for one in results):
            raise NeedsBranches
        return self.finished(*stores, *self.sums, *(ir.Assign(one, value, span) for one, value in results.items()))

    def condition(self, test: ir.Expr) -> ir.Expr:
        self.made = list(unconditional_loads(test))
        return self.declared(test, "taken")

    def finished(self, *last: ir.Statement) -> ir.Block:
        return rewrite((*self.statements, *last), _as_blend)

    def named(self, value: ir.Expr, wish: str) -> ir.Expr:
        """Arms that compute the same value share it."""
        if value not in self.names:
            self.names[value] = super().named(value, wish)
        return self.names[value]

    def load(self, load: ir.Load, path: ir.Expr) -> ir.Expr:
        stale = {*self.values, *(target.array for target, one in self.stored.items() if one in self.values)}
        if dependence.sources_of(load) & stale or load.array in self.optional:
            raise NeedsBranches
        for made in self.made:
            if (made.indices, made.array.shape) == (load.indices, load.array.shape):
                return moved(replace(made, array=load.array), self.op)
        if not effects.holds(load.indices, ir.Load) and self.ranges.is_inside(load):
            return build.element(load.array, *unchecked(load.indices))
        raise NeedsBranches

    def effect(self, statement: ir.Statement, path: ir.Expr) -> None:
        match statement:
            case ir.Guard():
                # What it reports is evaluated only if it fails.
                fails = all_of(path, self.value(statement.fails, path))
                self.statements.append(replace(substitute(statement, self.values), fails=fails))
            case ir.Accumulate(ir.Var() as total, "+" | "-") if types.kinds(total.type) <= {"signed", "unsigned"}:
                term = self.named(self.value(statement.value, path), "term")
                taken = intrinsic("choose", path, term, ir.Const(0, term.type))
                self.sums.append(replace(statement, value=self.declared(taken, "taken_term")))
            case ir.Store(target, value) if sums.term_of(statement) is None:
                target, changed = substitute(target, self.values), {step.target for step in self.sums}
                is_settled = not (variables_in(target) & changed or effects.holds(target.indices, ir.Load))
                if not is_settled or any(other.array == target.array and other != target for other in self.stored):
                    raise NeedsBranches
                element = ir.Var(f"element#straight{next(self.numbers)}", target.type)
                value = self.named(self.value(value, path), "stored")
                self.values[self.stored.setdefault(moved(target, self.op), element)] = value
            case _:
                raise NeedsBranches


def _as_blend(node: Any) -> Any:
    """Two choices between the same two values make one."""
    if not (isinstance(node, ir.Intrinsic) and node.name == "choose"):
        return node
    taken, then, otherwise = node.arguments
    if (then, otherwise) == (build.ONE, build.ZERO):
        return ir.Cast(taken, ir.I64)
    match otherwise:
        case ir.Intrinsic("blend", (other, second, third)) if then in (second, third):
            taken = any_of(taken, other if then == second else build.negation(other))
            otherwise = third if then == second else second
    return intrinsic("blend", taken, then, otherwise)
