"""The ready-made operators, against PyTorch's own checks and its own ops."""

import copy

import pytest

import kgen

torch = pytest.importorskip("torch")
ops = kgen.torch

IDS = torch.tensor([0, 0, 2, 2, 2, 4])
ROWS = torch.tensor([3, 1, 1, 0, 4, 3])
INDPTR = torch.tensor([0, 2, 2, 6])
ENTRIES = torch.tensor([[3, 0], [1, 2], [1, 0]])


def floats(*shape):
    generator = torch.Generator().manual_seed(len(shape))
    return torch.randn(shape, dtype=torch.float64, generator=generator).requires_grad_()


CALLS = {
    "gather": (ops.gather, floats(5, 3), ROWS),
    "gather-last-axis": (ops.gather, floats(2, 5), ROWS.reshape(2, 3), -1),
    "scatter_add": (ops.scatter_add, floats(6, 3), ROWS, 7),
    **{
        f"segment_reduce-{mode}": (ops.segment_reduce, floats(6, 3), IDS, 6, mode)
        for mode in ("sum", "mean", "min", "max")
    },
    "embedding_bag": (ops.embedding_bag, floats(5, 3), ROWS, INDPTR),
    **{
        f"embedding_bag-{mode}": (ops.embedding_bag, floats(5, 3), ROWS, INDPTR, floats(6), mode)
        for mode in ("sum", "mean", "max")
    },
    "csr_spmm": (ops.csr_spmm, INDPTR, ROWS, floats(6), floats(5, 3)),
    "sparse_fill_empty_rows": (ops.sparse_fill_empty_rows, ENTRIES, floats(3), torch.tensor([5, 3]), floats()),
}


def call_on(device, name):
    return [
        part.detach().to(device).requires_grad_(part.requires_grad) if torch.is_tensor(part) else part
        for part in CALLS[name]
    ]


def test_every_operator_has_a_call():
    assert {call[0] for call in CALLS.values()} == {getattr(ops, name) for name in ops.__all__ if name != "custom_op"}


@pytest.mark.parametrize("name", CALLS)
def test_opcheck(name, device):
    operator, *arguments = call_on(device, name)
    assert set(torch.library.opcheck(operator, tuple(arguments)).values()) == {"SUCCESS"}


@pytest.mark.parametrize("name", CALLS)
def test_gradcheck(name, device):
    operator, *arguments = call_on(device, name)

    def differentiable(*arguments):  # gradcheck can't subtract bools
        results = operator(*arguments)
        return results.output_values if isinstance(results, tuple) else results

    assert torch.autograd.gradcheck(differentiable, tuple(arguments), nondet_tol=1e-12 * (device == "cuda"))


@pytest.mark.parametrize("name", ["gather", "gather-last-axis", "scatter_add"])
def test_second_derivatives(name):
    operator, *arguments = CALLS[name]
    assert torch.autograd.gradgradcheck(operator, tuple(arguments))


def test_a_second_derivative_that_is_missing_raises():
    data, x = floats(6), floats(5, 3)
    (d_x,) = torch.autograd.grad(ops.csr_spmm(INDPTR, ROWS, data, x).sum(), x, create_graph=True)
    with pytest.raises(RuntimeError, match="no autograd formula"):
        d_x.sum().backward()


def test_ties_get_pytorchs_gradients():
    values = torch.tensor([[1.0], [1.0], [0.0], [5.0], [5.0], [2.0]], requires_grad=True)
    shared = torch.zeros(5, 1).scatter_reduce(0, IDS[:, None], values, "amax", include_self=False)
    first = torch.nn.functional.embedding_bag(torch.arange(6), values, INDPTR[:-1], mode="max")
    for ours, theirs in (
        (ops.segment_reduce(values, IDS, 5, "max"), shared),
        (ops.embedding_bag(values, torch.arange(6), INDPTR, mode="max"), first),
    ):
        assert torch.equal(*(torch.autograd.grad(out.sum(), values)[0] for out in (ours, theirs)))


def test_a_result_may_be_changed_in_place():
    x = floats(5, 3)
    ops.gather(x, idx=ROWS).relu_().sum().backward()
    assert torch.equal(x.grad, torch.autograd.grad(x[ROWS].relu().sum(), x)[0])


def test_bf16():
    x = floats(5, 3).detach().bfloat16().requires_grad_()
    ops.gather(x, ROWS).sum().backward()
    assert x.grad.dtype == torch.bfloat16 and x.grad[:, 0].tolist() == [1, 2, 0, 2, 1]


def test_a_number_as_the_default_value():
    filled = ops.sparse_fill_empty_rows(ENTRIES, floats(3), torch.tensor([5, 3]), default_value=0.1)
    assert filled.output_values[[0, 3, 5]].tolist() == [0.1] * 3


@pytest.mark.parametrize("backend", [None, "aot_eager"])
def test_a_bad_index_raises_kgens_error(backend):
    def take(x, idx):
        return ops.gather(x, idx)

    with pytest.raises(kgen.BoundsError, match=r"idx\[4\] = 4 is outside 0..4"):
        (torch.compile(take, fullgraph=True, backend=backend) if backend else take)(floats(4, 3), ROWS)


class Theirs:
    """The same ops in PyTorch's own terms, for the arguments that the model passes."""

    def gather(self, x, idx):
        return x[idx]

    def scatter_add(self, values, idx, size):
        return values.new_zeros(size, values.shape[1]).index_add(0, idx, values)

    def segment_reduce(self, values, ids, segments, mode):
        zeros = values.new_zeros(segments, values.shape[1])
        return zeros.scatter_reduce(0, ids[:, None].expand_as(values), values, mode, include_self=False)

    def embedding_bag(self, table, ids, indptr, weights):
        return torch.nn.functional.embedding_bag(ids, table, indptr[:-1], mode="sum", per_sample_weights=weights)

    def csr_spmm(self, indptr, indices, data, x):
        rows = torch.repeat_interleave(indptr.diff())
        return x.new_zeros(len(indptr) - 1, len(x)).index_put((rows, indices), data, accumulate=True) @ x

    def sparse_fill_empty_rows(self, indices, values, dense_shape, default_value):
        empty = torch.nonzero(torch.bincount(indices[:, 0], minlength=int(dense_shape[0])) == 0)[:, 0]
        order = torch.cat([indices[:, 0], empty]).argsort(stable=True)
        entries = torch.cat([indices, torch.stack([empty, 0 * empty], 1)])
        return entries[order], torch.cat([values, default_value.expand(len(empty))])[order]


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.table, self.weights, self.edges = (torch.nn.Parameter(floats(*s).detach()) for s in ((5, 4), (6,), (6,)))
        self.biases, self.default = (torch.nn.Parameter(floats(*shape).detach()) for shape in ((3,), ()))
        self.register_buffer("dense_shape", torch.tensor([5, 3]))

    def forward(self, library):
        bags = library.embedding_bag(self.table, ROWS, INDPTR, self.weights)
        mixed = library.csr_spmm(INDPTR, ROWS % 3, self.edges, bags).tanh()
        messages = library.gather(mixed, ROWS % 3)
        nodes = library.scatter_add(messages, ROWS, 5) + library.segment_reduce(messages, IDS, 5, "mean")
        entries, biases = library.sparse_fill_empty_rows(ENTRIES, self.biases, self.dense_shape, self.default)[:2]
        nodes = nodes + library.scatter_add(biases[:, None], entries[:, 0], 5)
        return (nodes - torch.eye(5, 4)).square().mean()


def losses(model, forward, library):
    optimiser, history = torch.optim.SGD(model.parameters(), lr=0.1), []
    for _ in range(30):
        optimiser.zero_grad()
        loss = forward(library)
        loss.backward()
        optimiser.step()
        history.append(loss.item())
    return history


@pytest.mark.parametrize("is_compiled", [False, True], ids=["eager", "compiled"])
def test_a_model_trains_to_the_same_loss(is_compiled):
    ours = Model()
    theirs = copy.deepcopy(ours)
    expected = losses(theirs, theirs, Theirs())
    assert expected[-1] < expected[0] / 3
    forward = torch.compile(ours, fullgraph=True) if is_compiled else ours
    assert losses(ours, forward, ops) == pytest.approx(expected, rel=1e-9)
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())
