"""Accumulates into f16 and bf16 arrays in f32, so that a sum is rounded once."""

from __future__ import annotations

import dataclasses

from kgen import ir
from kgen.ir import types
from kgen.ir.walk import map_children
from kgen.schedule import terms

HALVES = (types.F16, types.BF16)


def arrays_to_hold(block: ir.Block) -> list[ir.Array]:
    rounding = (array for array, node in terms.accumulations(block) if node.operator in ("+", "-", "*"))
    return [array for array in dict.fromkeys(rounding) if types.possible(array.element) & set(HALVES)]


def hold(block: ir.Block, array: ir.Array, number: int) -> tuple[ir.Array, ir.Block]:
    """The array that takes `array`'s place, and `block` using it. Loads and stores still round."""
    held = terms.stand_in(array, f"held#{number}", types.derive("held", array.element))

    def rounded(value: ir.Expr) -> ir.Expr:
        return ir.Cast(terms.converted(change(value), array.element), held.element)  # type: ignore[arg-type]

    def moved(load: ir.Load) -> ir.Load:
        return dataclasses.replace(map_children(load, change), array=held)

    def change(node: ir.Expr | ir.Statement) -> ir.Expr | ir.Statement:
        match node:
            case ir.Load() if node.array == array:
                return ir.Cast(moved(node), array.element)
            case ir.Allocate() if node.array == array:
                return ir.Allocate(held, node.fill and rounded(node.fill), node.span)
            case ir.Store(target=target) | ir.Accumulate(target=ir.Load() as target) if target.array == array:
                is_store = isinstance(node, ir.Store) or node.operator == "last"
                value = rounded(node.value) if is_store else change(node.value)
                return dataclasses.replace(node, target=moved(target), value=value)  # type: ignore[arg-type]
        return map_children(node, change)

    return held, map_children(block, change)
