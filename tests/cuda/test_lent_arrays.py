"""Other libraries' arrays on a GPU. CuPy's import needs a driver, so it is replaced by handing over the array."""

from types import SimpleNamespace

import cupy
import numpy as np
import pytest

import kgen
from kgen import ops


@pytest.fixture
def waits(driver, monkeypatch):
    waits = []
    monkeypatch.setattr(cupy, "from_dlpack", lambda lender: lender.array)
    monkeypatch.setattr(cupy, "asarray", lambda value: value.array if hasattr(value, "array") else driver.upload(value))
    monkeypatch.setattr(driver.streams[0], "synchronize", lambda: waits.append(len(driver.launches)))
    return waits


def by_dlpack(array):
    return SimpleNamespace(array=array, __dlpack_device__=lambda: (2, 0))


def by_interface(array, is_read_only):
    return SimpleNamespace(array=array, __cuda_array_interface__={"data": (array.data.ptr, is_read_only)})


def test_a_call_ends_before_the_owner_gets_its_array_back(driver, waits):
    x = driver.upload(np.array([10.0, 20.0, 30.0]))
    for lender in (by_dlpack(x), by_interface(x, True)):
        assert driver.download(ops.gather(lender, [2, 0])).tolist() == [30, 10]
        assert waits.pop() == len(driver.launches)


def test_only_an_array_that_says_so_is_written(driver, waits):
    x = driver.upload(np.zeros(2))
    for lender in (by_dlpack(x), by_interface(x, True)):
        with pytest.raises(kgen.ArgumentError, match="doesn't say that it may be written to"):
            ops.kv_cache_write(lender, [1.0], [0])
    ops.kv_cache_write(by_interface(x, False), [1.0], [1])
    assert driver.download(x).tolist() == [0, 1]
