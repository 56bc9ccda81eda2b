"""Subclasses, masks and impossible descriptors, at every place where an op or `kgen.indexing` takes an array."""

import collections
import ctypes
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

import kgen
from kgen import ops
from kgen.indexing import index, index_backward, index_put
from kgen.runtime.interop import dlpack
from tests.support.lenders import ByDlpack, ByInterface, ByStruct

pytestmark = pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")


class Meddling(np.ndarray):
    """Fills each view of itself, and misreports its shape."""

    shape = property(lambda self: (1,))

    def __array_finalize__(self, parent):
        if isinstance(parent, Meddling):
            self.fill(99)


class Computed:
    def __init__(self, array):
        self.__array__ = lambda dtype=None, copy=None: array


READERS = {
    "op": lambda a: ops.gather(a, [0]),
    "op's index": lambda a: ops.gather(np.zeros(4), a),
    "index": lambda a: index(np.zeros(4), [a]),
    "second index": lambda a: index_put(np.zeros((4, 4)), [0, a], 1),
    "values": lambda a: index_put(np.zeros(4), [None], a),
}
FIRSTS = {
    "x": lambda a: index(a, [[0]]),
    "written x": lambda a: index_put(a, [[0]], 1),
    "grad": lambda a: index_backward(a, (4,), [None]),
    "mut": lambda a: ops.kv_cache_write(a, [1], [0]),
}
HOLDERS = [lambda a: [a], lambda a: ([a],), lambda a: collections.deque([a]), Computed, lambda a: [Computed(a)]]


@pytest.mark.parametrize("kind", [np.matrix, Meddling, np.recarray])
def test_a_subclass_is_a_plain_array(target, kind):
    def of_kind(values):
        return np.array(values).view(kind)

    for mask in (np.array([[True, False], [False, False]]), of_kind([[True, False], [False, False]])):
        x = of_kind([[1.0, 2.0], [3.0, 4.0]])
        picked = target(index, x, [mask])
        assert (type(picked), picked.tolist()) == (np.ndarray, [1])
        target(index_put, x, [mask], 0.0)
        target(index_put, x, [of_kind([[1]])], of_kind([[5.0, 6.0]]), True)
        assert np.asarray(x).tolist() == [[0, 2], [8, 10]]
        assert target(index_backward, x, (2, 2), [[1, 1]]).tolist() == [[0, 0], [8, 12]]
        assert target(ops.gather, x, of_kind([[1]])).tolist() == [[[8, 10]]]


@pytest.mark.parametrize("place", READERS | FIRSTS)
def test_nothing_under_a_mask_is_used(place):
    masked = np.ma.array([0, 1, 2, 3], mask=[0, 1, 0, 0])
    interface = SimpleNamespace(__array_interface__=masked.data.__array_interface__ | {"mask": ~masked.mask})
    held = [[0, np.ma.masked, 2, 3], *(hold(masked) for hold in HOLDERS)] if place in READERS else []
    for value in (masked, interface, *held):
        with pytest.raises(kgen.ArgumentError, match=r"is a masked array|has a mask"):
            (READERS | FIRSTS)[place](value)
    assert masked.data.tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize("stride", [2**62 - 8, 2**58, -(2**58), -(2**54)])
@pytest.mark.parametrize("place", READERS | FIRSTS)
def test_a_span_that_cannot_exist(place, stride):
    view = as_strided(np.zeros(4, np.int64), (4,), (stride,))
    held = [hold(view) for hold in HOLDERS] if place in READERS else []
    for value in (*(lend(view) for lend in (ByDlpack, ByInterface, ByStruct, memoryview)), *held):
        with pytest.raises(kgen.ArgumentError, match="reach beyond any memory"):
            (READERS | FIRSTS)[place](value)


def test_a_view_whose_span_cannot_exist_is_never_read():
    flags = as_strided(np.zeros(4, bool), (4,), (2**61,))
    for call in (lambda: index(np.zeros(4), [flags]), lambda: index(flags, [[0]]), lambda: READERS["values"](flags)):
        with pytest.raises(kgen.ArgumentError, match="reach beyond any memory"):
            call()


@pytest.mark.parametrize("stride", [2**62, 2**56, -(2**62)])
def test_a_warm_call_refuses_a_span_that_cannot_exist(target, stride):
    if target.name == "gpu":
        pytest.skip("no copy of such a view can be made")
    x, idx = np.arange(8.0), np.array([0])
    for _ in range(2):
        assert target(ops.gather, x[1::2], idx).tolist() == [1]
    with pytest.raises(kgen.ArgumentError, match="reach beyond any memory"):
        target(ops.gather, as_strided(x, (4,), (stride,)), idx)


def test_a_dlpack_stride_that_wraps_to_a_small_one():
    def export(**options):
        capsule = x.__dlpack__(max_version=(1, 0))
        tensor = dlpack._Tensor.from_address(dlpack._pointer_in(capsule, b"dltensor_versioned") + 32)
        assert (tensor.shape[0], tensor.strides[0], ctypes.sizeof(tensor)) == (4, 2, 48)
        tensor.strides[0] = 2**61 + 1
        return capsule

    x = np.arange(8.0)[::2]
    with pytest.raises(kgen.ArgumentError, match="reach beyond any memory"):
        ops.gather(SimpleNamespace(__dlpack__=export, __dlpack_device__=x.__dlpack_device__), [1])


@pytest.mark.parametrize("excess", [{"shape": (5,)}, {"strides": (2,)}, {"strides": (-1,)}, {"offset": 1}], ids=str)
def test_an_interface_that_outgrows_its_buffer(excess):
    interface = {"version": 3, "shape": (4,), "typestr": "|u1", "data": b"abcd"}
    assert ops.gather(SimpleNamespace(__array_interface__=interface), [3]).tobytes() == b"d"
    with pytest.raises(kgen.ArgumentError, match="beyond the 4 bytes of its buffer"):
        ops.gather(SimpleNamespace(__array_interface__=interface | excess), [0])


def test_a_masked_dask_array():
    lazy = pytest.importorskip("dask.array").from_array(np.ma.array([0, 1], mask=[0, 1]), asarray=False)
    with pytest.raises(kgen.ArgumentError, match="is a masked array"):
        ops.gather(lazy, [1])


def test_a_stride_that_is_never_taken_may_be_anything():
    x = np.arange(4.0)
    assert ops.gather(as_strided(x, (2, 1), (16, 2**62)), [1]).tolist() == [[2]]
    assert index(as_strided(x, (4, 0), (2**62, 8)), [[3]]).shape == (1, 0)


def test_a_list_that_holds_itself():
    endless = []
    endless += [endless, endless]
    with pytest.raises(kgen.ArgumentError, match="nested more than 64 deep"):
        ops.gather(endless, [0])
