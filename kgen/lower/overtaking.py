"""Lets a GPU give up what the sequential reading never reaches, since it has raised before.

In a loop that may be endless, a thread now and then looks at the record, and leaves if that holds an earlier fault.
The host, which doesn't wait for its launches, does the same in its own loops.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable

from kgen import ir
from kgen.analysis import dependence, verdicts
from kgen.analysis.termination import endless_loops, hides_a_fault
from kgen.ir import build
from kgen.ir.plan import Kernel, Plan, Steps
from kgen.lower import code
from kgen.lower.code import call
from kgen.lower.context import Context
from kgen.lower.cuda import CudaHost
from kgen.lower.cuda_kernel import CudaKernel
from kgen.lower.cuda_packs import PackedKernel

_HOST_TURNS_BETWEEN_WAITS = 1024


class _Kernel(CudaKernel):
    def __init__(self, context: Context, plan: Plan, kernel: Kernel) -> None:
        op, nest, body = context.op, kernel.nest, kernel.body
        self.places = {op.findings.verdict(check).place for check in verdicts.live_checks(op, body)}
        loops = endless_loops(op, build.nested(nest, body, kernel.span)) if nest and self.places else []
        # A piece that is put off might hold the fault, and its launch never come.
        super().__init__(
            context, plan, dataclasses.replace(kernel, gpu=dataclasses.replace(kernel.gpu, cut={})) if loops else kernel
        )
        self.watched = [loop.body for loop in loops]
        # Loops that are flattened into one have only their innermost body lowered.
        self.watched += [
            dependence.rectangle(self.op, one)[1] for one in loops if isinstance(one, ir.Loop) and one.is_parallel
        ]
        if any(isinstance(loop, ir.Loop) and loop.variable in {axis.variable for axis in nest} for loop in loops):
            self.watched.append(body)

    def sweep(self, count: code.Expr, row: code.Expr, lower_loop: Callable[..., None]) -> None:
        def in_order_of_blocks(start: code.Expr, stop: code.Expr, *width: code.Expr) -> None:
            with self.collecting() as statements:
                lower_loop(start, stop, *width)
            (loop,) = statements
            assert isinstance(loop, code.For) and loop.step
            stays = code.Name("kg::deterministic") if self.mapping.meeting_axes else code.Literal(False)
            own = self.names.fresh("own")
            first, last, step = (code.Name(f"{own}.{field}") for field in ("first", "stop", "step"))
            self.emit(
                code.Let(own, call("kg::in_order_of_blocks", start, loop.start, stop, loop.step, stays)),
                dataclasses.replace(loop, start=first, stop=last, step=step),
            )

        super().sweep(count, row, in_order_of_blocks if self.watched else lower_loop)

    def block(self, block: ir.Block) -> code.Block:
        if not any(block is body for body in self.watched):
            return super().block(block)
        is_overtaken: code.Expr = call("task.is_overtaken", *[code.Name("team")] * self.is_uniform)
        if "kernel" not in self.places:
            is_overtaken = code.Infix("&&", code.Name("kg::careful"), is_overtaken)
        self.guards += 1
        return (code.Guard(is_overtaken, (self.leave(),), "an earlier iteration has failed"), *super().block(block))


class _PackedKernel(_Kernel, PackedKernel):
    @property
    def keeps_order(self) -> ir.Expr:
        return build.FALSE if hides_a_fault(self.op, self.kernel.body) else super().keeps_order


class OvertakingHost(CudaHost):
    def lowerer_of(self, kernel: Kernel) -> CudaKernel:
        return (_PackedKernel if kernel.gpu.packing else _Kernel)(self.context, self.plan, kernel)

    def turn(self, body: Steps) -> code.Block:
        turn = super().turn(body)
        if not self.checks_in_kernels:
            return turn
        turns = code.Name(self.names["turns@"])
        self.opening.append(code.Let(turns.text, code.Literal(0)))
        wait = (
            code.Set(turns, code.Literal(0)),
            code.Do(call("call.stop_holding")),
            code.Do(call("call.wait_if_needed")),
        )
        is_due = code.Infix("==", turns, code.Literal(_HOST_TURNS_BETWEEN_WAITS))
        return (code.Set(turns, code.Literal(1), "+="), code.If(is_due, wait), *turn)
