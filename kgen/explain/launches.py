"""The launches and waits of one call on a GPU, from its sizes alone. The host program runs, and no kernel does."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Any, NoReturn

import numpy as np

from kgen import ir
from kgen.analysis.effects import holds
from kgen.driver.in_memory import load
from kgen.explain.occupancy import MULTIPROCESSORS, occupancy
from kgen.explain.resources import Resources, resources_of
from kgen.explain.sizes import BadSizes, arguments_for, without_memory
from kgen.ir.plan import Kernel, steps_in
from kgen.lower.names import kernel_name
from kgen.passes.pipeline import GPU, make_plan
from kgen.runtime.binding.binder import Instance
from kgen.runtime.binding.faults import Faulted, error_for
from kgen.runtime.binding.widths import LARGE_CALL
from kgen.runtime.core.devices import Grid, Source
from kgen.runtime.core.errors import KernelError, ToolchainError
from kgen.runtime.core.host_math import GRID_LIMIT
from kgen.runtime.core.modes import ORDINARY
from kgen.runtime.cuda.call import Buffer, CudaCall
from kgen.runtime.op import op_of
from kgen.runtime.simulator.device import Simulator

_MOST_LAUNCHES = 10_000


@dataclass(frozen=True)
class Launch:
    kernel: str
    times: int
    blocks: int
    threads: int
    shared_bytes: int
    registers: int | None
    """None without NVRTC. Occupancy then takes no account of them."""
    spilled_bytes: int | None
    occupancy: float
    """The share of the device's warps that the launch can keep resident."""


@dataclass(frozen=True)
class Course:
    types: dict[str, str]
    launches: list[Launch]
    waits: int
    unknown: str | None
    """Why the rest of the call can't be told from its sizes."""
    warnings: list[str]


class _Unknown(Exception):
    pass


class _Dry(Simulator):
    def __init__(self) -> None:
        super().__init__()
        self.most_blocks = GRID_LIMIT

    def allocate(self, shape: Sequence[int], dtype: np.dtype[Any], zeroed: bool) -> Any:
        return without_memory(shape, dtype)

    def assign(self, target: Any, source: Any) -> None:
        pass

    def launch(self, *launch: Any) -> None:
        pass


class _DryCall(CudaCall):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.sent: Counter[tuple[Source, str, Grid, bool]] = Counter()

    def send(
        self, module: Any, kernel: str, grid: Grid, can_fail: bool, words: list[int], arguments: Sequence[Buffer | int]
    ) -> None:
        if self.launches > _MOST_LAUNCHES:
            raise _Unknown(f"it makes more than {_MOST_LAUNCHES:,} launches")
        arrays = (one.array for one in arguments if isinstance(one, Buffer) and one.array is not None)
        self.sent[module, kernel, grid, sum(array.size for array in arrays) >= LARGE_CALL] += 1
        super().send(module, kernel, grid, can_fail, words, arguments)

    def read(self, scalar: Buffer) -> NoReturn:
        super().read(scalar._replace(address=self.cell.ctypes.data))
        raise _Unknown("it reads a size or a condition from the device")

    cell = np.zeros(2, np.int64)


def course_of(op: ir.Op, sizes: Mapping[str, str]) -> Course:
    runnable, device, unknown = op_of(load(op)), _Dry(), None
    try:
        binding = runnable.bind(arguments_for(op, sizes))
        if not binding.passes_tests:
            raise BadSizes(f"{op.name}: a call of these sizes would fail a check")

        def source(code: Instance | Source) -> Source:
            return code if isinstance(code, Source) else runnable.source(".cu", code)

        call = _DryCall(device, source, binding, runnable.cuda.instance(binding, ORDINARY), False)
        call.run(runnable.cuda.host_program)
    except _Unknown as reason:
        unknown = str(reason)
    except Faulted as faulted:
        raise BadSizes(str(error_for(binding, faulted.fault))) from None
    except (KernelError, MemoryError) as error:
        raise BadSizes(str(error)) from None
    resources, own = cache(_resources), _own_loops(op)
    launches, warnings = [], []
    for (module, kernel, grid, is_large), times in call.sent.items():
        used = resources(module).get(kernel)
        registers, spilled, static = (
            (used.registers, used.spilled_bytes, used.shared_bytes) if used else (None, None, 0)
        )
        shared = grid.shared_bytes + static
        share = occupancy(grid.blocks, grid.threads, registers or 1, shared)
        launches.append(Launch(kernel, times, grid.blocks, grid.threads, shared, registers, spilled, share))
        if is_large and kernel in own and 2 * grid.blocks < MULTIPROCESSORS:
            warnings.append(
                f"{kernel} leaves {MULTIPROCESSORS - grid.blocks} of {MULTIPROCESSORS} multiprocessors idle"
            )
    types = {parameter.name: binding.types[parameter.name] for parameter in op.type_parameters}
    return Course(types, launches, device.waits, unknown, list(dict.fromkeys(warnings)))


def _own_loops(op: ir.Op) -> set[str]:
    """The kernels whose width the spec's author can change."""
    kernels = (one for one in steps_in(make_plan(op, GPU).steps or ()) if isinstance(one, Kernel))
    looping = (
        one for one in kernels if one.role == "loop" or (one.role == "step" and holds(one.body, ir.Loop, ir.While))
    )
    return {kernel_name(op, one.label) for one in looping}


def _resources(source: Source) -> dict[str, Resources]:
    with suppress(ToolchainError):
        return {one.kernel: one for one in resources_of(source, "sm_90")}
    return {}
