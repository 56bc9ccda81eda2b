"""Which values differ between the lanes of a loop that runs in masked vectors, and where lanes part ways.

A *varying* variable has a value for each lane: it depends on the loop's variable, or is assigned where only some lanes
are active. An array that the body allocates is varying too. An *affine* value grows by a uniform *slope* from each
lane to the next, so its first lane stands for all.
"""

from __future__ import annotations

from collections.abc import Iterable

from kgen import ir
from kgen.analysis import effects
from kgen.ir.build import ONE, ZERO, intrinsic
from kgen.ir.intrinsics import WRAPPING
from kgen.ir.walk import Tree, assigned_in, header_of, variables_in, walk

Repeating = ir.Loop | ir.While
_LOWEST_STAIR = 16
_STEEPEST = 1 << 20


class Divergence:
    def __init__(self, loop: ir.Loop, varying: Iterable[ir.Var | ir.Array] = ()) -> None:
        self.loop, self.changing = loop, assigned_in(loop)
        self.reduced = effects.outer_assigned(loop)
        self.varying: set[ir.Var | ir.Array] = {loop.variable, *varying}
        self.slopes: dict[ir.Var, ir.Expr] = {}
        self._masked: set[int] = set()
        self._parted: set[int] = set()
        self._homes: dict[ir.Var, int] = {}
        """How many masks deep each variable may be assigned in all its lanes."""
        known = 0
        while known < len(self.varying):
            known, self.slopes = len(self.varying), {loop.variable: ONE}
            self._block(loop.body, 0)

    def varies(self, tree: Tree) -> bool:
        return any(
            node in self.varying if type(node) is ir.Var else node.array in self.varying  # type: ignore[union-attr]
            for node in walk(tree)
            if type(node) in (ir.Var, ir.Load, ir.ArrayRef)
        )

    def is_masked(self, assignment: ir.Statement) -> bool:
        """Whether it must leave the inactive lanes of its variable alone."""
        return id(assignment) in self._masked

    def may_idle(self, loop: Repeating) -> bool:
        """Whether some lanes may wait while others go round an inner loop."""
        return id(loop) in self._parted

    def diverges(self, loop: Repeating) -> bool:
        """Whether lanes that enter an inner loop together may part."""
        return (self.varies(header_of(loop)) and not self.slides(loop)) or self.jumps_apart(loop.body)

    def slides(self, loop: Repeating) -> bool:
        """Whether an inner loop's bounds vary, but it is as long in every lane."""
        if isinstance(loop, ir.While) or loop.step:
            return False
        slope = self.slope(loop.start)
        return isinstance(slope, ir.Const) and slope != ZERO and slope == self.slope(loop.stop)

    def jumps_apart(self, block: ir.Block) -> bool:
        return any(
            any(effects.jumps_out_of((branch,)))
            if self.varies(branch.condition)
            else self.jumps_apart(branch.then + branch.otherwise)
            for branch in block
            if isinstance(branch, ir.If)
        )

    def slope(self, expr: ir.Expr) -> ir.Expr | None:
        """Zero for a uniform value, and None for one that isn't affine. It may be evaluated wherever `expr` may."""
        if not self.varies(expr):
            return ZERO
        match expr:
            case ir.Var():
                return self.slopes.get(expr)
            case ir.Unary("-", operand, ir.I64):
                return _combined("-", ZERO, self.slope(operand))
            case ir.Binary("+" | "-" as operator, left, right, ir.I64):
                return _combined(operator, self.slope(left), self.slope(right))
            case ir.Binary("*", left, right, ir.I64):
                for factor, other in ((left, right), (right, left)):
                    if self._is_steady(factor):
                        return _combined("*", self.slope(other), _wrapping(factor))
        return None

    def is_stairs(self, load: ir.Load) -> bool:
        """Whether only the last subscript varies, as an affine value's quotient: neighbouring lanes often agree."""
        if load.array in self.varying or not load.indices or self.varies(load.indices[:-1]):
            return False
        index = load.indices[-1]
        match effects.definitions_in(self.loop).get(index, index) if isinstance(index, ir.Var) else index:
            case ir.Binary("//", dividend, divisor) if self.slope(dividend) and not self.varies(divisor):
                return not (isinstance(divisor, ir.Const) and divisor.value < _LOWEST_STAIR)
        return False

    def _is_steady(self, expr: ir.Expr) -> bool:
        if isinstance(expr, ir.Binary):
            return expr.operator in WRAPPING and self._is_steady(expr.left) and self._is_steady(expr.right)
        return isinstance(expr, ir.Const | ir.Var) and expr not in self.varying and expr not in self.changing

    def _block(self, block: ir.Block, depth: int) -> None:
        for place, statement in enumerate(block):
            match statement:
                case ir.Declare(variable, value):
                    self._homes[variable] = depth
                    self._define(variable, value)
                case ir.Assign(variable=variable) | ir.Accumulate(target=ir.Var() as variable):
                    self._assign(statement, (variable,), depth)
                case ir.Allocate(array):
                    self.varying.add(array)
                case ir.ArgReduce():
                    self._assign(statement, (statement.found, statement.best, statement.winner), depth)
                case ir.If():
                    for arm in (statement.then, statement.otherwise):
                        self._block(arm, depth + self.varies(statement.condition))
                case ir.Loop() | ir.While():
                    self._loop(statement, block[:place], block[place + 1 :], depth)

    def _define(self, variable: ir.Var, value: ir.Expr) -> None:
        if self.varies(value):
            self.varying.add(variable)
            if variable not in self.changing and (slope := self.slope(value)):
                self.slopes[variable] = slope

    def _assign(self, statement: ir.Statement, variables: tuple[ir.Var, ...], depth: int) -> None:
        if variables[0] in self.reduced:
            return
        if any(self._homes[variable] < depth for variable in variables):
            self._masked.add(id(statement))
        if self.is_masked(statement) or self.varies(statement):
            self.varying.update(variables)

    def _loop(self, loop: Repeating, before: ir.Block, after: ir.Block, depth: int) -> None:
        if isinstance(loop, ir.Loop):
            if loop.step and self.varies(loop.step):
                self.varying.add(loop.variable)
            else:
                self._define(loop.variable, loop.start)
        diverges = self.diverges(loop)
        if diverges and not any(isinstance(jump, ir.Continue) for jump in effects.jumps_out_of(loop.body)):
            # A lane that has left the loop never comes back, and has no more use for what nothing later mentions.
            dead = {one.variable for one in before if isinstance(one, ir.Declare)} - variables_in(after)
            self._homes |= dict.fromkeys(dead, depth + 1)
        if diverges or depth:
            self._parted.add(id(loop))
        self._block(loop.body, depth + diverges)


def divergence_of(loop: ir.Loop) -> Divergence:
    """The loop keeps the answer, as the IR never changes."""
    if "_divergence" not in vars(loop):
        vars(loop)["_divergence"] = Divergence(loop)
    return vars(loop)["_divergence"]  # type: ignore[no-any-return]


def _wrapping(expr: ir.Expr) -> ir.Expr:
    if isinstance(expr, ir.Binary):
        return intrinsic(WRAPPING[expr.operator], _wrapping(expr.left), _wrapping(expr.right))
    return expr


def _combined(operator: str, left: ir.Expr | None, right: ir.Expr | None) -> ir.Expr | None:
    if left is None or right is None:
        return None
    if isinstance(left, ir.Const) and isinstance(right, ir.Const):
        value = {"+": left.value + right.value, "-": left.value - right.value, "*": left.value * right.value}[operator]
        if abs(value) <= _STEEPEST:
            return ir.Const(value, ir.I64)
    if right == (ONE if operator == "*" else ZERO):
        return left
    if (operator, left) in (("*", ONE), ("+", ZERO)):
        return right
    return intrinsic(WRAPPING[operator], left, right)
