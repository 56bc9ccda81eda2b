import numpy as np
import pytest
import scipy.sparse

import kgen
from generated import coo_to_csr, csr_spmm, csr_spmv
from tests.support.errors import raises
from tests.support.op_cases import assert_same


@pytest.fixture
def matrix():
    """Row lengths follow a power law, from empty to far longer than a block."""
    random = np.random.default_rng(0)
    indptr = np.concatenate([[0], np.cumsum(np.minimum(random.zipf(1.7, 501) - 1, 3000))])
    entries = random.normal(size=indptr[-1]).astype(np.float32), random.integers(0, 307, indptr[-1]), indptr
    return scipy.sparse.csr_array(entries, shape=(501, 307))


@pytest.mark.parametrize("columns", [None, 1, 32, 45])
def test_products_agree_with_scipy(target, matrix, columns):
    x = np.random.default_rng(1).normal(size=(307, columns) if columns else 307).astype(np.float32)
    y = target(csr_spmm if columns else csr_spmv, matrix.indptr, matrix.indices, matrix.data, x)
    np.testing.assert_allclose(y, matrix @ x.astype(np.float64), atol=1e-3)


def test_coo_to_csr_agrees_with_scipy(target, matrix):
    coo = matrix.tocoo()
    order = np.random.default_rng(2).permutation(coo.nnz)
    indptr, indices, data = target(coo_to_csr, coo.row[order], coo.col[order], coo.data[order], *coo.shape)
    assert_same(indptr, matrix.indptr.astype(coo.row.dtype))
    converted = scipy.sparse.csr_array((data, indices, indptr), shape=coo.shape)
    np.testing.assert_allclose(converted.toarray(), matrix.toarray(), atol=1e-4)


def test_coo_to_csr_is_stable_and_keeps_duplicates(target):
    csr = target(coo_to_csr, np.array([2, 0, 2, 2]), np.array([3, 1, 0, 3]), np.arange(4, dtype=np.float32), 4, 4)
    assert [part.tolist() for part in csr] == [[0, 1, 1, 4, 4], [1, 3, 0, 3], [1, 0, 2, 3]]


def test_coo_to_csr_checks_columns_that_it_only_moves(target):
    with raises(kgen.BoundsError, "coo_to_csr", "in 0..cols", array="col", position=(1,), value=4, bounds=(0, 4)):
        target(coo_to_csr, np.array([0, 0]), np.array([3, 4]), np.ones(2, np.float32), 1, 4)


def test_a_column_spoiled_after_a_good_call_is_caught(target):
    indptr, indices, ones = np.array([0, 1, 3]), np.array([0, 1, 2]), np.ones(3, np.float32)
    assert target(csr_spmv, indptr, indices, ones, ones).tolist() == [1, 2]
    indices[2] = 3
    with raises(kgen.BoundsError, "csr_spmv", "in 0..C", array="indices", position=(2,), value=3, bounds=(0, 3)):
        target(csr_spmv, indptr, indices, ones, ones)


def test_columns_are_checked_when_x_has_none(target):
    with raises(kgen.BoundsError, "csr_spmm", "in 0..C", array="indices", position=(0,), value=2, bounds=(0, 2)):
        target(csr_spmm, np.array([0, 1]), np.array([2]), np.ones(1, np.float32), np.ones((2, 0), np.float32))


def test_offsets_are_reported_before_columns(target):
    ones = np.ones(2, np.float32)
    with raises(kgen.InvariantError, "csr_spmv", "partitions", array="indptr", position=(2,), value=1):
        target(csr_spmv, np.array([0, 2, 1, 2]), np.array([9, 9]), ones, ones)


def test_an_integer_product_that_overflows_raises(target):
    big = np.array([1, 2**40])
    with raises(kgen.NumericError, "csr_spmv", "data[k] * x", position=(1, 1)):
        target(csr_spmv, np.array([0, 1, 2], np.int32), np.array([0, 1]), big, big)
