"""Specs and their calls, on the interpreter, the CPU and the simulator."""

import itertools
import os
import tempfile
import traceback
from collections import Counter
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field, replace
from unittest import mock

import numpy as np

import kgen
from kgen.build.in_memory import load
from kgen.build.pipeline import proved_ops
from kgen.check import check_source
from kgen.diagnostics import Source, SpecError
from kgen.interpret import OutOfSteps
from kgen.runtime import launch_shapes, widths
from kgen.runtime.op import op_of
from kgen.testing.oracle import interpreted
from tests.fuzz import features
from tests.fuzz.batches import Batch, PutOff, TooManyInstances
from tests.fuzz.inputs import Array, Caller
from tests.fuzz.scopes import Dice
from tests.fuzz.specs import generate
from tests.fuzz.statements import ROUGH
from tests.fuzz.watching import OrderMatters, Unsound, watching

TARGETS = ("cpu", "simulator")
_MODES = ("optimised", "guards_all", "fixes_widths", "deterministic")
MAX_STEPS = 12_000
_DETERMINISTIC_RUN = 100
"""Neighbouring seeds are deterministic together, since their instances need a batch of their own."""
_FIXED_WIDTHS = mock.patch.multiple(widths, LARGE_CALL=12, _WIDTHS_PER_INSTANCE=1)
_SHORT_PIECES = mock.patch.multiple(launch_shapes, SHORTEST_PIECE=1, _BUSY_THREADS=8)
_ATTRIBUTES = ("array", "axis", "position", "value", "bounds", "file", "line")

# No fused multiply-add, so that floats compare exactly; and tiny loops are cut into tasks, and prefetch.
_FLAGS = "-ffp-contract=off -DKG_TASK_WORK=2 -DKG_ALWAYS_PREFETCH=1"


@dataclass(frozen=True)
class Case:
    seed: int
    text: str
    calls: tuple[dict, ...]
    optimised: bool = False
    """Whether it is compiled as a user's op is, and not in a batch."""
    guards_all: bool = False
    """Whether it is compiled without the prover's verdicts."""
    fixes_widths: bool = False
    """Whether the length of short rows is made a constant, as in a large call."""
    deterministic: bool = False
    targets: tuple[str, ...] = TARGETS

    @property
    def modes(self):
        return [mode for mode in _MODES if getattr(self, mode)]


def case_of(seed, optimised_share=0.0):
    text, signature = generate(seed)
    caller, dice = Caller(signature, seed), Dice(f"modes {seed}")
    calls = tuple(caller.call(is_long=number >= 8) for number in range(10))
    deterministic = seed // _DETERMINISTIC_RUN % 10 == 9
    return Case(seed, text, calls, dice.chance(optimised_share), dice.chance(0.07), dice.chance(0.3), deterministic)


@dataclass(frozen=True)
class Failure:
    kind: str
    """Stays the same while a case is shrunk."""
    details: str


@dataclass
class Report:
    stage: str = "ran"
    """Or else where the spec stopped: `mistyped`, `refused` by the prover, or `uncalled`."""
    calls: Counter = field(default_factory=Counter)
    features: frozenset = frozenset()
    failure: Failure | None = None


@dataclass
class Outcome:
    error: dict | None
    arrays: dict
    """The results, and the memory of the arguments."""


def prove(case):
    """The spec's last op, or a report on why there is none."""
    try:
        checked = check_source(Source("<spec>", case.text))
        return proved_ops(checked)[-1]
    except SpecError:
        return Report("mistyped" if checked.diagnostics else "refused")
    except Exception as error:
        return Report(failure=_failure_of(error))


def _failure_of(error):
    """Whatever kgen raises, other than its own errors, is a finding."""
    if isinstance(error, Unsound):
        return Failure("an unsound proof", str(error))
    return Failure(type(error).__name__, "".join(traceback.format_exception(error, limit=-4)))


def run(proved, announce):
    """A report on each pair of a case and its op. They take turns, and `announce` is told whose turn it is."""
    reports, batch = [Report() for _ in proved], Batch()
    flags = f"{_FLAGS} {os.environ.get('CXXFLAGS', '')}"
    with tempfile.TemporaryDirectory() as cache, mock.patch.dict(os.environ, CXXFLAGS=flags, KGEN_CACHE_DIR=cache):
        trials = {position: _trial(*pair, reports[position], batch) for position, pair in enumerate(proved)}
        while trials:
            for position in list(trials):
                announce(position)
                try:
                    next(trials[position])
                except StopIteration:
                    del trials[position]
                except Exception as error:
                    reports[position].failure = _failure_of(error)
            batch.compile_wanted()
    return reports


def _trial(case, op, report, batch):
    """Fills in `report`. It yields whenever it must wait for `batch` to be compiled."""
    function = load(replace(op, findings=replace(op.findings, verdicts={})) if case.guards_all else op)
    oracle, names = interpreted(op, function, MAX_STEPS), [result.name for result in op.results]
    expected = {}
    for number, call in enumerate(case.calls):
        with suppress(OutOfSteps, OrderMatters), watching(op):
            expected[number] = outcome(oracle, call, names)

    pending, agreed = list(itertools.product(expected, case.targets)), Counter()
    while pending:
        due, pending = pending, []
        for number, target in due:
            try:
                with (
                    nullcontext() if case.optimised else batch.standing_in(),
                    kgen.simulate(case.seed + number) if target == "simulator" else nullcontext(),
                    _FIXED_WIDTHS if case.fixes_widths else nullcontext(),
                    _SHORT_PIECES,
                    kgen.deterministic() if case.deterministic else nullcontext(),
                ):
                    found = outcome(function, case.calls[number], names)
            except PutOff:
                pending.append((number, target))
            except TooManyInstances:
                pass
            else:
                if difference := compare(expected[number], found):
                    report.failure = Failure(f"the {target} differs from the interpreter", difference)
                    return
                agreed[number] += 1
        if pending:
            yield

    for number in range(len(case.calls)):
        report.calls[_ending(expected[number], op) if agreed[number] == len(case.targets) else "skipped"] += 1
    report.stage = "ran" if report.calls.keys() - {"skipped", "refused arguments"} else "uncalled"
    report.features = features.found_in(case.text, op, op_of(function).texts)


def _ending(expected, op):
    if not expected.error:
        return "returned"
    if expected.error["class"] == "ArgumentError":
        return "refused arguments"
    is_in_signature = expected.error["line"] in (parameter.span.line for parameter in op.parameters)
    return "raised for an argument's invariant" if is_in_signature else "raised in the body"


def outcome(function, call, result_names):
    arrays = {name: argument.laid_out() for name, argument in call.items() if isinstance(argument, Array)}
    arguments = call | {name: view for name, (view, _) in arrays.items()}
    memory = {name: whole for name, (_, whole) in arrays.items()}
    try:
        results = function(**arguments)
    except kgen.KernelError as error:
        return Outcome({"class": type(error).__name__} | {name: getattr(error, name) for name in _ATTRIBUTES}, memory)
    results = [results] if len(result_names) == 1 else results or []
    return Outcome(None, memory | dict(zip(result_names, results, strict=True)))


def compare(expected, found):
    """How two outcomes differ, if they do."""
    if repr(expected.error) != repr(found.error):  # NaN is not equal to itself
        return f"expected: {expected.error or 'a result'}\nfound:    {found.error or 'a result'}"
    for name, wanted in expected.arrays.items():
        array = found.arrays[name]
        if (array.shape, array.dtype) != (wanted.shape, wanted.dtype) or not _agree(name, wanted, array):
            return f"expected: {name} = {wanted!r}\nfound:    {name} = {array!r}"
    return None


def _agree(name, wanted, array):
    if name.startswith(ROUGH):
        limits = np.finfo(wanted.dtype)
        return np.allclose(array, wanted, rtol=16 * limits.eps, atol=limits.tiny, equal_nan=True)
    if wanted.dtype == bool:
        return np.array_equal(array.view(np.uint8), wanted.view(np.uint8))
    return np.all((array == wanted) | ((array != array) & (wanted != wanted)))
