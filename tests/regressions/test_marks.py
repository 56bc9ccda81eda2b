import re

import numpy as np

import kgen
from kgen.runtime.op import op_of

SPEC = """
op mark(idx: i64[N + 1] partitions 0..N) -> (out: bool[N]):
    parallel i in 0..N, j in idx[i]..idx[i + 1]:
        out[j] = true
"""


def test_copies_of_marks_are_merged_into_zeros():
    """Whether a call would meet junk is up to the allocator, so the code is read."""
    mark = kgen.compile(SPEC).mark
    text = op_of(mark).texts[".cpp"]
    assert "kg::merge(" in text
    assert re.findall(r"call\.result<bool>\(0, /\*zeroed=\*/(\w+)", text) == ["true"]
    assert mark(np.arange(4)).tolist() == [True] * 3
