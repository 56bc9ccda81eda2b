"""`return`, which the IR doesn't have.

While a def is checked, each `return` leaves a marker. Once all are seen, and so the result's type, the markers become
assignments. What follows a `return` moves into the other arm of its `if`; where that can't be done, a flag skips it.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

from kgen import ir
from kgen.check import expressions, variables
from kgen.check.arithmetic import FALSE, TRUE, negate
from kgen.check.context import Context
from kgen.check.conversions import meet
from kgen.check.mistakes import Mistake, TooLarge, counted
from kgen.check.values import Argument, Maybe, Value, Values
from kgen.ir.walk import find
from kgen.syntax import limits, tree


def mark(ctx: Context, returned: Argument) -> None:
    if len(ctx.frame.returns) == limits.NESTING:
        raise TooLarge(
            returned.span,
            f"this def has more than {limits.NESTING} `return`s",
            "split it, or look the value up in an array",
        )
    marker = ctx.variable("return", ir.BOOL, temporary=True)
    value = returned.value
    if isinstance(value, Maybe) and value.argument in ctx.present:  # That is known only here.
        value = value.value
    ctx.frame.returns[marker] = Argument(value, returned.span)
    ctx.emit(ir.Assign(marker, TRUE, returned.span))


def _items(value: Value) -> tuple[Value, ...]:
    return value.items if isinstance(value, Values) else (value,)


def finish(
    ctx: Context, helper: tree.Helper, body: list[ir.Statement], returns: dict[ir.Var, Argument], falls_off: bool
) -> Value:
    """Emits a def's `body`, and gives its value."""
    if not returns:
        ctx.emit(*body)
        return Values(())
    (marker, first), *others = returns.items()
    if not others and isinstance(body[-1], ir.Assign) and body[-1].variable == marker:
        ctx.emit(*body[:-1])
        return first.value
    count, name = len(_items(first.value)), helper.name
    for _, other in others:
        if len(_items(other.value)) != count:
            message = (
                f"this returns {counted(len(_items(other.value)), 'value')}, but line {first.span.line} returns {count}"
            )
            raise Mistake(other.span, message, "return the same number of values everywhere")
    if count and falls_off:
        raise Mistake(name.span, f"`{name.text}` can reach its end without returning a value", "add a last `return`")
    assignments: dict[ir.Var, list[ir.Statement]] = {marker: [] for marker in returns}
    results = []
    for position in range(count):
        numbers = [expressions.as_number(ctx, _items(each.value)[position], each.span) for each in returns.values()]
        values = meet(ctx, numbers, first.span)
        result = variables.declare_blank(ctx, ctx.variable(name.text, values[0].type, temporary=True), name.span)
        for (marker, each), value in zip(returns.items(), values, strict=True):
            assignments[marker].append(ir.Assign(result, value, each.span))
        results.append(result)
    rewriter = _Rewriter(assignments, ctx.variable("returned", ir.BOOL, temporary=True))
    rewritten = rewriter.block(tuple(body), in_loop=False)
    if rewriter.uses_flag:  # Known only now, so the markers before its first use didn't set it.
        variables.declare(ctx, rewriter.flag, FALSE, name.span, changes=True)
        rewritten = rewriter.block(tuple(body), in_loop=False)
    ctx.emit(*rewritten)
    return Values(tuple(results)) if isinstance(first.value, Values) else results[0]


@dataclass
class _Rewriter:
    assignments: dict[ir.Var, list[ir.Statement]]
    flag: ir.Var
    uses_flag: bool = False

    def _may_return(self, statement: ir.Statement) -> bool:
        return any(assign.variable in self.assignments for assign in find(statement, ir.Assign))

    def _always_returns(self, block: ir.Block) -> bool:
        match block[-1:]:
            case (ir.Assign(variable),):
                return variable in self.assignments
            case (ir.If(_, then, otherwise),):
                return self._always_returns(then) and self._always_returns(otherwise)
        return False

    def block(self, block: ir.Block, in_loop: bool) -> ir.Block:
        done: list[ir.Statement] = []
        for position, statement in enumerate(block):
            if not self._may_return(statement):
                done.append(statement)
                continue
            span, rest = statement.span, block[position + 1 :]
            match statement:
                case ir.Assign(marker):
                    done += self.assignments[marker]
                    done += [ir.Assign(self.flag, TRUE, span)] if self.uses_flag else []
                    return (*done, ir.Break(span)) if in_loop else tuple(done)
                case ir.If(test, then, otherwise):
                    if not in_loop and self._always_returns(then):
                        otherwise, rest = otherwise + rest, ()
                    elif not in_loop and self._always_returns(otherwise):
                        then, rest = then + rest, ()
                    done.append(ir.If(test, self.block(then, in_loop), self.block(otherwise, in_loop), span))
                case ir.Loop() | ir.While():
                    done.append(replace(statement, body=self.block(statement.body, in_loop=True)))
                    if in_loop:
                        self.uses_flag = True
                        done.append(ir.If(self.flag, (ir.Break(span),), (), span))
            if not in_loop:
                if rest:
                    self.uses_flag = True
                    done.append(ir.If(negate(self.flag), self.block(rest, in_loop), (), span))
                break
        return tuple(done)
