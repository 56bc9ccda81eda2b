"""Puts an array of a wider type in the place of one that is accumulated into. Loads and stores still convert."""

from __future__ import annotations

import dataclasses

from kgen import ir
from kgen.analysis import sums
from kgen.ir import build, types
from kgen.ir.walk import map_children


def hold(block: ir.Block, array: ir.Array, held: ir.Array, check: ir.Check | None = None) -> ir.Block:
    """`check` is that a loaded total fits. Held in f64, `a[i] = a[i] + v` adds without rounding too."""
    checks = (dataclasses.replace(check, position=()),) if check else ()
    is_extended = not types.possible(held.element) & set(sums.NARROW_FLOATS)

    def rounded(value: ir.Expr) -> ir.Expr:
        return ir.Cast(build.converted(change(value), array.element), held.element)  # type: ignore[arg-type]

    def moved(load: ir.Load) -> ir.Load:
        return dataclasses.replace(map_children(load, change), array=held)

    def stored(store: ir.Store) -> ir.Statement:
        plain = ir.Store(moved(store.target), rounded(store.value), store.span)
        if not is_extended or (term := sums.term_of(store)) is None:
            return plain
        # The value is evaluated as the spec has it, for its checks.
        tests = (ir.Declare(ir.Var("unused#held", store.value.type), change(store.value), store.span),)  # type: ignore[arg-type]
        element = moved(store.target)
        added = ir.Binary("+", element, ir.Cast(change(term), held.element), held.element)  # type: ignore[arg-type]
        is_float = build.is_among(array.element, types.FLOATS)
        otherwise = () if is_float == build.TRUE else (plain,)
        return ir.If(is_float, (*tests, ir.Store(element, added, store.span)), otherwise, store.span)

    def change(node: ir.Expr | ir.Statement) -> ir.Expr | ir.Statement:
        match node:
            case ir.Load() if node.array == array:
                return ir.Cast(moved(node), array.element, checks)
            case ir.Allocate() if node.array == array:
                return ir.Allocate(held, node.fill and rounded(node.fill), node.span)
            case ir.Settle() if node.subject == array:
                return dataclasses.replace(node, subject=held)
            case ir.Store() if node.target.array == array:
                return stored(node)
            case ir.Accumulate(target=ir.Load() as target) if target.array == array:
                value = rounded(node.value) if node.operator == "last" else change(node.value)
                return dataclasses.replace(node, target=moved(target), value=value)  # type: ignore[arg-type]
        return map_children(node, change)

    return map_children(block, change)
