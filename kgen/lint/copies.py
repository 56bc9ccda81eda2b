"""Finds the `mut` arguments that every call copies whole, though it writes only where data decides."""

from __future__ import annotations

from collections.abc import Iterator

from kgen import ir
from kgen.analysis import effects, verdicts
from kgen.analysis.affine import as_sum
from kgen.diagnostics import Diagnostic
from kgen.ir import build
from kgen.ir.plan import Branch, Count, Kernel, Plan, Repeat, Steps
from kgen.ir.walk import arrays_read, arrays_written, checks_in, find, rewrite, writes_in


def whole_copies(op: ir.Op, cpu: Plan, gpu: Plan) -> Iterator[Diagnostic]:
    body = op.as_written().body
    for array in (one.array for one in op.parameters if isinstance(one, ir.ArrayParameter) and one.mutable):
        copies = {"the CPU": _copies(cpu.steps or (), array), "a GPU": _copies(gpu.steps or (), array)}
        found = {target: kernel for target, kernels in copies.items() if (kernel := next(kernels, None))}
        if found and _is_sparsely_written(body, array):
            yield _explained(op, array, " and ".join(found), next(iter(found.values())))


def _copies(steps: Steps, array: ir.Array) -> Iterator[Kernel]:
    """Under a condition on types or sizes, a copy is the exception, or has been found to pay."""
    for step in steps:
        match step:
            case Kernel(role="copy") if array in arrays_read(step.body):
                # Not the spec's own `out = array`.
                yield from [step] * all(one.name.startswith(f"{array.name}@") for one in arrays_written(step.body))
            case Branch() if isinstance(condition := rewrite(step.condition, _in_usual_call), ir.Const):
                yield from _copies(step.then if condition.value else step.otherwise, array)
            case Count() | Repeat():
                yield from _copies(step.body, array)


def _in_usual_call(node: ir.Expr) -> ir.Expr:
    if isinstance(node, ir.Intrinsic) and node.name == "is_settled":
        return build.FALSE
    return build.TRUE if isinstance(node, ir.Present) else build.folded(node)


def _is_sparsely_written(body: ir.Block, array: ir.Array) -> bool:
    """Whether it is only written in places that an index or a scalar picks."""
    counters = {loop.variable for loop in find(body, ir.Loop)}
    definitions = effects.definitions_in(body)

    def is_swept(index: ir.Expr) -> bool:
        return not counters.isdisjoint(as_sum(index, definitions))

    targets = [target for target in writes_in(body) if target.array == array]
    fixed = [isinstance(extent, ir.Const) for extent in array.shape]
    return bool(targets) and not any(
        all(is_fixed or is_swept(index) for is_fixed, index in zip(fixed, one.indices, strict=True)) for one in targets
    )


def _explained(op: ir.Op, array: ir.Array, targets: str, copy: Kernel) -> Diagnostic:
    body, name = op.as_written().body, array.name
    first = next(at for at, statement in enumerate(body) if array in arrays_written(statement))
    write = next(one for one in find(body, ir.Store | ir.Accumulate) if array in arrays_written(one))  # type: ignore[arg-type]
    (held,) = arrays_written(copy.body)
    span = write.span
    if held.element != array.element:
        cause = "its totals are held in a wider type"
        hint = "give it an unsigned type or f64, whose totals are kept in place"
    elif guards := [check for check in checks_in(body[first:]) if verdicts.fails_in_kernel(op, check)]:
        span, cause = guards[0].span, f"this may fail after `{name}` has been changed"
        hint = "prove it with an invariant, or test it before the first write. `kgen explain` shows what would prove it"
    else:
        cause = f"memory may run out after `{name}` has been changed"
        hint = "make the op's scratch arrays before its first write"
    return Diagnostic(span, f"on {targets}, each call copies all of `{name}`: {cause}", hint, warning="copy")
