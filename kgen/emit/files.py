"""An op's three files."""

from __future__ import annotations

import hashlib
import re

from kgen import ir
from kgen.emit.cxx import CxxPrinter
from kgen.emit.interface import documentation, parameter_text, signature_of
from kgen.emit.package import mark
from kgen.emit.python import PythonPrinter
from kgen.emit.templates import render
from kgen.emit.wrapping import wrapped
from kgen.lower import Lowered, code, lower
from kgen.lower.names import ascii_identifier


def _unused(wish: str, taken: set[str]) -> str:
    return _unused(wish + "_", taken) if wish in taken else wish


def _result_fields(op: ir.Op) -> list[str]:
    """A named tuple's fields can't begin with an underscore."""
    taken, fields = {result.name for result in op.results}, []
    for result in op.results:
        fields.append(_unused(f"result{result.name}", taken) if result.name.startswith("_") else result.name)
        taken.add(fields[-1])
    return fields


def _python_body(printer: PythonPrinter, lowered: Lowered, block: code.Block) -> list[str]:
    """The block, after the types and settings, less the opening assignments that nothing reads."""
    opening = [code.Let(name, code.call("call.type", index)) for index, name in enumerate(lowered.type_names.values())]
    for setting in lowered.settings:
        value: code.Expr = code.call("call.setting", setting.index)
        if setting.claim is not None:
            value = code.call("call.is_settled", setting.claim)
        opening.append(
            code.Let(
                setting.name, value if setting.equals is None else code.Infix("==", value, code.Literal(setting.equals))
            )
        )
    body = [(statement, list(printer.statement(statement))) for statement in block]
    opening += printer.take_derived_types()
    printed = [*((statement, list(printer.statement(statement))) for statement in opening), *body]
    parts = printer.take_parts()
    read, kept = _names_in(parts), []
    for statement, lines in reversed(printed):
        is_fetch = statement in opening or (isinstance(statement, code.Let) and _is_fetch(statement.value))
        if not (is_fetch and statement.name not in read):  # type: ignore[union-attr]
            kept.append(lines)
            read |= _names_in(lines)
    return parts + [line for lines in reversed(kept) for line in lines] or ["pass"]


def _names_in(lines: list[str]) -> set[str]:
    return set(re.findall(r"(?<![\w.\"])\w+", " ".join(lines)))


def _is_fetch(value: code.Expr) -> bool:
    return isinstance(value, code.Call) and value.function in ("call.word", "call.size") and len(value.arguments) == 1


def render_op(op: ir.Op) -> dict[str, str]:
    return render_lowered(lower(op))


def render_lowered(lowered: Lowered) -> dict[str, str]:
    """An op's `.py`, `.cu` and `.cpp` files, by name. They share a stamp, so that a mixed set is noticed."""
    op = lowered.op
    taken = {op.name, *(parameter.name for parameter in op.parameters)}
    runtime = _unused("kg", {op.name})
    python, signature = PythonPrinter(lowered.type_names, runtime), signature_of(lowered)
    native = {
        "op": op,
        "lowered": lowered,
        "printer": CxxPrinter(lowered.type_names),
        "namespace": f"op_{ascii_identifier(op.name)}",
        "example_types": ", ".join(parameter.choices[-1].name for parameter in op.type_parameters) or "bool",
        "example_settings": ", ".join(map(str, _example_settings(op))),
    }
    bodies = {
        "cu": render("op.cu.j2", program=lowered.cuda, **native),
        "cpp": render("op.cpp.j2", program=lowered.cpu, **native),
    }
    stamp = hashlib.sha256(repr((bodies, signature)).encode()).hexdigest()[:16]
    files = {f"{op.name}.{suffix}": render("banner.j2", op=op, stamp=stamp) + body for suffix, body in bodies.items()}
    files[f"{op.name}.py"] = render(
        "op.py.j2",
        op=op,
        lowered=lowered,
        signature=signature,
        parameters=[parameter_text(parameter, runtime) for parameter in op.parameters],
        documentation=documentation(op),
        stamp=stamp,
        kg=runtime,
        handle=_unused("_op", taken),
        entry=_unused("_entry", taken),
        result_class=_unused("Results", taken),
        result_fields=_result_fields(op),
        binding=_python_body(python, lowered, lowered.binding),
        host=_python_body(python, lowered, lowered.cuda.host),
    )
    return {name: mark(name) + wrapped(name, text) for name, text in files.items()}


def _example_settings(op: ir.Op) -> list[int]:
    arguments = [int(isinstance(parameter, ir.ArrayParameter | ir.ScalarParameter)) for parameter in op.parameters]
    return [0, *arguments, *(32 if size.static else -1 for size in op.sizes)]
