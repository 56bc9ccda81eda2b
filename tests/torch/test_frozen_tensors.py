"""Frozen tensors, in plain ops, under autograd and in compiled graphs."""

import contextlib
import pickle
from unittest import mock

import pytest

import kgen
from kgen import ops
from kgen.runtime.op import op_of

torch = pytest.importorskip("torch")


def test_a_warm_call_gives_tensors_without_entering_python():
    x, idx = torch.tensor([1.0, 2.0, 3.0]), torch.tensor([2, 0])
    frozen = pickle.loads(pickle.dumps(kgen.freeze(idx)))
    idx[0] = 9
    table = kgen.freeze(x.bfloat16())
    assert ops.gather(table, frozen).tolist() == [3, 1]
    with mock.patch.object(op_of(ops.gather), "bind", side_effect=AssertionError):
        assert torch.equal(ops.gather(table, frozen), torch.tensor([3, 1], dtype=torch.bfloat16))
    with pytest.raises(kgen.ArgumentError, match="needs a gradient"):
        kgen.freeze(x.requires_grad_())


def test_pytorchs_functions_get_copies():
    frozen = kgen.freeze(torch.tensor([2, 0]))
    torch.fill_(frozen, 9)
    with pytest.raises(TypeError, match="can't be written"):
        torch.add(frozen, 1, out=frozen)
    assert torch.arange(3)[frozen].tolist() == [2, 0]


@pytest.mark.parametrize("way", ["eager", "compiled", "watched"])
def test_forward_and_backward_both_use_the_facts(way):
    def loss(x, idx):
        return kgen.torch.gather(x, idx).sum()

    x = torch.ones(3, requires_grad=True)
    function = torch.compile(loss, fullgraph=True, backend="aot_eager") if way == "compiled" else loss
    for values in ([2, 2], [0, 1]):
        idx = kgen.freeze(torch.tensor(values))
        with kgen.simulate() as simulator, torch.device("cpu") if way == "watched" else contextlib.nullcontext():
            function(x, idx).backward()
        assert simulator.waits == (2 if way == "watched" else 0)
    assert x.grad.tolist() == [1, 1, 2]
    with pytest.raises(kgen.BoundsError, match=r"idx\[1\] = 3"):
        function(x, kgen.freeze(torch.tensor([0, 3])))


def test_a_compiled_function_may_freeze():
    gathered = torch.compile(lambda x, idx: kgen.torch.gather(x, kgen.freeze(idx + 1)), backend="eager")
    assert gathered(torch.arange(3), torch.tensor([1, 0])).tolist() == [2, 1]


def test_an_operator_refuses_to_write_to_one():
    write = kgen.torch.custom_op(ops.kv_cache_write)
    with pytest.raises(kgen.ArgumentError, match="cache is updated in place, but it is frozen"):
        write(kgen.freeze(torch.zeros(2)), torch.ones(1), torch.tensor([0]))
