"""Inlining a call of one op in another.

The callee's signature is matched with the arguments, as in a call from Python: what can't be settled at build time
becomes a `Require` or a `Verify`. Then its body is checked again, with the caller's types and sizes.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from kgen import ir
from kgen.check import (
    arithmetic,
    arrays,
    calls,
    conditions,
    expressions,
    invariants,
    shapes,
    signatures,
    sizes,
    statements,
    variables,
)
from kgen.check.arithmetic import TRUE
from kgen.check.context import Context
from kgen.check.conversions import constant, convert, find_case, typed, widen
from kgen.check.mistakes import Mistake, Reported, counted
from kgen.check.results import Results
from kgen.check.values import (
    Absent,
    Argument,
    Choice,
    Fixed,
    Literal,
    Maybe,
    Rank,
    Scope,
    Text,
    Untyped,
    Value,
    Values,
    View,
    describe,
)
from kgen.diagnostics import Span
from kgen.ir.printer import format_expr
from kgen.ir.types import derive, wide
from kgen.syntax import tree


def inline(ctx: Context, op: tree.Op, file_names: Scope, node: tree.Call, targets: Sequence[str | None]) -> Value:
    if ctx.loops or not ctx.in_body:
        hint = "move the call out of the loop, or make the callee a `def`" if ctx.loops else "make the callee a `def`"
        raise Mistake(node.span, "an op is called only in another's body, outside every loop", hint)
    own = Context(file_names, op)
    signature = signatures.read(own, op)
    if own.failures:
        ctx.diagnostics += own.diagnostics
        raise Reported
    call = _Call(ctx, op.name.text, signature, node.span, ctx.frame.results)
    if len(targets) == len(signature.results):
        call.targets = dict(zip(signature.results, targets, strict=True))
    scope = call.match(calls.arguments(ctx, op, node))
    failures = ctx.failures
    with ctx.call(op, file_names, node.span) as frame:
        frame.scopes[0].update(scope)
        invariants.verify_arguments(ctx, op)
        late_sizes = {name: ctx.variable(name) for name in signature.late_sizes}
        call.values.update({ir.Var(name): variable for name, variable in late_sizes.items()})
        frame.results = Results(frame, signature.results, late_sizes, call.allocate)
        frame.results.start(ctx)
        statements.block(ctx, op.body)
        frame.results.finish(ctx, signature.late_sizes)
    if ctx.failures > failures:
        raise Reported
    views = tuple(call.outputs[name] for name in signature.results)
    return views[0] if len(views) == 1 else Values(views)


@dataclass
class _Call:
    ctx: Context
    callee: str
    signature: signatures.Signature
    span: Span
    callers_results: Results | None
    targets: dict[str, str | None] = field(default_factory=dict)
    types: dict[str, ir.Type] = field(default_factory=dict)
    groups: dict[str, tuple[ir.Expr, ...]] = field(default_factory=dict)
    """The caller's axes that each group stands for."""
    values: dict[ir.Var, ir.Expr] = field(default_factory=dict)
    """Of the callee's sizes."""
    arguments: dict[str, Value] = field(default_factory=dict)
    """As the callee sees them."""
    outputs: dict[str, View] = field(default_factory=dict)
    """The results, as the caller sees them."""

    def match(self, given: dict[str, Argument]) -> Scope:
        """The names that the callee's body starts with."""
        parameters = self.signature.parameters
        views = {name: view for name, a in given.items() if (view := self._array(parameters[name], a))}
        self._refuse_aliases(views, given)
        for name in (*given, *(name for name in parameters if name not in given)):
            if name not in views:
                self.arguments[name] = self._other(parameters[name], given.get(name))
        passed = [p for p in parameters.values() if isinstance(p, ir.ArrayParameter) and p.name in views]
        ranks = self._ranks(passed, views, given)
        for parameter in sorted(passed, key=lambda each: isinstance(given[each.name].value, Maybe)):
            self._split(parameter, views[parameter.name], ranks, given[parameter.name])
        for size in self.signature.sizes:
            self.values[size.variable] = sizes.extent(self.ctx, self._value(size.value), self.span, size.variable.name)
        for parameter in passed:
            self._check_shape(parameter, given[parameter.name].span)
        return {
            **{name: Fixed(type_, "a type") for name, type_ in self.types.items()},
            **{variable.name: Fixed(value, "a size") for variable, value in self.values.items()},
            **{name: Fixed(value, "an argument") for name, value in self.arguments.items()},
        }

    def _what(self, name: str) -> str:
        return f"`{name}` of `{self.callee}`"

    def _type(self, type_: ir.Type) -> ir.Type:
        if isinstance(type_, ir.Derived):
            return derive(type_.rule, *map(self._type, type_.operands))
        return self.types.get(type_.name, type_) if isinstance(type_, ir.TypeParameter) else type_

    def _bind_type(self, declared: ir.Type, actual: ir.Type, name: str, span: Span) -> None:
        if isinstance(declared, ir.TypeParameter) and declared.name not in self.types:
            if case := find_case(span, lambda element: element not in declared.choices, actual):
                (found,), when = case
                hint = "it takes " + ", ".join(choice.name for choice in declared.choices)
                raise Mistake(span, f"{self._what(name)} doesn't take {found}, which this is{when}", hint)
            self.types[declared.name] = actual

    def _array(self, parameter: ir.Parameter, argument: Argument) -> View | None:
        """The array passed for an array parameter, if one is."""
        value, span = argument.value, argument.span
        if not isinstance(parameter, ir.ArrayParameter) or (parameter.optional and isinstance(value, Absent)):
            return None
        view = expressions.as_array(
            self.ctx, value.value if parameter.optional and isinstance(value, Maybe) else value, span
        )
        if parameter.mutable:
            arrays.require_writable(view, span)
        self._bind_type(parameter.array.element, view.array.element, parameter.name, span)
        return replace(view, writable=parameter.mutable)

    def _refuse_aliases(self, views: dict[str, View], given: dict[str, Argument]) -> None:
        for name, view in views.items():
            if view.writable and any(other != name and views[other].array == view.array for other in views):
                message = f"{self._what(name)} is `mut`, so it can't also be passed as another argument"
                raise Mistake(given[name].span, message, "copy it to a scratch array first")

    def _other(self, parameter: ir.Parameter, argument: Argument | None) -> Value:
        match parameter:
            case ir.RankParameter():
                return Rank()
            case ir.ChoiceParameter():
                return self._choice(parameter, argument or Argument(Text(parameter.default or ""), self.span))
            case ir.ScalarParameter() if argument:
                return self._scalar(parameter, argument)
            case ir.ScalarParameter() if parameter.default is not None:
                default = parameter.default
                value = constant(default, ir.BOOL) if isinstance(default, bool) else Literal(default)
                return self._scalar(parameter, Argument(value, self.span))
        return Absent()

    def _choice(self, parameter: ir.ChoiceParameter, argument: Argument) -> Choice:
        value = argument.value
        if not isinstance(value, Text | Choice):
            message = f"{self._what(parameter.name)} is a choice, but this is {describe(value)}"
            raise Mistake(argument.span, message, f'pass a string, such as "{parameter.options[0]}"')
        possible: dict[str, ir.Expr] = value.conditions if isinstance(value, Choice) else {value.text: TRUE}
        for option in possible:
            if option not in parameter.options:
                raise conditions.not_an_option(option, parameter.options, argument.span)
        return Choice(parameter.options, possible)

    def _scalar(self, parameter: ir.ScalarParameter, argument: Argument) -> Value:
        ctx, value, span, name = self.ctx, argument.value, argument.span, parameter.name
        if parameter.optional and isinstance(value, Absent):
            return value
        if parameter.optional and isinstance(value, Maybe) and isinstance(value.value, ir.Var):
            self._require_type(name, wide(self._type(parameter.element)), value.value.type, span)
            return value
        number = expressions.as_number(ctx, value, span)
        if parameter.role != "value":
            self.values[parameter.variable] = sizes.extent(ctx, number, span, name)
            return self.values[parameter.variable]
        self._bind_type(
            parameter.element, (typed(number, span) if isinstance(number, Untyped) else number).type, name, span
        )
        converted = widen(ctx, convert(ctx, number, self._type(parameter.element), span, self._what(name)), span)
        return variables.keep(ctx, converted, span, variables.is_atom, name)

    def _require_type(self, name: str, wanted: ir.Type, actual: ir.Type, span: Span) -> None:
        if case := find_case(span, lambda first, second: first != second, wanted, actual):
            (expected, found), when = case
            raise Mistake(
                span, f"{self._what(name)} must be {expected}, but this is {found}{when}", "make the types agree"
            )

    def _ranks(
        self, passed: list[ir.ArrayParameter], views: dict[str, View], given: dict[str, Argument]
    ) -> dict[str, int]:
        """The number of axes in each group. One that an array has too few for gets none, and is refused later."""
        ranks: dict[str, int] = {}
        for parameter in self.signature.parameters.values():
            if isinstance(parameter, ir.RankParameter):
                argument = given.get(parameter.name, Argument(Literal(parameter.default or 0), self.span))
                if not isinstance(argument.value, Literal | ir.Const) or not isinstance(
                    rank := argument.value.value, int
                ):
                    raise Mistake(
                        argument.span, f"{self._what(parameter.name)} must be a constant integer", "pass a literal"
                    )
                axes = next(len(views[array.name].shape) for array in passed if parameter.group in array.groups)
                if not -axes <= rank <= axes:
                    raise Mistake(
                        argument.span, f"there is no axis {rank} among {axes}", f"pass one in {-axes}..{axes}"
                    )
                ranks[parameter.group] = rank + axes if rank < 0 else rank
        for array, group in shapes.split_order(passed, set(ranks)):
            others = sum(ranks[other] if other else 1 for other in array.groups if other != group)
            ranks[group] = max(len(views[array.name].shape) - others, 0)
        return ranks

    def _split(self, parameter: ir.ArrayParameter, view: View, ranks: dict[str, int], argument: Argument) -> None:
        ctx, span, name = self.ctx, argument.span, parameter.name
        self._require_type(name, self._type(parameter.array.element), view.array.element, span)
        counts = [ranks[group] if group else 1 for group in parameter.groups]
        if sum(counts) != len(view.shape):
            message = (
                f"{self._what(name)} must have {counted(sum(counts), 'axis', 'axes')}, but this has {len(view.shape)}"
            )
            raise Mistake(span, message, f"it is declared as `{parameter.span.text}`")
        seen = arrays.grouped(ctx, view, counts, span)
        value = argument.value
        self.arguments[name] = Maybe(seen, value.argument) if parameter.optional and isinstance(value, Maybe) else seen
        start = 0
        with ctx.capture() as tests:
            for group, count in zip(parameter.groups, counts, strict=True):
                extents = view.shape[start : (start := start + count)]
                for actual, expected in zip(
                    extents, self.groups.setdefault(group, extents) if group else (), strict=False
                ):
                    message = f"the axes *{group} of the arguments of {self.callee} must agree"
                    sizes.require_equal(ctx, actual, expected, span, view.name, message)
        ctx.emit_if(self._guard(name), tests, span)

    def _guard(self, name: str) -> ir.Expr | None:
        value = self.arguments[name]
        return ir.Present(value.argument) if isinstance(value, Maybe) else None

    def _view(self, name: str) -> View | None:
        value = self.arguments[name]
        view = value.value if isinstance(value, Maybe) else value
        return view if isinstance(view, View) else None

    def _check_shape(self, parameter: ir.ArrayParameter, span: Span) -> None:
        view = self._view(parameter.name)
        assert view
        with self.ctx.capture() as tests:
            for axis, (formula, actual) in enumerate(zip(parameter.array.shape, view.shape, strict=True)):
                expected = sizes.fixed(self.ctx, self._value(formula), span, "size")
                message = f"axis {axis} of {parameter.name} in {self.callee} must be {format_expr(formula)}"
                sizes.require_equal(self.ctx, actual, expected, span, view.name, message)
        self.ctx.emit_if(self._guard(parameter.name), tests, span)

    def _value(self, formula: ir.Expr) -> ir.Expr:
        """A formula of the callee's signature, as a checked expression of the caller."""
        ctx, span = self.ctx, self.span
        match formula:
            case ir.Var():
                return self.values[formula]
            case ir.Extent(name, axis):
                view, guard = self._view(name), self._guard(name)
                extent = view.shape[axis] if view else sizes.ZERO
                return ir.Select(guard, extent, sizes.ZERO, ir.I64) if guard else extent
            case ir.Select(ir.Present(name), then, otherwise):
                test = conditions.presence(self.arguments[name])
                return typed(
                    conditions.choose(ctx, test, lambda: self._value(then), lambda: self._value(otherwise), span), span
                )
            case ir.Unary(operator, operand):
                return typed(arithmetic.unary(ctx, operator, self._value(operand), span), span)
            case ir.Binary(operator, left, right):
                first, second = (sizes.fixed(ctx, self._value(side), span, "size") for side in (left, right))
                if (
                    operator == "//" and sizes.value_range(ctx, second)[0] <= 0
                ):  # In a signature, dividing by 0 gives 0.
                    quotient = sizes.checked(ctx, "//", first, second, span)
                    return ir.Select(ir.Compare("==", second, sizes.ZERO), sizes.ZERO, quotient, ir.I64)
                return sizes.with_checks(ctx, sizes.combine(operator, first, second), span)
        return formula

    def allocate(self, result: ir.ArrayParameter) -> View:
        """A result of the callee: the caller's own result that it is assigned to, if possible, or else scratch."""
        ctx, target = self.ctx, self.targets.get(result.name)
        runs = [
            self.groups[group] if group else (sizes.extent(ctx, self._value(formula), result.span, result.name, axis),)
            for axis, (group, formula) in enumerate(zip(result.groups, result.array.shape, strict=True))
        ]
        shape, element = tuple(extent for run in runs for extent in run), self._type(result.array.element)
        view = (
            self.callers_results.lend(ctx, target, element, shape, self.span)
            if self.callers_results and target
            else None
        )
        if view is None:
            array = ir.Array(ctx.unique((shape and target) or result.name), element, shape, "scratch")
            ctx.emit(ir.Allocate(array, None, self.span))
            view = View.of(array)
        self.outputs[result.name] = view
        return arrays.grouped(ctx, view, [len(run) for run in runs], self.span)
