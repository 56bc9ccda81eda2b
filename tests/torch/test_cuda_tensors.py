"""The way of CUDA tensors with no GPU: CPU tensors that say they are on one, and the fake driver."""

import contextlib
import itertools
from functools import partial
from types import SimpleNamespace
from unittest import mock

import cupy
import pytest

import kgen
from kgen import ops
from kgen.runtime.gpu import Gpu
from kgen.runtime.interop.tensors import Bridge
from kgen.runtime.op import op_of
from tests.support.counting import counting
from tests.support.fake_gpu import FakeStream

torch = pytest.importorskip("torch")


class OnGpu(torch.Tensor):
    is_cuda, is_cpu = True, False

    def get_device(self):
        return 0


def on_gpu(values, dtype=None):
    return torch.tensor(values, dtype=dtype).as_subclass(OnGpu)


@pytest.fixture
def cuda(driver, monkeypatch):
    """Notes the stream of each launch, and of each block that PyTorch allocates."""
    cuda = SimpleNamespace(stream=SimpleNamespace(ptr=1234), launches=[], blocks={})
    launch, new_empty = Gpu.launch, torch.Tensor.new_empty

    def from_external(theirs):
        stream = driver.new_stream(non_blocking=True, ptr=theirs.ptr)
        stream.enqueue = lambda work: work()  # these tensors are read with no wait
        return stream

    def noting_launch(*arguments):
        cuda.launches.append(arguments[0].stream().ptr)
        launch(*arguments)

    def noting_new_empty(*arguments, **named):
        block = new_empty(*arguments, **named)
        cuda.blocks[block.data_ptr()] = driver.stream().ptr
        return block

    cupy.cuda.Stream.from_external = from_external
    monkeypatch.setattr(torch.cuda, "current_stream", lambda device: cuda.stream)
    monkeypatch.setattr(torch._C, "_cuda_getCurrentRawStream", lambda number: cuda.stream.ptr, raising=False)
    monkeypatch.setattr(torch._C, "_cuda_getDevice", lambda: 0, raising=False)
    monkeypatch.setattr(Gpu, "launch", noting_launch)
    monkeypatch.setattr(OnGpu, "new_empty", noting_new_empty)
    return cuda


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_a_call_uses_pytorchs_stream_and_memory(cuda, dtype):
    x = on_gpu([10, 20, 30], getattr(torch, dtype))
    for cuda.stream.ptr in (1, 2):
        result = ops.gather(x, on_gpu([2, 0]))
        assert (result.dtype, result.tolist(), result._is_view()) == (x.dtype, [30, 10], False)
        assert cuda.launches[-1] == cuda.stream.ptr
    assert set(cuda.blocks.values()) == {1}, "PyTorch's blocks are only safe on its own stream"


@pytest.fixture(params=["fake driver", pytest.param("gpu", marks=pytest.mark.gpu)])
def make(request):
    """Makes CUDA tensors."""
    if request.param == "fake driver":
        request.getfixturevalue("cuda")
        return on_gpu
    if not torch.cuda.is_available():
        pytest.skip("no CUDA device")
    return partial(torch.tensor, device="cuda")


@contextlib.contextmanager
def without_the_bridge():
    with mock.patch.object(Bridge, "array", side_effect=AssertionError("the call took the long way")):
        yield


def test_a_warm_call_runs_on_the_tensors_themselves(make):
    whole, values, idx = make([[0.0] * 4] * 3), make([[1.0, 2.0], [3.0, 4.0]]), make([9, 2, 0])[1:]

    def step():
        ops.kv_cache_write(whole[:, 1::2], values, idx)
        return ops.scatter_add(ops.gather(values, make([1, 1]), 1).as_subclass(type(values)), idx, 3).tolist()

    assert step() == [[4, 4], [0, 0], [2, 2]]
    values *= 2
    version = whole._version
    with without_the_bridge():
        assert step() == [[8, 8], [0, 0], [4, 4]]
    assert (whole.tolist(), whole._version) == ([[0, 6, 0, 8], [0] * 4, [0, 2, 0, 4]], version + 1)


def test_a_warm_call_in_a_compiled_function(make):
    x, idx = make([1.0, 2.0, 3.0]), make([2, 0])
    ops.gather(x, idx)
    doubled = torch.compile(lambda x, idx: ops.gather(x, idx) * 2, backend="eager")
    with without_the_bridge():
        assert [doubled(x, idx[start:]).tolist() for start in range(2)] == [[6, 2], [2]]


def test_a_warm_call_reads_sizes_and_starts_again_on_a_new_course(make):
    x = make([1.0, 2.0, 3.0])
    for mask in ([True, False, True], [False, True, True], [False] * 3, [False] * 3):
        assert ops.mask_select(x, make(mask)).tolist() == list(itertools.compress([1, 2, 3], mask))


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
def test_a_warm_call_refuses_what_a_first_would(make):
    x, idx, values, weights = make([1.0, 2.0, 3.0]), make([2]), make([5.0]), make([1.0, 2.0, 3.0]).requires_grad_()
    ops.gather(x, idx), ops.kv_cache_write(x, values, idx)
    with torch.no_grad():
        ops.gather(weights, idx)
    shrunk = make([1.0, 2.0, 3.0])
    shrunk.untyped_storage().resize_(8)
    with torch.inference_mode():
        inference = make([1.0, 2.0, 3.0])
    for problem, op, *arguments in (
        (r"idx\[0\] = 2", ops.gather, x[:2], idx),
        ("needs a gradient", ops.gather, weights, idx),
        ("reaches beyond", ops.gather, shrunk, idx),
        ("inference tensor", ops.kv_cache_write, inference, values, idx),
        ("shares memory", ops.kv_cache_write, x, x[:1], idx),
    ):
        with pytest.raises(kgen.KernelError, match=problem):
            op(*arguments)
    assert [ops.gather(x._neg_view(), idx).tolist() for _ in range(2)] == [[-5]] * 2
    with pytest.raises(kgen.ArgumentError, match="being traced"):
        torch.jit.trace(lambda x, idx: ops.gather(x, idx), (x, idx))
    with pytest.raises(kgen.ArgumentError, match="being traced"):
        torch.fx.experimental.proxy_tensor.make_fx(lambda x, idx: ops.gather(x, idx))(x, idx)


def test_frozen_slots_are_one_launch_and_no_wait(make):
    cache, values, slots = make([0.0] * 3), make([1.0, 2.0]), make([2, 0])
    frozen = kgen.freeze(slots)
    slots.fill_(7)
    for way in (contextlib.nullcontext(), without_the_bridge()):
        with way, counting(Gpu) as counts:
            ops.kv_cache_write(cache, values, frozen)
        assert (counts, cache.tolist()) == ({"launches": 1, "waits": 0}, [2, 0, 1])
    with pytest.raises(kgen.BoundsError, match=r"slot\[0\] = 2"):
        ops.kv_cache_write(cache[:2], values, frozen)
    assert (frozen.thaw().tolist(), frozen.device) == ([2, 0], cache.device)


def test_warm_and_first_calls_share_a_deferred_record(make):
    x, bad, good = make([1.0, 2.0, 3.0]), make([3]), make([0])
    with kgen.deferred():
        ops.gather(x, good)
    with pytest.raises(kgen.BoundsError, match="gather"), kgen.deferred():
        ops.gather(x, bad)
        ops.kv_cache_write(x, make([5.0]), good)
    assert x.tolist() == [1, 2, 3]


def test_a_capture_keeps_none_of_pytorchs_memory_but_frozen_arrays(cuda):
    from torch.multiprocessing.reductions import StorageWeakRef

    x, idx = on_gpu([1.0, 2.0, 3.0]), kgen.freeze(on_gpu([2, 0]))
    with (
        mock.patch.object(FakeStream, "is_capturing", lambda _: True),
        mock.patch.object(Gpu, "keep_for_graph") as keep,
    ):
        result = StorageWeakRef(ops.gather(x, idx).untyped_storage())
    assert result.expired() and not op_of(ops.gather).cuda.dispatch_cache
    ((_, kept),) = [call.args for call in keep.call_args_list]
    assert [array.data.ptr for array in kept] == [idx._array.data_ptr()]


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")
def test_pytorchs_pool_reuses_the_memory_of_captured_calls():
    x, idx = torch.arange(1 << 20, device="cuda"), torch.arange(1 << 20, device="cuda").flip(0)
    for indices, block in ((idx, kgen.deferred()), (kgen.freeze(idx), contextlib.nullcontext())):
        ops.gather(x, indices)
        graph, addresses, out = torch.cuda.CUDAGraph(), set(), x
        with block as errors, torch.cuda.graph(graph):
            for _ in range(9):
                addresses.add((out := ops.gather(out, indices)).data_ptr())
        graph.replay()
        if errors:
            errors.release()
        assert len(addresses) <= 3 and torch.equal(out, idx)


def test_pytorchs_want_of_memory_is_a_memory_error(cuda, monkeypatch):
    def exhausted(*arguments, **named):
        raise torch.OutOfMemoryError("CUDA out of memory")

    monkeypatch.setattr(OnGpu, "new_empty", exhausted)
    with pytest.raises(MemoryError, match="CUDA out of memory"):
        ops.gather(on_gpu([1.0]), on_gpu([0]))
    with pytest.raises(kgen.BoundsError):
        ops.gather(on_gpu([1.0]), on_gpu([1]))


def test_scalar_and_empty_results(cuda):
    results = ops.sparse_fill_empty_rows_grad(on_gpu([], torch.int64), on_gpu([1.0, 2.0]))
    assert (results.d_values.shape, results.d_default_value.shape, results.d_default_value) == ((0,), (), 3)


def test_an_update_lands_in_a_strided_view(cuda):
    whole = on_gpu([0.0] * 6)
    ops.kv_cache_write(whole[1::2], on_gpu([5.0]), [1])
    assert (whole.tolist(), whole._version) == ([0, 0, 0, 5, 0, 0], 1)


def test_errors(cuda):
    with pytest.raises(kgen.BoundsError, match=r"idx\[1\] = 3"):
        ops.gather(on_gpu([1.0, 2.0, 3.0]), on_gpu([0, 3]))
    with pytest.raises(kgen.ArgumentError, match="idx is on the CPU, but x is on GPU 0"):
        ops.gather(on_gpu([1.0]), torch.tensor([0]))


def test_a_deferred_error(cuda):
    x, results = on_gpu([1.0, 2.0, 3.0]), []
    with pytest.raises(kgen.BoundsError, match=r"idx\[0\] = 3"), kgen.deferred():
        results += [ops.gather(x, on_gpu([place])) for place in (2, 3)]
    assert results[0].tolist() == [3]


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")
def test_pytorch_captures_a_graph():
    x, idx = torch.tensor([10.0, 20.0, 30.0], device="cuda"), torch.tensor([2, 0], device="cuda")
    ops.gather(x + 1, idx)
    graph = torch.cuda.CUDAGraph()
    with kgen.deferred() as errors, torch.cuda.graph(graph):
        out = ops.gather(x + 1, idx)
    idx[1] = 7
    graph.replay()
    with pytest.raises(kgen.BoundsError, match=r"idx\[1\] = 7"):
        errors.check()
    idx[1] = 1
    graph.replay()
    errors.release()
    assert out.tolist() == [31, 21]


def test_indexing(cuda):
    x = on_gpu([10.0, 20.0, 30.0])
    assert kgen.indexing.index(x, [on_gpu([-1, 0])]).tolist() == [30, 10]
    assert set(cuda.launches) == {cuda.stream.ptr}
    with pytest.raises(kgen.ArgumentError, match=r"indices\[0\] is on a GPU, but x isn't"):
        kgen.indexing.index(torch.zeros(3), [on_gpu([0])])


def test_indexing_a_cupy_array_waits_for_pytorchs_stream(cuda, driver):
    x, idx = driver.upload([10.0, 20.0, 30.0]), on_gpu([0])
    theirs = driver.new_stream(non_blocking=True, ptr=cuda.stream.ptr)
    theirs.enqueue(lambda: idx.fill_(2))
    cupy.cuda.Stream.from_external = lambda _: theirs
    assert driver.download(kgen.indexing.index(x, [idx])).tolist() == [30]
