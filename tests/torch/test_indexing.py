import warnings

import numpy as np
import pytest

import kgen
from kgen.indexing import index, index_backward, index_put

torch = pytest.importorskip("torch")

INDICES = {
    "rows": lambda: [torch.tensor([1, -2, 1])],
    "apart": lambda: [torch.tensor([[1], [0]]), None, torch.tensor([3, 0])],
    "mask": lambda: [None, torch.arange(12).reshape(3, 4) % 5 == 0],
    "empty": lambda: [None, torch.zeros(3, dtype=torch.bool)],
}


@pytest.mark.parametrize(("name", "dtype"), [*((name, "float32") for name in INDICES), ("rows", "bfloat16")])
def test_it_agrees_with_pytorch(device, name, dtype):
    x = torch.arange(24, device=device, dtype=getattr(torch, dtype)).reshape(2, 3, 4).requires_grad_()
    indices = [entry if entry is None else entry.to(device) for entry in INDICES[name]()]
    theirs = x[tuple(slice(None) if entry is None else entry for entry in indices)]
    picked, (gradient,) = theirs.detach(), torch.autograd.grad(theirs, x, theirs)
    torch.testing.assert_close(index(x.detach(), indices), picked)
    torch.testing.assert_close(index_backward(picked, x.shape, indices), gradient)
    total = torch.zeros_like(x)
    index_put(total, indices, picked, accumulate=True)
    torch.testing.assert_close(total, gradient)
    assert total._version == 1


def test_a_uint8_tensor_is_a_deprecated_mask(device):
    x, flags = torch.tensor([10.0, 20.0, 30.0], device=device), torch.tensor([2, 0, 1], dtype=torch.uint8)
    with pytest.warns(DeprecationWarning, match="uint8 tensor as a mask is deprecated") as caught:
        assert index(x, [flags.to(device)]).tolist() == [10, 30]
    assert [warning.filename for warning in caught] == [__file__]
    with warnings.catch_warnings(action="error"):
        assert index(x, [flags.bool()]).tolist() == [10, 30]
        assert index(x, [np.array([2, 0, 1], np.uint8)]).tolist() == [30, 10, 20]


def test_no_gradient_is_dropped():
    x, needy = torch.zeros(3), torch.ones(3, requires_grad=True)
    with pytest.raises(kgen.ArgumentError, match="index: x needs a gradient"):
        index(needy, [[0]])
    with pytest.raises(kgen.ArgumentError, match="index_put: values needs a gradient") as caught:
        index_put(x, [None], needy)
    assert (caught.value.argument_index, x.tolist()) == (2, [0, 0, 0])


def test_a_bad_index_names_its_place(device):
    with pytest.raises(kgen.BoundsError, match=r"indices\[1\]\[1\] = 3 is outside -3..3, on axis 1"):
        index(torch.zeros(2, 3, device=device), [None, torch.tensor([0, 3], device=device)])
