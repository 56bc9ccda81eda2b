import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks.cases import select
from benchmarks.harness.measure import measure
from benchmarks.harness.workers import WorkerDiedError, running
from benchmarks.reporting.results import Run
from benchmarks.runtimes.base import Settings


def benchmark(*options):
    command = [sys.executable, "-m", "benchmarks", *map(str, options)]
    return subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)


def test_a_small_run_is_measured_saved_and_shown_again(tmp_path):
    saved = tmp_path / "run.json"
    aim = ["--ops", "gather,csr_spmv", "--sizes", "tiny", "--variants", "1", "--peers", "numpy,scipy"]
    done = benchmark(*aim, "--rounds", 1, "--json", saved)
    assert done.returncode == 0, done.stdout + done.stderr
    gather, spmv = Run.load(saved).measurements
    assert (gather.op, spmv.op) == ("gather", "csr_spmv")
    assert {timing.runtime for timing in spmv.timings} == {"kgen", "numpy", "scipy"}
    assert len(gather.kgen.samples) == len(gather.library.samples) == 1
    assert benchmark("--load", saved).stdout == done.stdout


def test_users_kernels_agree_with_their_peers_and_have_means_of_their_own(tmp_path):
    for package in ("numba", "torch"):
        pytest.importorskip(package)
    saved = tmp_path / "run.json"
    done = benchmark("--ops", "floyd_warshall,jagged_to_padded", "--sizes", "tiny", "--rounds", 1, "--json", saved)
    assert done.returncode == 0, done.stdout + done.stderr
    peers = [{timing.runtime for timing in case.timings} for case in Run.load(saved).measurements]
    assert peers == [{"kgen", "numba"}, {"kgen", "torch"}]
    assert done.stdout.count("1 of 1") == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--ops", "gahter"], "'gahter' isn't one of gather"),
        (["--variants", "f128"], "no case matches"),
        (["--peers", "cupy"], "cupy isn't a peer on cpu"),
        (["--load", "absent.json"], "can't read a saved run"),
    ],
)
def test_a_bad_option_is_named(options, message):
    done = benchmark(*options)
    assert done.returncode != 0 and message in done.stderr


class Miscounting:
    """A worker that is given one bin too many."""

    def __init__(self, worker):
        self.name, self.ask, self.receive, self._send = worker.name, worker.ask, worker.receive, worker.send

    def send(self, request, arguments):
        op, (idx, size) = arguments
        self._send(request, (op, [idx, size + 1]))


def test_a_peer_with_another_result_fails_the_case():
    with running(["kgen", "numpy"], 1) as (ours, theirs):
        for worker in (ours, theirs):
            worker.ask("start", worker.name, Settings("cpu", 1, False))
        workers = {"kgen": ours, "numpy": Miscounting(theirs)}
        measured = measure(select(["bincount"], ["1"], ["tiny"])[0], workers, 1, "cpu")
    assert "numpy bincount: result 0 has shape (11,), but kgen's has (10,)" in measured.failures
    assert measured.ratio is None


def test_a_worker_is_stopped_between_requests_and_ended_on_an_interrupt():
    with pytest.raises(KeyboardInterrupt), running(["numpy"], 1) as (worker,):
        worker.ask("start", "numpy", Settings("cpu", 1, False))
        if (status := Path(f"/proc/{worker.process.pid}/status")).exists():
            assert "(stopped)" in status.read_text()
        raise KeyboardInterrupt
    assert worker.process.returncode is not None


def test_a_worker_that_dies_is_named():
    with running(["numpy"], 1) as (worker,):
        os.kill(worker.process.pid, signal.SIGKILL)
        with pytest.raises(WorkerDiedError, match="the numpy process died"):
            worker.ask("describe_device")
