"""NumPy references for graphs.kg."""

import numpy as np

pagerank_tolerance = 1e-9


def _edge_counts(indptr, targets):
    counts = np.zeros((len(indptr) - 1,) * 2)
    np.add.at(counts, (np.arange(len(counts)).repeat(np.diff(indptr)), targets), 1)
    return counts


def bfs(indptr, targets, source):
    edges = _edge_counts(indptr, targets)
    depth = np.full(len(edges), -1)
    frontier, level = np.arange(len(edges)) == source, 0
    while frontier.any():
        depth[frontier] = level
        frontier, level = edges[frontier].any(axis=0) & (depth == -1), level + 1
    return depth


def pagerank(indptr, targets, damping=0.85, tolerance=1e-12):
    edges = _edge_counts(indptr, targets)
    edges[~edges.any(axis=1)] = 1
    steps = edges / edges.sum(axis=1, keepdims=True)
    uniform = np.ones(len(edges)) / len(edges)
    rank, moved = uniform, np.inf
    while moved > tolerance:
        after = (1 - damping) * uniform + damping * rank @ steps
        rank, moved = after, np.abs(after - rank).sum()
    return rank
