"""PyTorch's spellings of the kernels of embedding tables and recommenders."""

from __future__ import annotations

import torch
from torch import Tensor

from benchmarks.runtimes.base import Spellings
from benchmarks.runtimes.kernels.inductor import eager_and_compiled


def embed_int4(packed: Tensor, scale: Tensor, zero: Tensor, ids: Tensor) -> Spellings:
    count, groups = len(ids), scale.shape[1]

    def embed() -> Tensor:
        rows = packed.index_select(0, ids)
        nibbles = torch.stack([rows & 15, rows >> 4], -1).view(count, groups, -1)
        return nibbles.float().sub_(zero[ids][..., None]).mul_(scale[ids][..., None]).view(count, -1)

    return eager_and_compiled(embed)


def embed_fp8(table: Tensor, _decode: Tensor, scale: Tensor, ids: Tensor) -> Spellings:
    floats = table.view(torch.float8_e4m3fn).clone()
    return eager_and_compiled(lambda: floats.index_select(0, ids).float().mul_(scale[ids][:, None]))


def hash_insert(_table: Tensor, keys: Tensor) -> Spellings:
    """PyTorch has no hash table. Its way to give each key a slot is `unique`."""

    def read_back() -> Tensor:
        table, slots = keys.unique(return_inverse=True)
        return table[slots]

    yield "unique", read_back


hash_insert_serial = hash_insert


def jagged_to_padded(values: Tensor, offsets: Tensor, length: int) -> Spellings:
    yield "aten", lambda: torch.ops.aten._jagged_to_padded_dense_forward(values, [offsets], [length], 0.0)


def _adagrad(weight: Tensor, state: Tensor, rows: Tensor, grad: Tensor, rate: float) -> None:
    state.index_add_(0, rows, grad.float().square().mean(1))
    weight.index_add_(0, rows, (grad * (-rate / (state[rows].sqrt() + 1e-8))[:, None]).to(weight.dtype))


def adagrad_rows(weight: Tensor, state: Tensor, ids: Tensor, grad: Tensor, rate: float) -> Spellings:
    return eager_and_compiled(lambda: _adagrad(weight, state, ids, grad, rate))


def adagrad_exact(weight: Tensor, state: Tensor, ids: Tensor, grad: Tensor, rate: float) -> Spellings:
    def step() -> None:
        rows, inverse = ids.unique(return_inverse=True)
        _adagrad(weight, state, rows, grad.new_zeros(len(rows), grad.shape[1]).index_add_(0, inverse, grad), rate)

    yield "eager", step
