"""If-conversion: turns branches into straight-line code, for loops that should vectorise or would mispredict.

    if a < b:                   taken = a < b
        t = a + 1               t1 = add(a, 1)
    else:                       t2 = subtract(b, 1)
        t = b - 1               t = choose(taken, t1, t2)

Both arms are evaluated, so their arithmetic wraps. Loads, guards and side effects can't simply be evaluated: the pass
that uses the converter gets each with its predicate, and decides.
"""

from __future__ import annotations

import itertools

from kgen import ir
from kgen.analysis import effects, signature, verdicts
from kgen.ir import build
from kgen.ir.build import FALSE, TRUE, intrinsic
from kgen.ir.intrinsics import WRAPPING
from kgen.ir.plan import Kernel
from kgen.ir.types import kinds
from kgen.ir.walk import map_children, own_checks, unchecked


class NeedsBranches(Exception):
    """Something in the statements is unsafe to evaluate outside its branch."""


def all_of(left: ir.Expr, right: ir.Expr) -> ir.Expr:
    """An `and` that evaluates both operands, and so needs no branch."""
    joined = build.both(left, right)
    return ir.Binary("&", left, right, ir.BOOL) if joined == ir.Logic("and", left, right) else joined


def any_of(left: ir.Expr, right: ir.Expr) -> ir.Expr:
    joined = build.either(left, right)
    return ir.Binary("|", left, right, ir.BOOL) if joined == ir.Logic("or", left, right) else joined


class IfConverter:
    """Subclasses say what becomes of loads, guards and effects. `path` is the predicate that reaches them."""

    def __init__(self, op: ir.Op, kernel: Kernel) -> None:
        self.op, self.kernel, self.span = op, kernel, kernel.span
        self.optional = signature.optional_arrays(op)
        self.statements: list[ir.Statement] = []
        self.values: dict[ir.Var, ir.Expr] = {}
        """Each variable's latest value, in single-assignment form."""
        self.numbers = itertools.count()

    def load(self, load: ir.Load, path: ir.Expr) -> ir.Expr:
        """The load's subscripts have not been converted yet."""
        raise NeedsBranches

    def guard(self, expr: ir.Expr, path: ir.Expr) -> None:
        raise NeedsBranches

    def effect(self, statement: ir.Statement, path: ir.Expr) -> None:
        raise NeedsBranches

    def block(self, block: ir.Block, path: ir.Expr = TRUE) -> None:
        for statement in block:
            match statement:
                case ir.Declare(variable=variable) | ir.Assign(variable=variable):
                    self.values[variable] = self.named(self.value(statement.value, path), ir.spelled(variable.name))
                case ir.If():
                    self.branch(statement, path)
                case _:
                    self.effect(statement, path)

    def branch(self, branch: ir.If, path: ir.Expr) -> None:
        taken, before = self.named(self.value(branch.condition, path), "taken"), self.values
        arms = []
        for block, condition in ((branch.then, taken), (branch.otherwise, build.negation(taken))):
            self.values = dict(before)
            self.block(block, all_of(path, condition))
            arms.append(self.values)
        inner = effects.declared_in(branch)
        self.values = {
            variable: _select(taken, arms[0].get(variable, variable), arms[1].get(variable, variable))
            for variable in arms[0] | arms[1]
            if variable not in inner
        }

    def named(self, value: ir.Expr, wish: str) -> ir.Expr:
        return value if isinstance(value, ir.Var) or _selects_constants(value) else self.declared(value, wish)

    def declared(self, value: ir.Expr, wish: str) -> ir.Var:
        variable = ir.Var(f"{wish}#straight{next(self.numbers)}", value.type)
        self.statements.append(ir.Declare(variable, value, self.span))
        return variable

    def value(self, expr: ir.Expr, path: ir.Expr = TRUE) -> ir.Expr:
        match expr:
            case ir.Var():
                return self.values.get(expr, expr)
            case ir.Load():
                return self.load(expr, path)
            case ir.Logic():
                left = self.value(expr.left, path)
                if expr.operator == "and":
                    return all_of(left, self.value(expr.right, all_of(path, left)))
                return any_of(left, self.value(expr.right, all_of(path, build.negation(left))))
            case ir.Select():
                taken = self.named(self.value(expr.condition, path), "taken")
                then = self.value(expr.then, all_of(path, taken))
                return _select(taken, then, self.value(expr.otherwise, all_of(path, build.negation(taken))))
        expr = map_children(expr, lambda operand: self.value(operand, path))
        if any(verdicts.is_live(self.op, check) for check in own_checks(expr)):
            self.guard(expr, path)
        return _speculated(expr)


def _speculated(expr: ir.Expr) -> ir.Expr:
    """With no check, and defined for any operands: what was proved holds only where the value is wanted."""
    match expr:
        case ir.Compare(left=ir.Intrinsic("choose", (taken, then, otherwise)), right=ir.Const()) if _selects_constants(
            expr.left
        ):
            return _select(
                taken, *(_speculated(ir.Compare(expr.operator, arm, expr.right)) for arm in (then, otherwise))
            )
        case ir.Binary(operator="+" | "-" | "*"):
            return intrinsic(WRAPPING[expr.operator], expr.left, expr.right, type_=expr.type)
        case ir.Unary(operator="-"):
            return intrinsic("negate", expr.operand)
        case ir.Binary(operator="<<" | ">>") if not (isinstance(expr.right, ir.Const) and 0 <= expr.right.value < 8):
            raise NeedsBranches
        case ir.Cast() if expr.checks and "float" in kinds(expr.operand.type):
            raise NeedsBranches
    return build.folded(unchecked(expr))


def _select(taken: ir.Expr, then: ir.Expr, otherwise: ir.Expr) -> ir.Expr:
    if then == otherwise and not isinstance(then, ir.Const):
        return then
    if then.type != ir.BOOL:
        return intrinsic("choose", taken, then, otherwise)
    if TRUE in (then, otherwise):
        return any_of(taken, otherwise) if then == TRUE else any_of(build.negation(taken), then)
    return any_of(all_of(taken, then), all_of(build.negation(taken), otherwise) if otherwise != FALSE else FALSE)


def _selects_constants(expr: ir.Expr) -> bool:
    """A test of such a value comes down to the conditions that chose it, which compilers vectorise more readily."""
    if isinstance(expr, ir.Intrinsic) and expr.name == "choose":
        return all(map(_selects_constants, expr.arguments[1:]))
    return isinstance(expr, ir.Const)
