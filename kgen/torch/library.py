"""The library's differentiable ops. Every gradient is an op too, from specs/gradients.kg or a forward op's own spec."""

from __future__ import annotations

from collections.abc import Callable, Set
from typing import Any

from torch import Size, Tensor

from kgen import ops
from kgen.torch.gradients import Backward
from kgen.torch.operators import Operator, custom_op

Gradients = dict[str, Tensor]


def _operator(op: Callable[..., Any], backward: Backward | None = None, *tensor_scalars: str) -> Operator:
    return custom_op(op, backward, name=f"kgen::{op.__name__}", tensor_scalars=tensor_scalars)


def _gather_backward(grad_out: Tensor, x_shape: Size, idx: Tensor, axis: int) -> Gradients:
    return {"x": _gather_grad(grad_out, idx, x_shape[axis], axis % len(x_shape))}


def _gather_grad_backward(grad_d_x: Tensor, idx: Tensor, axis: int) -> Gradients:
    return {"grad": gather(grad_d_x, idx, axis)}


def _scatter_add_backward(grad_out: Tensor, idx: Tensor) -> Gradients:
    return {"values": gather(grad_out, idx)}


def _segment_reduce_backward(grad_out: Tensor, values: Tensor, ids: Tensor, mode: str) -> Gradients:
    return {"values": _segment_reduce_grad(grad_out, values, ids, mode)}


def _embedding_bag_backward(
    grad_out: Tensor, table: Tensor, ids: Tensor, indptr: Tensor, weights: Tensor | None, mode: str
) -> Gradients:
    d_table, d_weights = _embedding_bag_grad(grad_out, table, ids, indptr, weights, mode)
    return {"table": d_table, "weights": d_weights}


def _csr_spmm_backward(
    grad_y: Tensor, indptr: Tensor, indices: Tensor, data: Tensor, x: Tensor, needs: Set[str]
) -> Gradients:
    gradients = {}
    if "data" in needs:
        gradients["data"] = _csr_spmm_grad_data(grad_y, indptr, indices, x)
    if "x" in needs:
        gradients["x"] = _csr_spmm_grad_x(grad_y, indptr, indices, data, x.shape[0])
    return gradients


def _sparse_fill_backward(grad_output_values: Tensor, reverse_index_map: Tensor) -> Gradients:
    d_values, d_default_value = _sparse_fill_grad(reverse_index_map, grad_output_values)
    return {"values": d_values, "default_value": d_default_value}


gather = _operator(ops.gather, _gather_backward)
scatter_add = _operator(ops.scatter_add, _scatter_add_backward)
segment_reduce = _operator(ops.segment_reduce, _segment_reduce_backward)
embedding_bag = _operator(ops.embedding_bag, _embedding_bag_backward)
csr_spmm = _operator(ops.csr_spmm, _csr_spmm_backward)
sparse_fill_empty_rows = _operator(ops.sparse_fill_empty_rows, _sparse_fill_backward, "default_value")

_gather_grad = _operator(ops.gather_grad, _gather_grad_backward)
_segment_reduce_grad = _operator(ops.segment_reduce_grad)
_embedding_bag_grad = _operator(ops.embedding_bag_grad)
_csr_spmm_grad_data = _operator(ops.csr_spmm_grad_data)
_csr_spmm_grad_x = _operator(ops.csr_spmm_grad_x)
_sparse_fill_grad = _operator(ops.sparse_fill_empty_rows_grad)
