import os
import re
from importlib.util import find_spec

import pytest

pytest_plugins = ["tests.support.project", "tests.support.targets"]


def pytest_addoption(parser):
    parser.addoption("--update-golden", action="store_true", help="rewrite golden files instead of comparing them")
    parser.addoption("--every-type", action="store_true", help="try each op with all its types, on every target")
    parser.addoption("--every-type-once", action="store_true", help="the same, each type for one architecture")
    parser.addoption("--need-modules", action="store_true", help="fail tests that would skip for want of a module")


def pytest_configure(config):
    """Compiled ops are shared between workers and kept between runs, apart from the user's own."""
    if not os.environ.get("KGEN_CACHE_DIR"):
        os.environ["KGEN_CACHE_DIR"] = str(config.rootpath / ".pytest_cache" / "d" / "kgen")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    return failed_if_module_is_missing(skipped_without_the_compiler((yield)), item.config)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    return failed_if_module_is_missing(skipped_without_the_compiler((yield)), collector.config)


def failed_if_module_is_missing(report, config):
    if config.getoption("--need-modules") and report.skipped and "could not import" in str(report.longrepr):
        report.outcome, report.longrepr = "failed", report.longrepr[2]
    return report


def skipped_without_the_compiler(report):
    """A machine that only runs ops, as a GPU's often does, may lack the compiler's libraries."""
    missing = report.failed and re.search(r"ModuleNotFoundError: .*\b(lark|z3)\b", str(report.longrepr))
    if missing and not find_spec(missing[1]):
        report.outcome, report.longrepr = "skipped", (report.fspath, 0, f"could not import {missing[1]}")
    return report


@pytest.fixture
def golden(request):
    """Compares text with a golden file, or rewrites the file under --update-golden."""

    def compare(path, text):
        if request.config.getoption("--update-golden"):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text, encoding="utf-8", newline="\n")
        assert path.exists(), f"{path} is missing: run pytest --update-golden"
        assert text == path.read_text(encoding="utf-8"), f"{path} is stale: review, then run pytest --update-golden"

    return compare
