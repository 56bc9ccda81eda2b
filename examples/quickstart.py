"""Calls a library op, catches a bad index, and compiles an op of its own."""

import numpy as np

import kgen
from kgen import ops

gradients = np.array([3.0, 4.0, 5.0])
d_values, d_default_value = ops.sparse_fill_empty_rows_grad([2, 0], gradients)
print(f"d_values = {d_values}, d_default_value = {d_default_value}")

try:
    ops.sparse_fill_empty_rows_grad([20, 21], gradients)
except kgen.BoundsError as error:
    print(f"\nCaught kgen.BoundsError: {error}")

mine = kgen.compile("""
    op lookup[T: any, I: index](table: T[N], idx: I[K] in 0..N) -> (out: T[K]):
        parallel k in 0..K:
            out[k] = table[idx[k]]
""")
print(f"\nYour own op, on the CPU: {mine.lookup(gradients, [1, 1, 0])}")
with kgen.simulate():
    print(f"Its CUDA source, in the simulator: {mine.lookup(gradients, [1, 1, 0])}")
