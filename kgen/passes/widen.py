"""Puts an array of a wider type in the place of one that is accumulated into. Loads and stores still convert.

parallel k in 0..K:                 held = f32 copy of out, or out itself if it isn't f16 or bf16
    out[idx[k]] += x[k]             parallel k in 0..K:
settle all of out                       held[idx[k]] += x[k]
                                    out = held, rounded
"""

from __future__ import annotations

import dataclasses
import itertools

from kgen import ir
from kgen.analysis import signature, sums
from kgen.ir import build, types
from kgen.ir.walk import kept, map_children, regions, with_blocks


def hold_halves_in_f32(op: ir.Op) -> ir.Op:
    """So that a total is rounded once. It takes the last of the `Settle`s."""
    numbers = itertools.count(1)

    def visit(block: ir.Block) -> ir.Block:
        result: list[ir.Statement] = []
        for statement, settles in regions(block):
            statement, span = with_blocks(statement, visit), statement.span
            closing: list[ir.Statement] = []
            for array in (settle.subject for settle in settles if isinstance(settle.subject, ir.Array)):
                held = build.stand_in(array, f"held#{next(numbers)}", types.derive("held", array.element))
                (statement,) = hold((statement,), array, held)
                is_half = build.is_among(array.element, types.HALVES)
                is_due = build.both(
                    is_half, ir.Present(array.name) if array in signature.optional_arrays(op) else build.TRUE
                )
                result.append(ir.Allocate(held, None, span, alias=array, is_new=is_half))
                result.append(ir.If(is_due, build.copying(array, held, span, "widen"), (), span))
                closing.append(ir.If(is_due, build.copying(held, array, span, "round"), (), span))
            result += [statement, *closing]
        return kept(block, tuple(result))

    return dataclasses.replace(op, body=visit(op.body))


def holding_type(array: ir.Array, is_long: bool, is_checked: bool) -> ir.Type:
    element = types.derive("extended" if is_long else "held", array.element)
    return types.derive("exact", element) if is_checked else element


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
        tests = (ir.Evaluate(change(store.value), store.span),)  # type: ignore[arg-type]
        element = moved(store.target)
        added = build.intrinsic("add", element, ir.Cast(change(term), held.element))  # type: ignore[arg-type]
        is_float = build.is_among(array.element, types.FLOATS)
        otherwise = () if is_float == build.TRUE else (plain,)
        return ir.If(is_float, (*tests, ir.Store(element, added, store.span)), otherwise, store.span)

    def change(node: ir.Expr | ir.Statement) -> ir.Expr | ir.Statement:
        match node:
            case ir.Load() if node.array == array:
                return ir.Cast(moved(node), array.element, checks)
            case ir.Allocate() if node.array == array:
                return dataclasses.replace(node, array=held, fill=node.fill and rounded(node.fill))
            case ir.Settle() if node.subject == array:
                return dataclasses.replace(node, subject=held)
            case ir.Store() if node.target.array == array:
                return stored(node)
            case ir.Accumulate(target=ir.Load() as target) if target.array == array:
                value = rounded(node.value) if node.operator in ("last", "|", "&") else change(node.value)
                return dataclasses.replace(node, target=moved(target), value=value)  # type: ignore[arg-type]
        return map_children(node, change)

    return map_children(block, change)
