"""What `scripts/gpu` runs: the tests and sanitizers (suites), the benchmark (speed), and their table (__main__)."""

from typing import NamedTuple


class Row(NamedTuple):
    subject: str
    result: str
    goal: str = ""
    verdict: str = ""
    """`FAILED` makes the command fail. A goal of speed is only `met` or `missed`."""


FAILED = "FAILED"
