"""Keeps a CPU kernel's arrays within the stack that it is sure to have: see `Local` in templates/kgen/cpu_memory.h."""

from __future__ import annotations

from dataclasses import replace

from kgen.lower import code

_ALWAYS_FIT = 16


def within_stack(body: code.Block) -> code.Block:
    """If there are many, each is told how many share the stack."""
    count = sum(map(_is_local, code.walk(body)))

    def told(statement: code.Statement) -> code.Statement:
        if not _is_local(statement):
            return statement
        assert isinstance(statement, code.Let) and isinstance(statement.value, code.Call)
        made = statement.value
        return replace(statement, value=replace(made, types=(*made.types, code.Literal(count))))

    return code.rewrite(body, told) if count > _ALWAYS_FIT else body


def _is_local(statement: code.Statement) -> bool:
    return isinstance(statement, code.Let) and getattr(statement.value, "function", None) == "kg::Local"
