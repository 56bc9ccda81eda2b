import numpy as np
import pytest

from generated import check_coo, check_csr
from specs import validate as references

INF, NAN = np.inf, np.nan


def verdict(result):
    return tuple(map(int, result))


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, (0, -1)),
        ({"indptr": [7, 8, 8, 11]}, (0, -1)),
        ({"indptr": [1, 2, 2, 5], "indices": [1, 1, 2, 3], "base": 1}, (0, -1)),
        ({"base": 1}, (4, 0)),
        ({"data": [1, -INF, NAN, 1]}, (1, 1)),
        ({"data": [1, 1, NAN, INF]}, (2, 2)),
        ({"data": [1, NAN, 1, 1], "indices": [0, 3, 1, 2]}, (2, 1)),
        ({"indptr": [0, 2, 1, 4], "data": [INF] * 4}, (3, 2)),
        ({"indptr": [0, 5, 5, 4]}, (3, 1)),
        ({"indptr": [0, 1, 1, 3]}, (3, 3)),
        ({"indptr": [-(2**63), 2**63 - 1, 0, 4]}, (3, 1)),
        ({"indptr": [2**63 - 1, -(2**63), -(2**63), 3 - 2**63]}, (3, 1)),
        ({"indices": [0, 0, 1, 3]}, (4, 3)),
        ({"indices": [0, 0, -(2**63), 2]}, (4, 2)),
        ({"indices": [0, 0, 0, 2]}, (5, 2)),
        ({"indices": [0, 0, 2, 0]}, (5, 3)),
        ({"indices": [0, 0, 2, 1]}, (6, 3)),
        ({"indices": [0, 0, 2, 1], "storage": "unsorted"}, (0, -1)),
        ({"indices": [0, 2, 0, 2], "storage": "unsorted"}, (5, 3)),
        ({"fill": "lower"}, (0, -1)),
        ({"indices": [1, 0, 1, 2], "fill": "lower"}, (7, 0)),
        ({"fill": "upper"}, (7, 1)),
    ],
    ids=str,
)
def test_csr_statuses(target, changes, expected):
    arguments = {"indptr": [0, 1, 1, 4], "indices": [0, 0, 1, 2], "data": [1, 1, 1, 1], "cols": 3} | changes
    for name, dtype in [("indptr", np.int64), ("indices", np.int64), ("data", np.float32)]:
        arguments[name] = np.array(arguments[name], dtype)
    assert verdict(target(check_csr, **arguments)) == verdict(references.check_csr(**arguments)) == expected


@pytest.mark.parametrize("choices", [{}, {"storage": "unsorted"}, {"fill": "lower"}, {"fill": "upper"}], ids=str)
def test_random_small_matrices(target, choices):
    random = np.random.default_rng(0)
    seen = set()
    for _ in range(150):
        count, base = int(random.integers(6)), int(random.integers(2))
        row, col = np.divmod(np.sort(random.integers(0, 9, count)), 3)
        indptr = np.searchsorted(row, np.arange(4))
        for array in (row, col, indptr):
            array += base + (random.random(len(array)) < 0.1) * random.integers(-2, 3, len(array))
        data = random.choice(np.array([1, INF, NAN], np.float32), count, p=[0.92, 0.04, 0.04])
        csr, coo = (indptr, col, data, 3, base), (row, col, data, 3, 3, base)
        expected = verdict(references.check_csr(*csr, **choices)), verdict(references.check_coo(*coo, **choices))
        assert (verdict(target(check_csr, *csr, **choices)), verdict(target(check_coo, *coo, **choices))) == expected
        seen |= {status for status, _ in expected}
    assert seen >= {0, 1, 2, 3, 4, 5}


def test_a_duplicate_far_from_its_twin_in_one_long_row(target):
    col = np.random.default_rng(0).permutation(50_000)
    col[40_000] = col[3]
    data = np.ones(len(col), np.float32)
    assert verdict(target(check_csr, np.array([0, len(col)]), col, data, len(col), storage="unsorted")) == (5, 40_000)
    assert verdict(target(check_coo, 0 * col, col, data, 1, len(col), storage="unsorted")) == (5, 40_000)
