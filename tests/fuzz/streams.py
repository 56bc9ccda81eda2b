"""Ways to make a call in the simulator, while calls on other streams fail. Each returns when the call has finished."""

from contextlib import suppress
from functools import cache

import numpy as np

import kgen


@cache
def _failing_op():
    return kgen.compile("op fails(x: i64[N] in 0..1) -> (y: i64):\n    y = x[0]\n").fails


def fail_beside(simulator):
    """Runs all that is queued on any stream, while a record holds another call's fault."""
    with suppress(kgen.BoundsError), kgen.deferred():
        _failing_op()(np.array([1]))
        simulator.synchronize()


def at_once(simulator, call):
    return call()


def on_a_side_stream(simulator, call):
    try:
        with simulator.new_stream():
            return call()
    finally:
        fail_beside(simulator)


def deferred(simulator, call):
    with kgen.deferred():
        return on_a_side_stream(simulator, call)


def in_a_graph(simulator, call):
    """It is replayed on another stream than it was captured from."""
    errors = None
    try:
        with kgen.deferred() as errors, simulator.new_stream() as stream:
            stream.begin_capture()
            try:
                results = call()
            finally:
                stream.end_capture().launch(simulator.new_stream())
            fail_beside(simulator)
        return results
    finally:
        if errors:
            errors.release()


WAYS = (at_once, on_a_side_stream, deferred, in_a_graph)
WAITING_WAYS = (at_once, on_a_side_stream)
"""For an op that reads from the device."""
