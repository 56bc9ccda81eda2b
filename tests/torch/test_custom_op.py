import copy
import inspect
import pickle

import pytest

import kgen
from kgen import ops
from tests.support.op_cases import CASES, Draw

torch = pytest.importorskip("torch")
custom_op = kgen.torch.custom_op


@pytest.fixture(scope="module")
def own():
    return kgen.compile("""
        op axpy[T: float](x: T[N], y: T[N] = none, alpha: T = 0.5, größe: i64 = 2) -> (out: T[N]):
            parallel i in 0..N:
                out[i] = alpha * x[i] + (0 if y is none else y[i]) + größe

        op shapes[T: number](x: f32[N + 1, *D], k: size, v: T) -> (a: T[cdiv(N, 2) + k, *D], b: i32[min(N, 3)], c: T):
            c = v
    """)


def axpy_backward(grad_out, x, alpha):
    return {"x": grad_out * alpha, "y": grad_out, "alpha": (grad_out * x).sum()}


def floats(*shape):
    return torch.randn(shape, dtype=torch.float64, requires_grad=True)


@pytest.mark.parametrize("name", CASES)
def test_the_schema_and_fake_of_every_library_op(name):
    arguments = [torch.from_numpy(a) if hasattr(a, "strides") else a for a in CASES[name].arguments(Draw(), 37)]
    checks = ("test_schema", "test_faketensor")
    report = torch.library.opcheck(custom_op(getattr(ops, name)), tuple(arguments), test_utils=checks)
    assert set(report.values()) == {"SUCCESS"}


def test_a_users_op(own):
    axpy = custom_op(own.axpy, axpy_backward, tensor_scalars=["alpha"])
    assert inspect.signature(axpy) == inspect.signature(own.axpy)
    assert axpy(torch.ones(2), größe=1).tolist() == [1.5, 1.5]
    assert torch.autograd.gradcheck(axpy, (floats(3), floats(3), floats()))
    assert set(torch.library.opcheck(axpy, (floats(3), None, floats(), 2)).values()) == {"SUCCESS"}


def test_one_graph_serves_every_size(own):
    operator, graphs = custom_op(own.shapes), []

    def backend(graph, inputs):
        graphs.append(graph)
        return graph

    @torch.compile(fullgraph=True, dynamic=True, backend=backend)
    def shapes_of(x):
        return [(result.shape, result.dtype, result.sum()) for result in operator(x, x.shape[1], v=7)]

    for rows in (8, 11, 20):
        x = torch.zeros(rows, 2, 5)
        assert shapes_of(x) == [(result.shape, result.dtype, result.sum()) for result in own.shapes(x, 2, 7)]
    assert len(graphs) == 1


def test_a_size_that_depends_on_data():
    select = custom_op(ops.mask_select)
    doubled = torch.compile(lambda x: select(x, x > 1) * 2, fullgraph=True, backend="aot_eager")
    assert doubled(torch.arange(4.0)).tolist() == [4, 6]


def test_a_mutation_is_kept_by_the_compiler():
    write = custom_op(ops.kv_cache_write)

    @torch.compile(fullgraph=True, backend="aot_eager")
    def step(cache, values, slot):
        before = cache.sum()
        write(cache, values, slot)
        return cache.sum() - before

    cache = torch.zeros(4)
    assert step(cache, torch.tensor([5.0]), torch.tensor([2])) == 5
    assert cache.tolist() == [0, 0, 5, 0]
    with pytest.raises(kgen.ArgumentError, match="values needs a gradient"):
        write(cache, torch.ones(1, requires_grad=True), torch.tensor([2]))


def test_no_gradient_is_dropped(own):
    with pytest.raises(RuntimeError, match="no autograd formula"):
        custom_op(own.axpy)(floats(3)).sum().backward()
    half = custom_op(own.axpy, lambda grad_out: {"x": grad_out})
    with pytest.raises(RuntimeError, match="y needs a gradient, but backward gave it none"):
        half(floats(3), floats(3)).sum().backward()
    with pytest.raises((RuntimeError, kgen.ArgumentError), match="alpha"):
        half(floats(3), None, floats())
    forward = torch.autograd.forward_ad
    with forward.dual_level(), pytest.raises(kgen.ArgumentError, match="x needs a gradient"):
        half(forward.make_dual(torch.ones(3), torch.ones(3)))


def test_registering_again_leaves_the_first_alone(own):
    first = custom_op(own.axpy, lambda grad_out: {"x": grad_out * 1})
    second = custom_op(own.axpy, lambda grad_out: {"x": grad_out * 2})
    x = floats(1)
    assert [torch.autograd.grad(operator(x), x)[0].item() for operator in (first, second)] == [1, 2]


def test_whatever_watches_operators_sees_it():
    x, idx, seen = torch.ones(3), torch.tensor([2, 0]), []

    class Dispatches(torch.utils._python_dispatch.TorchDispatchMode):
        def __torch_dispatch__(self, function, types, arguments=(), keywords=None):
            seen.append(function)
            return function(*arguments)

    class Functions(torch.overrides.TorchFunctionMode):
        __torch_function__ = Dispatches.__torch_dispatch__

    for mode in (Dispatches, Functions):
        seen.clear()
        with mode():
            kgen.torch.gather(x, idx)
        assert torch.ops.kgen.gather.default in seen
    with torch.autograd.profiler.profile() as profile:
        kgen.torch.gather(x, idx)
    assert "kgen::gather" in {event.name for event in profile.function_events}
    assert kgen.torch.gather(x.to("meta").requires_grad_(), idx.to("meta")).shape == (2,)
    assert torch.vmap(lambda row: kgen.torch.gather(row, idx))(torch.eye(3)).tolist() == [[0, 1], [0, 0], [1, 0]]


def test_tracers_record_the_operator():
    from torch.fx.experimental.proxy_tensor import make_fx

    class Take(torch.nn.Module):
        def forward(self, x, idx):
            return kgen.torch.gather(x, idx)

    example = torch.ones(3), torch.tensor([0, 0])
    for traced in (make_fx(Take())(*example), torch.export.export(Take(), example).module()):
        assert traced(torch.arange(3.0), torch.tensor([2, 1])).tolist() == [2, 1]


def test_later_registrations_count(own):
    x = floats(1)
    tripled, replaced, cast = (custom_op(own.axpy, axpy_backward) for _ in range(3))
    tripled.register_autograd(lambda ctx, grad: (3 * grad, None, None))
    assert torch.autograd.grad(tripled(x), x)[0] == 3
    torch.library.register_kernel(replaced, "cpu", lambda x, *others: torch.full_like(x, 7))
    assert replaced(x.detach()) == 7
    cast.register_autocast("cpu", torch.float32)
    with torch.autocast("cpu"):
        assert cast(torch.ones(1, dtype=torch.bfloat16)).dtype == torch.float32


def test_an_operator_pickles(own):
    assert pickle.loads(pickle.dumps(kgen.torch.gather)) is kgen.torch.gather
    axpy, x = custom_op(own.axpy, axpy_backward), floats(1)
    assert copy.deepcopy(axpy) is axpy
    assert torch.autograd.grad(pickle.loads(pickle.dumps(axpy))(x, alpha=4.0), x)[0] == 4


def test_a_wrong_call():
    x, idx = torch.ones(3), torch.tensor([0])
    for arguments, keywords in (((x,), {}), ((x, idx, 0, 0), {}), ((x, idx), {"x": x}), ((x, idx), {"dim": 0})):
        with pytest.raises(TypeError, match="argument"):
            kgen.torch.gather(*arguments, **keywords)
    with pytest.raises(kgen.ArgumentError, match="idx has dtype float32") as caught:
        kgen.torch.gather(x, x)
    assert caught.value.__context__ is None


def test_mistakes(own):
    with pytest.raises(ValueError, match="must be like 'namespace::name'"):
        custom_op(own.axpy, name="axpy")
    with pytest.raises(TypeError, match="the parameter grad of backward is none of x, y, alpha"):
        custom_op(own.axpy, lambda grad: {})
    with pytest.raises(TypeError, match="must return a dict"):
        custom_op(own.axpy, lambda grad_out: grad_out)(floats(3)).sum().backward()
    with pytest.raises(ValueError, match="'x' in tensor_scalars"):
        custom_op(own.axpy, tensor_scalars=["x"])
    with pytest.raises(ValueError, match="updates its arguments"):
        custom_op(ops.kv_cache_write, lambda: {})
    with pytest.raises(TypeError, match="not an op that kgen generated"):
        custom_op(len)
