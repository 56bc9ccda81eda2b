"""Many calls, threads and processes, and the cache that they share."""

import os
import runpy
import shlex
import shutil
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import kgen
import kgen.testing
from generated import gather
from kgen.runtime.toolchain import cache, cxx
from tests.support.errors import ROOT
from tests.support.targets import Target

HANG = 600
"""Seconds after which a process is taken to hang."""
HOST_TARGETS = ["cpu", "simulator"]

PRELUDE = """
import contextlib, os, signal, sys
import numpy as np
import generated, kgen

def on(target):
    return kgen.simulate() if target == "simulator" else contextlib.nullcontext()

def gathers(target, count):
    x, idx = np.arange(2 * count, dtype=np.float32).reshape(count, 2), np.arange(count)[::-1].copy()
    with on(target):
        return np.array_equal(generated.gather(x, idx), x[idx])
"""

FORK = f"""
assert gathers(sys.argv[1], 300_000)
if (child := os.fork()) == 0:
    signal.alarm({HANG // 2})
    os._exit(0 if gathers(sys.argv[1], 300_000) else 1)
assert gathers(sys.argv[1], 300_000)
print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
"""

FLOAT_SUM = """
values = np.random.default_rng(0).normal(size=(400_000, 1)).astype(np.float32)
with kgen.deterministic():
    print(generated.scatter_add(values, np.arange(len(values)) % 3, 3).tobytes().hex())
"""

# The compiler, but that it logs each run. With STALL set, it leaves half a file, says so, and never ends.
WRAPPER = """#!/bin/sh
if [ -n "$STALL" ]; then
    for output; do :; done
    echo half > "$output"
    echo stalled > "$STALL"
    exec sleep {hang}
fi
echo run >> {log}
exec {compiler} "$@"
"""


def start(program, *arguments, **environment):
    command = [sys.executable, "-c", PRELUDE + program, *arguments]
    return subprocess.Popen(
        command, cwd=ROOT, env=os.environ | environment, stdout=subprocess.PIPE, text=True, start_new_session=True
    )


def output_of(process):
    output, _ = process.communicate(timeout=HANG)
    assert process.returncode == 0
    return output.strip()


class LoggingCompiler:
    def __init__(self, folder):
        self.path, self.log = folder / "logging-c++", folder / "runs"
        self.log.touch()
        self.path.write_text(
            WRAPPER.format(hang=HANG, log=shlex.quote(str(self.log)), compiler=shlex.join(cxx.compiler()))
        )
        self.path.chmod(0o755)
        self.environment = {"CXX": shlex.quote(str(self.path)), "KGEN_CACHE_DIR": str(folder / "cache")}

    @property
    def runs(self):
        return len(self.log.read_text().splitlines())


def test_a_bad_call_does_not_poison_the_next(target):
    x = np.arange(10, dtype=np.float32).reshape(5, 2)
    for turn in range(1000):
        with pytest.raises(kgen.BoundsError) as caught:
            target(gather, x, np.array([0, 5 + turn]))
        assert (caught.value.position, caught.value.value) == ((1,), 5 + turn)
        assert np.array_equal(target(gather, x, np.array([turn % 5])), x[[turn % 5]])


@pytest.mark.parametrize("count", [3, 50_000])
def test_only_the_thread_with_the_bad_index_raises(target, count):
    x, together = np.arange(16, dtype=np.float32).reshape(8, 2), threading.Barrier(8)

    def call(thread, bad_thread):
        idx = np.full(count, thread)
        idx[-1] += 100 * (thread == bad_thread)
        together.wait(HANG)
        return target(gather, x, idx)

    with ThreadPoolExecutor(8) as pool:
        for bad_thread in range(8):
            for thread, job in enumerate([pool.submit(call, thread, bad_thread) for thread in range(8)]):
                if thread == bad_thread:
                    assert (job.exception().position, job.exception().value) == ((count - 1,), 100 + thread)
                else:
                    assert np.array_equal(job.result(), np.broadcast_to(x[thread], (count, 2)))


@pytest.mark.parametrize("name", HOST_TARGETS)
def test_a_call_after_a_fork(name):
    assert output_of(start(FORK, name, KGEN_NUM_THREADS="4")) == "0"


def test_deterministic_sums_do_not_depend_on_the_thread_count():
    assert len({output_of(start(FLOAT_SUM, KGEN_NUM_THREADS=threads)) for threads in ("1", "2", "5")}) == 1


def test_processes_race_to_fill_an_empty_cache(tmp_path):
    compiler, stalled = LoggingCompiler(tmp_path), tmp_path / "stalled"
    program = f"print(all(gathers(target, 5) for target in {HOST_TARGETS}))"
    os.mkfifo(stalled)
    with start(program, STALL=str(stalled), **compiler.environment) as victim:
        try:
            subprocess.run(["cat", stalled], timeout=HANG, capture_output=True, check=True)
            others = [start(program, **compiler.environment) for _ in range(7)]
        finally:
            os.killpg(victim.pid, signal.SIGKILL)
    assert [output_of(process) for process in others] == ["True"] * 7
    entries = sorted((tmp_path / "cache").glob("*.so"), key=lambda entry: entry.stat().st_mtime_ns)
    assert compiler.runs == len(entries), "each entry was compiled once"

    os.truncate(entries[-1], entries[-1].stat().st_size // 2)
    assert output_of(start(program, **compiler.environment)) == "True"
    assert compiler.runs == len(entries) + 1


def test_a_changed_helper_is_recompiled(target, compiler, tmp_path):
    specs, package = tmp_path / "specs", tmp_path / "built"
    specs.mkdir()
    (specs / "use.kg").write_text("from helper import scale\nop use(x: i64[1]) -> (y: i64):\n    y = scale(x[0])\n")
    for factor in (2, 3):
        (specs / "helper.kg").write_text(f"def scale(v):\n    return {factor} * v\n")
        kgen.testing.assert_up_to_date(specs, package, update=True)
        assert target(runpy.run_path(str(package / "use.py"))["use"], np.array([5])) == 5 * factor


@pytest.fixture
def own_headers(tmp_path, monkeypatch):
    """A copy for the runtime to read. It digests the headers once in a process, so a change must say so."""
    headers = shutil.copytree(cache.TEMPLATES, tmp_path / "templates")
    for module in (cache, cxx):
        monkeypatch.setattr(module, "TEMPLATES", headers)

    def change():
        with (headers / "kgen" / "types.h").open("a") as header:
            header.write("// changed\n")
        cache._headers_digest.cache_clear()

    yield change
    cache._headers_digest.cache_clear()


@pytest.mark.parametrize("name", HOST_TARGETS)
def test_a_changed_header_flag_or_compiler_is_recompiled(name, own_headers, tmp_path, monkeypatch):
    target, compiler = Target(name), LoggingCompiler(tmp_path)
    x, idx = np.ones((1, 1), np.float32), np.array([0])
    target(gather, x, idx)  # loads the runtime's own libraries, which take longer to compile
    for variable, value in compiler.environment.items():
        monkeypatch.setenv(variable, value)

    def compilations():
        """Of an op that is imported anew, as in the next process."""
        before = compiler.runs
        assert target(runpy.run_path(str(ROOT / "generated" / "gather.py"))["gather"], x, idx).tolist() == [[1]]
        return compiler.runs - before

    assert (compilations(), compilations()) == (1, 0)
    own_headers()
    assert compilations() == 1
    monkeypatch.setenv("CXXFLAGS", os.environ.get("CXXFLAGS", "") + " -DANOTHER_FLAG")
    assert compilations() == 1
    compiler.path.write_text(compiler.path.read_text() + "# upgraded in place\n")
    assert (compilations(), compilations()) == (1, 0)
