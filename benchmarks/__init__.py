"""Times kgen beside the fastest spelling of each op in other libraries: `python -m benchmarks --help`.

| modules | job |
| --- | --- |
| cases/, specs/ | what is timed: each op's variants and their arguments |
| runtimes/ | who is timed: kgen, and each library's spellings of each op |
| workers, worker, exchange | one process for each runtime, of which one runs at a time |
| measure, timing, compare, machine | a case's course: check, probe, then shuffled rounds |
| results, summary, report, chart | the figures, their means, and how they are shown |
| tensors | a command of its own, for calls on PyTorch's tensors |
| gpu/, call_time | what `scripts/gpu` runs; the Python time of a call on a GPU |
"""
