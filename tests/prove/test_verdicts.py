"""In cases/, a line ends in `# host`, `# kernel` or `# error` if that is the worst that becomes of its checks.

So every other line must be proved, and no golden update can make a marked one pass as proved.
"""

import re
import subprocess
import sys
from functools import cache
from pathlib import Path

import pytest

from kgen import ir
from kgen.check import check_source
from kgen.diagnostics import Source, SpecError
from kgen.ir.walk import checks_in, find
from kgen.prove import format_verdicts, prove

HERE = Path(__file__).parent
CASES = sorted((HERE / "cases").glob("*.kg"))
LIBRARY = sorted((HERE.parents[1] / "specs").glob("*.kg"))


@cache
def outcomes(path):
    """Each op of the file, proved, or else its error."""
    checked = check_source(Source(path.name, path.read_text(encoding="utf-8")), path.parent)
    assert not checked.diagnostics, SpecError(checked.diagnostics)
    found = {}
    for op in checked.ops:
        try:
            found[op.name] = prove(op)
        except SpecError as error:
            found[op.name] = error
    return found


def describe(outcome):
    if isinstance(outcome, SpecError):
        return f"{outcome}\n"
    uncontended = sorted((ir.spelled(loop), ir.spelled(array)) for loop, array in outcome.findings.uncontended)
    return format_verdicts(outcome) + "".join(f"uncontended: {array} over {loop}\n" for loop, array in uncontended)


def report(path):
    return "\n".join(f"== {name}\n{describe(outcome)}" for name, outcome in outcomes(path).items())


def marks_earned(outcome):
    if isinstance(outcome, SpecError):
        return {diagnostic.span.line: "error" for diagnostic in outcome.diagnostics}
    callers_duty = {
        verify.check
        for verify in find(outcome.body, ir.Verify)
        if isinstance(verify.subject, ir.Array) and verify.subject.space == "argument"
    }
    assert all(outcome.findings.verdict(check).place == "kernel" for check in callers_duty)
    checks = [check for check in checks_in(outcome.body) if check not in callers_duty]
    return {
        check.span.line: place
        for place in ("host", "kernel")
        for check in checks
        if outcome.findings.verdict(check).place == place
    }


@pytest.mark.parametrize("path", CASES, ids=lambda path: path.stem)
def test_each_line_gets_the_verdict_that_it_is_marked_with(path):
    lines = path.read_text(encoding="utf-8").split("\n")
    marked = {(line, n, mark[1]) for n, line in enumerate(lines, 1) if (mark := re.search(r"# (\w+)$", line))}
    earned = {(lines[n - 1], n, mark) for op in outcomes(path).values() for n, mark in marks_earned(op).items()}
    assert earned == marked


@pytest.mark.parametrize("name", ["host", "independent", "refused"])
def test_host_tests_and_messages(name, golden):
    golden(HERE / "golden" / f"{name}.txt", report(HERE / "cases" / f"{name}.kg"))


def test_library_verdicts(golden):
    golden(HERE / "golden" / "library.txt", "\n".join(map(report, LIBRARY)))


def test_plain_updates_are_allowed_only_where_iterations_never_meet():
    ops = outcomes(HERE / "cases" / "independent.kg")
    assert ops["unique_slots"].findings.uncontended == {("k", "total")}
    assert ops["rows_contend_and_columns_do_not"].findings.uncontended == {("d", "out")}
    assert not ops["plus_and_minus"].findings.uncontended


def test_outcomes_depend_on_neither_hash_seed_nor_earlier_ops(monkeypatch):
    paths = [HERE / "cases" / "host.kg", HERE / "cases" / "refused.kg"]
    script = f"""
import runpy, sys, pathlib
report = runpy.run_path({__file__!r})["report"]
print(*reversed([report(pathlib.Path(path)) for path in reversed(sys.argv[1:])]), sep="", end="")
"""
    monkeypatch.setenv("PYTHONHASHSEED", "7")
    fresh = subprocess.run([sys.executable, "-c", script, *paths], capture_output=True, text=True, check=True)
    assert fresh.stdout == "".join(map(report, paths))
