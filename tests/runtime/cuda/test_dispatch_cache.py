"""A call that is like an earlier one skips the binder. It must still notice all that can differ."""

import copy
from contextlib import ExitStack
from unittest import mock

import numpy as np
import pytest

import kgen
from kgen import ops
from kgen.runtime.op import op_of
from tests.support.op_cases import CASES, Draw, assert_matches_reference, reference


def never_bound(op):
    return mock.patch.object(op_of(op), "bind", side_effect=AssertionError("it was bound again"))


@pytest.mark.parametrize("name", ops.__all__)
def test_the_second_call_skips_the_binder(name):
    op, arguments = getattr(ops, name), CASES[name].arguments(Draw(), 37)
    first, second = copy.deepcopy(arguments), copy.deepcopy(arguments)
    with kgen.simulate():
        op(*first)
        with never_bound(op):
            assert_matches_reference(name, op, second)


def test_strides_and_dtypes_are_told_apart(machine):
    x, idx = machine.array([[1, 2], [3, 4]]), machine.array([1])
    for view in (x, x.T, x[::-1], x.view(np.float64), x):
        assert machine.listed(ops.gather(view, idx)) == machine.listed(view[1:])


def test_equal_scalars_are_told_apart(machine):
    pytest.importorskip("z3")
    scale = kgen.compile("op scale(x: f64[N], a: f64) -> (y: f64):\n    y = x[0] / a\n").scale
    x = machine.array([1.0])
    found = [machine.listed(scale(x, a)) for a in (0.0, -0.0, np.float32(0), np.float32(-0.0), 2, 4)]
    assert found == [np.inf, -np.inf, np.inf, -np.inf, 0.5, 0.25]
    idx = machine.array([0])
    ops.bincount(idx, 1)
    with pytest.raises(kgen.ArgumentError):
        ops.bincount(idx, True)


def test_aliasing_is_noticed(machine):
    both, slot = machine.array(np.arange(12.0)), machine.array([0, 1, 2, 3])
    ops.kv_cache_write(both[4:8], both[8:], slot)
    for values in (both[2:6], both[4:8], both[6:10]):
        with pytest.raises(kgen.ArgumentError, match="shares memory"):
            ops.kv_cache_write(both[4:8], values, slot)


def test_a_read_only_array_is_noticed():
    cache, values, slot = np.zeros(2), np.ones(1), np.array([0])
    with kgen.simulate():
        ops.kv_cache_write(cache, values, slot)
        cache.flags.writeable = False
        with pytest.raises(kgen.ArgumentError, match="read-only"):
            ops.kv_cache_write(cache, values, slot)


def test_a_condition_that_turns_out_otherwise_repeats_nothing():
    pytest.importorskip("z3")
    halve = kgen.compile("""
        op halve(x: mut i64[N]) -> (rounds: i64):
            n = 0
            while x[0] > 1:
                parallel i in 0..N:
                    x[i] = x[i] // 2
                n += 1
            rounds = n
    """).halve
    with kgen.simulate() as simulator:
        for start, rounds in ((4, 2), (4, 2), (16, 4), (1, 0), (4, 2)):
            x, waits = np.array([start, 64]), simulator.waits
            assert halve(x) == rounds
            assert x.tolist() == [1, 64 >> rounds]
            assert simulator.waits - waits <= rounds + 2
        with never_bound(halve):
            assert [halve(np.array([start, 0, 0])) for start in (1, 17, 5)] == [0, 4, 2]


def test_a_validator_s_verdict_is_fresh_at_each_call(machine):
    good, unsorted, overlong = ([0, 2, 3], [0, 1, 0]), ([0, 2, 3], [1, 0, 0]), ([0, 4, 3], [0, 1, 0])
    for indptr, indices in (good, good, unsorted, overlong, good):
        arrays = np.array(indptr), np.array(indices), np.ones(3, np.float32)
        found = ops.check_csr(*map(machine.array, arrays), 2)
        assert list(map(machine.listed, found)) == list(reference("check_csr")(*arrays, 2))


def test_new_shapes_and_scalars_skip_the_binder(machine):
    x = machine.array(np.arange(30.0))
    for length in (9, 10, 23):
        mask, idx = np.arange(length) % 3 == 0, np.arange(length) % 4
        with ExitStack() as stack:
            for op in (ops.mask_select, ops.bincount) if length > 9 else ():
                stack.enter_context(never_bound(op))
            assert machine.listed(ops.mask_select(x[:length], machine.array(mask))) == list(range(0, length, 3))
            assert machine.listed(ops.bincount(machine.array(idx), length)) == list(np.bincount(idx, None, length))


def test_a_call_of_a_known_kind_is_refused_in_the_same_words(machine):
    def words(op, *arguments):
        with pytest.raises(kgen.KernelError) as raised:
            op(*arguments)
        return type(raised.value), str(raised.value)

    x, mask, idx = machine.array([1.0, 2.0, 3.0]), machine.array([True, False, True]), machine.array([0, 2])
    ops.mask_select(x, mask), ops.bincount(idx, 3), ops.gather(x, idx)
    for op, *arguments in (
        (ops.mask_select, x, mask[:2]),
        *((ops.bincount, idx, size) for size in (-1, 2, 2**48 + 1, 2**64)),
        (ops.gather, x[:2], idx),
        (ops.gather, x, idx, 1),
    ):
        found = words(op, *arguments)
        with mock.patch.object(op_of(op).cuda, "dispatch_cache", {}):
            assert found == words(op, *arguments)


def test_a_deferred_error_names_the_shapes_of_its_own_call(machine):
    x, idx = machine.array(np.arange(9.0)), machine.array([0, 1, 2, 7])
    with pytest.raises(kgen.BoundsError, match=r"idx\[3\] = 7 is outside 0..5(?s:.*)N = 5"), kgen.deferred():
        ops.gather(x, idx[:2])
        with never_bound(ops.gather):
            ops.gather(x[:5], idx)
            ops.gather(x[:6], idx[:3])
