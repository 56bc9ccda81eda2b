import itertools
import re
from dataclasses import replace
from functools import partial
from unittest import mock

import pytest

from kgen.check import check_source
from kgen.diagnostics import Source
from tests.fuzz import campaign, features, planted, workers
from tests.fuzz.cases import TARGETS, case_of
from tests.fuzz.inputs import size_of
from tests.fuzz.shrinking import shrink
from tests.fuzz.specs import FURTHER_SHAPES, generate

DIFFERS, UNSOUND = "differs from the interpreter", "an unsound proof"

# Each bug, a seed from which the search is short, what specs worth trying look like, and how the fuzzer must see it.
PLANTED = [
    (planted.bound_off_by_one, 6, r" in 0\.\.\w+,", DIFFERS),
    (planted.dropped_guard, 422, r"\] \* ", DIFFERS),
    (planted.dropped_barrier, 104, r"shared\(", DIFFERS),
    (planted.truncating_division, 14375, r"\(x\d+\[\w+\] // ", DIFFERS),
    (planted.step_ignored, 590, r"^ +for .* step ", DIFFERS),
    (planted.range_fused_into_a_partial_read, 246, r"\] in 0\.\.[\s\S]*^ +if ", DIFFERS),
    (planted.zero_fill_dropped, 6, r"^ +if ", DIFFERS),
    (planted.argument_changed_before_a_fault, 490, r"^ +state\d+\[.* (//|%|\*) ", DIFFERS),
    (planted.load_reused_after_a_store, 4323, r"^( +)(out\d+\[\w+\]) \S*= .*\2.*\n\1\S.*= .*\2", DIFFERS),
    (planted.last_store_unordered, 311, r"idx.* last= ", DIFFERS),
    (planted.copies_always_added, 33, r"^ +out\d+\[idx.*\] (max|min)= ", DIFFERS),
    (planted.stale_fact, 17, r"^ +(at|w)\d+ = ", UNSOUND),
    (planted.last_iteration_unproved, 182, r"\[\w+ \+ 1\]|0\.\.\w \+ 1:", UNSOUND),
    (planted.race_missed, 5099, r"^ +out\d+\[i\d+ [+-] 1\] .*= .*out\d+\[", UNSOUND),
    (planted.contention_missed, 12, r"^ +out\d+\[idx.* \+= ", UNSOUND),
    (planted.fault_record_shared, 666, r"^ +out\d+\[i\d+\] = x\d+\[i\d+\]$", DIFFERS),
    (planted.launches_not_held, 21848, r"^ +state\d+\[.*\n(.*\n)*    \w.*\b(sum|max|min)\(.* for ", DIFFERS),
]


@pytest.fixture(scope="module")
def worker():
    with workers.environment(), workers.Worker() as worker:
        yield worker


def first_failure(worker, bug, start, pattern, kind, optimised_share=0, lowered_share=1):
    texts = ((seed, generate(seed)[0]) for seed in range(start, start + 50_000))
    seeds = (seed for seed, text in texts if len(text) < 500 and re.search(pattern, text, re.MULTILINE))
    cases = (case_of(seed, optimised_share, lowered_share) for seed in seeds)
    for size in (1, 4, 12, 24, 48):
        batch = list(itertools.islice(cases, size))
        for case, report in zip(batch, worker.run(batch, bug), strict=True):
            if report.failure and kind in report.failure.kind:
                return case, report.failure
    pytest.fail(f"{bug.__name__} went unnoticed")


def test_targets_agree_with_the_interpreter():
    with workers.environment():
        totals = campaign.run(campaign.distinct_cases(0, optimised_share=0.03), count=40)
    assert not totals.failures, "\n".join(campaign.describe(*failure) for failure in totals.failures)
    assert min(totals.specs["returned"], totals.specs["raised in the body"]) > totals.specs["ran"] / 5
    for target in TARGETS:
        assert totals.runs[f"{target} with 32768 elements or more"] and totals.runs[f"{target} raising MemoryError"]


def test_specs_are_well_typed():
    for seed in range(200):
        text, _ = generate(seed)
        assert not check_source(Source(f"seed {seed}", text)).diagnostics, text


def test_specs_cover_the_language():
    missing = set(features.CONSTRUCTS)
    texts = (generate(seed)[0] for seed in itertools.count())
    for text in itertools.islice((text for text in texts if len(text) <= campaign.LONGEST), 5000):
        missing -= features.constructs_in(text)
        if not missing:
            break
    assert not missing


@pytest.mark.parametrize(("bug", "start", "pattern", "kind"), PLANTED, ids=[bug.__name__ for bug, *_ in PLANTED])
@mock.patch.dict(FURTHER_SHAPES, clear=True)
def test_planted_bug_is_found(worker, bug, start, pattern, kind):
    case, _ = first_failure(worker, bug, start, pattern, kind)
    (without_bug,) = worker.run([case])
    assert not without_bug.failure


def test_failure_is_shrunk(worker):
    case, failure = first_failure(worker, planted.contention_missed, 0, r"^ +out\d+\[idx.* \+= .*\n.*\n", UNSOUND)
    small, same = shrink(case, failure, partial(worker.run, context=planted.contention_missed))
    (call,) = small.calls
    assert same.kind == failure.kind
    assert len(small.text) < 0.75 * len(case.text)
    assert size_of(call) <= min(map(size_of, case.calls)) + 4


def test_crash_is_put_down_to_its_spec(worker):
    """A subscript far outside its array, with no guard, ends the process."""
    text = "op f(x: i64[N], at: i64) -> (out: i64):\n    out = x[at]\n"
    harmless = replace(case_of(0, lowered_share=1), text=text, calls=({"x": [5], "at": 0},))
    fatal = replace(harmless, calls=({"x": [5], "at": 1 << 57},))
    reports = worker.run([harmless, fatal, harmless], planted.subscripts_unguarded)
    assert [report.failure and report.failure.kind for report in reports] == [None, "a crash", None]
