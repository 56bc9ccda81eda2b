"""Tests one op: the reference file's own inputs, valid calls, calls that break one invariant, and bad arguments.

Only the first few variants are compiled. The rest compare the interpreter with the reference, which costs no
compilation, so a spec and its reference meet in every dtype and choice.
"""

from __future__ import annotations

import itertools
import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

import numpy as np
from hypothesis.strategies import SearchStrategy

from kgen import ir
from kgen.runtime.core.debug import debug_arguments
from kgen.runtime.core.errors import ArgumentError
from kgen.runtime.op import in_order, op_of
from kgen.testing.bad_calls import bad_arguments
from kgen.testing.inputs.shrinking import shrunk
from kgen.testing.inputs.strategies import Calls, search
from kgen.testing.inputs.variants import Variant, covering, dimensions
from kgen.testing.model.calls import Call
from kgen.testing.model.contract import Contract
from kgen.testing.model.options import Options
from kgen.testing.model.subjects import Subject
from kgen.testing.outcomes.judging import Agreed, Judge, Mismatch, described, failed_check
from kgen.testing.outcomes.targets import Target, target, target_names

_PROBES = 40
_MOST_UNFINISHED = 12
"""Looking for a valid call stops after so many in a row that may never end."""


class Report(NamedTuple):
    op: str
    status: Literal["passed", "failed", "untested"]
    summary: str
    case: str | None = None
    """A program that shows the failure."""

    def __str__(self) -> str:
        return f"{self.op} {self.status}: {self.summary}" + (f"\n\n{self.case}" if self.case else "")


def check_op(subject: Subject, **options: object) -> Report:
    """Tests an op of `find_ops` as `kgen test` does, and raises AssertionError if it fails or stays untested.

    The options are `targets`, `instances`, `examples`, `steps` and `seed`.
    """
    __tracebackhide__ = True
    report = examine(subject, Options(**options))  # type: ignore[arg-type]
    if report.status != "passed":
        raise AssertionError(str(report))
    return report


def examine(subject: Subject, options: Options) -> Report:
    examination = _Examination(subject, options)
    try:
        supplied = _supplied_calls(subject, options.seed)
    except Exception as error:
        return Report(subject.name, "failed", f"{_shown(subject, '.py')} raises {described(error)}")
    try:
        with debug_arguments(False):
            examination.run(supplied)
    except Mismatch as mismatch:
        case = mismatch.call.as_python(_shown(subject, ".kg"), subject.name, mismatch.callee, options.seed)
        return Report(subject.name, "failed", str(mismatch), case)
    return examination.report()


def _shown(subject: Subject, suffix: str) -> str:
    path = subject.path.with_suffix(suffix)
    return os.path.relpath(path) if path.is_relative_to(os.getcwd()) else str(path)


def _supplied_calls(subject: Subject, seed: int) -> list[Call]:
    calls = []
    for given in subject.inputs(np.random.default_rng(seed)) if subject.inputs else ():
        if not isinstance(given, tuple | Mapping):
            raise TypeError(f"{subject.name}_inputs must yield tuples or dicts, not a {type(given).__name__}")
        arguments = in_order(subject.compiled, *(((), dict(given)) if isinstance(given, Mapping) else (given, {})))
        binding = op_of(subject.compiled).bind(arguments)
        values = (binding.memory.dense_copy(v) if i in binding.shapes else v for i, v in enumerate(binding.values))
        calls.append(Call(dict(zip((parameter.name for parameter in subject.op.parameters), values, strict=True))))
    return calls


class _Examination:
    def __init__(self, subject: Subject, options: Options) -> None:
        self.subject, self.options, self.contract = subject, options, Contract(subject.op)
        self.judge = Judge(subject, self.contract, options.steps)
        self.targets = [target(name, options.seed) for name in target_names(options.targets)]
        self.dimensions = dimensions(subject.op)
        self.instances = self.valid = self.refused = self.bad_arguments = 0
        self.broken: set[ir.Check] = set()
        self.has_run = False
        """Whether the targets have run a valid call that isn't trivial."""
        self.chosen: set[tuple[str, str]] = set()
        self.unfinished_before = 0

    def run(self, supplied: Sequence[Call]) -> None:
        options = self.options
        for call in supplied:
            agreed = self._record(call, self.targets, is_supplied=True)
            if agreed and agreed.error:
                raise Mismatch(f"an input of {self.subject.name}_inputs is refused: {agreed.error}", call, "cpu")
        for calls, first in itertools.islice(self._variants(), None if self.subject.reference else options.instances):
            is_compiled = self.instances < options.instances
            examples = options.examples if is_compiled else options.examples // 4 + 1
            self._explore(calls.valid(), self.targets if is_compiled else [], examples, first)
            if not self.instances:
                self._break_invariants(calls)
                self._spoil_arguments(first)
            self.instances += is_compiled
        if supplied and not self.instances:
            self._spoil_arguments(supplied[0])

    def _variants(self) -> Iterator[tuple[Calls, Call]]:
        """Each variant's calls, and one that seems valid. The second variant is the first again, but strided."""
        found = covering(self.dimensions, self._probe, self.options.instances, self.options.seed)
        for count, (variant, call) in enumerate(found):
            yield Calls(self.contract, variant), call
            if count == 0 and self.options.instances > 1 and call.arrays:
                yield Calls(self.contract, variant, strided=True), call

    def _probe(self, variant: Variant) -> tuple[Variant, Call] | None:
        """A call that seems valid, and the variant with that call's static sizes."""
        found: list[Call] = []

        def accepts(call: Call) -> bool:
            gave_up = self.judge.unfinished - self.unfinished_before >= _MOST_UNFINISHED
            if not gave_up and not found and self.judge.seems_valid(call) and self._is_nontrivial(call):
                found.append(call)
            return bool(found)

        search(Calls(self.contract, variant, loose_statics=True).nonempty(), accepts, _PROBES, self.options.seed, False)
        if not found:
            return None
        sizes = {**found[0].values, **self.judge.bind(found[0]).sizes}
        return {key: sizes[key.name] if key.kind == "static" else value for key, value in variant.items()}, found[0]

    def _is_nontrivial(self, call: Call) -> bool:
        """Whether the call is non-trivial. Nearly any op is right for empty arrays, or for one element."""
        sizes = self.judge.bind(call).sizes.values()
        return all(array.size for array in call.arrays.values()) and max(sizes, default=2) > 1

    def _record(self, call: Call, targets: Sequence[Target], is_supplied: bool = False) -> Agreed | None:
        agreed = self.judge.judge(call, targets, is_supplied)
        if agreed and agreed.error:
            self.refused += 1
        elif agreed:
            self.valid += 1
            if is_supplied or self._is_nontrivial(call):
                self.chosen |= {item for item in call.values.items() if isinstance(item[1], str)}
                self.has_run |= bool(targets)
        return agreed

    def _explore(
        self, strategy: SearchStrategy[Call], targets: Sequence[Target], examples: int, first: Call | None = None
    ) -> None:
        mismatches: list[Mismatch] = []

        def fails(call: Call) -> bool:
            try:
                agreed = self._record(call, targets)
            except Mismatch as mismatch:
                mismatches.append(mismatch)
                return True
            check = failed_check(agreed.error if agreed else None)
            if check in self.contract.breakable and check not in self.broken and self.judge.breaks_only(call, check):
                self.broken.add(check)
            return False

        # Outside the search, a compiler that doesn't work is reported at once, not shrunk.
        if first:
            fails(first)
        search(strategy, fails, examples, self.options.seed + self.valid, shrinks=True)
        self.unfinished_before = self.judge.unfinished
        if mismatches:
            while any(map(fails, self._shrunk(mismatches[-1].call))):
                pass
            raise mismatches[-1]

    def _shrunk(self, call: Call) -> Iterator[Call]:
        try:
            return shrunk(call, self.judge.bind(call))
        except ArgumentError:
            return iter(())

    def _break_invariants(self, calls: Calls) -> None:
        for check in (*self.contract.breakable, *self.contract.host_obligations):
            self._explore(calls.breaking(check), self.targets, self.options.examples // 3 + 1)

    def _spoil_arguments(self, call: Call) -> None:
        for one in self.targets:
            try:
                with one.entered():
                    self.bad_arguments = len(bad_arguments(self.subject.compiled, *call.fresh(one.upload)))
            except AssertionError as error:
                raise Mismatch(f"on the {one.name}, {error}", call, one.name) from None

    def report(self) -> Report:
        name = self.subject.name
        missing = [
            f'{dimension.name} = "{option}"'
            for dimension, options in self.dimensions.items()
            for option in options
            if dimension.kind == "choice" and (dimension.name, option) not in self.chosen
        ]
        if not self.has_run or (missing and self.subject.reference):
            which = f" with {' or '.join(missing)}" if self.has_run else ""
            why = f"\nthe interpreter didn't finish in {self.options.steps} steps" if self.judge.unfinished else ""
            why += f"\none try raised {self.judge.last_refusal}" if self.judge.last_refusal else ""
            cure = f"yield some from `def {name}_inputs(random)` in {_shown(self.subject, '.py')}"
            return Report(name, "untested", f"found no valid inputs{which}: {cure}{why}")
        parts = [
            f"{self.valid} valid calls against the {'reference' if self.subject.reference else 'interpreter'}",
            f"{self.refused} refused",
            f"{len(self.broken)} of {len(self.contract.breakable)} invariants broken",
            f"{self.bad_arguments} bad arguments",
        ]
        return Report(name, "passed", ", ".join(parts) + (f"; not tried: {', '.join(missing)}" if missing else ""))
