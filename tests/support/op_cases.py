"""Valid arguments for each library op, in any dtype and at any scale, and the comparison with its reference."""

import importlib
import math
from collections.abc import Callable
from dataclasses import dataclass

import ml_dtypes
import numpy as np

FLOATS = tuple(map(np.dtype, (np.float16, ml_dtypes.bfloat16, np.float32, np.float64)))
NUMBERS = (*(np.dtype(f"{kind}{size}") for kind in "iu" for size in (1, 2, 4, 8)), *FLOATS)
ANY = (np.dtype(bool), *NUMBERS)


class Draw:
    """Seeded random arrays. `dtype` is for data; `first` and `second` are for an op's index arrays."""

    def __init__(self, dtype=np.float32, first=np.int64, second=np.int64, seed=0):
        self.dtype, self.first, self.second = np.dtype(dtype), first, second
        self.random = np.random.default_rng(seed)

    def anything(self, *shape):
        """Values from all over the dtype, for ops that only move or compare them."""
        if self.dtype.kind in "iu":
            limits = np.iinfo(self.dtype)
            return self.random.integers(limits.min, limits.max, shape, self.dtype, endpoint=True)
        if self.dtype.kind == "b":
            return self.mask(*shape)
        special = self.random.choice([np.nan, np.inf, -np.inf, 0], shape)
        return np.where(self.random.random(shape) < 0.1, special, self.random.normal(size=shape)).astype(self.dtype)

    def small(self, *shape):
        """Values whose sums and products are exact in any order, so that results can be compared exactly."""
        whole = self.random.integers(0 if self.dtype.kind == "u" else -3, 4, shape)
        return np.asarray(whole if self.dtype.kind in "iu" else whole / 4, self.dtype)

    def mask(self, *shape):
        return np.asarray(self.random.random(shape) < 0.5)

    def below(self, high, *shape, low=0, dtype=None):
        return np.asarray(self.random.integers(low, high, shape), dtype or self.first)

    def indptr(self, runs, total, dtype=None):
        cuts = np.sort(self.random.integers(0, total + 1, max(runs - 1, 0)))
        return np.concatenate([[0], cuts, [total]])[: runs + 1].astype(dtype or self.first)


@dataclass(frozen=True)
class Case:
    file: str
    dtypes: tuple
    arguments: Callable
    """Takes a `Draw` and about how many elements of work there should be: 0 for none, 1 for one."""
    variants: tuple = ()
    """Named arguments that pick the op's other choices."""


CASES = {}


def case(file, dtypes=(), variants=()):
    def register(arguments):
        CASES[arguments.__name__] = Case(file, dtypes, arguments, variants)
        return arguments

    return register


def reference(name):
    return getattr(importlib.import_module(f"specs.{CASES[name].file}"), name)


def assert_same(actual, expected):
    assert isinstance(actual, np.ndarray)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    if expected.dtype in FLOATS:  # NumPy doesn't match NaNs of bf16
        actual, expected = actual.astype(np.float64), expected.astype(np.float64)
    np.testing.assert_array_equal(actual, expected)


def assert_matches_reference(name, call, arguments, **named):
    """`call` gives the reference's results, and leaves its arguments as the reference does."""
    copies = [argument.copy() if isinstance(argument, np.ndarray) else argument for argument in arguments]
    expected = reference(name)(*copies, **named)
    result = call(*arguments, **named)
    results = () if result is None else result if isinstance(result, tuple) else (result,)
    for actual, wanted in zip((*results, *arguments), (*expected, *copies), strict=True):
        if isinstance(wanted, np.ndarray):
            assert_same(actual, wanted)


def _few(n):
    """A number of rows or bins that leaves some empty and some crowded."""
    return (n + 2) // 3


def _width(n, most=3):
    return min(max(n, 1), most)


@case("indexing", ANY)
def gather(draw, n):
    return draw.anything(_few(n), _width(n)), draw.below(_few(n), n)


@case("indexing", NUMBERS)
def scatter_add(draw, n):
    return draw.small(n, _width(n)), draw.below(_few(n), n), _few(n)


@case("indexing", ANY)
def mask_select(draw, n):
    return draw.anything(n, _width(n)), draw.mask(n)


@case("indexing")
def bincount(draw, n):
    return draw.below(_few(n), n), _few(n)


@case("indexing", ANY)
def kv_cache_write(draw, n):
    slot = draw.random.permutation(2 * n)[:n].astype(draw.first)
    slot[2::5] = -1
    return draw.anything(2 * n, _width(n)), draw.anything(n, _width(n)), slot


@case("search", NUMBERS, [{"side": "right"}])
def searchsorted(draw, n):
    keys = draw.anything(_few(n)).repeat(2)[:n]
    keys = keys[np.argsort(keys.astype(np.float64) if keys.dtype in FLOATS else keys)]
    return keys, np.concatenate([keys[::3], draw.anything(n // 2)])


@case("segments", NUMBERS, [{"mode": mode} for mode in ("mean", "min", "max")])
def segment_reduce(draw, n):
    return draw.small(n, _width(n)), np.sort(draw.below(_few(n), n)), _few(n)


@case("segments", FLOATS, [{"mode": mode} for mode in ("mean", "max")])
def embedding_bag(draw, n):
    table = draw.small(_few(n), _width(n, 5))
    return table, draw.below(_few(n), n), draw.indptr(_few(n), n, draw.second), draw.small(n)


def _csr(draw, n):
    return draw.indptr(_few(n), n), draw.below(n, n, dtype=draw.second), draw.small(n)


@case("sparse", NUMBERS)
def csr_spmv(draw, n):
    return *_csr(draw, n), draw.small(n)


@case("sparse", NUMBERS)
def csr_spmm(draw, n):
    return *_csr(draw, n), draw.small(n, _width(n, 5))


@case("gradients", FLOATS)
def gather_grad(draw, n):
    return draw.small(n, _width(n)), draw.below(_few(n), n), _few(n)


@case("gradients", FLOATS, [{"mode": mode} for mode in ("mean", "min", "max")])
def segment_reduce_grad(draw, n):
    return draw.small(_few(n), _width(n)), *segment_reduce(draw, n)[:2]


@case("gradients", FLOATS, [{"mode": mode} for mode in ("mean", "max")])
def embedding_bag_grad(draw, n):
    """Bags of 0, 1, 2 or 4 rows, whose means are exact."""
    indptr = np.cumsum([0, *draw.random.choice([0, 1, 2, 4], _few(n))]).astype(draw.second)
    grad, table = draw.small(_few(n), _width(n, 5)), draw.small(_few(n), _width(n, 5))
    return grad, table, draw.below(_few(n), indptr[-1]), indptr, draw.small(indptr[-1])


@case("gradients", FLOATS)
def csr_spmm_grad_data(draw, n):
    return draw.small(_few(n), _width(n, 5)), *_csr(draw, n)[:2], draw.small(n, _width(n, 5))


@case("gradients", FLOATS)
def csr_spmm_grad_x(draw, n):
    return draw.small(_few(n), _width(n, 5)), *_csr(draw, n), n


@case("sparse", ANY)
def coo_to_csr(draw, n):
    return draw.below(_few(n), n), draw.below(4, n, dtype=draw.second), draw.anything(n), _few(n), 4


@case("sparse_fill", ANY)
def sparse_fill_empty_rows(draw, n):
    return draw.below(n, n, 2), draw.anything(n), np.array([n, n], draw.second), draw.dtype.type(1).item()


@case("sparse_fill", NUMBERS)
def sparse_fill_empty_rows_grad(draw, n):
    return draw.below(n, n), draw.small(n)


def _blocks(n):
    """A number of blocks, and of threads in each."""
    return -(-n // 200) * _width(n, 2), _width(n, 67)


@case("shuffle", ANY)
def block_offset(draw, n):
    return draw.anything(*_blocks(n)), 2


@case("shuffle", ANY)
def block_rotate(draw, n):
    return draw.anything(*_blocks(n)), 2


@case("shuffle", ANY)
def block_up(draw, n):
    return (draw.anything(*_blocks(n), 3),)


@case("shuffle", ANY)
def block_down(draw, n):
    return (draw.anything(*_blocks(n), 3),)


@case("matmul", FLOATS)
def matmul(draw, n):
    side = math.isqrt(n)
    rows, depth, cols = side, side + side // 5, side - side // 5
    return draw.small(rows, depth), draw.small(depth, cols)


@case("matmul", FLOATS)
def matmul_exact_tiles(draw, n):
    side = 128 * -(-math.isqrt(n) // 128)
    return draw.small(side, side), draw.small(side, min(side, 256))


def _entries(draw, n):
    """Sorted, distinct entries of a square matrix; the one before last is moved outside it."""
    side = math.isqrt(2 * n)
    row, col = np.divmod(np.sort(draw.random.choice(side * side, n, replace=False)), max(side, 1))
    col[-2:-1] = side
    return row.astype(draw.first), col.astype(draw.second), draw.small(n), side


VALIDATOR_CHOICES = [{"storage": "unsorted"}, {"fill": "lower"}, {"fill": "upper"}]


@case("validate", NUMBERS, VALIDATOR_CHOICES)
def check_csr(draw, n):
    row, col, data, side = _entries(draw, n)
    return np.searchsorted(row, np.arange(side + 1)).astype(draw.first), col, data, side


@case("validate", NUMBERS, VALIDATOR_CHOICES)
def check_coo(draw, n):
    row, col, data, side = _entries(draw, n)
    return row, col, data, side, side


@case("advanced_indexing", ANY)
def index_one(draw, n):
    return draw.anything(_few(n)), draw.below(_few(n), n, low=-_few(n))


@case("advanced_indexing", ANY)
def index_two(draw, n):
    i, j = draw.below(_few(n), n, low=-_few(n)), draw.below(_width(n), n, low=-_width(n), dtype=draw.second)
    return draw.anything(_few(n), _width(n)), i, j


@case("advanced_indexing", ANY)
def index_store(draw, n):
    return draw.anything(_few(n), _width(n)), draw.below(_few(n), n, low=-_few(n)), draw.anything(n, _width(n))


@case("advanced_indexing", NUMBERS)
def index_add(draw, n):
    return draw.small(_few(n), _width(n)), draw.below(_few(n), n, low=-_few(n)), draw.small(n, _width(n))


def _pairs(draw, n):
    return draw.below(_few(n), n, low=-_few(n)), draw.below(_width(n), n, low=-_width(n))


@case("advanced_indexing", ANY)
def index_store_two(draw, n):
    return draw.anything(_few(n), _width(n)), *_pairs(draw, n), draw.anything(n)


@case("advanced_indexing", NUMBERS)
def index_add_two(draw, n):
    return draw.small(_few(n), _width(n)), *_pairs(draw, n), draw.small(n)


@case("advanced_indexing", ANY)
def mask_store(draw, n):
    mask = draw.mask(n)
    return draw.anything(n), mask, draw.anything(int(mask.sum()))


@case("advanced_indexing")
def index_places(draw, n):
    return draw.below(_few(n), n, low=-_few(n)), _few(n), -7, draw.below(100, n, dtype=np.int64)


@case("advanced_indexing")
def index_spread(draw, n):
    return draw.below(100, n, dtype=np.int64), _width(n), -7


@case("advanced_indexing")
def mask_positions(draw, n):
    return (draw.mask(n),)
