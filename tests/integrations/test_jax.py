import numpy as np
import pytest

import kgen
from kgen import ops
from kgen.runtime.interop.foreign import adopted
from tests.support.probes import probes

jax = pytest.importorskip("jax")
jnp = jax.numpy


@pytest.fixture(autouse=True)
def on_the_cpu():
    with jax.default_device(jax.devices("cpu")[0]):
        yield


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_an_array_is_read_in_place(dtype):
    x = jnp.array([10, 20, 30], dtype)
    for result in (ops.gather(x, jnp.array([2, 0])), kgen.indexing.index(x, [jnp.array([-1, 0])])):
        assert (type(result), result.dtype, result.tolist()) == (np.ndarray, x.dtype, [30, 10])
    assert np.asarray(adopted(x)).ctypes.data == x.unsafe_buffer_pointer()


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_an_array_is_never_written(dtype):
    cache = jnp.zeros(2, dtype)
    with pytest.raises(kgen.ArgumentError, match="cache is updated in place, but it"):
        ops.kv_cache_write(cache, [1.0], [0])
    with pytest.raises(kgen.ArgumentError, match="is updated in place, but it"):
        kgen.indexing.index_put(cache, [[0]], 1)
    assert cache.tolist() == [0, 0]


def test_scalars():
    assert ops.bincount([2, 0], jnp.int32(3)).tolist() == [1, 0, 1]
    assert probes().either(jnp.float32(0.5)).dtype == np.float32


@pytest.mark.parametrize("transform", [jax.jit, jax.grad])
def test_a_tracer_is_refused(transform):
    with pytest.raises(kgen.ArgumentError, match="x can't be made an array"):
        transform(lambda x: ops.gather(x, [0]).sum())(jnp.ones(2))
    with pytest.raises(kgen.ArgumentError, match="value can't be made an array"):
        transform(lambda value: probes().filled(np.zeros(1), value).sum())(1.0)
