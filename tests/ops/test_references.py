"""Every op against its NumPy reference. Each instance costs a compile, so one thing varies at a time."""

import functools
import inspect
import itertools

import numpy as np
import pytest

import generated
import kgen.testing
from tests.support.op_cases import CASES, Draw, assert_matches_reference, reference

ODD = 37


def check(target, name, arguments, **named):
    assert_matches_reference(name, functools.partial(target, getattr(generated, name)), arguments, **named)


def test_every_op_has_a_case():
    assert sorted(generated.__all__) == sorted(CASES)


@pytest.mark.parametrize("name", CASES)
def test_reference_has_the_ops_signature(name):
    def parameters(function):
        return [(parameter.name, parameter.default) for parameter in inspect.signature(function).parameters.values()]

    assert parameters(getattr(generated, name)) == parameters(reference(name))


@pytest.mark.parametrize("scale", ["empty", "single", "odd", "large"])
@pytest.mark.parametrize("name", CASES)
def test_sizes(target, name, scale):
    large = 20_011 if target.name == "simulator" else 300_007
    n = {"empty": 0, "single": 1, "odd": ODD, "large": large}[scale]
    check(target, name, CASES[name].arguments(Draw(), n))


def _instances():
    """Each dtype once, while the widths of the index arrays take turns."""
    for place, (name, case) in enumerate(CASES.items()):
        widths = itertools.cycle([(np.int32, np.int64), (np.int64, np.int32), (np.int32, np.int32)])
        idle = itertools.cycle(["cpu", "simulator"] if place % 2 else ["simulator", "cpu"])
        dtypes = case.dtypes or [np.dtype(np.int64)]
        for dtype in dtypes:
            if dtype != np.float32:  # test_sizes has it
                left_out = next(idle) if len(dtypes) > 4 else None
                yield pytest.param(name, dtype, *next(widths), left_out, id=f"{name}-{dtype}")


@pytest.mark.parametrize(("name", "dtype", "first", "second", "left_out"), list(_instances()))
def test_dtypes(request, target, name, dtype, first, second, left_out):
    if target.name == left_out and not request.config.getoption("--every-type"):
        pytest.skip("an op's many types take turns between the CPU and the simulator, without --every-type")
    check(target, name, CASES[name].arguments(Draw(dtype, first, second), ODD))


@pytest.mark.parametrize(
    ("name", "choices"),
    [
        pytest.param(name, choices, id="-".join([name, *choices.values()]))
        for name, case in CASES.items()
        for choices in case.variants
    ],
)
def test_choices(target, name, choices):
    for n in (0, 1, ODD, 5_003):
        check(target, name, CASES[name].arguments(Draw(), n), **choices)


def _scattered(array):
    """The same values, column-major, backwards and with gaps."""
    room = np.zeros([2 * extent for extent in array.shape], array.dtype, order="F")
    view = room[(slice(None, None, -2),) * array.ndim]
    view[...] = array
    return view


@pytest.mark.parametrize("name", CASES)
def test_strides(target, name):
    arguments = CASES[name].arguments(Draw(), ODD)
    check(target, name, [_scattered(a) if isinstance(a, np.ndarray) else a for a in arguments])


@pytest.mark.parametrize("name", CASES)
def test_bad_arguments(target, name):
    target(kgen.testing.bad_arguments, getattr(generated, name), *CASES[name].arguments(Draw(), ODD))
