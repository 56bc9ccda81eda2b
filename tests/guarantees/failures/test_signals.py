"""Python's signal handlers, Ctrl-C's among them, and its other threads, during calls that would never end."""

import os
import signal
import threading
from contextlib import contextmanager, nullcontext

import numpy as np
import pytest

import kgen

HANG = 600
CYCLE = np.roll(np.arange(50_000), 1)
pytestmark = pytest.mark.usefixtures("three_threads")


@contextmanager
def signalled(handler=signal.default_int_handler, again=0.0):
    """By processor time, so that on a busy machine too the call has begun."""
    before = signal.signal(signal.SIGVTALRM, handler)
    signal.setitimer(signal.ITIMER_VIRTUAL, 0.05, again)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)


def interrupted(call, *arguments):
    with signalled(), pytest.raises(KeyboardInterrupt) as caught:
        call(*arguments)
    return str(caught.value)


ENDING_AND_NOT = {
    "walk": ((np.arange(50_000), -1), (CYCLE, -1)),
    "long_for": ((np.arange(9), -1), (np.arange(9) + 1, -1)),
    "huge_nest": ((9, -1), (1 << 47, -1)),
    "host_loop": ((np.ones(9, np.float32), 1, -9), (np.ones(9, np.float32), 1 << 47, -9)),
    "doubling": ((1,), (3,)),
}


@pytest.mark.parametrize("name", ENDING_AND_NOT)
def test_ctrl_c_stops_a_call_and_the_next_works(endless, name):
    op, (ending, endless) = getattr(endless, name), ENDING_AND_NOT[name]
    before = op(*ending)
    assert interrupted(op, *endless) == ""
    np.testing.assert_array_equal(op(*ending), before)


@pytest.mark.parametrize("metered", [False, True])
def test_ctrl_c_stops_the_simulator(endless, metered):
    x, p = np.zeros(2, np.float32), np.arange(600)
    with kgen.simulate(metered=metered):
        endless.walk(p, -1), endless.relax(x, 1)
        interrupted(endless.walk, np.roll(p, 1), -1)
        assert endless.walk(np.zeros_like(p), -1).sum() == p.size - 1
        assert interrupted(endless.relax, x, -1) == "relax was stopped, and x may be partly written"


def test_ctrl_c_stops_the_search_for_the_first_fault(endless):
    p = np.arange(50_000)
    endless.walk(p, -1)
    p[:2] = 1, 0
    interrupted(endless.walk, p, 49_000)


@pytest.mark.parametrize("mode", [kgen.deterministic, nullcontext], ids=["through Python", "by a recipe"])
def test_ctrl_c_says_what_was_written(endless, mode):
    x = np.zeros(4, np.float32)
    with mode():
        endless.spin(x, 0)
        assert interrupted(endless.spin, x, -1) == "spin was stopped, and x may be partly written"
        assert x.tolist() == [2] * 4
        endless.relax(x, 1)
        assert interrupted(endless.relax, x, -1) == ""


def test_an_abandoned_call_frees_its_scratch(endless):
    small, large = np.zeros(4, np.float32), np.ones(1 << 20, np.float32)
    endless.hoard(small, 0), endless.relax(large, 9)
    kgen.empty_pool()
    interrupted(endless.hoard, small, -1)
    assert kgen.empty_pool() >= 400_000
    interrupted(endless.relax, large, -1)
    assert kgen.empty_pool() >= 2 * large.nbytes


def test_a_handler_may_return_and_may_call_ops(endless):
    p, seen = CYCLE.copy(), []
    endless.walk(np.arange(p.size), -1)

    def handler(*_):
        seen.append(int(endless.walk(np.zeros(p.size, np.int64), -1).sum()))
        if len(seen) == 2:
            p[:] = 0  # which ends every walk

    with signalled(handler, again=0.05):
        steps = endless.walk(p, -1)
    assert set(seen) == {p.size - 1}
    assert steps.max() > p.size and steps[1:].min() >= 1


def test_what_a_handler_raises_comes_out(endless):
    def handler(*_):
        raise MemoryError("the handler's own")

    x = np.zeros(4, np.float32)
    endless.spin(x, 0)
    with signalled(handler), pytest.raises(MemoryError, match="the handler's own") as caught:
        endless.spin(x, -1)
    assert caught.value.__notes__ == ["spin was stopped, and x may be partly written"]
    assert x.tolist() == [2] * 4


@pytest.mark.filterwarnings("ignore:.*fork")
def test_ctrl_c_works_in_a_forked_child(endless):
    endless.walk(np.arange(CYCLE.size), -1)
    if (child := os.fork()) == 0:
        try:
            signal.alarm(HANG // 2)
            os._exit(len(interrupted(endless.walk, CYCLE, -1)))
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == 0


def test_a_loop_of_small_steps_releases_the_gil(endless):
    x = np.zeros(9, np.float32)
    endless.host_loop(x, 1, -9)
    # Only this thread can end the call, and it needs the GIL to do so.
    other = threading.Timer(0.05, x.fill, [-(2.0**62)])
    other.start()
    with pytest.raises(kgen.InvariantError):
        endless.host_loop(x, 1 << 47, -(1 << 62))
    other.join()
