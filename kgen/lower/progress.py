"""Keeps an endless loop endless. A C++ compiler may take a loop with no side effect to end, and make up its result."""

from __future__ import annotations

from dataclasses import replace

from kgen.lower import code

_SIDE_EFFECT = code.Do(code.Name('asm volatile("" ::)'))
"""It costs no instruction, and says that no memory changes."""


def with_side_effects(block: code.Block) -> code.Block:
    return code.rewrite(
        block, lambda one: replace(one, body=(_SIDE_EFFECT, *one.body)) if isinstance(one, code.While) else one
    )
