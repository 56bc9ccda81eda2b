"""Calls a library op, catches a bad index, and compiles an op of its own."""

import numpy as np

import kgen
from kgen.ops import sparse_fill_empty_rows_grad

gradients = np.array([3.0, 4.0, 5.0])
d_values, d_default_value = sparse_fill_empty_rows_grad([2, 0], gradients)
print(f"d_values = {d_values}, d_default_value = {d_default_value}")

try:
    sparse_fill_empty_rows_grad([20, 21], gradients)
except kgen.BoundsError as error:
    print(f"\nCaught kgen.BoundsError: {error}")

ops = kgen.compile("""
    op lookup[T: any, I: index](table: T[N], idx: I[K] in 0..N) -> (out: T[K]):
        parallel k in 0..K:
            out[k] = table[idx[k]]
""")
print(f"\nYour own op, on the CPU: {ops.lookup(gradients, [1, 1, 0])}")
with kgen.simulate():
    print(f"Its CUDA source, in the simulator: {ops.lookup(gradients, [1, 1, 0])}")
