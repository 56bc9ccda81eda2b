"""A gradient is right or raises: under transforms, in modes, and through `torch.compile` and its caches."""

import functools
import threading

import pytest

import kgen
from kgen import ops
from kgen.runtime.core.modes import current_mode

torch = pytest.importorskip("torch")
func, checkpoint = torch.func, pytest.importorskip("torch.utils.checkpoint").checkpoint
custom_op = kgen.torch.custom_op
IDX = torch.tensor([0, 0, 2])
RUNNERS = {"eager": lambda f: f, "compiled": functools.partial(torch.compile, backend="aot_eager", fullgraph=True)}
either_way = pytest.mark.parametrize("run", RUNNERS.values(), ids=RUNNERS)


@pytest.fixture(scope="module")
def own():
    return kgen.compile("""
        op scaled(x: f32[N], by: f32 = 1.0) -> (out: f32[N]):
            parallel i in 0..N:
                out[i] = by * x[i]

        op two(x: f32[N]) -> (a: f32[N], b: f32[N]):
            parallel i in 0..N:
                a[i] = 2 * x[i]
                b[i] = 3 * x[i]

        op check(ids: i64[K] in 0..n, n: size):
            pass
    """)


@pytest.fixture(autouse=True)
def no_compiled_code():
    torch.compiler.reset()


def ones():
    return torch.ones(3, requires_grad=True)


def tangent_of(f, x):
    return func.jvp(f, (x,), (x,))[1]


OUTER = {"jvp": tangent_of, "jacfwd": lambda f, x: func.jacfwd(f)(x), "jacrev": lambda f, x: func.jacrev(f)(x)}
INNER = {
    "none": lambda f, x: f(x),
    "grad": lambda f, x: func.grad(lambda b: f(b).sum())(x),
    "jvp": tangent_of,
    "vmap": lambda f, x: func.vmap(f)(x),
}


@pytest.mark.parametrize("outer", OUTER)
@pytest.mark.parametrize("inner", INNER)
def test_an_outer_transform_is_never_given_zeros(own, outer, inner):
    scaled = custom_op(own.scaled, lambda grad_out, by: {"x": by * grad_out})
    x = torch.tensor([1.0, 2.0, 3.0])

    def written(a):
        custom_op(ops.kv_cache_write)(cache := torch.zeros(3), a, torch.arange(3))
        return cache

    for use in (
        lambda a: kgen.torch.gather(a, IDX),
        lambda a: torch.ops.kgen.gather(a, IDX),
        lambda a: ops.gather(a, IDX),
        lambda a: ops.gather(list(a), IDX),
        lambda a: scaled(x, a[0]),
        written,
    ):
        with pytest.raises((kgen.ArgumentError, RuntimeError), match=r"gradient|transform|requires grad|can't be made"):
            OUTER[outer](lambda a, use=use: INNER[inner](lambda b: use(a) * b, x), x)


def test_a_constant_may_pass_through_an_operator_in_a_transform():
    x = torch.tensor([1.0, 2.0, 3.0])
    assert tangent_of(lambda a: INNER["grad"](lambda b: kgen.torch.gather(x, IDX) * a * b, x), x).tolist() == [1, 2, 9]


@either_way
def test_a_result_that_backward_does_not_name(own, run):
    operator, x = custom_op(own.two, lambda grad_a: {"x": 2 * grad_a}), ones()
    two = run(lambda x: tuple(operator(x)))
    assert torch.autograd.grad(two(x)[0].sum(), x)[0].tolist() == [2, 2, 2]
    for loss in (two(x)[1].sum(), sum(two(x)).sum()):
        with pytest.raises(RuntimeError, match="b has a gradient, but backward has no parameter grad_b"):
            loss.backward()


def test_a_gradient_of_zero_that_is_differentiated_in_turn(own):
    two = custom_op(own.two, lambda grad_a: {"x": 2 * grad_a})
    with pytest.raises(RuntimeError, match="no parameter grad_b"):
        torch.autograd.functional.jvp(lambda x: two(x).b, ones(), torch.ones(3))


@either_way
@pytest.mark.parametrize("dispatched", [False, True])
def test_backward_runs_in_the_modes_of_its_forward_call(own, run, dispatched):
    seen = []

    def backward(grad_out):
        seen.append(current_mode())
        return {"x": grad_out}

    def elsewhere(out):
        thread = threading.Thread(target=out.backward, args=(torch.ones(3),))
        thread.start(), thread.join()

    operator = custom_op(own.scaled, backward)
    scaled = run(lambda x: (operator._opoverload if dispatched else operator)(x, 1.0))
    elsewhere(scaled(ones()))
    with kgen.simulate() as gpu, kgen.deterministic(), kgen.deferred() as errors:
        elsewhere(scaled(ones()))
        late = scaled(ones())
    elsewhere(late)
    assert seen == [(None, False, None), (gpu, True, errors), (gpu, True, None)]


def test_a_compiled_graph_calls_todays_backward(own):
    factors, held = [3.0], torch.full((3,), 7.0)

    def with_autograd(grad_out, x):
        with torch.enable_grad():
            leaf = x.detach().requires_grad_()
            return {"x": torch.autograd.grad(leaf * factors[0], leaf, grad_out)[0]}

    def gradient(operator):
        f = RUNNERS["compiled"](lambda x: operator(2 * x))
        return torch.autograd.grad(f(x := ones()).sum(), x)[0].tolist()

    operator = custom_op(own.scaled, with_autograd)
    for factors[0] in (3.0, 5.0):
        assert gradient(operator) == [2 * factors[0]] * 3
    for loose in (held, held.double(), held.to_sparse(), held.expand(2, 3) / 2):
        assert gradient(custom_op(own.scaled, functools.partial(lambda one, grad_out: {"x": one}, loose))) == [14] * 3


def test_the_disk_cache_serves_no_old_operator(own, tmp_path, monkeypatch):
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path))
    counters = torch._dynamo.utils.counters["aot_autograd"]

    def compiled(backward):
        torch.compiler.reset()
        operator, hits = custom_op(own.scaled, backward, name="tests::scaled"), counters["autograd_cache_hit"]
        (gradient,) = torch.autograd.grad(torch.compile(lambda x: operator(x))(x := ones()), x, torch.ones(3))
        return gradient[0].item(), counters["autograd_cache_hit"] - hits

    assert compiled(lambda grad_out: {"x": grad_out * 3}) == (3, 0)
    assert compiled(lambda grad_out: {"x": grad_out * 5}) == (5, 1)
    assert compiled(lambda grad_out, x: {"x": grad_out + x}) == (2, 0)


@pytest.mark.parametrize("backend", ["aot_eager", "inductor"])
def test_a_call_whose_results_are_unused_still_raises(own, backend):
    check, write = custom_op(own.check), custom_op(ops.kv_cache_write)
    for call in (
        lambda x, ids: check(ids, 3),
        lambda x, ids: kgen.torch.gather(x, ids),
        lambda x, ids: write(kgen.torch.gather(x.detach(), IDX), x.detach(), ids),
    ):

        def step(x, ids, call=call):
            call(x, ids)
            return kgen.torch.gather(x, IDX)

        compiled = torch.compile(step, backend=backend, fullgraph=True)
        assert compiled(ones(), IDX + torch.tensor([0, 1, 0])).tolist() == [1, 1, 1]
        with pytest.raises(kgen.BoundsError, match="= 7"):
            compiled(ones(), torch.tensor([0, 1, 7]))


def test_the_backward_graph_does_not_repeat_the_forward_call(own):
    from functorch.compile import min_cut_rematerialization_partition
    from torch._dynamo.backends.common import aot_autograd

    called = []

    def note(graph, inputs):
        called.append([node.target for node in graph.graph.nodes if getattr(node.target, "namespace", "") == "kgen"])
        return graph

    scaled = custom_op(own.scaled, lambda grad_out, x: {"x": grad_out * x})
    check = custom_op(own.check)

    def step(x):
        check(x.long(), 2)
        return scaled(x).sum()

    backend = aot_autograd(fw_compiler=note, partition_fn=min_cut_rematerialization_partition)
    with pytest.warns(UserWarning, match="boxed"):
        torch.compile(step, backend=backend, fullgraph=True)(ones()).backward()
    forward, (backward,) = called
    assert {scaled._opoverload, check._opoverload} < set(forward) and "backward" in backward.name()
    assert all(torch.Tag.cudagraph_unsafe in target.tags for target in (*forward, backward))


def test_a_compiled_checkpoint_keeps_the_modes(own):
    seen = []
    scaled = custom_op(own.scaled, lambda grad_out: seen.append(current_mode().deterministic) or {"x": grad_out})
    with kgen.deterministic():
        out = RUNNERS["compiled"](lambda x: checkpoint(lambda y: scaled(y).square(), x, use_reentrant=False))(ones())
    out.sum().backward()
    assert seen == [True]


def test_operators_inside_pytorchs_own_control_flow():
    def take(x):
        return kgen.torch.gather(x, IDX).square()

    class Reversed(torch.autograd.Function):
        forward = staticmethod(lambda ctx, x: x * 1)
        backward = staticmethod(lambda ctx, grad: kgen.torch.gather(grad, IDX))

    for f in (
        lambda x: torch.cond(x.sum() > 0, take, lambda x: x * 0, (x,)),
        lambda x: checkpoint(take, x, use_reentrant=False),
        lambda x: Reversed.apply(take(x)),
        lambda x: x * torch.vmap(take)(torch.eye(3)),
    ):
        x = ones()
        results = [torch.autograd.grad(run(f)(x).sum(), x)[0] for run in RUNNERS.values()]
        assert torch.equal(*results)
