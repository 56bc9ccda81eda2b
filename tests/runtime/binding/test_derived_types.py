import numpy as np
import pytest

import kgen


def test_a_signature_may_use_the_type_that_another_computes_in():
    total = kgen.compile("""
        op total[T: number](carry: wide(T)[1], x: T[N], extra: wide(T)) -> (out: wide(T)):
            out = carry[0] + extra + sum(x[i] for i in 0..N)
    """).total
    ones = np.ones(4097, np.float16)
    for carry in (np.ones(1, np.float32), [1]):
        out = total(carry, ones, 0.5)
        assert (out, out.dtype) == (4098.5, np.float32)
    with kgen.simulate():
        assert total([1], ones, 0.5) == 4098.5
    with pytest.raises(kgen.ArgumentError, match="carry has dtype float16, but must be float32"):
        total(ones[:1], ones, 0.5)
