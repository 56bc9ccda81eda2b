"""Ops from a spec that is given as a string."""

from __future__ import annotations

import textwrap
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from kgen import ir
from kgen.build.pipeline import proved_ops
from kgen.check import check_source
from kgen.diagnostics import Source
from kgen.emit.files import render_op
from kgen.runtime.op import op_of


def prove_text(text: str) -> list[ir.Op]:
    if not isinstance(text, str):
        raise TypeError(f"a spec is a str, not a {type(text).__name__}")
    return proved_ops(check_source(Source("<spec>", textwrap.dedent(text.replace("\r\n", "\n")))))


def load(op: ir.Op) -> Callable[..., Any]:
    files = render_op(op)
    module: dict[str, Any] = {"__name__": "kgen.compiled", "__file__": str(Path("<spec>", f"{op.name}.py"))}
    exec(files[f"{op.name}.py"], module)
    function: Callable[..., Any] = module[op.name]
    op_of(function).texts |= {suffix: files[op.name + suffix] for suffix in (".cu", ".cpp")}
    return function


def compile(text: str) -> SimpleNamespace:
    """The ops of a spec, as attributes. Raises `kgen.SpecError` if it has mistakes."""
    return SimpleNamespace(**{op.name: load(op) for op in prove_text(text)})
