"""Other libraries' arrays on a GPU. CuPy's import needs a driver, so it is replaced by handing over the array."""

from types import SimpleNamespace

import cupy
import numpy as np
import pytest

import kgen
from kgen import ops


@pytest.fixture
def x(driver):
    with pytest.MonkeyPatch.context() as patch:
        as_array = cupy.asarray
        patch.setattr(cupy, "from_dlpack", lambda lender: lender.array)
        patch.setattr(cupy, "asarray", lambda value: as_array(getattr(value, "array", value)))
        yield driver.upload(np.array([10.0, 20.0, 30.0]))


def by_dlpack(array):
    return SimpleNamespace(array=array, __dlpack_device__=lambda: (2, 0))


def by_interface(array, is_read_only):
    return SimpleNamespace(array=array, __cuda_array_interface__={"data": (array.data.ptr, is_read_only)})


def test_a_call_ends_before_the_owner_gets_its_array_back(driver, x):
    for lender in (by_dlpack(x[None]), by_interface(x[None], True)):
        with cupy.cuda.Stream(non_blocking=True):
            rotated = ops.block_rotate(lender)  # can't fail, so needn't wait
            assert driver.on_host(rotated).tolist() == [[20, 30, 10]]


def test_only_an_array_that_says_so_is_written(driver, x):
    for lender in (by_dlpack(x), by_interface(x, True)):
        with pytest.raises(kgen.ArgumentError, match="doesn't say that it may be written to"):
            ops.kv_cache_write(lender, [1.0], [0])
    ops.kv_cache_write(by_interface(x, False), [1.0], [1])
    assert driver.download(x).tolist() == [10, 1, 30]


def test_an_array_on_another_gpu_is_written_where_it_is(driver, monkeypatch):
    def as_array(value):
        """As CuPy's, which copies to the current device."""
        is_here = value.array.data.device_id == driver.devices[-1]
        return value.array if is_here else driver.upload(driver.on_host(value.array))

    with cupy.cuda.Device(1):
        x, values, slots = map(driver.upload, ([10.0, 20.0], [1.0], [1]))
    monkeypatch.setattr(cupy, "asarray", as_array)
    monkeypatch.setattr(cupy.cuda.runtime, "pointerGetAttributes", lambda address: SimpleNamespace(device=1))
    ops.kv_cache_write(by_interface(x, False), values, slots)
    assert driver.on_host(x).tolist() == [10, 1]
    monkeypatch.setattr(cupy.cuda.runtime, "pointerGetAttributes", lambda address: SimpleNamespace(device=-2))
    with pytest.raises(kgen.ArgumentError, match="CuPy can only copy it"):
        ops.kv_cache_write(by_interface(x, False), [1.0], [0])


def test_a_span_that_cannot_exist(x):
    view = cupy.ndarray((4,), x.dtype, x.data, (2**60,))
    for value in (view, by_dlpack(view), by_interface(view, True)):
        with pytest.raises(kgen.ArgumentError, match="reach beyond any memory"):
            ops.gather(value, [0])


def test_a_subclass_is_a_plain_array(driver, x):
    class Flat(cupy.ndarray):
        shape = (1,)

    assert driver.download(ops.gather(x.view(type=Flat), [2])).tolist() == [30]
