"""Lowers a proved op for both targets."""

from __future__ import annotations

from dataclasses import dataclass, replace

from kgen import ir
from kgen.ir.plan import Plan
from kgen.ir.walk import arrays_written, checks_in, find
from kgen.lower import code
from kgen.lower.binding import BindingLowerer
from kgen.lower.context import Context, Setting, Site
from kgen.lower.cpu import CpuHost
from kgen.lower.cuda import CudaHost
from kgen.lower.progress import with_side_effects
from kgen.passes.pipeline import CPU, GPU, make_plan


@dataclass(frozen=True)
class Program:
    kernels: tuple[code.Function, ...]
    host: code.Block


@dataclass(frozen=True)
class Lowered:
    op: ir.Op
    plans: tuple[Plan, Plan]
    """The CPU's and the GPU's."""
    type_names: dict[str, str]
    settings: tuple[Setting, ...]
    sites: tuple[Site, ...]
    binding: code.Block
    """For Python, ahead of any call but the CPU's ordinary one."""
    cpu: Program
    cuda: Program
    fuses: bool
    """Whether only a thorough call is sure to test the invariants first."""
    reorders: bool
    """Whether only the CPU's careful instance is sure to meet the body's faults in order."""


def lower(op: ir.Op) -> Lowered:
    context = Context(op)
    cpu, cuda = CpuHost(context, make_plan(op, CPU)), CudaHost(context, make_plan(op, GPU))
    cpu_steps, cuda_steps = cpu.program(), cuda.program()
    if find(op.body, ir.While):
        cpu_steps = with_side_effects(cpu_steps)
        for host in (cpu, cuda):
            host.kernels = [replace(kernel, body=with_side_effects(kernel.body)) for kernel in host.kernels]

    # The host's own statements keep their guards, so their tests matter only if an argument could be changed first.
    writes_arguments = any(array.space == "argument" for array in arrays_written(op.body))
    in_kernels = {check.number for check in cpu.checks_in_kernels | cuda.checks_in_kernels}
    tested = {check.number: test for check in checks_in(op.body) if (test := op.findings.verdict(check).test)}
    tests = dict.fromkeys(test for number, test in tested.items() if writes_arguments or number in in_kernels)
    advice = [test for test in dict.fromkeys(tested.values()) if test not in tests]

    native, python = BindingLowerer(context, cpu.names), BindingLowerer(context, cuda.names)
    decline = code.If(code.call("call.declines"), (code.Jump("return"),))
    return Lowered(
        op=op,
        plans=(cpu.plan, cuda.plan),
        type_names=context.type_names,
        settings=tuple(context.settings.values()),
        sites=tuple(context.sites),
        binding=(*python.scalars(), *python.bind(tests, advice)),
        cpu=Program(tuple(cpu.kernels), (*native.scalars(), *native.bind(tests), decline, *cpu_steps)),
        cuda=Program(tuple(cuda.kernels), (*python.scalars(), *python.bound_sizes(), *cuda_steps)),
        fuses=cuda.plan.tests_late,
        reorders=cpu.reorders,
    )
