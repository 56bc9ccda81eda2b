"""What a call takes as an array or a scalar, and what it refuses."""

import array
import enum
import fractions

import ml_dtypes
import numpy as np
import pytest

import kgen
from kgen import ops
from tests.support.probes import probes

X = np.array([10.0, 20.0, 30.0])
IDX = np.array([2, 0])


class Level(enum.IntEnum):
    THREE = 3


class Three:
    def __index__(self):
        return 3


class Wrapper:
    def __init__(self, array):
        self.array = array

    def __array__(self, dtype=None, copy=None):
        return self.array


def unaligned(values):
    view = np.zeros(values.nbytes + 1, np.uint8)[1:].view(values.dtype)
    view[:] = values
    assert not view.flags.aligned
    return view


def read_only(values):
    return np.frombuffer(values.tobytes(), values.dtype)


def swapped(values):
    return values.astype(values.dtype.newbyteorder())


def packed_field(values):
    records = np.zeros(values.size, [("tag", np.uint8), ("value", values.dtype)])
    records["value"] = values
    return records["value"]


def mapped(values, path, mode):
    values.tofile(path)
    return np.memmap(path, values.dtype, mode)


@pytest.fixture(params=["cpu", "simulator"])
def host_target(request):
    if request.param == "cpu":
        yield
    else:
        with kgen.simulate():
            yield


@pytest.mark.parametrize(
    "spelled",
    [
        np.ndarray.tolist,
        tuple,
        read_only,
        unaligned,
        swapped,
        packed_field,
        Wrapper,
        memoryview,
        lambda values: array.array(values.dtype.char, values),
        lambda values: values.view(np.recarray),
    ],
)
def test_array_likes(host_target, spelled):
    ops.gather(X, IDX)
    for arguments in ((spelled(X), IDX), (X, spelled(IDX)), (spelled(X), spelled(IDX))):
        result = ops.gather(*arguments)
        assert (type(result), result.dtype, result.tolist()) == (np.ndarray, X.dtype, [30, 10])
    with pytest.raises(kgen.BoundsError, match=r"idx\[1\] = 3 is outside"):
        ops.gather(X, spelled(np.array([0, 3])))


def test_memory_mapped_files(host_target, tmp_path):
    assert ops.gather(mapped(X, tmp_path / "x", "r"), mapped(IDX, tmp_path / "idx", "r")).tolist() == [30, 10]
    cache = mapped(X, tmp_path / "cache", "r+")
    ops.kv_cache_write(cache, [1.0], [1])
    cache.flush()
    assert np.fromfile(tmp_path / "cache").tolist() == [10, 1, 30]


@pytest.mark.parametrize("spelled", [unaligned, swapped, packed_field])
def test_a_mut_argument_is_updated_in_any_layout(host_target, spelled):
    cache = spelled(X)
    ops.kv_cache_write(cache, [1.0], [1])
    assert cache.tolist() == [10, 1, 30]
    with pytest.raises(kgen.BoundsError):
        ops.kv_cache_write(cache, [2.0, 2.0], [0, 3])
    assert cache.tolist() == [10, 1, 30]


@pytest.mark.parametrize(
    ("values", "dtype"),
    [
        ([1, 2], np.int64),
        (range(1, 3), np.int64),
        ([1, 0.5], np.float64),
        ([], np.float64),
        ([True, False], np.bool_),
        ([np.float32(0.5)], np.float32),
        ([2**64 - 1], np.uint64),
        ([np.uint64(2**60 + 1), -1], np.int64),
    ],
)
def test_a_list_keeps_its_values(values, dtype):
    result = ops.gather(values, range(len(values)))
    assert (result.dtype, result.tolist()) == (dtype, list(values))


def test_a_list_takes_the_type_that_an_array_binds():
    cache = np.zeros(2, np.float16)
    ops.kv_cache_write(cache, [0.1, 3], [0, 1])
    assert cache.tolist() == [np.float16(0.1), 3]


@pytest.mark.parametrize(
    ("dtype", "values", "status"),
    [
        (np.int8, [1, 128], "invalid_value"),
        (np.uint8, [-1, 1], "invalid_value"),
        (np.int64, [2**63, -1], "invalid_value"),
        (np.uint64, [2**64, 1], "invalid_value"),
        (np.float16, [np.nan, 65520.0], "invalid_value"),
        (np.float32, [np.inf, -1e39], "invalid_value"),
        (np.float64, [10**400, 1], "invalid_value"),
        (np.int64, [1, 1.5], "type_mismatch"),
        (np.bool_, [0, 2], "type_mismatch"),
        (np.float64, [1, 1j], "type_mismatch"),
        (np.float64, [1, "2"], "type_mismatch"),
        (np.float64, [1, None], "type_mismatch"),
        (np.float64, [1, [2]], "type_mismatch"),
        (np.int64, [np.timedelta64(1, "ns")] * 2, "type_mismatch"),
    ],
)
def test_no_list_is_truncated(dtype, values, status):
    with pytest.raises(kgen.ArgumentError) as caught:
        ops.kv_cache_write(np.zeros(2, dtype), values, [0, 1])
    assert (caught.value.argument_index, caught.value.status) == (1, status)


@pytest.mark.parametrize("size", [3, np.int8(3), np.uint64(3), np.array(3), Level.THREE, Three()])
def test_integers(size):
    for _ in range(2):
        assert ops.bincount(IDX, size).tolist() == [1, 0, 1]


@pytest.mark.parametrize(
    ("dtype", "fitting", "too_large"),
    [
        (
            np.int8,
            [127, -128, np.int64(5), 2.0, True],
            [128, -129, np.int64(128), 2.5, np.float32(0.5), np.nan, np.inf],
        ),
        (np.uint64, [0, 2**63 - 1, 2**64 - 1, np.uint64(2**64 - 1), np.int64(1)], [-1, 2**64, np.int64(-1), 1e20]),
        (np.bool_, [True, False, np.True_, 1], [2, -1, 0.5]),
        (np.float16, [0.1, 65519.0, 65519, np.float32(1), -np.inf], [65520.0, -65520, np.float32(1e5), 10**400]),
        (np.float32, [0.1, 2**100, np.float64(0.1), ml_dtypes.bfloat16(3)], [1e39, 2**128, np.float64(-1e39)]),
    ],
)
def test_no_scalar_is_truncated(dtype, fitting, too_large):
    like = np.zeros(1, dtype)
    for value in fitting * 2:
        assert probes().filled(like, value)[0] == dtype(value)
    for value in too_large:
        with pytest.raises(kgen.ArgumentError, match="doesn't fit") as caught:
            probes().filled(like, value)
        assert (caught.value.argument_index, caught.value.status) == (1, "invalid_value")


def test_a_scalar_alone_binds_its_own_dtype():
    halves = [ml_dtypes.bfloat16(0.5), np.array(0.5, np.float32), np.float32(0.5), 0.5]
    for value in halves * 2:  # no call may teach a later one its type
        result = probes().either(value)
        assert (result.dtype, result) == (np.asarray(value).dtype, 0.5)


@pytest.mark.parametrize(
    ("a", "b", "dtype"),
    [(np.uint8(1), 2, np.uint8), (np.uint8(1), 0.5, np.float64), (np.float32(1), np.float64(0.1), np.float64)],
)
def test_scalars_bind_a_type_together(a, b, dtype):
    result = probes().either(a, b)
    assert (result.dtype, result) == (dtype, b)


@pytest.mark.parametrize(
    "value",
    ["1", 1j, [1], np.ones(1), fractions.Fraction(1, 3), np.longdouble(2**62), np.timedelta64(1, "ns"), np.ma.masked],
    ids=repr,
)
def test_what_is_no_scalar(value):
    with pytest.raises(kgen.ArgumentError) as caught:
        probes().filled(np.zeros(1, np.int8), value)
    assert (caught.value.argument_index, caught.value.status) == (1, "type_mismatch")


@pytest.mark.filterwarnings("ignore:Warning. converting a masked element")
@pytest.mark.parametrize(
    "value",
    [
        np.ma.array(X, mask=[0, 1, 0]),
        np.ma.array(X),
        [np.ma.array(X)] * 3,
        [1, np.ma.masked, 2],
        Wrapper(np.ma.array(X)),
    ],
)
def test_masked_arrays_are_refused(value):
    ops.gather(X, IDX)
    with pytest.raises(kgen.ArgumentError, match="x is a masked array"):
        ops.gather(value, IDX)


@pytest.mark.parametrize("value", [{1: 2}, {1}, iter([1]), "abc"])
def test_what_is_no_array(value):
    with pytest.raises(kgen.ArgumentError, match="x must be an array, not "):
        ops.gather(value, IDX)


def test_a_negative_rank_counts_from_the_last_axis():
    split = kgen.compile("""
        op split(x: f64[N, *A, *B], axis: rank(A)) -> (a: f64[*A], b: f64[*B]):
            pass
    """).split
    x = np.zeros((2, 3, 4, 5))
    assert [part.shape for part in split(x, -1)] == [part.shape for part in split(x, 2)] == [(3, 4), (5,)]
    assert [kgen.supports(split, x, axis) for axis in (-4, -3, 3, 4)] == [False, True, True, False]


def test_views_with_and_without_gaps_in_their_rows_take_turns():
    whole, idx = np.arange(96.0).reshape(6, 16), np.array([2, 0])
    for x in [whole[::2, :8], whole[::2, ::2], whole[::2, 8:0:-1], whole[::2, 3::16], whole[:3, :8].copy()] * 2:
        assert ops.gather(x, idx).tolist() == x[idx].tolist()
