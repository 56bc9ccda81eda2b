"""Loop partitioning: finds where a loop's conditions, clamps and remainders simplify, and runs that part without them.

    parallel i in 0..N:                         parallel i in 0..min(1, N):
        out[i] = (x[i - 1] ?? 0) + x[i]             out[i] = (x[i - 1] ?? 0) + x[i]
                                                parallel i in max(1, 0)..N:
                                                    out[i] = x[i - 1] + x[i]

The simplified body is the *steady state*. It is valid under *constraints*, which are affine inequalities. On the CPU,
those on the loop's variable split the loop into a prologue, the steady state and an epilogue. The others are tested
once, ahead of the loop. A block's `threads` loops can't be split, so they are versioned: the steady state runs if the
constraints hold for every thread. Iterations keep their order, and so faults keep theirs.

| module | what it does |
| --- | --- |
| `steady_state` | decides each condition the likely way, and lists the constraints |
| `rings` | splits a loop wherever a subscript such as `(i + shift) % N` wraps |
| `loops` | chooses the loops, and builds their parts from the tests and bounds of kgen/analysis/constraints.py |
"""

from kgen.passes.partition.loops import partition_loops

__all__ = ["partition_loops"]
