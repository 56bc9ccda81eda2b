"""Arrays of libraries that kgen doesn't know, through each protocol alone."""

import array

import numpy as np
import pytest

import kgen
from kgen import ops
from kgen.indexing import index, index_put
from tests.support.lenders import ByDlpack, ByInterface, ByStruct

IDX = np.array([2, 0])


class Computed:
    """As a lazy array does, it gives a new array even when asked not to copy."""

    def __array__(self, dtype=None, copy=None):
        return np.arange(3.0)


@pytest.mark.parametrize("lender", [ByDlpack, ByInterface, ByStruct, memoryview])
def test_a_lent_array_is_read_and_written_in_place(lender):
    x = np.array([10.0, 20.0, 30.0])
    assert ops.gather(lender(x), lender(IDX)).tolist() == index(lender(x), [lender(IDX)]).tolist() == [30, 10]
    ops.kv_cache_write(lender(x), lender(np.array([1.0])), [1])
    index_put(lender(x), [[2]], lender(np.array([2.0])))
    assert x.tolist() == [10, 1, 2]


@pytest.mark.parametrize("lender", [ByDlpack, ByInterface, ByStruct, memoryview])
def test_an_immutable_array_is_only_read(lender):
    x = np.frombuffer(np.array([10.0, 20.0, 30.0]).tobytes())
    assert ops.gather(lender(x), IDX).tolist() == [30, 10]
    with pytest.raises(kgen.ArgumentError, match="cache is updated in place, but it is read-only"):
        ops.kv_cache_write(lender(x), [1.0], [1])
    with pytest.raises(kgen.ArgumentError, match="read-only"):
        index_put(lender(x), [[1]], 1)
    assert x.tolist() == [10, 20, 30]


def test_the_standard_librarys_array_is_updated():
    cache = array.array("d", [0, 0])
    ops.kv_cache_write(cache, [1.0], [1])
    assert cache.tolist() == [0, 1]


def test_a_write_is_never_lost_in_a_copy():
    assert ops.gather(Computed(), IDX).tolist() == index(Computed(), [IDX]).tolist() == [2, 0]
    with pytest.raises(kgen.ArgumentError, match="cache is updated in place, so it must be an array"):
        ops.kv_cache_write(Computed(), [1.0], [1])
    with pytest.raises(kgen.ArgumentError, match="x must be an array"):
        index_put(Computed(), [[1]], 1)


def test_two_lenders_of_one_memory_are_noticed():
    x = np.zeros(2)
    with pytest.raises(kgen.ArgumentError, match="shares memory with values"):
        ops.kv_cache_write(ByDlpack(x), ByInterface(x), [1, 0])


def test_a_failed_export_names_the_argument():
    with pytest.raises(kgen.ArgumentError, match=r"idx can't be made an array: .*byte order") as caught:
        ops.gather(np.zeros(3), ByDlpack(IDX.astype(">i8")))
    assert (caught.value.argument_index, caught.value.status) == (1, "type_mismatch")
