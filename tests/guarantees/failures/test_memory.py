"""Layouts, aliasing, and stores that collide or never happen."""

import numpy as np
import pytest

import kgen
from generated import gather, index_store, kv_cache_write
from tests.support.errors import raises

STORE_ROWS = """
op store_rows(values: f32[K, D], rows: i64[K] in 0..N, N: size) -> (out: f32[N, D]):
    parallel k in 0..K, d in 0..D:
        out[rows[k], d] = values[k, d]
"""
GAP = -7


def view_like(array, layout):
    """An array of the same values in another layout, and the buffer that it lies in."""
    room = np.full([3 * extent for extent in array.shape], GAP, array.dtype, order="CF"[layout == "transposed"])
    view = room[(slice(None, None, -3 if layout == "reversed" else 3),) * array.ndim]
    view[...] = array
    return view, room


@pytest.mark.parametrize("layout", ["stepped", "transposed", "reversed"])
@pytest.mark.parametrize("name", ["cache", "values", "slot"])
def test_each_argument_as_a_view(target, name, layout):
    arguments = {
        "cache": np.ones((3, 2), np.float32),
        "values": np.array([[2, 3], [4, 5], [6, 7]], np.float32),
        "slot": np.array([2, -1, 0]),
    }
    arguments[name], room = view_like(arguments[name], layout)
    target(kv_cache_write, **arguments)
    assert arguments["cache"].tolist() == [[6, 7], [1, 1], [2, 3]]
    assert np.count_nonzero(room != GAP) == arguments[name].size, "the gaps are untouched"


def test_each_argument_broadcast(target):
    x, idx = np.array([[1, 2], [3, 4]], np.float32), np.array([1, 0])
    assert target(gather, np.broadcast_to(x[1], (2, 2)), idx).tolist() == [[3, 4], [3, 4]]
    assert target(gather, np.broadcast_to(x[:, :1], (2, 2)), idx).tolist() == [[3, 3], [1, 1]]
    assert target(gather, x, np.broadcast_to(idx[:1], 3)).tolist() == [[3, 4]] * 3
    with raises(kgen.ArgumentError, "kv_cache_write", "mut", array="cache"):
        target(kv_cache_write, np.lib.stride_tricks.as_strided(x.copy(), (2, 2), (0, 4)), x, idx)


@pytest.mark.parametrize("width", [8, 64, 67])
def test_a_misaligned_view_after_an_aligned_call(target, width):
    room, idx = np.arange(5 * width + 1, dtype=np.float16), np.array([4, 0, 3], np.int32)
    for x in (room[:-1].reshape(5, width), room[1:].reshape(5, width)):
        assert np.array_equal(target(gather, x, idx), x[idx])


@pytest.mark.parametrize("twin", ["values", "slot"])
def test_a_mut_argument_that_is_also_read(target, twin):
    cache = np.array([1, 2, 0])
    arguments = {"values": np.array([7, 8, 9]), "slot": np.array([2, 1, 0]), twin: cache}
    with raises(kgen.ArgumentError, "kv_cache_write", "mut", array="cache") as caught:
        target(kv_cache_write, cache, **arguments)
    assert f"shares memory with {twin}" in str(caught.value)
    assert cache.tolist() == [1, 2, 0]


def test_plain_stores_to_one_row_do_not_build(compiler):
    with pytest.raises(kgen.SpecError, match=r"(?s)unique.*last="):
        kgen.compile(STORE_ROWS)


def test_many_rows_stored_to_one(target):
    x, rows = np.zeros((2, 33), np.float32), np.zeros(4096, np.int64)
    values = np.arange(4096 * 33, dtype=np.float32).reshape(4096, 33)
    with raises(kgen.InvariantError, "kv_cache_write", "unique", array="slot", position=(1,), value=0):
        target(kv_cache_write, x, values, rows)
    assert not x.any()
    target(index_store, x, rows, values)
    assert x.tolist() == [values[-1].tolist(), [0] * 33]


@pytest.mark.parametrize("rows", [4, 40_000])
def test_skipped_rows_are_zeros(target, kernels, rows):
    keep_rows, x = kernels["keep_positive_rows"].compiled, np.ones((rows, 8), np.float32)
    # The first result is dropped, so that the second may get its memory.
    assert target(keep_rows, x, np.ones(rows, np.int64)).all()
    keep = np.arange(rows) % 2
    assert np.array_equal(target(keep_rows, x, keep), x * keep[:, None])


@pytest.mark.parametrize("devices", [(None, 0), (0, None), (0, 1)])
def test_arguments_on_two_devices(devices):
    """CuPy's arrays can lie over host memory with no driver, and the call is refused before anything is read."""
    cupy = pytest.importorskip("cupy")

    def placed(array, device):
        if device is None:
            return array
        memory = cupy.cuda.UnownedMemory(array.ctypes.data, array.nbytes, array, device)
        return cupy.ndarray(array.shape, array.dtype, cupy.cuda.MemoryPointer(memory, 0))

    x_place, idx_place = ("the CPU" if device is None else f"GPU {device}" for device in devices)
    with raises(kgen.ArgumentError, "gather", "idx", array="idx") as caught:
        gather(*map(placed, (np.ones(3, np.float32), np.array([0, 1])), devices))
    assert f"idx is on {idx_place}, but x is on {x_place}" in str(caught.value)
