"""The way of CUDA tensors with no GPU: CPU tensors that say they are on one, and the fake driver."""

from types import SimpleNamespace

import cupy
import pytest

import kgen
from kgen import ops
from kgen.runtime.gpu import Gpu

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
        cuda.launches.append(driver.stream().ptr)
        launch(*arguments)

    def noting_new_empty(*arguments, **named):
        block = new_empty(*arguments, **named)
        cuda.blocks[block.data_ptr()] = driver.stream().ptr
        return block

    cupy.cuda.Stream.from_external = from_external
    monkeypatch.setattr(torch.cuda, "current_stream", lambda device: cuda.stream)
    monkeypatch.setattr(Gpu, "launch", noting_launch)
    monkeypatch.setattr(OnGpu, "new_empty", noting_new_empty)
    return cuda


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_a_call_uses_pytorchs_stream_and_memory(cuda, dtype):
    x = on_gpu([10, 20, 30], getattr(torch, dtype))
    for cuda.stream.ptr in (1, 2):
        result = ops.gather(x, on_gpu([2, 0]))
        assert (result.dtype, result.tolist(), result._is_view()) == (x.dtype, [30, 10], False)
        assert cuda.launches[-1] == cuda.blocks[result.data_ptr()] == cuda.stream.ptr
    assert set(cuda.blocks.values()) == {1, 2}, "PyTorch's blocks are only safe on its own stream"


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
