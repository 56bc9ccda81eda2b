"""Times kgen beside the fastest spelling of each op in other libraries: `python -m benchmarks --help`.

| modules | job |
| --- | --- |
| cases/, specs/ | what is timed: each op's variants and their arguments, and the users' kernels |
| runtimes/ | who is timed: kgen, and each library's spellings of each op |
| meters/ | the clocks, and probes of the host and of memory |
| harness/ | one process for each runtime, and a case's course: check, probe, then shuffled rounds |
| reporting/ | the figures, their means, and how they are shown |
| gpu/ | what `scripts/gpu` runs |
| tensors, call_time, growth | commands of their own: PyTorch's tensors, a GPU call's Python time, and build time |
"""
