"""`kgen.freeze`: a frozen argument gives what the array would, with fewer checks."""

import copy
import functools
import itertools
import pickle
from unittest import mock

import numpy as np
import pytest

import kgen
from kgen import ops
from kgen.runtime.binding.binder import FIRST_SETTLED
from kgen.runtime.op import op_of

X = np.array([10.0, 11.0, 12.0])


@functools.cache
def compiled():
    pytest.importorskip("z3")
    return kgen.compile("""
op claims[I: int](a: unique I[K] in low..high * 2 or pad, low: i64, high: i64, pad: i64, b: sorted I[K] = none):
    pass

op parts(a: i64[K + 1] partitions 0..n, n: size):
    pass

op ordered[T: float](a: sorted T[K]):
    pass

op undeclared(state: mut f64[K], x: f64[N], idx: i32[K]):
    parallel k in 0..K:
        j = idx[k]
        if j != -1:
            state[k] = x[j]
""")


def ending(op, *arguments):
    try:
        op(*arguments)
    except kgen.KernelError as error:
        return str(error), vars(error)
    return None


def assert_decided_exactly(op, array, *others, claims):
    """The facts settle all the claims just if the call passes. Python and the extension module agree on that."""
    frozen, expected = kgen.freeze(array), ending(op, array, *others)
    assert ending(op, frozen, *others) == expected
    assert (op_of(op).bind((frozen, *others)).settled >> FIRST_SETTLED == claims) == (expected is None)
    with mock.patch.object(op_of(op), "bind", wraps=op_of(op).bind) as bind:
        assert ending(op, frozen, *others) == expected
    assert bind.called == (expected is not None)


def test_facts_decide_a_range_and_uniqueness_whatever_the_padding():
    random = np.random.default_rng(1)
    for length, _ in itertools.product(range(6), range(40)):
        low, high, pad = random.integers((-2, 0, -2), (2, 3, 4)).tolist()
        assert_decided_exactly(compiled().claims, random.integers(-2, 4, length), low, high, pad, None, claims=0b11)


def test_facts_decide_partitions():
    for length in range(1, 4):
        for values in itertools.product(range(3), repeat=length):
            assert_decided_exactly(compiled().parts, np.array(values), 2, claims=1)


def test_facts_decide_the_order_of_floats():
    for values in itertools.product((-0.0, 0.0, 5e-324, np.nan), repeat=3):
        assert_decided_exactly(compiled().ordered, np.array(values), claims=1)


def test_an_unsigned_value_is_not_taken_for_a_negative_one():
    huge = kgen.freeze(np.array([2**64 - 1], np.uint64))
    assert not op_of(compiled().claims).bind((huge, -5, 5, -1, None)).settled >> FIRST_SETTLED & 1


def test_a_subscript_is_settled_too_and_otherwise_checked_as_usual():
    state, op = np.zeros(2), compiled().undeclared
    with kgen.simulate() as simulator:
        for values, expected, launches in (([2, 0], [12, 10], 1), ([-1, 1], [12, 11], 2)):
            idx = kgen.freeze(np.array(values, np.int32))
            simulator.launches = simulator.waits = 0
            op(state, X, idx)
            assert (state.tolist(), simulator.launches, simulator.waits) == (expected, launches, launches - 1)
        with pytest.raises(kgen.BoundsError, match=r"subscript 3 is outside 0..3"):
            op(state, X, kgen.freeze(np.array([0, 3], np.int32)))
    assert state.tolist() == [12, 11]


def test_an_earlier_arguments_fault_still_comes_first(target):
    def call(indptr, indices, x):
        return ops.csr_spmv(indptr, kgen.freeze(indices), kgen.freeze(x[:2]), x)

    assert target(call, np.array([0, 1, 2]), np.array([2, 0]), X).tolist() == [120, 110]
    with pytest.raises(kgen.InvariantError, match=r"indptr\[2\] = 1"):
        target(call, np.array([0, 1, 1]), np.array([2, 3]), X)
    with pytest.raises(kgen.BoundsError, match=r"indices\[1\] = 3"):
        target(call, np.array([0, 1, 2]), np.array([2, 3]), X)


def test_a_frozen_order_settles_no_range(target):
    with pytest.raises(kgen.BoundsError, match=r"ids\[2\] = 2"):
        target(lambda x, ids: ops.segment_reduce(x, kgen.freeze(ids), 2), X, np.array([0, 1, 2]))


def test_nothing_reaches_the_private_copy():
    idx = np.array([2, 0])
    frozen = kgen.freeze(idx)
    for array in (idx, frozen.thaw(), np.asarray(frozen), kgen.indexing.index(frozen, [])):
        array[:] = 99
    with pytest.raises(AttributeError):
        frozen.shape = (1,)
    with pytest.raises(ValueError, match="copied"):
        np.asarray(frozen, copy=False)
    with pytest.raises(kgen.ArgumentError, match="cache is updated in place, but it is frozen"):
        ops.kv_cache_write(frozen, [5], [0])
    with pytest.raises(kgen.ArgumentError, match="frozen"):
        kgen.indexing.index_put(frozen, [[0]], 5)
    assert ops.gather(X, frozen).tolist() == kgen.indexing.index(X, [frozen]).tolist() == [12, 10]


def test_a_warm_call_refuses_a_frozen_mut_argument_too():
    ops.kv_cache_write(X.copy(), X[:1], np.array([0]))
    with pytest.raises(kgen.ArgumentError, match="frozen"):
        ops.kv_cache_write(kgen.freeze(X), X[:1], np.array([0]))


def test_it_pickles_and_copies():
    frozen = kgen.freeze(np.array([[2, 0]], ">i4").T)
    restored = pickle.loads(pickle.dumps(frozen))
    assert (restored.shape, restored.dtype, len(restored)) == ((2, 1), np.int32, 2)
    assert ops.gather(X, restored).tolist() == [[12], [10]]
    assert copy.deepcopy(frozen) is kgen.freeze(frozen) is frozen


@pytest.mark.parametrize("value", [None, ["a"], np.zeros(1, complex), np.ma.array([1])])
def test_what_no_op_takes_is_refused(value):
    with pytest.raises(kgen.ArgumentError, match="freeze: array"):
        kgen.freeze(value)
