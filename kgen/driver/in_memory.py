"""Ops from a spec that is given as a string."""

from __future__ import annotations

import textwrap
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from kgen import ir
from kgen.check import check_source
from kgen.diagnostics import Source
from kgen.driver.interrupts import insisting
from kgen.driver.pipeline import files_of, proved_ops
from kgen.runtime.core.float_mode import default_float_mode
from kgen.runtime.portable import PortableOp, Texts


def prove_text(text: str) -> list[ir.Op]:
    if not isinstance(text, str):
        raise TypeError(f"a spec is a str, not a {type(text).__name__}")
    return proved_ops(check_source(Source("<spec>", textwrap.dedent(text.replace("\r\n", "\n")))))


def load(op: ir.Op) -> Callable[..., Any]:
    files = files_of(op)
    return PortableOp(Texts(op.name, *(files[op.name + suffix] for suffix in (".py", ".cu", ".cpp"))))


class Compiled(SimpleNamespace):
    """The ops of a spec, as attributes. A notebook shows what `kgen explain --html` would."""

    __slots__ = ("__text",)  # out of `vars`, which holds just the ops

    def __init__(self, text: str) -> None:
        self.__text = text

    def __reduce__(self) -> tuple[Any, ...]:
        return Compiled, (self.__text,), vars(self)

    def _repr_html_(self) -> str:
        from kgen.explain import as_html, explain

        return as_html(map(explain, prove_text(self.__text)))


def compile(text: str) -> Compiled:
    """The ops of a spec, as attributes. Raises `kgen.SpecError` if it has mistakes."""
    compiled = Compiled(text)
    with insisting(), default_float_mode():
        vars(compiled).update({op.name: load(op) for op in prove_text(text)})
    return compiled
