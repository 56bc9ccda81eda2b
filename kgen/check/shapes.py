"""How a call's arguments determine an op's sizes, and the number of axes in its groups."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from kgen import ir
from kgen.check.context import Context
from kgen.check.mistakes import Mistake, suggest
from kgen.check.sizes import ZERO, combine
from kgen.ir.walk import find, variables_in
from kgen.syntax import tree

_Axis = tuple[ir.ArrayParameter, int]


def _solve(formula: ir.Expr, unknown: ir.Var, value: ir.Expr) -> ir.Expr | None:
    """`unknown`, given that `formula`, in which it occurs once, equals `value`."""
    if formula == unknown:
        return value
    if not isinstance(formula, ir.Binary) or formula.operator not in ("+", "-", "*"):
        return None
    on_left = unknown in variables_in(formula.left)
    inner, other = (formula.left, formula.right) if on_left else (formula.right, formula.left)
    if formula.operator == "-":
        return _solve(inner, unknown, combine("+", value, other) if on_left else combine("-", other, value))
    return _solve(inner, unknown, combine("-" if formula.operator == "+" else "//", value, other))


def _solution(axis: _Axis, unknown: set[ir.Var]) -> tuple[ir.Var, ir.Expr] | None:
    parameter, position = axis
    formula = parameter.array.shape[position]
    open_sizes = [variable for variable in find(formula, ir.Var) if variable in unknown]
    value = _solve(formula, open_sizes[0], ir.Extent(parameter.name, position)) if len(open_sizes) == 1 else None
    return (open_sizes[0], value) if value else None


def bind_sizes(ctx: Context, names: Mapping[str, tree.Name], parameters: Sequence[ir.Parameter]) -> list[ir.Size]:
    """A plain axis is preferred to one that must be solved, and a required argument to an optional one."""
    axes = [(p, axis) for p in parameters if isinstance(p, ir.ArrayParameter) for axis in range(len(p.groups))]
    axes.sort(key=lambda axis: (axis[0].optional, not isinstance(axis[0].array.shape[axis[1]], ir.Var)))
    unknown = {ir.Var(name) for name in names}
    bound: list[ir.Size] = []
    while found := next(((axis, solution) for axis in axes if (solution := _solution(axis, unknown))), None):
        (parameter, position), (variable, value) = found
        if parameter.optional:
            value = _from_whichever_is_passed(variable, axes, unknown)
        bound.append(ir.Size(variable, value, parameter.name, position, variable in ctx.static))
        unknown.remove(variable)
        axes.remove((parameter, position))
    for name in (name for text, name in names.items() if ir.Var(text) in unknown):
        ctx.report(_undetermined(ctx, name))
    return bound


def _from_whichever_is_passed(variable: ir.Var, axes: list[_Axis], unknown: set[ir.Var]) -> ir.Expr:
    value: ir.Expr = ZERO
    for axis in reversed(axes):
        if (solution := _solution(axis, unknown)) and solution[0] == variable:
            is_plain = isinstance(solution[1], ir.Extent) and value == ZERO
            value = solution[1] if is_plain else ir.Select(ir.Present(axis[0].name), solution[1], value, ir.I64)
    return value


def _undetermined(ctx: Context, name: tree.Name) -> Mistake:
    role = "static" if ir.Var(name.text) in ctx.static else "size"
    hint = f"give it an axis of its own, or make it a parameter: `{name.text}: {role}`"
    return Mistake(name.span, f"no argument determines the size `{name.text}`", hint)


def check_groups(ctx: Context, parameters: Sequence[ir.Parameter], results: Sequence[ir.ArrayParameter]) -> None:
    arrays = [parameter for parameter in parameters if isinstance(parameter, ir.ArrayParameter)]
    passed = {group for array in arrays if not array.optional for group in array.groups if group}
    known: set[str] = set()
    for rank in (parameter for parameter in parameters if isinstance(parameter, ir.RankParameter)):
        if rank.group not in passed:
            hint = suggest(
                rank.group, sorted(passed), f"write `*{rank.group}` in the shape of an argument that isn't optional"
            )
            ctx.report(Mistake(rank.span, f"`{rank.group}` isn't a group of an argument", hint))
            return
        if rank.group in known:
            ctx.report(Mistake(rank.span, f"the rank of `{rank.group}` is given twice", "remove one"))
        known.add(rank.group)
    known.update(group for _, group in split_order([array for array in arrays if not array.optional], known))
    for array in arrays:
        if len(open_groups := [group for group in array.groups if group and group not in known]) > 1:
            message = f"nothing says where `*{open_groups[0]}` ends and `*{open_groups[1]}` starts"
            ctx.report(Mistake(array.span, message, f"add a parameter for it: `axis: rank({open_groups[0]}) = 0`"))
            return
    for result in results:
        for group in (group for group in result.groups if group and group not in passed):
            hint = suggest(
                group, sorted(passed), "a result's groups come from arguments that aren't optional; or remove the `*`"
            )
            ctx.report(Mistake(result.span, f"no argument determines the group `*{group}`", hint))


def split_order(arrays: Sequence[ir.ArrayParameter], given: set[str]) -> list[tuple[ir.ArrayParameter, str]]:
    """Each array, with its group, at a point where that is the only one whose rank isn't known."""
    known, order = set(given), []
    progress = True
    while progress:
        progress = False
        for array in arrays:
            if len(open_groups := [group for group in array.groups if group and group not in known]) == 1:
                known.add(open_groups[0])
                order.append((array, open_groups[0]))
                progress = True
    return order
