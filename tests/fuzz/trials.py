"""Specs and their calls, on the CPU and in the simulator, against an oracle.

The oracle is the interpreter. For a call that would take it too long, it is the CPU's careful instance, which reorders
no loop and runs unoptimised on one thread. Where such a call's float sums may depend on their order, all that can be
asked is that `kgen.deterministic()` gives the same on any number of threads, and that no sanitizer objects.
"""

import itertools
import os
from contextlib import ExitStack, nullcontext, suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple
from unittest import mock

import kgen
from kgen.check import check_source
from kgen.diagnostics import Source, SpecError
from kgen.driver.in_memory import load
from kgen.driver.pipeline import proved_ops
from kgen.interpret import OutOfSteps
from kgen.passes.cpu import vectorize
from kgen.runtime.binding import widths
from kgen.runtime.cpu.op import CpuOp
from kgen.runtime.cuda import launch_shapes
from kgen.runtime.op import in_order, op_of
from kgen.testing.outcomes.oracle import interpreted
from tests.fuzz import features, streams
from tests.fuzz.batches import Batch, PutOff, TooManyInstances
from tests.fuzz.cases import Failure, Report, failure_of
from tests.fuzz.estimates import Estimate
from tests.fuzz.inputs import size_of
from tests.fuzz.outcomes import Outcome, compare, laid_out, outcome, without_memory
from tests.fuzz.scopes import Dice
from tests.fuzz.watching import OrderMatters, watching
from tests.support.shortage import NEVER, Shortage, failing_on_device

MAX_STEPS = 12_000
_MOST_INTERPRETED_ELEMENTS = 3000
_MOST_WORK = {"cpu": 2_000_000, "simulator": 150_000}
"""In statements, as estimated."""
METERED = "KGEN_FUZZ_METERED"
"""The variable of the environment under which the simulator refuses data races."""
_MOST_SHORTAGES = 4
_THREADS = (2, 3, 4, 7)
_FIXED_WIDTHS = mock.patch.multiple(widths, LARGE_CALL=12, _WIDTHS_PER_INSTANCE=1)
_ALWAYS_IN_LANES = mock.patch.object(vectorize, "LEAST_GAIN", 0)
_SHORT_PIECES = mock.patch.multiple(launch_shapes, SHORTEST_PIECE=1, _BUSY_THREADS=8)
_WIDE_TEAMS = mock.patch.multiple(
    launch_shapes,
    lanes=lambda count, trips, *rest, usual=launch_shapes.lanes: usual(count, 16 * trips, *rest),
    group_lanes=lambda row, *rest, usual=launch_shapes.group_lanes: usual(4 * row, *rest),
)


def prove(case):
    """The spec's last op, or a report on why there is none."""
    try:
        checked = check_source(Source("<spec>", case.text))
        return proved_ops(checked)[-1]
    except SpecError:
        return Report("mistyped" if checked.diagnostics else "refused")
    except Exception as error:
        return Report(failure=failure_of(error))


def run(proved, announce, crashes):
    """A report on each pair of a case and its op.

    They take turns, and `announce` is told each turn's number, or None before compiling. A turn that has a failure in
    `crashes` isn't taken.
    """
    reports, batch, turns = [Report() for _ in proved], Batch(), itertools.count()
    trials = {position: _Trial(*pair, reports[position], batch).turns() for position, pair in enumerate(proved)}
    while trials:
        for position in list(trials):
            announce(turn := next(turns))
            try:
                if turn in crashes:
                    raise _Failed(crashes[turn])
                next(trials[position])
            except StopIteration:
                del trials[position]
            except Exception as error:
                reports[position].failure = error.args[0] if isinstance(error, _Failed) else failure_of(error)
                del trials[position]
        announce(None)
        batch.compile_wanted()
    return reports


class _Failed(Exception):
    """Holds a `Failure`."""


class _Expected(NamedTuple):
    outcome: Outcome
    oracle: str = "the interpreter"
    work: float = 0
    is_exact: bool = True


class _Trial:
    def __init__(self, case, op, report, batch):
        self.case, self.op, self.report, self.batch = case, op, report, batch
        self.names = [result.name for result in op.results]
        self.mutates = any(getattr(parameter, "mutable", False) for parameter in op.parameters)
        self.expected = {}

    def turns(self):
        """Fills in the report. It yields whenever it must wait for the batch to be compiled."""
        case, op, report = self.case, self.op, self.report
        with _ALWAYS_IN_LANES if case.in_lanes else nullcontext():
            self.function = load(replace(op, findings=replace(op.findings, verdicts={})) if case.guards_all else op)
        pending, agreed = list(itertools.product(range(len(case.calls)), case.targets)), set()
        while pending:
            due, pending = pending, []
            for number, target in due:
                try:
                    if number not in self.expected:
                        self.expected[number] = self.ask_oracle(case.calls[number])
                    if (expected := self.expected[number]) and expected.work <= _MOST_WORK[target]:
                        self.try_on(target, case.calls[number], expected)
                        agreed.add(number)
                except PutOff:
                    pending.append((number, target))
                except TooManyInstances:
                    pass
            if pending:
                yield

        for number in range(len(case.calls)):
            report.calls[_ending(self.expected[number].outcome, op) if number in agreed else "skipped"] += 1
        report.stage = "ran" if report.calls.keys() - {"skipped", "refused arguments"} else "uncalled"
        report.features = features.found_in(case.text, op, op_of(self.function).texts)

    def ask_oracle(self, call):
        """None if the call is too much for any."""
        if size_of(call) < _MOST_INTERPRETED_ELEMENTS:
            with suppress(OutOfSteps, OrderMatters), watching(self.op):
                return _Expected(outcome(interpreted(self.op, self.function, MAX_STEPS), call, self.names))
        if self.case.lowered:
            return None
        try:
            binding = op_of(self.function).bind(in_order(self.function, (), laid_out(call)[0]))
        except kgen.ArgumentError:
            return None
        estimate = Estimate(self.op, binding)
        if estimate.work > max(_MOST_WORK.values()):
            return None
        if not estimate.is_exact:
            return _Expected(self.on_cpu(call, 1, is_deterministic=True), "one thread", estimate.work, is_exact=False)
        with self.batch.standing_in(optimised=False, lowered=False), kgen.deterministic(), _carefully():
            return _Expected(outcome(self.function, call, self.names), "the careful instance", estimate.work)

    def try_on(self, target, call, expected):
        dice, runs = Dice(f"{self.case.seed} {size_of(call)}"), []

        def expect(found, how, shortage=None):
            # A GPU's blocks and threads have limits of their own, which only large calls reach.
            may_lack = (shortage and shortage.refused) or (target == "simulator" and expected.work)
            wanted = without_memory(call) if may_lack and found.lacks_memory else expected.outcome
            if difference := compare(wanted, found):
                raise _Failed(Failure(f"the {target} differs from {expected.oracle}", f"{how}\n{difference}"))
            runs.append(f"{target} {how.partition(':')[0]}")
            runs.extend([f"{target} raising MemoryError"] * found.lacks_memory)

        if target == "cpu":
            settings = dice.sample((1, *_THREADS), 3 if expected.work else 1)
            run, described = (
                self.on_cpu,
                lambda threads: f"on {'several threads' if threads > 1 else 'one thread'}: {threads}",
            )
        else:
            # The second call is from a trace.
            ways = streams.WAITING_WAYS if "call.may_wait" in self.function._texts.python else streams.WAYS
            settings = [dice.choice(ways) for _ in range(1 if expected.work > MAX_STEPS else 2)]
            run, described = self.in_simulator, lambda way: way.__name__.replace("_", " ")

        if not expected.is_exact:
            run(call, settings[0])
            for threads in settings if target == "cpu" else ():
                expect(self.on_cpu(call, threads, is_deterministic=True), f"deterministic: on {threads} threads")
        else:
            for setting in settings:
                expect(run(call, setting, counted := Shortage(NEVER)), described(setting))
            # Only `mut` arguments can come to harm, so other ops get less of this.
            count = _MOST_SHORTAGES if self.mutates else int(dice.chance(0.3))
            for first in dice.sample(range(counted.asked), min(count, counted.asked)):
                shortage = Shortage(first, dice.chance(0.5))
                how = f"short of memory: allocation {first}{' and later ones' * shortage.lasting}, {described(setting)}"
                expect(run(call, setting, shortage), how, shortage)
        if expected.work and size_of(call) >= widths.LARGE_CALL:
            runs.append(f"{target} with {widths.LARGE_CALL} elements or more")
        runs.extend([f"{target} with frozen arguments"] * self.case.freezes)
        self.report.runs.update(runs)

    def modes(self):
        case, stack = self.case, ExitStack()
        stack.enter_context(self.batch.standing_in(case.optimised, case.lowered))
        stack.enter_context(_FIXED_WIDTHS if case.fixes_widths else nullcontext())
        stack.enter_context(_SHORT_PIECES if case.lowered else nullcontext())
        stack.enter_context(_WIDE_TEAMS if case.seed % 3 == 0 else nullcontext())
        stack.enter_context(kgen.deterministic() if case.deterministic else nullcontext())
        return stack

    def on_cpu(self, call, threads, shortage=None, is_deterministic=False):
        kgen.set_num_threads(threads)
        with (
            self.modes(),
            self.batch.short_of_memory(shortage),
            kgen.deterministic() if is_deterministic else nullcontext(),
        ):
            return outcome(lambda **arguments: self.function(**self.frozen(arguments)), call, self.names)

    def frozen(self, arguments):
        """Freezing would cure a call that is refused for arrays that share memory."""
        if not self.case.freezes or not kgen.supports(self.function, **arguments):
            return arguments
        names = [one.name for _, one in op_of(self.function).signature.arrays() if not one.mutable]
        return arguments | {
            name: kgen.freeze(arguments[name]) for name in names if hasattr(arguments.get(name), "ndim")
        }

    def in_simulator(self, call, way, shortage=None):
        def launch(arguments):
            with failing_on_device(simulator, shortage) if shortage else nullcontext():
                return self.function(**arguments)

        metered = bool(os.environ.get(METERED))
        with self.modes(), kgen.simulate(self.case.seed + size_of(call), metered=metered) as simulator:
            return outcome(lambda **given: way(simulator, partial(launch, self.frozen(given))), call, self.names)


def _carefully():
    run = CpuOp.run
    return mock.patch.object(CpuOp, "run", lambda op, binding, given, *_: run(op, binding, given, True, True, False))


def _ending(expected, op):
    if not expected.error:
        return "returned"
    if expected.error["class"] in ("ArgumentError", "MemoryError"):
        return "refused arguments"
    is_in_signature = expected.error["line"] in (parameter.span.line for parameter in op.parameters)
    return "raised for an argument's invariant" if is_in_signature else "raised in the body"
