"""Each refusal's status and argument, from Python's binder and past the native entry point alike."""

import logging
import pickle
import threading

import numpy as np
import pytest

import kgen
from kgen import ops
from kgen.runtime.op import op_of
from tests.support.probes import SPEC, probes


def valid():
    return {
        "total": np.zeros((4, 2, 3)),
        "x": np.ones((4, 2, 3)),
        "starts": np.arange(5),
        "corners": np.zeros(3, np.float32),
        "rows": 4,
        "shift": 1,
        "weights": np.ones(4),
        "mode": "add",
    }


def frozen(array):
    array.flags.writeable = False
    return array


REFUSALS = [
    ("total", None, "invalid_pointer"),
    ("total", np.zeros((4, 2, 3)).tolist(), "type_mismatch"),
    ("total", np.zeros((4, 2, 3), np.int64), "type_mismatch"),
    ("total", frozen(np.zeros((4, 2, 3))), "invalid_value"),
    ("total", np.zeros(()), "invalid_size"),
    ("x", None, "invalid_pointer"),
    ("x", np.ones((4, 2, 3), np.float32), "type_mismatch"),
    ("x", np.ones((4, 2, 3), np.complex64), "type_mismatch"),
    ("x", np.ma.ones((4, 2, 3)), "type_mismatch"),
    ("x", np.ones((5, 2, 3)), "invalid_size"),
    ("x", np.ones((4, 3, 2)), "invalid_size"),
    ("x", np.ones((4, 6)), "invalid_size"),
    ("starts", np.arange(4), "invalid_size"),
    ("starts", np.arange(5, dtype=np.uint64), "type_mismatch"),
    ("starts", np.arange(5).astype("m8[ns]"), "type_mismatch"),
    ("starts", np.arange(5)[:, None], "invalid_size"),
    ("corners", np.zeros(4, np.float32), "invalid_size"),
    ("corners", np.zeros(3), "type_mismatch"),
    ("rows", -1, "invalid_size"),
    ("rows", 2**48 + 1, "invalid_size"),
    ("rows", 2**64 + 4, "invalid_size"),
    ("rows", 4.0, "type_mismatch"),
    ("rows", True, "type_mismatch"),
    ("rows", None, "type_mismatch"),
    ("shift", 2**31, "invalid_value"),
    ("shift", -(2**31) - 1, "invalid_value"),
    ("shift", "1", "type_mismatch"),
    ("weights", np.ones(3), "invalid_size"),
    ("weights", np.ones(0), "invalid_size"),
    ("weights", np.ones(4, np.float32), "type_mismatch"),
    ("mode", "ad", "invalid_value"),
    ("mode", b"add", "invalid_value"),
    ("mode", 0, "invalid_value"),
    ("mode", None, "invalid_value"),
]


def said(call, *arguments, **named):
    with pytest.raises(kgen.KernelError) as caught:
        call(*arguments, **named)
    return type(caught.value), str(caught.value), vars(caught.value)


@pytest.fixture(scope="module")
def never_run():
    return kgen.compile(SPEC).everything


@pytest.mark.parametrize(("name", "value", "status"), REFUSALS)
def test_a_refusal_is_the_same_cold_and_warm(never_run, name, value, status):
    arguments = valid() | {name: value}
    kind, message, attributes = cold = said(never_run, **arguments)
    assert kind is kgen.ArgumentError
    assert message.startswith(f"everything: {name} ")
    assert (attributes["array"], attributes["status"]) == (name, status)
    assert attributes["argument_index"] == list(arguments).index(name)
    assert SPEC.splitlines()[attributes["line"] - 1].startswith(f"    {name}:")

    warm = probes().everything
    warm(**valid())
    assert said(warm, **arguments) == cold
    assert not kgen.supports(warm, **arguments)
    assert not np.any(arguments["total"])


def test_the_warm_call_is_native(monkeypatch):
    """Otherwise the test above would compare Python's binder with itself."""
    warm, arguments = probes().everything, valid()
    warm(**arguments)
    monkeypatch.setattr(op_of(warm), "bind", None)
    warm(**arguments | {"rows": 2**48, "shift": -(2**31), "mode": "".join(["a", "dd"])})
    assert np.all(arguments["total"] == 2)


@pytest.mark.parametrize("axis", [2, -3, 2**64])
def test_an_axis_outside_the_array(axis):
    ops.gather(np.zeros((2, 2)), np.array([0]), 1)
    _, _, attributes = said(ops.gather, np.zeros((2, 2)), np.array([0]), axis)
    assert (attributes["argument_index"], attributes["status"], attributes["bounds"]) == (2, "invalid_value", (-2, 2))


def test_an_array_past_the_size_limit():
    ops.gather(np.broadcast_to(1.0, 2**48), np.array([2**48 - 1]))
    _, _, attributes = said(ops.gather, np.broadcast_to(1.0, 2**48 + 1), np.array([0]))
    assert (attributes["argument_index"], attributes["status"]) == (0, "invalid_size")


def test_supports_makes_the_host_tests_and_compiles_nothing(monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    pairs, two, four = kgen.compile(SPEC).pairs, np.ones(2), np.ones(4)
    assert kgen.supports(pairs, two, four, n=1)
    assert not kgen.supports(pairs, np.ones(3), four, 1)
    assert not kgen.supports(pairs, four, two, 1)
    assert not kgen.supports(pairs, two, four, 0)
    assert kgen.supports(ops.gather, two, [99]), "it reads no element"
    with pytest.raises(TypeError, match="missing a required argument: 'n'"):
        kgen.supports(pairs, two, four)
    with pytest.raises(TypeError, match="not an op"):
        kgen.supports(np.take, two, [0])


@pytest.mark.parametrize(
    ("arguments", "kind", "builtins"),
    [
        ((None, np.ones(2), 1), kgen.ArgumentError, (ValueError, TypeError)),
        ((np.ones(4), np.ones(2), 1), kgen.BoundsError, (IndexError,)),
        ((np.ones(1), np.ones(2), 1), kgen.InvariantError, (ValueError,)),
        ((np.ones(2), np.ones(2), 0), kgen.NumericError, (ArithmeticError,)),
    ],
)
def test_errors_pickle(arguments, kind, builtins):
    with pytest.raises(kind) as caught:
        probes().pairs(*arguments)
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (type(copy), str(copy), vars(copy)) == (kind, str(caught.value), vars(caught.value))
    assert (copy.op, copy.file) == ("pairs", "<spec>")
    assert all(isinstance(copy, builtin) for builtin in builtins)


def test_a_spec_error_pickles():
    with pytest.raises(kgen.SpecError) as caught:
        kgen.compile("op f(x: f64[N]):\n    y = z\n")
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


@pytest.fixture
def logged(caplog, monkeypatch):
    """Makes a bad call, and returns what it logged."""
    monkeypatch.delenv("KGEN_DEBUG_ARGUMENTS", raising=False)

    def call(idx=None):
        caplog.clear()
        said(ops.bincount, idx, 2)
        return caplog.record_tuples

    return call


def test_the_log_names_op_argument_status_and_line(logged):
    line = said(ops.bincount, None, 2)[2]["line"]
    with kgen.debug_arguments():
        ops.bincount(np.array([1]), 2)
        (name, level, message), (_, _, from_a_kernel) = logged() + logged(np.array([2]))
    assert (name, level) == ("kgen", logging.WARNING)
    assert message.startswith(f"bincount: argument 0 (idx) refused with invalid_pointer, at specs/indexing.kg:{line}:")
    assert "argument 0 (idx) refused with invalid_value" in from_a_kernel


def test_the_switch_overrides_the_variable(logged, monkeypatch):
    assert not logged()
    monkeypatch.setenv("KGEN_DEBUG_ARGUMENTS", "0")
    assert not logged()
    monkeypatch.setenv("KGEN_DEBUG_ARGUMENTS", "1")
    with kgen.debug_arguments(False):
        assert not logged()
        with kgen.debug_arguments():
            assert logged()
        assert not logged()
    assert logged()


def test_the_switch_without_a_block_lasts_for_its_own_thread(logged):
    seen = []
    thread = threading.Thread(target=lambda: (kgen.debug_arguments(), seen.extend(logged())))
    thread.start()
    thread.join()
    assert seen
    assert not logged()
