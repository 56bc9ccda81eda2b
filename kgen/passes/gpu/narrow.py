"""Narrows i64 scratch whose values are bounded by sizes to 32 bits, which halves what a GPU moves for it.

    ends = zeros(i64, S)                ends = zeros(u32, 2 if N >= 2**32 else 1, S)
    parallel k in 0..N:                 parallel k in 0..N:
        ends[id[k]] = k + 1                 ends[0, id[k]] = low 32 bits of k + 1
                                            if N >= 2**32: ends[1, id[k]] = high 32 bits of k + 1

A load joins the planes likewise.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from kgen import ir
from kgen.analysis import effects, signature
from kgen.analysis.ranges import Ranges
from kgen.ir import build
from kgen.ir.build import FALSE, ONE, ZERO, arithmetic
from kgen.ir.types import U32
from kgen.ir.walk import arrays_read, find, map_children

LOW_BITS = 32


def narrow_scratch(op: ir.Op) -> ir.Op:
    body, numbers = op.body, itertools.count(1)
    for array in _candidates(op.body):
        if (is_long := _needs_high_plane(op, array)) is not None:
            planes = build.folded(ir.Select(is_long, ir.Const(2, ir.I64), ONE, ir.I64))
            narrow = replace(build.stand_in(array, "planes", U32), shape=(planes, *array.shape))
            body = _in_planes(body, array, narrow, is_long, numbers)
    return op if body is op.body else replace(op, body=body)


def _candidates(block: ir.Block) -> Iterator[ir.Array]:
    """The i64 scratch outside all loops that starts as zeros."""
    for statement in block:
        match statement:
            case ir.Allocate(ir.Array(element=ir.I64, shape=(_, *_), space="scratch"), fill=None, alias=None):
                yield statement.array
            case ir.If():
                yield from _candidates(statement.then + statement.otherwise)


def _needs_high_plane(op: ir.Op, array: ir.Array) -> ir.Expr | None:
    """A condition on the sizes, or None if the array can't be narrowed."""
    body, limit = op.body, ir.Const(1 << LOW_BITS, ir.I64)
    used_whole = {one.subject for one in find(body, ir.Verify)} | {one.alias for one in find(body, ir.Allocate)}
    if array in dict(effects.accumulations(body)) or array in used_whole:
        return None
    sizes = sorted(signature.size_variables(op), key=lambda size: size.name)
    conditions: list[ir.Expr] = []
    for store, ranges in Ranges.around(op, body).statements(body):
        if not isinstance(store, ir.Store) or store.target.array != array:
            continue
        # The subscripts are evaluated again after the low plane is stored.
        if array in arrays_read(store.target.indices) or not ranges.proves(ir.Compare("<=", ZERO, store.value)):
            return None
        if not ranges.proves(ir.Compare("<", store.value, limit)):
            size = next((size for size in sizes if ranges.proves(ir.Compare("<=", store.value, size))), None)
            if size is None:
                return None
            conditions.append(ir.Compare(">=", size, limit))
    return build.either(*conditions)


def _in_planes(body: ir.Block, array: ir.Array, narrow: ir.Array, is_long: ir.Expr, numbers: Iterator[int]) -> ir.Block:
    bits, mask = ir.Const(LOW_BITS, ir.I64), ir.Const((1 << LOW_BITS) - 1, ir.I64)

    def element(plane: ir.Expr, load: ir.Load) -> ir.Load:
        return ir.Load(narrow, (plane, *load.indices), (ir.IN_RANGE, *load.checks))

    def stored(target: ir.Load, value: ir.Expr, store: ir.Store) -> ir.Block:
        span = store.span
        if is_long != FALSE and not isinstance(value, ir.Var | ir.Const):
            name = ir.Var(f"{ir.spelled(array.name)}_value#narrow{next(numbers)}")
            return ir.Declare(name, value, span), *stored(target, name, store)
        low = ir.Store(element(ZERO, target), ir.Cast(arithmetic("&", value, mask), U32), span)
        high = ir.Store(element(ONE, target), ir.Cast(arithmetic(">>", value, bits), U32), span)
        return (low,) if is_long == FALSE else (low, ir.If(is_long, (high,), (), span))

    def changed(node: Any) -> Any:
        if isinstance(node, ir.Store) and node.target.array == array:
            return stored(map_children(node.target, changed), changed(node.value), node)
        node = map_children(node, changed)
        if isinstance(node, ir.Load) and node.array == array:
            low, high = (ir.Cast(element(plane, node), ir.I64) for plane in (ZERO, ONE))
            upper = ir.Select(is_long, arithmetic("<<", high, bits), ZERO, ir.I64)
            return low if is_long == FALSE else arithmetic("|", low, upper)
        return replace(node, array=narrow) if isinstance(node, ir.Allocate) and node.array == array else node

    return map_children(body, changed)
