"""What passes, fails and stays untested."""

import functools
import re
import shutil

import numpy as np
import pytest

import kgen
import kgen.testing
from kgen.runtime.core.modes import MODE, ORDINARY
from tests.support.errors import ROOT

SCALE = """
op scale[T: float](x: T[N], by: T) -> (out: T[N]):
    parallel i in 0..N:
        out[i] = x[i] * by
"""


def passes(subject, **options):
    return kgen.testing.check_op(subject, **{"targets": ["cpu"], "instances": 1} | options).summary


def complaint(subject, **options):
    with pytest.raises(AssertionError) as caught:
        passes(subject, **options)
    return str(caught.value)


def pasted(report):
    """Runs the program at the end of a report, and gives its names."""
    names = {}
    exec(report[report.index("import kgen.testing") :], names)
    return names


@pytest.fixture
def edited_library(tmp_path):
    def edit(file, old, new):
        specs = shutil.copytree(ROOT / "specs", tmp_path / "specs")
        text = (specs / file).read_text(encoding="utf-8")
        assert old in text
        (specs / file).write_text(text.replace(old, new), encoding="utf-8")
        return kgen.testing.find_ops((specs / file).with_suffix(".kg"))

    return edit


@pytest.mark.parametrize(
    ("name", "file", "old", "new"),
    [
        ("scatter_add", "indexing.py", "np.add.at(", "np.maximum.at("),
        ("kv_cache_write", "indexing.py", "slot >= 0", "slot > 0"),
        ("scatter_add", "indexing.kg", "+= values[k, d]", "last= values[k, d]"),
        ("searchsorted", "search.kg", "return a < b or", "return a <= b or"),
        ("searchsorted", "search.kg", " or (isnan(b) and not isnan(a))", ""),
        ("segment_reduce", "segments.py", '"max": np.maximum', '"max": np.minimum'),
    ],
)
def test_a_wrong_reference_or_spec_fails_with_a_small_case(edited_library, name, file, old, new):
    report = complaint(edited_library(file, old, new)[name])
    assert re.match(rf"{name} failed: \w+(\[.*\])? is .* by the spec, but .* by the reference", report)

    def outcome(callee):
        case = pasted(report.replace("print(op.compiled(*arguments))", f"result = op.{callee}(*arguments)"))
        assert max(map(np.size, case["arguments"])) <= 4
        return np.ravel(case["result"] if case["op"].op.results else case["arguments"][0]).tolist()

    assert outcome("compiled") != outcome("reference")


def planted(subject, spoil):
    """The op with a bug in the simulator alone: `spoil` gets its true function and the arguments."""
    compiled = subject.compiled

    @functools.wraps(compiled)
    def buggy(*arguments):
        return spoil(compiled, *arguments) if MODE.get(ORDINARY).simulator else compiled(*arguments)

    subject.compiled = buggy
    return subject


def clamps(put, cache, at):
    put(cache, np.minimum(at, len(cache) - 1) if len(cache) else at)


def writes_before_raising(put, cache, at):
    cache[at[(at >= 0) & (at < len(cache))]] = 1
    put(cache, at)


def blames_the_last(put, cache, at):
    put(cache, at[::-1].copy())


def ignores_strides(put, cache, at):
    put(cache.copy() if np.ndim(cache) and not cache.flags.c_contiguous else cache, at)


def spoils_its_input(put, cache, at):
    put(cache, at)
    at.sort()


@pytest.mark.parametrize(
    ("bug", "message"),
    [
        (clamps, "the simulator returns\nbut the interpreter raises put: at"),
        (writes_before_raising, "the simulator changed cache, though the call raised"),
        (blames_the_last, "the simulator raises put: at"),
        (ignores_strides, "by the simulator, but 1.0 by the interpreter"),
        (spoils_its_input, "the simulator changed at, though it isn't `mut`"),
    ],
)
def test_a_target_that_strays_from_the_interpreter(write_op, bug, message):
    put = write_op("op put(cache: mut f32[N], at: i64[K] in 0..N):\n    parallel k in 0..K:\n        cache[at[k]] = 1")
    report = complaint(planted(put, bug), targets=["simulator"], instances=2)
    assert message in report
    assert "with kgen.simulate(0):" in report


def test_a_guard_that_is_off_by_one_only_raises_and_still_fails(write_op):
    spec = """
        op shifted(x: f32[N], by: i64[N] in 0..4) -> (out: f32[N]):
            parallel i in 0..N:
                if i + by[i] <= N:
                    out[i] = x[i + by[i]]
    """
    reference = "def shifted(x, by):\n    return np.append(x, [0] * 4)[np.arange(len(x)) + by]"
    assert "the reference has a result, but the spec raises" in complaint(write_op(spec, reference))
    passes(write_op(spec.replace("<=", "<"), reference))


def test_sizes_for_which_only_the_spec_raises_are_not_avoided(write_op):
    spec = """
        op pairs(x: i64[N]) -> (count: i64):
            for i in 0..cdiv(N, 2):
                count += i64(x[2 * i] < x[2 * i + 1])
    """
    report = complaint(write_op(spec, "def pairs(x):\n    return (x[:-1:2] < x[1::2]).sum()"))
    assert "the reference has a result" in report and "np.zeros((1,), np.int64)" in report


def test_the_interpreter_decides_which_calls_raise(write_op):
    spec = """
        op ratio(a: i64[N], b: i64[N], at: i64[N]) -> (out: i64[N]):
            parallel i in 0..N:
                out[i] = a[at[i]] * 3 // b[i]
    """
    summary = passes(write_op(spec, "def ratio(a, b, at):\n    return a[at] * 3 // b"), examples=100)
    assert int(re.search(r"(\d+) refused", summary)[1]) > 10


@pytest.mark.parametrize(
    ("reference", "message"),
    [
        ("def scale(x, by):\n    return x * by + 0 * x[0]", r"the reference raises IndexError: .*one.py:3"),
        ("def scale(x, by):\n    return x * by, by", "the reference gives 2 results, but the op has 1"),
        ("def scale(x, by):\n    return (x * by)[:, None]", r"out has shape \(0,\) by the spec, but \(0, 1\)"),
        ("def scale(x, by):\n    return x.astype(str)", "not numbers"),
        ("def scale(x, by):\n    return x * by * 1.0001", r"\(±.*\) by the reference"),
        ("def scale(x, by):\n    return np.float32(x) * np.float32(by)", "np.float64"),
        ("import no_such_module", "one.py raises ModuleNotFoundError"),
        ("def scale_inputs(random):\n    yield np.ones(3)", "must yield tuples or dicts"),
        ("def scale_inputs(random):\n    yield np.ones((3, 3)), 1", "x has 2 axes"),
    ],
)
def test_mistakes_in_the_reference_file(write_op, reference, message):
    assert re.search(message, complaint(write_op(SCALE, reference)))


def test_a_reference_may_ask_for_more_room(write_op):
    passes(write_op(SCALE, "scale_tolerance = 1e-3\ndef scale(x, by):\n    return np.float64(x) * by * 1.0001"))


def test_a_reference_may_leave_inputs_out(write_op):
    reference = "from hypothesis import assume\ndef scale(x, by):\n    assume({})\n    return abs(np.float64(x) * by)"
    passes(write_op(SCALE, reference.format("by > 0 and (x > 0).all()")))
    assert "untested" in complaint(write_op(SCALE, reference.format(False)))


def test_the_room_for_floats_follows_the_computation(write_op):
    spec = """
        op statistics[T: float](x: T[N]) -> (total: T, smooth: T[N], shares: T[N]):
            total = sum(x[i] for i in 0..N)
            weight = sum(exp(x[i]) for i in 0..N)
            parallel i in 0..N:
                smooth[i] = x[i] * (1 + tanh(x[i] - 1))
                shares[i] = exp(x[i]) / weight
    """
    reference = """
        def statistics(x):
            x = x.astype(np.float64)
            return x.sum(), x * (1 + np.tanh(x - 1)), np.exp(x) / np.exp(x).sum()
    """
    passes(write_op(spec, reference), examples=60)


def test_terms_that_cancel_get_room_but_not_without_limit(write_op):
    spec = "op total(x: f32[N]) -> (out: f32):\n    for i in 0..N:\n        out += x[i]"
    inputs = "def total_inputs(random):\n    yield ([1e8, 1, -1e8],)\n"
    passes(write_op(spec, inputs + "def total(x):\n    return np.float64(x).sum()"))
    wrong = "def total(x):\n    return np.float64(x).sum() + 1e4 * (1e7 < x.max(initial=0) < 1e9)"
    assert "failed" in complaint(write_op(spec, inputs + wrong))


def test_a_tie_is_not_taken_for_rounding(write_op):
    spec = SCALE.replace("x[i] * by", "x[i] * by if x[i] > 1 else 0")
    assert "failed" in complaint(write_op(spec, "def scale(x, by):\n    return np.where(x >= 1, x * by, 0)"))


def test_a_size_that_may_be_negative_counts_as_an_invariant(write_op):
    assert "1 of 1 invariants broken" in passes(write_op("op gaps(x: f32[N]) -> (out: f32[N - 1]):\n    pass"))


NEEDLE = """
op needle(x: i64[N]) -> (total: i64):
    require all(x[i] == 12345 * i for i in 0..N)
    total = sum(x[i] for i in 0..N)
"""


def test_valid_only_when_trivial_is_untested_until_inputs_are_supplied(write_op):
    report = complaint(write_op(NEEDLE))
    assert report.startswith("needle untested: found no valid inputs") and "needle_inputs" in report
    supplied = "def needle_inputs(random):\n    yield {'x': [0, 12345]}\n    yield (np.arange(9) * 12345,)\n"
    assert "2 valid calls" in passes(write_op(NEEDLE, supplied))
    assert "total is 12345 by the spec" in complaint(write_op(NEEDLE, supplied + "needle = len"))
    assert "is refused" in complaint(write_op(NEEDLE, supplied.replace("9) * 12345", "9)")))


def test_a_choice_without_valid_inputs_is_untested(write_op):
    spec = """
        op count(x: i64[N], mode: "any" | "rare") -> (n: i64):
            require all(mode == "any" or x[i] == 12345 for i in 0..N)
            n = N
    """
    assert 'no valid inputs with mode = "rare"' in complaint(write_op(spec, "count = lambda x, mode: len(x)"))


COUNT_DOWN = """
op count_down(x: i64[N]) -> (steps: i64[N]):
    parallel i in 0..N:
        left = x[i]
        while left != {end}:
            left = (left + 2) % 8
            steps[i] += 1
"""


def test_a_call_that_may_not_end_reaches_no_target(write_op):
    """Odd numbers never get to 0, and nothing gets to 1000."""
    passes(write_op(COUNT_DOWN.format(end=0)), steps=300)
    report = complaint(write_op(COUNT_DOWN.format(end=1000)), steps=300)
    assert "untested" in report and "didn't finish in 300 steps" in report


@pytest.mark.parametrize("options", [{"instances": 0}, {"seed": -1}, {"targets": "cpu"}, {"targets": ["tpu"]}], ids=str)
def test_bad_options(write_op, options):
    with pytest.raises(ValueError, match=next(iter(options))):
        passes(write_op(SCALE), **options)
