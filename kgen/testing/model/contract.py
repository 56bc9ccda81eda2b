"""An op's contract: its preconditions and invariants, as far as they can be read off before a call.

This only steers the making of inputs. The interpreter says whether they are valid, so what is missed here costs
attempts, never a wrong verdict.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from kgen import ir
from kgen.interpret import evaluate_exact
from kgen.ir.walk import checks_in, find, substitute, variables_in, walk

_EXACT_OPERATORS = ("not", "abs", "+", "-", "*", "//", "%", "cdiv", "min", "max")
_ALWAYS = ir.Const(True, ir.BOOL)


class Rules(NamedTuple):
    """One array's invariants in one call. Values lie in `low..high`, or are the padding."""

    kinds: frozenset[str] = frozenset()
    low: int | None = None
    high: int | None = None
    padding: int | None = None


class Contract:
    def __init__(self, op: ir.Op) -> None:
        self.op = op
        self.arrays = [parameter for parameter in op.parameters if isinstance(parameter, ir.ArrayParameter)]
        self.scalars = [parameter for parameter in op.parameters if isinstance(parameter, ir.ScalarParameter)]
        sizes = {size.variable for size in op.sizes} | {one.variable for one in self.scalars if one.role != "value"}
        self._known = sizes | {scalar.variable for scalar in self.scalars}
        self.invariants = list(self._invariants(op.body, _ALWAYS, {}))
        """The invariants of array arguments, each with the condition under which it is verified."""

        verdicts = [(check, op.findings.verdict(check)) for check in checks_in(op.body)]
        self.breakable = [
            check for check, verdict in verdicts if check.kind not in ir.OBLIGATIONS and verdict.place != "proved"
        ]
        self.host_obligations = [
            check for check, verdict in verdicts if verdict.test and check.kind in ir.OBLIGATIONS - {"overflow"}
        ]
        """Checks that the host tests. Valid calls avoid them, so other calls aim at them, or a bug would hide there."""
        extents = [extent for parameter in self.arrays for extent in parameter.array.shape]
        self.conditions = [
            *(verdict.test for _, verdict in verdicts if verdict.test is not None),
            *(ir.Compare(">=", extent, ir.Const(0, ir.I64)) for extent in extents if not isinstance(extent, ir.Var)),
        ]
        """Exact expressions over sizes and scalars, which hold in every valid call."""

        made = [node.array for node in walk(op.body) if isinstance(node, ir.Allocate | ir.Offsets | ir.Argsort)]
        self.allocates_by_data = any(not variables_in(array.shape) <= sizes for array in made)
        self.may_not_end = bool(find(op.body, ir.While))

    def _is_exact(self, expr: ir.Expr) -> bool:
        for node in walk(expr):
            match node:
                case ir.Var():
                    is_exact = node in self._known and "float" not in ir.types.kinds(node.type)
                case ir.Const():
                    is_exact = isinstance(node.value, int)
                case ir.Unary() | ir.Binary():
                    is_exact = node.operator in _EXACT_OPERATORS
                case _:
                    is_exact = isinstance(node, ir.Chosen | ir.Present | ir.Compare | ir.Logic | ir.Select)
            if not is_exact:
                return False
        return True

    def _invariants(
        self, block: ir.Block, when: ir.Expr, formulas: dict[ir.Var, ir.Expr]
    ) -> Iterator[tuple[ir.Expr, ir.Verify]]:
        for statement in block:
            match statement:
                case ir.Declare() if self._is_exact(formula := substitute(statement.value, formulas)):
                    formulas[statement.variable] = formula
                case ir.If() if self._is_exact(condition := substitute(statement.condition, formulas)):
                    opposite = ir.Unary("not", condition, ir.BOOL)
                    yield from self._invariants(statement.then, ir.Logic("and", when, condition), formulas)
                    yield from self._invariants(statement.otherwise, ir.Logic("and", when, opposite), formulas)
                case ir.Verify(subject=ir.Array(space="argument")):
                    verify = substitute(statement, formulas)
                    if all(end is None or self._is_exact(end) for end in (verify.low, verify.high, verify.padding)):
                        yield when, verify

    def rules(self, array: str, values: Mapping[str, Any]) -> Rules:
        """An array's invariants for these sizes and scalars. For an array, `values` says only whether it is None."""
        kinds: set[str] = set()
        lows, highs, padding = [], [], None
        for when, verify in self.invariants:
            if verify.subject.name == array and evaluate_exact(when, values):
                kinds.add(verify.check.kind)
                if verify.low is not None:
                    lows.append(evaluate_exact(verify.low, values))
                if verify.high is not None:
                    highs.append(evaluate_exact(verify.high, values) + (verify.check.kind == "partitions"))
                if verify.padding is not None:
                    padding = evaluate_exact(verify.padding, values)
        return Rules(frozenset(kinds), max(lows, default=None), min(highs, default=None), padding)
