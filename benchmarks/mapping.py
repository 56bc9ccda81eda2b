"""How the users' kernels meet a GPU, counted in the metered simulator: `python -m benchmarks.mapping`."""

from __future__ import annotations

import dataclasses
from unittest import mock

import click

import kgen
from benchmarks.cases import select
from benchmarks.cases.draw import Draw
from benchmarks.cases.model import Case
from benchmarks.runtimes.compiled import outside
from kgen.explain.resources import resources_of
from kgen.runtime.simulator.device import Simulator


class _Fraction(Draw):
    """Draws a kernel's inputs with each of its large sizes divided."""

    def __init__(self, case: Case, divisor: int) -> None:
        super().__init__(case.variant, case.size)
        self.divisor = divisor

    def sized(self, full: int, tiny: int) -> int:
        return max(full // self.divisor, tiny) if full > 128 else full


@dataclasses.dataclass(frozen=True)
class Counts:
    launches: int
    waits: int
    busy_blocks: int
    """The most of any one launch."""
    sectors: float
    """Those that requests touch, over the fewest that they could."""
    spilled_bytes: int


def counted(case: Case, divisor: int) -> Counts:
    arguments = case.benchmark.make(_Fraction(case, divisor)).arguments
    op, around = outside(case.benchmark.op), case.benchmark.around
    loading = mock.patch.object(Simulator, "load", autospec=True, side_effect=Simulator.load)
    with loading as load, kgen.simulate(metered=True) as gpu:
        around(op, *arguments) if around else op(*arguments)
    kernels = (kernel for call in load.call_args_list for kernel in resources_of(call.args[1], "sm_90"))
    waste = gpu.requested_sectors / max(gpu.least_requested_sectors, 1)
    return Counts(gpu.launches, gpu.waits, gpu.most_busy_blocks, waste, sum(one.spilled_bytes for one in kernels))


@click.command()
@click.argument("ops", nargs=-1)
@click.option("--divisor", type=click.IntRange(min=1), default=16, show_default=True, help="Of each size above 128.")
def main(ops: tuple[str, ...], divisor: int) -> None:
    """Counts each kernel's launches, waits, busy blocks, sectors for each request, and spills on sm_90."""
    click.echo(f"{'':28} launches  waits  busy blocks  sectors  spilled bytes")
    for case in select(ops or ("science", "learning"), [], ["large"]):
        counts = counted(case, divisor)
        name = f"{case.benchmark.op} {case.variant}"
        work = f"{counts.launches:8} {counts.waits:6} {counts.busy_blocks:12}"
        click.echo(f"{name:28} {work} {counts.sectors:8.2f} {counts.spilled_bytes:14}")


if __name__ == "__main__":
    main()
