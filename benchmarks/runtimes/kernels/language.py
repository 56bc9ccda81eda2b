"""PyTorch's spellings of the kernels of language models."""

from __future__ import annotations

import torch
from torch import Tensor
from torch.nn import functional

from benchmarks.runtimes.base import Spellings
from benchmarks.runtimes.kernels.inductor import eager_and_compiled


def rope_kv_write(
    q: Tensor, k: Tensor, v: Tensor, pos: Tensor, cos_sin: Tensor, k_cache: Tensor, v_cache: Tensor, slot: Tensor
) -> Spellings:
    _, heads, width = k.shape

    def write() -> None:
        cos, sin = cos_sin[pos][:, None].chunk(2, -1)

        def rotated(x: Tensor) -> Tensor:
            left, right = x.chunk(2, -1)
            return torch.cat([left * cos - right * sin, right * cos + left * sin], -1)

        q.copy_(rotated(q))
        k_cache.view(-1, heads, width).index_copy_(0, slot, rotated(k))
        v_cache.view(-1, heads, width).index_copy_(0, slot, v)

    return eager_and_compiled(write)


def paged_decode(
    q: Tensor, k_cache: Tensor, v_cache: Tensor, table: Tensor, lengths: Tensor, scale: float
) -> Spellings:
    (batch, pages), (_, page, heads, width) = table.shape, k_cache.shape

    def attend() -> Tensor:
        k, v = (
            cache.index_select(0, table.view(-1)).view(batch, pages * page, heads, width).transpose(1, 2)
            for cache in (k_cache, v_cache)
        )
        mask = (torch.arange(pages * page, device=q.device) < lengths[:, None])[:, None, None]
        groups = q.view(batch, heads, -1, width)
        return functional.scaled_dot_product_attention(groups, k, v, mask, scale=scale).reshape(q.shape)

    return eager_and_compiled(attend)


def moe_route(logits: Tensor, k: int) -> Spellings:
    def route() -> tuple[Tensor, Tensor]:
        best, experts = logits.topk(k)
        return best.softmax(-1), experts.int()

    return eager_and_compiled(route)


def moe_permute(x: Tensor, experts: Tensor, count: int) -> Spellings:
    k = experts.shape[1]

    def permute() -> tuple[Tensor, Tensor, Tensor]:
        order = experts.view(-1).argsort(stable=True)
        rows = x.index_select(0, order // k)
        starts = functional.pad(experts.view(-1).bincount(minlength=count).cumsum(0), (1, 0))
        where = torch.empty_like(order).scatter_(0, order, torch.arange(len(order), device=x.device))
        return rows, starts, where.view(-1, k)

    return eager_and_compiled(permute)


def sample_topk_topp(
    logits: Tensor, temperature: Tensor, top_k: Tensor, top_p: Tensor, uniform: Tensor, most: int
) -> Spellings:
    def sample() -> Tensor:
        best, tokens = logits.topk(most)
        beyond = torch.arange(most, device=logits.device) >= top_k[:, None]
        chances = (best / temperature[:, None]).masked_fill_(beyond, -torch.inf).softmax(-1)
        kept = chances.masked_fill(chances.cumsum(-1) - chances >= top_p[:, None], 0).cumsum(-1)
        return tokens.gather(1, torch.searchsorted(kept, uniform[:, None] * kept[:, -1:], right=True))[:, 0]

    return eager_and_compiled(sample)


def fused_add_rmsnorm(x: Tensor, residual: Tensor, weight: Tensor, eps: float) -> Spellings:
    """PyTorch is spared writing the result over `x`."""
    return eager_and_compiled(lambda: (functional.rms_norm(residual.add_(x), weight.shape, weight, eps), residual))


def rmsnorm_grad(grad: Tensor, x: Tensor, weight: Tensor) -> Spellings:
    with torch.enable_grad():
        y = functional.rms_norm(x.requires_grad_(), weight.shape, weight.requires_grad_(), 1e-6)
    yield "autograd", lambda: torch.autograd.grad(y, (x, weight), grad, retain_graph=True)


def cross_entropy_grad(_grad: float, logits: Tensor, target: Tensor, _lse: Tensor, _count: int) -> Spellings:
    with torch.enable_grad():
        loss = functional.cross_entropy(logits.requires_grad_(), target)
    yield "autograd", lambda: torch.autograd.grad(loss, logits, retain_graph=True)
