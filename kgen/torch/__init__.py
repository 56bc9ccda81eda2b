"""Ops as PyTorch operators, which work under autograd and `torch.compile`. Nothing else in kgen imports PyTorch."""

from kgen.torch.library import csr_spmm, embedding_bag, gather, scatter_add, segment_reduce, sparse_fill_empty_rows
from kgen.torch.operators import custom_op

__all__ = [
    "csr_spmm",
    "custom_op",
    "embedding_bag",
    "gather",
    "scatter_add",
    "segment_reduce",
    "sparse_fill_empty_rows",
]
