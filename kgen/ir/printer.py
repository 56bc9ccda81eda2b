"""The IR as text.

`format_expr` is for messages, and reads like the spec. `format_op` is for people who work on the compiler: it also
shows unique names, widening casts and the types of constants.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import assert_never

from kgen import ir
from kgen.ir.types import CLASSES, F64, same, wide

_LEVELS = ("if", "or", "and", "not", "compare", "|", "^", "&", "<< >>", "+ -", "* / // %", "sign", "**", "atom")
_STRENGTH = {operator: level for level, operators in enumerate(_LEVELS) for operator in operators.split()}


def format_type(type_: ir.Type) -> str:
    if isinstance(type_, ir.Derived):
        return f"{type_.rule}({', '.join(map(format_type, type_.operands))})"
    return type_.name


def format_expr(expr: ir.Expr) -> str:
    return _Printer(verbatim=False).text(expr)


def format_op(op: ir.Op) -> str:
    return "\n".join([*format_header(op), *format_block(op.body)]) + "\n"


def format_header(op: ir.Op) -> list[str]:
    generics = ", ".join(f"{parameter.name}: {_choices(parameter)}" for parameter in op.type_parameters)
    header = f"op {op.name}{f'[{generics}]' if generics else ''}({', '.join(map(_parameter, op.parameters))})"
    if op.results:
        header += f" -> ({', '.join(map(_parameter, op.results))})"
    sizes = [f"    {'static' if s.static else 'size'} {s.variable.name} = {_text(s.value)}" for s in op.sizes]
    decorators = ["@proved"] * op.must_prove + [f"@threads({op.block_size})"] * bool(op.block_size)
    return [*decorators, f"{header}:", *sizes]


def _literal(value: bool | int | float | str) -> str:
    return f'"{value}"' if isinstance(value, str) else str(value).lower()


@dataclass(frozen=True)
class _Printer:
    verbatim: bool

    def text(self, expr: ir.Expr, at_least: int = 0) -> str:
        text, strength = self._unbracketed(expr)
        return text if strength >= at_least else f"({text})"

    def listed(self, exprs: Iterable[ir.Expr]) -> str:
        return ", ".join(map(self.text, exprs))

    def _name(self, name: str) -> str:
        return name if self.verbatim else ir.spelled(name)

    def _infix(self, left: ir.Expr, operator: str, right: ir.Expr, level: str) -> tuple[str, int]:
        strength = _STRENGTH[level]
        before = strength + (level in ("**", "compare"))
        after = _STRENGTH["sign"] if level == "**" else strength + (level not in ("and", "or"))
        return f"{self.text(left, before)} {operator} {self.text(right, after)}", strength

    def _unbracketed(self, expr: ir.Expr) -> tuple[str, int]:
        atom = _STRENGTH["atom"]
        match expr:
            case ir.Const(value, type_):
                if self.verbatim and type_ not in (ir.I64, F64, ir.BOOL):
                    return f"{format_type(type_)}({_literal(value)})", atom
                return _literal(value), _STRENGTH["sign"] if value < 0 else atom
            case ir.Limit(highest, type_):
                return f"{'highest' if highest else 'lowest'}({format_type(type_)})", atom
            case ir.Var(name):
                return self._name(name), atom
            case ir.Extent(argument, axis):
                return f"{argument}.shape[{axis}]", atom
            case ir.IsType(subject, elements):
                return f"{format_type(subject)} is {' | '.join(map(format_type, elements))}", _STRENGTH["compare"]
            case ir.Chosen(argument, option):
                return f"{argument} == {_literal(option)}", _STRENGTH["compare"]
            case ir.Present(argument):
                return f"{argument} is not none", _STRENGTH["compare"]
            case ir.Load(array, indices):
                return self._name(array.name) + (f"[{self.listed(indices)}]" if indices else ""), atom
            case ir.Unary("not", ir.Present(argument)):
                return f"{argument} is none", _STRENGTH["compare"]
            case ir.Unary("not", operand):
                return f"not {self.text(operand, _STRENGTH['not'])}", _STRENGTH["not"]
            case ir.Unary("abs", operand):
                return f"abs({self.text(operand)})", atom
            case ir.Unary():
                return expr.operator + self.text(expr.operand, _STRENGTH["sign"]), _STRENGTH["sign"]
            case ir.Binary() if expr.operator.isalpha():
                return f"{expr.operator}({self.listed((expr.left, expr.right))})", atom
            case ir.Binary() | ir.Logic():
                return self._infix(expr.left, expr.operator, expr.right, expr.operator)
            case ir.Compare():
                return self._infix(expr.left, expr.operator, expr.right, "compare")
            case ir.Select(condition, then, otherwise):
                return f"{self.text(then, 1)} if {self.text(condition, 1)} else {self.text(otherwise)}", 0
            case ir.Cast(operand, type_):
                if not self.verbatim and same(type_, wide(operand.type)):
                    return self._unbracketed(operand)
                return f"{format_type(type_)}({self.text(operand)})", atom
            case ir.Math(function, arguments) | ir.Intrinsic(function, arguments):
                return f"{function}({self.listed(arguments)})", atom
            case ir.ArrayRef(array):
                return self._name(array.name), atom
            case _:
                assert_never(expr)


_text = _Printer(verbatim=True).text


def _choices(parameter: ir.TypeParameter) -> str:
    names = [name for name, members in CLASSES.items() if members == parameter.choices]
    return " | ".join(names or [choice.name for choice in parameter.choices])


def _array_type(array: ir.Array, groups: tuple[str | None, ...] = ()) -> str:
    axes = [_text(extent) for extent in array.shape]
    starred = [f"*{group}" if group else axis for axis, group in zip(axes, groups, strict=False)] or axes
    return format_type(array.element) + (f"[{', '.join(starred)}]" if axes else "")


def _parameter(parameter: ir.Parameter) -> str:
    match parameter:
        case ir.ArrayParameter():
            kind = ("mut " if parameter.mutable else "") + _array_type(parameter.array, parameter.groups)
        case ir.ScalarParameter():
            kind = format_type(parameter.element) if parameter.role == "value" else parameter.role
        case ir.RankParameter():
            kind = f"rank({parameter.group})"
        case ir.ChoiceParameter():
            kind = " | ".join(map(_literal, parameter.options))
    default = None if isinstance(parameter, ir.ArrayParameter) else parameter.default
    if isinstance(parameter, ir.ArrayParameter | ir.ScalarParameter) and parameter.optional:
        kind += " = none"
    return f"{parameter.name}: {kind}" + ("" if default is None else f" = {_literal(default)}")


def _remark(notes: list[str]) -> str:
    return f"  # {', '.join(notes)}" if notes else ""


def _form(form: ir.LoopForm) -> list[str]:
    notes = {
        f"unroll {form.unroll}": form.unroll,
        "independent": form.is_independent,
        f"regroups {' '.join(variable.name for variable in form.regrouped)}": form.regrouped,
        f"staggers {' '.join(variable.name for variable in form.staggered)}": form.staggered,
        f"scalar: {form.why_scalar}": form.why_scalar,
    }
    if lanes := form.lanes:
        notes[f"in {lanes.width.name} lanes, varying {' '.join(sorted(one.name for one in lanes.varying))}"] = True
    return [note for note, applies in notes.items() if applies]


def _carried(loop: ir.Loop | ir.While) -> list[str]:
    return [f"carries {one.subject.name} in {one.variable.name}" for one in loop.carries]


def format_block(block: ir.Block) -> list[str]:
    return [f"    {line}" for statement in block for line in _statement(statement)] or ["    pass"]


def _statement(statement: ir.Statement) -> Iterator[str]:
    match statement:
        case ir.Declare(variable, value):
            yield f"{variable.name}: {format_type(variable.type)} = {_text(value)}"
        case ir.Assign(target, value) | ir.Store(target, value):
            yield f"{_text(target)} = {_text(value)}"
        case ir.Accumulate(target, operator, value):
            notes = ["fused"] * statement.fuses + (
                [f"{statement.way} atomic"] if isinstance(statement, ir.Atomic) else []
            )
            yield f"{_text(target)} {operator}= {_text(value)}{_remark(notes)}"
        case ir.Guard(check, fails):
            yield f"guard{f'({check.kind})' if check else ''} {_text(ir.Unary('not', fails, ir.BOOL))}"
        case ir.Barrier():
            yield "barrier"
        case ir.ForEachSlot(body):
            yield "for each slot:"
            yield from format_block(body)
        case ir.Settle(subject, whole):
            yield f"settle {'all of ' * whole}{subject.name}"
        case ir.ArgReduce(operator, found, best, winner, value, candidate):
            yield f"{found.name}, {best.name}, {winner.name} arg{operator}= {_text(value)} at {candidate.name}"
        case ir.Allocate(array, fill, zeroed=zeroed, alias=alias, is_new=is_new):
            notes = [f" = {_text(fill)}"] if fill else [f", zeroed if {_text(zeroed)}"] if zeroed else []
            notes += [f", or {alias.name} unless {_text(is_new)}"] if alias and is_new else []
            notes += [f", logged if {_text(statement.is_logged)}"] if statement.is_logged else []
            yield f"{array.space} {array.name}: {_array_type(array)}{''.join(notes)}"
        case ir.Evaluate(value):
            yield _text(value)
        case ir.Loop(kind, variable, start, stop, body, _, step):
            yield (
                f"{kind} {variable.name} in {_text(start)}..{_text(stop)}{f' step {_text(step)}' if step else ''}:"
                + _remark(_form(statement.form) + _carried(statement))
            )
            yield from format_block(body)
        case ir.While(condition, body):
            yield f"while {_text(condition)}:{_remark(_carried(statement))}"
            yield from format_block(body)
        case ir.If(condition, then, otherwise):
            yield f"if {_text(condition)}:"
            yield from format_block(then)
            if otherwise:
                yield "else:"
                yield from format_block(otherwise)
        case ir.Break():
            yield "break"
        case ir.Continue():
            yield "continue"
        case ir.Require(condition, check):
            kind_note = "" if check.kind == "require" else f"({check.kind})"
            yield f"require{kind_note} {_text(condition)}" + (f", {_literal(check.message)}" if check.message else "")
        case ir.Verify(subject, check, _, low, high, padding):
            bounds = f" {_text(low) if low else ''}..{_text(high) if high else ''}" if low or high else ""
            yield f"verify {subject.name} {check.kind}{bounds}" + (f" or {_text(padding)}" if padding else "")
        case ir.Offsets(array, variable, count, body, term) | ir.Argsort(array, variable, count, body, term):
            function = type(statement).__name__.lower()
            yield f"{array.name}: {_array_type(array)} = {function} for {variable.name} in 0..{_text(count)}:"
            yield from format_block(body) if body else ()
            yield f"    yield {_text(term)}"
        case _:
            assert_never(statement)
