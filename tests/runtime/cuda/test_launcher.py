"""Calls with CuPy's arrays, through the launcher and the fake driver of tests/support/fake_gpu.py."""

import contextlib
import functools
import struct

import cupy
import ml_dtypes
import numpy as np
import pytest

import kgen
from kgen import ops
from kgen.runtime.core.devices import Source
from kgen.runtime.toolchain import nvrtc
from tests.support.fake_gpu import FakeKernel
from tests.support.op_cases import CASES, Draw, assert_matches_reference

X = np.arange(12, dtype=np.float32).reshape(4, 3)
CUDADriverError = cupy.cuda.driver.CUDADriverError


def test_the_fake_driver_has_cupys_names():
    assert {"compute_capability", "synchronize"} <= set(vars(cupy.cuda.Device))
    assert "max_dynamic_shared_size_bytes" in vars(cupy.RawKernel)


def test_a_cubin_on_disk_is_whole():
    path = nvrtc.cached_cubin(Source("empty", 'extern "C" __global__ void empty() {}', ()), "sm_90")
    assert cupy.RawModule(path=str(path)).file_path == str(path)
    cubin = path.read_bytes()
    # An ELF file ends with one of its two tables.
    programs, sections, program_size, program_count, section_size, section_count = struct.unpack_from(
        "<32xQQ6xHHHH", cubin
    )
    assert len(cubin) == max(programs + program_size * program_count, sections + section_size * section_count)


@pytest.mark.parametrize("name", ops.__all__)
def test_every_op_packs_what_its_cubin_takes(driver, name):
    call = functools.partial(driver.call, getattr(ops, name))
    assert_matches_reference(name, call, CASES[name].arguments(Draw(), 37))
    assert driver.launches


@pytest.mark.parametrize(
    ("name", "shape", "dtype"),
    [
        ("block_offset", (2, 67), np.float32),
        ("block_rotate", (2, 128), np.int8),
        ("block_up", (2, 96, 3), np.float32),
        ("block_down", (2, 1024, 4), np.float64),
    ],
)
def test_a_shuffle_takes_one_shared_element_per_thread(driver, name, shape, dtype):
    driver.call(getattr(ops, name), np.zeros(shape, dtype))
    (launch,) = driver.launches
    assert launch.grid.shared_bytes == shape[1] * np.dtype(dtype).itemsize
    assert launch.kernel.static_shared_bytes == 0


def test_shared_memory_past_the_default_and_past_the_device(driver):
    x = np.arange(50_000, dtype=np.float32)[None]
    np.testing.assert_array_equal(driver.call(ops.block_rotate, x), np.roll(x, -1))
    with pytest.raises(MemoryError, match="240000 bytes of shared memory"):
        driver.call(ops.block_rotate, np.zeros((1, 60_000), np.float32))


def test_a_threads_own_arrays_past_what_cuda_allows():
    spec = """
op marks(x: i64[K] in 0..N, N: static) -> (y: i64[K]):
    parallel k in 0..K:
        own = zeros(i64, N)
        own[x[k]] = 3
        y[k] = own[x[0]]
"""
    with kgen.simulate(), pytest.raises(MemoryError, match="own arrays need 3200000 bytes"):
        kgen.compile(spec).marks([0, 1], 400_000)


@pytest.mark.parametrize(("status", "raised"), [(2, MemoryError), (1, CUDADriverError)])
def test_a_launch_that_the_driver_has_no_memory_for(driver, monkeypatch, status, raised):
    def refuse(*_, **__):
        error = CUDADriverError.__new__(CUDADriverError)  # its constructor needs a driver
        error.status = status
        raise error

    monkeypatch.setattr(FakeKernel, "__call__", refuse)
    with pytest.raises(raised):
        driver.call(ops.gather, X, [3])


def test_a_bad_index_raises_as_on_the_cpu_and_the_next_call_works(driver):
    errors = []
    for gradients in (X[0], driver.upload(X[0])):
        with pytest.raises(kgen.BoundsError, match=r"reverse_index_map\[0\] = 20 is outside 0\.\.3") as caught:
            ops.sparse_fill_empty_rows_grad([20, 21], gradients)
        errors.append((str(caught.value), vars(caught.value)))
    assert errors[0] == errors[1]
    d_values, d_default_value = ops.sparse_fill_empty_rows_grad([2, 0], driver.upload(X[0]))
    assert (type(d_values), type(d_default_value), d_default_value.shape) == (cupy.ndarray, cupy.ndarray, ())
    assert (d_values.get().tolist(), d_default_value.get()) == ([2, 0], 1)


def test_the_arrays_choose_the_device(driver):
    result = ops.gather(driver.upload(X, device=1), [3])
    assert result.data.device_id == 1
    assert {launch.device for launch in driver.launches} == {1}
    assert driver.devices == [0]


def test_arguments_on_two_devices(driver):
    idx = np.array([0])
    for other, place in ((idx, "the CPU"), (driver.upload(idx, device=1), "GPU 1")):
        with pytest.raises(kgen.ArgumentError, match=f"idx is on {place}, but x is on GPU 0") as caught:
            ops.gather(driver.upload(X), other)
        assert (caught.value.argument_index, caught.value.status) == (1, "invalid_value")
    assert not driver.launches


@pytest.mark.parametrize(
    "view",
    [
        lambda x: x[::-2, 1:],
        lambda x: x.transpose(1, 2, 0),
        lambda x: x.transpose(0, 2, 1),
        lambda x: x[:, :0],
    ],
    ids=["stepped", "transposed", "axes that don't merge", "empty"],
)
def test_views(driver, view):
    x = X.reshape(3, 2, 2)
    np.testing.assert_array_equal(ops.gather(view(driver.upload(x)), [1, 0]).get(), view(x)[[1, 0]])


def test_bf16(driver):
    x = X.astype(ml_dtypes.bfloat16)
    assert driver.call(ops.gather, x, [3]).tolist() == [[9, 10, 11]]


def test_an_unaligned_mut_argument(driver):
    cache = cupy.ndarray(X.shape, X.dtype, driver.allocate(X.nbytes + 1) + 1)
    driver.on_host(cache)[...] = X
    ops.kv_cache_write(cache, [[0, 0, 0]], [1])
    np.testing.assert_array_equal(cache.get(), X * [[1], [0], [1], [1]])


def test_byte_swapped_arguments(driver):
    """CuPy makes no such arrays, but wraps them."""
    cache = X.astype(">f4")
    driver.call(ops.kv_cache_write, cache, X[:1] + 0.5, np.array([1], ">i8"))
    np.testing.assert_array_equal(cache, [X[0], X[0] + 0.5, X[2], X[3]])


def test_aliasing(driver):
    both = driver.upload(X)
    with pytest.raises(kgen.ArgumentError, match="shares memory with values"):
        ops.kv_cache_write(both[:2], both[1:3], [0, 1])
    ops.kv_cache_write(both[::2], both[1::2], [0, 1])
    np.testing.assert_array_equal(both.get(), X[[1, 1, 3, 3]])


def test_supports_needs_no_device(driver):
    x = driver.upload(X)
    assert kgen.supports(ops.scatter_add, x, driver.upload(np.arange(4)), 4)
    assert not kgen.supports(ops.scatter_add, x, driver.upload(np.arange(3)), 4)
    assert not driver.launches


def test_a_dispatch_entry_is_for_one_device(driver):
    for device in (0, 1, 0, 1):
        result = ops.gather(driver.upload(X, device), driver.upload(np.array([3]), device))
        assert (result.data.device_id, driver.launches[-1].device, result.get().tolist()) == (
            device,
            device,
            [[9, 10, 11]],
        )


def test_a_graph_cannot_capture_a_list(driver):
    x = driver.upload(X)
    with kgen.deferred(), cupy.cuda.Stream(non_blocking=True) as stream:
        stream.begin_capture()
        with pytest.raises(RuntimeError, match="upload of a list"):
            ops.gather(x, [3])


def test_a_capture_allocates_nothing_past_the_pool_after_a_warm_up(driver):
    x, idx, blocks = driver.upload(X), driver.upload(np.array([3])), []
    with cupy.cuda.Stream(non_blocking=True) as stream:
        for _ in range(70):
            ops.gather(x, idx)
            stream.begin_capture()
            driver.forbids_allocation = True
            with kgen.deferred() as errors:
                ops.gather(x, idx)
            driver.forbids_allocation = False
            stream.end_capture()
            blocks.append(errors)
    for errors in blocks:
        errors.release()


@pytest.mark.parametrize(
    ("name", "waits"), [("block_rotate", 0), ("gather", 1), ("mask_select", 1), ("scatter_add", 1)]
)
def test_how_often_the_driver_is_waited_for(driver, name, waits):
    arguments = [driver.upload(a) if isinstance(a, np.ndarray) else a for a in CASES[name].arguments(Draw(), 37)]
    with cupy.cuda.Stream(non_blocking=True):
        getattr(ops, name)(*arguments)
        before = driver.waits
        getattr(ops, name)(*arguments)
    assert driver.waits - before == waits


def test_faults_use_up_no_records(driver):
    x, bad = driver.upload(X), driver.upload(np.array([4]))
    ops.gather(x, [0])
    driver.forbids_allocation = True
    for mode in (contextlib.nullcontext, kgen.deferred) * 70:
        with pytest.raises(kgen.BoundsError), mode():
            ops.gather(x, bad)


def test_a_gpu_newer_than_nvrtc_gets_ptx():
    source = Source("sum", 'extern "C" __global__ void sum(float* x) { x[0] = x[1] * x[2] + x[3]; }', ())
    path = nvrtc.cached_module(source, "sm_990")
    text = path.read_text()
    assert (path.suffix, f".target {nvrtc.architectures()[-1]}\n" in text) == (".ptx", True)
    assert "mul.rn.f32" in text  # which the driver may not fuse either
    assert nvrtc.target_for("sm_91") == "compute_90"
    assert nvrtc.cached_module(source, "sm_90").suffix == ".cubin"
    with pytest.raises(kgen.ToolchainError, match="can't compile for sm_60"):
        nvrtc.cached_module(source, "sm_60")
