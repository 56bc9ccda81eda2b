"""Keeps an endless loop endless. A C++ compiler may take a loop with no side effect to end, and make up its result."""

from __future__ import annotations

from dataclasses import replace

from kgen.lower import code

_SIDE_EFFECT = code.Do(code.Name('asm volatile("" ::)'))
"""It costs no instruction, and says that no memory changes."""


def with_side_effects(block: code.Block) -> code.Block:
    return tuple(map(_marked, block))


def _marked(statement: code.Statement) -> code.Statement:
    match statement:
        case code.While():
            return replace(statement, body=(_SIDE_EFFECT, *with_side_effects(statement.body)))
        case code.For() | code.Scope() | code.Closure():
            return replace(statement, body=with_side_effects(statement.body))
        case code.If():
            then, otherwise = map(with_side_effects, (statement.then, statement.otherwise))
            return replace(statement, then=then, otherwise=otherwise)
    return statement
