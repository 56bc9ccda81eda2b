from operator import attrgetter

import pytest

from benchmarks.harness.measure import contenders
from benchmarks.reporting.report import Report, duration
from benchmarks.reporting.results import Measurement, Run, Timing
from benchmarks.reporting.summary import IN_THE_MEAN, among, mean_over_ops, ranked

RATIO = attrgetter("ratio")


def timing(runtime, *samples, spelling="checked"):
    return Timing(runtime, spelling, samples[0], samples=list(samples))


def case(op, ratio, group="library", size="large", **fields):
    return Measurement(op, group, "f32", size, [timing("kgen", 1.0), timing("numpy", ratio)], **fields)


def run_of(*cases):
    return Run("cpu", "a processor", 2, 1e9, 1, {"kgen": "1", "torch": None}, list(cases))


def test_an_op_counts_once_however_many_variants_it_has():
    cases = [case("a", 1), case("a", 4), case("a", 16), case("b", 9)]
    assert mean_over_ops(cases, RATIO) == pytest.approx(6)


def test_the_headline_leaves_out_matmuls_outside_specs_and_other_sizes():
    kept = [case("a", 1, "first"), case("b", 2), case("c", 32, "indexing")]
    others = [case("d", 99, "matmul"), case("e", 99, "outside"), case("b", 99, size="tiny")]
    assert mean_over_ops(among(kept + others, IN_THE_MEAN, "large"), RATIO) == pytest.approx(4)


def test_a_failed_case_enters_no_mean():
    assert mean_over_ops([case("a", 5, failures=["differs"])], RATIO) is None


def test_the_worst_come_first():
    assert [found.op for _, found in ranked([case("a", 3), case("b", 0.5), case("c", 2)], RATIO)] == ["b", "c", "a"]


def test_the_ratio_is_of_medians_against_the_fastest_library_and_numba_is_none():
    timings = [
        timing("kgen", 2, 2, 90),
        timing("kgen", 1.6, spelling="unchecked"),
        timing("numpy", 1, 8, 8),
        timing("torch", 6, 6, 7),
        timing("numba", 3),
    ]
    measured = Measurement("a", "library", "f32", "large", timings)
    assert measured.library.runtime == "torch"
    assert (measured.ratio, measured.numba_ratio, measured.check_ratio) == pytest.approx((3, 1.5, 1.25))


def test_bytes_that_are_untouched_are_not_moved_and_results_are_not_scratch():
    measured = case("a", 1, argument_bytes=600, untouched_bytes=100, result_bytes=400, peak_bytes=650)
    assert (measured.bytes_per_second, measured.scratch_ratio) == (900, 0.25)


def test_only_a_library_with_a_clean_and_hopeless_probe_is_dropped():
    probes = [
        Timing("kgen", "slow", 0.1),
        Timing("numba", "fast", 0.0001),
        Timing("numpy", "best", 0.01),
        Timing("numpy", "close", 0.019),
        Timing("torch", "hopeless", 0.03),
        Timing("torch", "disturbed", 0.03, probe_disturbed=True),
    ]
    assert [kept.spelling for kept in contenders(probes)] == ["slow", "fast", "best", "close", "disturbed"]


def test_the_report_names_losses_failures_disturbances_and_missing_peers():
    busy = case("c", 8)
    busy.timings[1].disturbed_samples = 1
    report = Report(run_of(case("a", 0.5), case("b", 2, failures=["differs"]), busy), markdown=True, details=False)
    assert "Skipped torch: it isn't installed." in report.header()
    assert "| busy |" in next(report.case(busy))
    assert {
        "| all ops but the matmuls, vs the fastest library | 2.00x |",
        "Worst large cases vs the fastest library (1 of 2 below 1x):",
        "- 0.50x a f32",
        "- b f32 large: differs",
    } <= set(report.summary())


def users_kernels():
    twin = [timing("kgen", 1.1), timing("kgen", 1.0, spelling="unchecked"), timing("numba", 3.3)]
    learning = [case("a", 1, "learning"), case("a", 4, "learning"), case("b", 16, "learning")]
    return [Measurement("lu", "science", "", "large", twin), *learning, case("c", 9, "learning", failures=["differs"])]


def test_each_group_of_users_kernels_has_a_mean_over_its_cases():
    assert {
        "| science | parallel, unchecked Numba | 1 of 1 | 3.00x | +10.0% | 3.00x lu |",
        "| learning | the faster of eager and compiled PyTorch | 3 of 4 | 4.00x | - | 1.00x a f32 |",
    } <= set(Report(run_of(*users_kernels()), markdown=True, details=False).summary())


def test_the_chart_shows_users_kernels_and_the_library(tmp_path):
    chart = pytest.importorskip("benchmarks.reporting.chart")
    chart.draw(run_of(*users_kernels(), case("gather", 2)), tmp_path / "chart.svg")
    drawn = (tmp_path / "chart.svg").read_text()
    assert all(title in drawn for title in ("science: 3.0x", "learning: 4.0x", "elements): 2.0x", "not shown: 1 of 6"))


def test_a_saved_run_loads_as_it_was(tmp_path):
    run = run_of(case("a", 2, peak_bytes=5))
    run.save(tmp_path / "run.json")
    assert Run.load(tmp_path / "run.json") == run


def test_durations_keep_three_digits():
    assert [duration(seconds) for seconds in (1.234e-7, 9.996e-7, 0.0456, 2)] == ["123 ns", "1 us", "45.6 ms", "2.00 s"]
