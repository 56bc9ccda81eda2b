"""The inputs of benchmarks/specs/unseen/: kernels of other kinds, written after the passes were tuned.

A kernel NAME is its spec, NAME.kg; its twin, a function NAME in runtimes/kernels/unseen.py; and a function here:

    @kernel("unseen")
    def moving_average(draw: Draw) -> Workload:
        return Workload(draw.random.random(draw.sized(1_000_000, tiny=100)), 16)
"""
