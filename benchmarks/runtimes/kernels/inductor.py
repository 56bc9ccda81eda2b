"""PyTorch's two ways to run a function. A peer that waits for a size, runs autograd or is one op is only eager."""

from __future__ import annotations

from contextlib import suppress

import torch

from benchmarks.runtimes.base import Call, Spellings


def eager_and_compiled(call: Call) -> Spellings:
    yield "eager", call
    torch.compiler.reset()
    compiled = torch.compile(call, dynamic=False)
    with suppress(Exception):  # it compiles now, while kgen does; a failure recurs when its result is checked
        compiled()
    yield "compiled", compiled
