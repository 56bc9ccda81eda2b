"""What PyTorch's CPU tensors cost: `python -m benchmarks.tensors`.

Plain ops on tensors are timed beside the same call on NumPy's arrays, and kgen.torch's operators beside PyTorch's own
ops. All share one process, as they do in a model, and take turns in shuffled order.
"""

from __future__ import annotations

import argparse
import random
import statistics
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor

import kgen.torch
from benchmarks.meters import machine
from benchmarks.meters.timing import Stopwatch
from kgen import ops

SIZES = {"tiny": (16, 8, 4), "large": (50_000, 100_000, 64)}
"""Rows, indices, and the rows' width."""
_SETTLE_SECONDS = 0.015
"""PyTorch's threads spin after a call, and would take a core from whoever is timed next."""
Call = Callable[[], Any]


def microseconds(rounds: int, *calls: Call) -> list[float]:
    watches = [Stopwatch(call, lambda: None) for call in calls]
    for watch in watches:
        watch.probe()
    samples: dict[Stopwatch, list[float]] = {watch: [] for watch in watches}
    for _ in range(rounds):
        for watch in random.sample(watches, len(watches)):
            time.sleep(_SETTLE_SECONDS)
            samples[watch].append(watch.sample().seconds)
    return [1e6 * statistics.median(seconds) for seconds in samples.values()]


def operators(rows: int, count: int, width: int) -> Iterator[tuple[str, Tensor, Call, Call]]:
    """Each with the tensor that gets a gradient, and the same result by PyTorch's ops."""
    ours, bags = kgen.torch, count // 4
    table, values = (torch.randn(length, width, requires_grad=True) for length in (rows, count))
    idx, ids = torch.randint(rows, (count,)), torch.randint(bags, (count,)).sort().values
    indptr, data = torch.searchsorted(ids, torch.arange(bags + 1)), torch.randn(count)
    with warnings.catch_warnings(action="ignore"):
        matrix = torch.sparse_csr_tensor(indptr, idx, data, (bags, rows))
    yield "gather", table, lambda: ours.gather(table, idx), lambda: table.index_select(0, idx)
    yield (
        "scatter_add",
        values,
        lambda: ours.scatter_add(values, idx, rows),
        lambda: torch.zeros(rows, width).index_add_(0, idx, values),
    )
    yield (
        "segment_reduce",
        values,
        lambda: ours.segment_reduce(values, ids, bags),
        lambda: torch.zeros(bags, width).index_add_(0, ids, values),
    )
    yield (
        "embedding_bag",
        table,
        lambda: ours.embedding_bag(table, idx, indptr),
        lambda: torch.nn.functional.embedding_bag(idx, table, indptr, mode="sum", include_last_offset=True),
    )
    yield "csr_spmm", table, lambda: ours.csr_spmm(indptr, idx, data, table), lambda: matrix @ table


def with_gradient(call: Call, leaf: Tensor, grad: Tensor) -> Any:
    return torch.autograd.grad(call(), leaf, grad)


def time_plain_ops(rounds: int) -> None:
    print("| gather, in µs | on tensors | on NumPy's arrays | `torch.index_select` |\n| --- | --- | --- | --- |")
    for size, (rows, count, width) in SIZES.items():
        x, idx = torch.randn(rows, width), torch.randint(rows, (count,))
        calls = (
            partial(ops.gather, x, idx),
            partial(ops.gather, x.numpy(), idx.numpy()),
            partial(torch.index_select, x, 0, idx),
        )
        print(f"| {size} | {' | '.join(f'{one:,.2f}' for one in microseconds(3 * rounds, *calls))} |")


def time_operators(rounds: int) -> None:
    print("| in µs | forward | PyTorch's | with backward | PyTorch's |\n| --- | --- | --- | --- | --- |")
    for size, extents in SIZES.items():
        for name, leaf, *calls in operators(*extents):
            grad = torch.randn_like(calls[0]())
            steps = [partial(with_gradient, call, leaf, grad) for call in calls]
            for ours, theirs in (calls, steps):
                torch.testing.assert_close(ours(), theirs(), atol=1e-4, rtol=1e-4)
            with torch.no_grad():
                times = microseconds(rounds, *calls)
            times += microseconds(rounds, *steps)
            print(f"| `{name}`, {size} | {' | '.join(f'{one:,.1f}' for one in times)} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5, help="turns that each call takes; the median is shown")
    rounds = parser.parse_args().rounds
    random.seed(0)
    torch.manual_seed(0)
    machine.settle_allocator()
    print(f"{machine.processor_name()}, {torch.get_num_threads()} threads, PyTorch {torch.__version__}\n")
    time_plain_ops(rounds)
    print()
    time_operators(rounds)


if __name__ == "__main__":
    main()
