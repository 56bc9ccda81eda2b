"""The interpreter, called like a generated op: the same arguments, results and errors."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from kgen import interpret, ir
from kgen.emit.interface import site_entry
from kgen.ir.types import ELEMENTS
from kgen.runtime.binding.faults import Fault, error_for
from kgen.runtime.core.signature import Line
from kgen.runtime.op import in_order, op_of


def interpreted(op: ir.Op, compiled: Callable[..., Any], max_steps: int | None = None) -> Callable[..., Any]:
    """`compiled` lends its binder. An error's attributes are those of the compiled op, but its text may differ."""
    runtime = op_of(compiled)

    def call(*arguments: Any, **keywords: Any) -> Any:
        binding = runtime.bind(in_order(compiled, arguments, keywords))
        binding.stage(copies_mutable=True)
        values: dict[str, object] = dict(binding.sizes)
        for index, (parameter, value) in enumerate(zip(op.parameters, binding.values, strict=True)):
            values[parameter.name] = value.reshape(binding.shapes[index]) if index in binding.shapes else value
        types = {name: ELEMENTS[element] for name, element in binding.types.items()}
        try:
            results = interpret.interpret(op.as_written(), types, values, max_steps=max_steps)
        except interpret.Fault as fault:
            span = fault.check.span
            line = Line(span.source.name, span.line, span.line_text)
            binding.signature = binding.signature._replace(
                sites=(site_entry(op, fault.check, (), len(binding.signature.lines)),),
                lines=(*binding.signature.lines, line),
            )
            low, high = fault.bounds or (None, None)
            highest = high - 1 if fault.check.kind in ("cast", "total") and high is not None else high
            raise error_for(binding, Fault(0, fault.value, low, highest, fault.position)) from fault
        binding.commit()
        shaped = (
            results[result.name].reshape(binding.result_shape(result.axes, results[result.name].shape))
            for result in runtime.signature.results
        )
        return runtime.packed(list(shaped))

    return call
