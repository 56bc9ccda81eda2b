"""A fuzzer for the compiler: `python -m tests.fuzz --count 5000 --sanitize`.

A seed gives a well-typed spec (`specs`, `statements`, `expressions`), often wrong by one step, and calls at the edges
(`inputs`). The interpreter, the CPU and the simulator must agree on each call's results or exact error, and on what it
leaves in its arguments (`trials`), while the interpreter holds the prover to its findings (`watching`).
"""

import itertools
import math
import sys
import time

import click

from tests.fuzz import campaign, workers
from tests.fuzz.shrinking import shrink


@click.command(help=__doc__)
@click.option("--count", default=1000, show_default=True, help="How many distinct specs must build and run.")
@click.option("--minutes", default=math.inf, help="Start no more specs after this long.")
@click.option("--seed", default=0, show_default=True, help="Of the first spec. The next has the next seed.")
@click.option("--sanitize", is_flag=True, help="Run under AddressSanitizer and UBSan.")
@click.option("--races", is_flag=True, help="Meter the simulator, so that it refuses data races.")
@click.option("--jobs", default=1, show_default=True, help="Processes.")
@click.option("--optimised", default=0.1, show_default=True, help="The share of specs compiled with optimisation.")
@click.option("--longest", default=campaign.LONGEST, show_default=True, help="Skip specs of more characters.")
@click.option("--shrink/--no-shrink", "shrinks", default=True, help="Whether to shrink each failure.")
def main(count, minutes, seed, sanitize, races, jobs, optimised, longest, shrinks):
    if sanitize and races:
        raise click.UsageError("choose one of --sanitize and --races")
    if sanitize and not workers.can_sanitize():
        raise click.UsageError("--sanitize needs GCC's libasan and libubsan, which the C++ compiler doesn't have")
    end = time.monotonic() + 60 * minutes
    cases = itertools.takewhile(lambda _: time.monotonic() < end, campaign.distinct_cases(seed, optimised, longest))
    with workers.environment(sanitize, races), click.progressbar(length=count, file=sys.stderr) as bar:

        def on_report(case, report, worker):
            bar.update(report.stage == "ran")
            if report.failure:
                failed = shrink(case, report.failure, worker.run) if shrinks else (case, report.failure)
                print(campaign.describe(*failed), flush=True)

        totals = campaign.run(cases, count, jobs, on_report)
    print(totals.summary())
    sys.exit(bool(totals.failures))


if __name__ == "__main__":
    main()
