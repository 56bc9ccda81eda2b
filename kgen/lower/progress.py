"""Keeps an endless loop endless. A C++ compiler may take a loop with no side effect to end, and make up its result."""

from __future__ import annotations

from dataclasses import replace

from kgen.lower import code

_SIDE_EFFECT = code.Do(code.Name('asm volatile("" ::)'))
"""It costs no instruction, and says that no memory changes."""


def with_side_effects(block: code.Block) -> code.Block:
    def marked(statement: code.Statement) -> code.Statement:
        may_not_end = isinstance(statement, code.While) and not statement.always_ends
        return replace(statement, body=(_SIDE_EFFECT, *statement.body)) if may_not_end else statement  # type: ignore[arg-type,union-attr]

    return code.rewrite(block, marked)
