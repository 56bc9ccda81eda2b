"""Warnings: where an op is sound, but far slower than its author would think.

| module | warns when |
| --- | --- |
| `serial` | a parallel loop runs on one thread |
| `scalar` | a hot loop stays out of vectors |
| `copies` | a whole `mut` argument is copied, though the op may change little of it |
| `doubles` | an op with no f64 argument or result computes in f64 |

A warning must be true in every instance that it speaks of, and have a cure. Where that is in doubt, there is none.
"""

from __future__ import annotations

import re
from dataclasses import replace

from kgen import ir
from kgen.diagnostics import Diagnostic, Span
from kgen.ir.plan import Plan
from kgen.lint.copies import whole_copies
from kgen.lint.doubles import needless_f64
from kgen.lint.scalar import scalar_loops
from kgen.lint.serial import serial_loops

_ALLOWANCE = re.compile(r"#\s*kgen:\s*allow\(([^)]*)\)")


def warnings_of(op: ir.Op, cpu: Plan, gpu: Plan) -> list[Diagnostic]:
    """Of a proved op and its plans, in the order of the source, less those that the spec allows."""
    found = (*serial_loops(op, cpu), *scalar_loops(op, cpu), *whole_copies(op, cpu, gpu), *needless_f64(op))
    one_per_line = {(one.span.source.name, one.span.line, one.warning): one for one in reversed(found)}
    return [
        replace(one, hint=f"{one.hint}. Or end the line with `# kgen: allow({one.warning})`")
        for _, one in sorted(one_per_line.items())
        if one.warning not in (*_allowed(one.span), *_allowed(op.span))
    ]


def _allowed(span: Span) -> list[str]:
    return [name.strip() for names in _ALLOWANCE.findall(span.line_text) for name in names.split(",")]
