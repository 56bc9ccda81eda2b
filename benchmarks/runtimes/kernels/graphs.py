"""PyTorch's spellings of the kernels of graph networks."""

from __future__ import annotations

import torch
from torch import Tensor

from benchmarks.runtimes.base import Spellings
from benchmarks.runtimes.kernels.inductor import eager_and_compiled


def edge_softmax_grad(grad: Tensor, alpha: Tensor, dst: Tensor, nodes: int) -> Spellings:
    heads = grad.shape[1]

    def by_index_add() -> Tensor:
        return alpha * (grad - grad.new_zeros(nodes, heads).index_add_(0, dst, grad * alpha).index_select(0, dst))

    def by_scatter_add() -> Tensor:
        dot = grad.new_zeros(nodes, heads).scatter_add_(0, dst[:, None].expand_as(grad), grad * alpha)
        return alpha * (grad - dot.index_select(0, dst))

    yield from eager_and_compiled(by_index_add)
    yield "eager, scatter_add_", by_scatter_add


def u_mul_e_sum(x: Tensor, w: Tensor, edges: Tensor) -> Spellings:
    (src, dst), (nodes, heads, width) = edges, x.shape

    def aggregate() -> Tensor:
        messages = x.index_select(0, src).mul_(w[..., None]).view(len(src), -1)
        sums = x.new_zeros(nodes, heads * width).scatter_add_(0, dst[:, None].expand_as(messages), messages)
        return sums.view(nodes, heads, width)

    return eager_and_compiled(aggregate)


def scatter_max(x: Tensor, src: Tensor, dst: Tensor) -> Spellings:
    """PyTorch is timed without finding the winners, which kgen must. They are found once, to be compared."""
    shape = len(dst), x.shape[1]

    def largest() -> Tensor:
        spread, messages = dst[:, None].expand(shape), x.index_select(0, src)
        return torch.zeros_like(x).scatter_reduce_(0, spread, messages, "amax", include_self=False)

    candidates = torch.where(x[src] == largest()[dst], src[:, None], -1)
    winners = src.new_full(x.shape, -1).scatter_reduce_(0, dst[:, None].expand(shape), candidates, "amax")
    for name, call in eager_and_compiled(largest):
        yield name, lambda call=call: (call(), winners)


def scatter_mean_grad(grad: Tensor, degree: Tensor, src: Tensor, dst: Tensor) -> Spellings:
    shape = len(src), grad.shape[1]

    def backward() -> Tensor:
        shares = (grad / degree[:, None]).index_select(0, dst)
        return torch.zeros_like(grad).scatter_add_(0, src[:, None].expand(shape), shares)

    return eager_and_compiled(backward)
