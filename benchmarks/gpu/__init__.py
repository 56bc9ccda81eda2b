"""What `scripts/gpu` runs: the tests and sanitizers, the benchmark, and their table.

| module | job |
| --- | --- |
| suites | the tests, plainly or under a sanitizer |
| turns, bench | the benchmark's processes, and the inside of one |
| speed | its cases and its goals |
| __main__ | the command |
"""

from typing import NamedTuple


class Row(NamedTuple):
    subject: str
    result: str
    goal: str = ""
    verdict: str = ""
    """`FAILED` makes the command fail. A goal of speed is only `met` or `missed`."""


FAILED = "FAILED"
