"""Checking one op."""

from __future__ import annotations

from functools import partial

from kgen import ir
from kgen.check import decorators, invariants, signatures, sizes, statements, variables
from kgen.check.context import Context
from kgen.check.mistakes import Mistake, TooLarge
from kgen.check.results import Results
from kgen.check.totals import with_totals_settled
from kgen.check.values import Scope, View
from kgen.diagnostics import Diagnostic
from kgen.syntax import limits, tree


def check_op(node: tree.Op, file_names: Scope) -> tuple[ir.Op | None, list[Diagnostic]]:
    ctx = Context(file_names, node)
    try:
        op = _op(ctx, node)
    except TooLarge as mistake:
        return None, [*ctx.diagnostics, mistake.diagnostic]
    return None if ctx.failures else op, ctx.diagnostics


def _op(ctx: Context, node: tree.Op) -> ir.Op:
    options = decorators.read(ctx, node)
    if node.name.text.startswith("__"):
        message = "an op's name can't begin with two underscores, which Python keeps for itself"
        ctx.report(Mistake(node.name.span, message, "rename it"))
    signature = signatures.read(ctx, node)
    invariants.verify_arguments(ctx, node)
    ctx.in_body = True
    late_sizes = {name: ir.Var(name) for name in signature.late_sizes}
    ctx.frame.results = results = Results(ctx.frame, signature.results, late_sizes, partial(_allocate, ctx))
    results.start(ctx)
    statements.block(ctx, node.body)
    results.finish(ctx, signature.late_sizes)
    body = tuple(ctx.statements)
    if variables.depth(body) > limits.IR_DEPTH:
        message = f"with its calls inlined, this op nests more than {limits.IR_DEPTH} deep"
        raise TooLarge(node.span, message, "give the inner parts names, or split the op")
    return ir.Op(
        node.name.text,
        node.doc,
        tuple(signature.type_parameters),
        tuple(signature.parameters.values()),
        tuple(signature.sizes),
        tuple(signature.results.values()),
        with_totals_settled(body, ctx.counted),
        node.span,
        must_prove=options.must_prove,
        block_size=options.block_size,
    )


def _allocate(ctx: Context, result: ir.ArrayParameter) -> View:
    for axis, extent in enumerate(result.array.shape):
        sizes.require_extent(ctx, extent, result.span, result.name, axis)
    ctx.emit(ir.Allocate(result.array, None, result.span))
    for size in (extent for extent in result.array.shape if isinstance(extent, ir.Var)):
        ctx.ranges[size] = sizes.SIZE_RANGE  # Or the allocation has failed.
    return View.of(result.array)
