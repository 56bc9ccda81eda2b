"""Plain ops on tensors. Many calls are made twice, since the second one takes the extension module's way."""

import gc
import weakref

import numpy as np
import pytest

import kgen
from kgen import ops
from kgen.runtime.core.modes import current_mode
from tests.support.probes import probes

torch = pytest.importorskip("torch")
IDX = torch.tensor([2, 0])
TWICE = range(2)


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int64", "float16", "bfloat16", "float32"])
def test_tensors_come_back(device, dtype):
    x = torch.arange(3, device=device).to(getattr(torch, dtype))
    for _ in TWICE:
        torch.testing.assert_close(ops.gather(x, IDX.to(device)), x[IDX], rtol=0, atol=0)


def test_a_warm_call_stays_out_of_python(monkeypatch):
    x = torch.arange(3.0)
    for _ in TWICE:
        ops.gather(x, IDX)
    monkeypatch.setattr("kgen.runtime.op.call_on_tensors", None)
    assert ops.gather(torch.nn.Parameter(x, requires_grad=False), IDX).tolist() == [2, 0]


def test_several_results_and_lists(device):
    for _ in TWICE:
        results = ops.sparse_fill_empty_rows_grad([2, 0], torch.tensor([1.0, 2.0, 3.0], device=device))
        assert (results.d_values.tolist(), results.d_default_value.shape, results.d_default_value) == ([3, 1], (), 2)


@pytest.mark.parametrize(
    "view",
    [lambda x: x.T, lambda x: x[1:, ::2], lambda x: x[1].expand(3, 4), lambda x: x[:, :0], torch._neg_view],
    ids=["transposed", "sliced", "expanded", "empty", "negated"],
)
def test_any_layout(device, view):
    x = view(torch.arange(16.0, device=device).reshape(4, 4))
    for _ in TWICE:
        assert torch.equal(ops.gather(x, IDX.to(device)), x[IDX])


def test_nothing_is_copied_or_kept():
    huge = torch.tensor([7.0]).expand(1 << 45)
    for _ in TWICE:
        assert ops.gather(huge, IDX).tolist() == [7, 7]
    alive = weakref.ref(huge)
    del huge
    gc.collect()
    assert alive() is None


def test_an_update_lands_in_the_tensor_and_autograd_notices(device):
    whole = torch.zeros(6, device=device)
    for value in (1.0, 2.0, 3.0):
        product = (torch.ones(6, device=device, requires_grad=True) * whole).sum()
        ops.kv_cache_write(whole[::2], torch.tensor([value], device=device), torch.tensor([1], device=device))
        assert whole.tolist() == [0, 0, value, 0, 0, 0]
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            product.backward()


def test_a_call_that_raises_changes_nothing(device):
    cache, values = torch.zeros(3, device=device), torch.ones(2, device=device)
    for _ in TWICE:
        with pytest.raises(kgen.BoundsError, match=r"slot\[1\] = 3"):
            ops.kv_cache_write(cache, values, torch.tensor([0, 3], device=device))
    assert (cache.tolist(), cache._version) == ([0, 0, 0], 0)


def test_tensors_that_overlap_are_not_updated(device):
    x = torch.zeros(2, device=device)
    ops.kv_cache_write(x, x.clone(), [1, 0])
    for cache, problem in ((x, "shares memory with values"), (x[:1].clone().expand(2), "elements that share memory")):
        with pytest.raises(kgen.ArgumentError, match=problem):
            ops.kv_cache_write(cache, x, torch.tensor([1, 0], device=device))


def test_a_gradient_is_never_dropped():
    x = torch.ones(3, requires_grad=True)
    for _ in TWICE:
        assert ops.gather(x.detach(), IDX).tolist() == [1, 1]
        with torch.no_grad():
            assert not ops.gather(x, IDX).requires_grad
    with pytest.raises(kgen.ArgumentError, match=r"x needs a gradient.*kgen\.torch\.custom_op.*detach") as caught:
        ops.gather(x, IDX)
    assert (caught.value.argument_index, caught.value.status) == (0, "invalid_value")
    with pytest.raises(kgen.ArgumentError, match="value needs a gradient"):
        probes().filled(np.zeros(1), x.sum())
    with pytest.raises(kgen.ArgumentError, match="requires grad"):
        ops.gather(list(x), IDX)


@pytest.mark.parametrize("spelled", [lambda x: x, list], ids=["tensor", "list"])
def test_a_tangent_is_never_dropped(spelled):
    forward = torch.autograd.forward_ad
    with forward.dual_level(), pytest.raises(kgen.ArgumentError, match="x needs a gradient"):
        ops.gather(spelled(forward.make_dual(torch.ones(3), torch.ones(3))), IDX)


def test_a_scalar_tensor_binds_its_dtype():
    assert probes().either(torch.tensor(0.5)).dtype == np.float32
    assert ops.bincount(IDX, IDX.max() + 1).tolist() == [1, 0, 1]


def freed(x):
    """As sharded training leaves its parameters."""
    view = x.repeat(2)[3:]
    view.untyped_storage().resize_(0)
    return view


@pytest.mark.parametrize(
    ("spoiled", "problem"),
    [
        (lambda x: x.to_sparse(), "plain strided tensor"),
        (freed, "a storage that has been freed"),
        (lambda x: x.to("meta"), "is on meta"),
        (lambda x: x.to(torch.complex64), "torch.complex64, which kgen has no type for"),
    ],
)
def test_what_no_op_takes(spoiled, problem):
    x = torch.ones(3)
    assert ops.gather(x, IDX).tolist() == [1, 1] and kgen.supports(ops.gather, x, IDX)
    assert not kgen.supports(ops.gather, spoiled(x), IDX)
    with pytest.raises(kgen.ArgumentError, match=problem):
        ops.gather(spoiled(x), IDX)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_transform_that_would_miss_the_call_is_refused():
    from torch.fx.experimental.proxy_tensor import make_fx

    def take(x):
        return ops.gather(x, IDX)

    x = torch.ones(3, 3)
    take(x), take(x[0])
    tracers = [lambda x: torch.jit.trace(take, x), make_fx(take), make_fx(take, pre_dispatch=True)]
    for transformed in (torch.vmap(take), torch.func.functionalize(take), *tracers):
        with pytest.raises(kgen.ArgumentError, match=r"x is (sparse|being traced)"):
            transformed(x)


def test_torch_compile_steps_around_a_plain_op():
    doubled = torch.compile(lambda x, idx: ops.gather(x + 1, idx) * kgen.indexing.index(x, [idx]), backend="eager")
    for rows in ([2, 0], [1, 1], [2, 2, 2]):
        assert doubled(torch.arange(3.0), torch.tensor(rows)).tolist() == [(row + 1) * row for row in rows]


def test_the_simulator_takes_tensors():
    with kgen.simulate() as simulator:
        assert ops.gather(torch.arange(3.0), IDX).tolist() == [2, 0]
    assert simulator.launches


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")
def test_a_call_follows_pytorchs_stream():
    x, idx = torch.zeros(3, device="cuda"), IDX.cuda()
    ops.gather(x, idx)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(200_000_000)
        assert ops.gather(x.add_(1), idx).tolist() == [1, 1]


def test_an_inference_tensor_is_written_only_in_inference_mode(device):
    values, slot = torch.ones(1, device=device), torch.tensor([1], device=device)
    operator = kgen.torch.custom_op(ops.kv_cache_write)
    for write in (ops.kv_cache_write, operator, lambda x, values, slot: kgen.indexing.index_put(x, [slot], values)):
        with torch.inference_mode():
            cache = torch.zeros(3, device=device)
            for _ in TWICE:
                write(cache, values, slot)
        with pytest.raises(kgen.ArgumentError, match="is an inference tensor"):
            write(cache, 2 * values, slot)
        assert ops.gather(cache, slot).tolist() == [1]


def test_a_tensor_that_outgrows_its_storage():
    for x in (torch.ones(8), torch.ones(16)[::2]):
        for _ in TWICE:
            ops.gather(x, IDX)
        x.untyped_storage().resize_(28)
        with pytest.raises(kgen.ArgumentError, match="beyond the 28 bytes of its storage"):
            ops.gather(x, IDX)
    assert ops.gather(torch.arange(6.0).as_strided((3, 1), (2, 2**62)), IDX).tolist() == [[4], [0]]


@pytest.fixture
def deterministic_algorithms():
    yield lambda: torch._C._set_deterministic_algorithms(True)  # the public function imports Inductor
    torch._C._set_deterministic_algorithms(False)


def test_pytorchs_deterministic_flag_is_honoured(deterministic_algorithms, monkeypatch):
    generator = torch.Generator().manual_seed(0)
    values, ids = torch.randn(2000, generator=generator), torch.randint(4, (2000,), generator=generator)
    for _ in TWICE:
        ops.scatter_add(values, ids, 4)
    deterministic_algorithms()
    adders = [
        lambda: ops.scatter_add(values, ids, 4),
        lambda: kgen.torch.scatter_add(values, ids, 4),
        lambda: kgen.indexing.index_backward(values, (4,), [ids]),
        lambda: kgen.indexing.index_backward(values.numpy(), (4,), [ids]),
        lambda: torch.autograd.grad(kgen.torch.gather(x := torch.ones(4, requires_grad=True), ids), x, values)[0],
    ]
    for add in adders:
        sums = set()
        for seed in range(3):
            with kgen.simulate(seed):
                sums.add(tuple(add().tolist()))
        assert len(sums) == 1

    modes, op = [], ops.scatter_add.kgen_op
    on_cpu = op.on_cpu
    monkeypatch.setattr(op, "on_cpu", lambda *given: modes.append(current_mode().deterministic) or on_cpu(*given))
    ops.scatter_add(values, ids, 4)
    assert modes == [True], "a warm call must not take the extension module's way"
