"""The calls that are recorded: the benchmark's, the fuzzer's, and those of tests."""

import itertools
import re
from contextlib import nullcontext, suppress
from dataclasses import replace
from unittest import mock

import ml_dtypes
import numpy as np
import pytest

import kgen
from benchmarks.cases import select
from benchmarks.cases.draw import Draw
from benchmarks.cases.exchange import fetch
from benchmarks.runtimes.base import calling_as
from benchmarks.runtimes.compiled import outside
from kgen import ir
from kgen.driver.pipeline import files_of
from kgen.runtime.binding import widths
from tests.fuzz import batches, campaign, trials
from tests.fuzz.inputs import Caller
from tests.fuzz.specs import generate
from tests.fuzz.statements import ROUGH

_VECTOR_CODE = re.compile(r"\bsimd::|\bkg::add_(products|\w+_differences)\b")
_SCALES = ("short",) * 3 + ("long",) * 8 + ("longer",)
_TOLERANCES = {2: 2e-2, 4: 2e-5, 8: 1e-11}
"""By the bytes of a float, as a fraction of an array's largest: a sum's order depends on the width of a vector."""


def _regrouped(name, array):
    sizes = np.abs(array.astype(float))
    return 0, _TOLERANCES[array.itemsize] * sizes[np.isfinite(sizes)].max(initial=0)


def _rough(name, array):
    limits = ml_dtypes.finfo(array.dtype)
    return (16 * float(limits.eps), float(limits.tiny)) if name.startswith(ROUGH) else None


def benchmarks(recorder, names):
    """A user's kernel runs tiny, at an odd size, and with rows as long as its own, in a large call's instance."""
    sizings = (
        (lambda full, tiny: tiny, widths.LARGE_CALL),
        (lambda full, tiny: min(full, 2 * tiny + 1), 1 << 60),
        (lambda full, tiny: full if 64 <= full <= widths.WIDEST and full <= 16 * tiny else min(full, 2 * tiny), 1),
    )
    for case in select(names, ["1"], ["tiny"]):
        name, group = case.benchmark.op, case.benchmark.group
        function = getattr(kgen.indexing, name) if group == "indexing" else outside(name)
        for sized, large_call in sizings:
            draw = Draw(case.variant, "tiny", 1 if sized is sizings[0][0] else 13)
            draw.sized = sized
            try:
                arguments = fetch(list(case.benchmark.make(draw).arguments), lambda array: array)
            except (ValueError, IndexError):  # not every size makes sense
                continue
            with (
                recorder.noting(None, _regrouped),
                mock.patch.object(widths, "LARGE_CALL", large_call),
                suppress(kgen.KernelError),
            ):
                calling_as(name, function, *arguments)()


def fuzzed(recorder, seed, count):
    """Specs with vector code in their own loops, and those of their calls whose outcome an oracle can confirm."""
    proved = list(itertools.islice(_with_vector_code(seed), count))
    try_on = trials._Trial.try_on

    def noting(trial, target, call, expected):
        macros = tuple(flag.removeprefix("-D") for flag in batches._LOWERED_THRESHOLDS) * trial.case.lowered
        if expected.is_exact:
            with recorder.noting(f"seed_{trial.case.seed}", _rough, macros):
                try_on(trial, target, call, expected)

    with mock.patch.object(trials._Trial, "try_on", noting), mock.patch.object(trials, "_MOST_SHORTAGES", 0):
        reports = trials.run(proved, lambda turn: None, {})
    for (case, _), report in zip(proved, reports, strict=True):
        if report.failure:
            print(campaign.describe(case, report.failure), flush=True)
    return not any(report.failure for report in reports)


def _with_vector_code(seed):
    for case in campaign.distinct_cases(seed):
        op = trials.prove(case)
        if not isinstance(op, ir.Op):
            continue
        with trials._ALWAYS_IN_LANES if case.in_lanes else nullcontext():
            kernels = files_of(op)[f"{op.name}.cpp"].split("\nstatic void ")
        if any(_VECTOR_CODE.search(kernel) for kernel in kernels if not kernel.startswith(f"{op.name}_check_")):
            calls = tuple(map(Caller(generate(case.seed)[1], case.seed).call, _SCALES))
            yield replace(case, calls=calls, targets=("cpu",), guards_all=False, freezes=False, fixes_widths=False), op


def tests(recorder, paths):
    with recorder.noting(None, _regrouped):
        return pytest.main(["-q", "-p", "no:cacheprovider", *paths]) == 0
