"""Numba twins of the science kernels that work on sparse matrices, graphs, trees and hash tables."""

from __future__ import annotations

import numpy as np
from numba import prange

from benchmarks.cases.exchange import Array
from benchmarks.runtimes.kernels.jit import parallel, parallel_fastmath, serial


@serial
def bfs(indptr: Array, adj: Array, source: int) -> Array:
    """Numba has no atomics on the CPU, so a serial queue is what one writes."""
    depth, queue = np.full(len(indptr) - 1, -1, np.int32), np.empty(len(indptr) - 1, np.int32)
    depth[source], queue[0], head, tail = 0, source, 0, 1
    while head < tail:
        u = queue[head]
        head += 1
        for e in range(indptr[u], indptr[u + 1]):
            v = adj[e]
            if depth[v] < 0:
                depth[v] = depth[u] + 1
                queue[tail] = v
                tail += 1
    return depth


@parallel
def spgemm(
    ap: Array, aj: Array, ax: Array, bp: Array, bj: Array, bx: Array, cols: int, threads: int
) -> tuple[Array, Array, Array]:
    rows = len(ap) - 1
    cp = np.zeros(rows + 1, np.int64)
    for t in prange(threads):
        seen = np.full(cols, -1, np.int32)
        for i in range(t * rows // threads, (t + 1) * rows // threads):
            count = 0
            for a in range(ap[i], ap[i + 1]):
                for b in range(bp[aj[a]], bp[aj[a] + 1]):
                    if seen[bj[b]] != i:
                        seen[bj[b]] = i
                        count += 1
            cp[i + 1] = count
    cp = np.cumsum(cp)
    cj, cx = np.empty(cp[rows], np.int32), np.empty(cp[rows])
    for t in prange(threads):
        slot = np.full(cols, -1, np.int64)
        for i in range(t * rows // threads, (t + 1) * rows // threads):
            at = cp[i]
            for a in range(ap[i], ap[i + 1]):
                for b in range(bp[aj[a]], bp[aj[a] + 1]):
                    j = bj[b]
                    if slot[j] < cp[i]:
                        slot[j] = at
                        cj[at] = j
                        cx[at] = ax[a] * bx[b]
                        at += 1
                    else:
                        cx[slot[j]] += ax[a] * bx[b]
    return cp, cj, cx


@parallel
def csr_transpose(ap: Array, aj: Array, ax: Array, cols: int, threads: int) -> tuple[Array, Array, Array]:
    rows = len(ap) - 1
    cursor = np.zeros((threads, cols), np.int32)
    for t in prange(threads):
        for k in range(ap[t * rows // threads], ap[(t + 1) * rows // threads]):
            cursor[t, aj[k]] += 1
    bp, at = np.empty(cols + 1, np.int32), 0
    for c in range(cols):
        bp[c] = at
        for t in range(threads):
            count = cursor[t, c]
            cursor[t, c] = at
            at += count
    bp[cols] = at
    bi, bx = np.empty_like(aj), np.empty_like(ax)
    for t in prange(threads):
        for r in range(t * rows // threads, (t + 1) * rows // threads):
            for k in range(ap[r], ap[r + 1]):
                p = cursor[t, aj[k]]
                cursor[t, aj[k]] = p + 1
                bi[p] = r
                bx[p] = ax[k]
    return bp, bi, bx


@parallel_fastmath
def kdtree(
    pts: Array, axis: Array, split: Array, left: Array, right: Array, q: Array, threads: int
) -> tuple[Array, Array]:
    queries = len(q)
    nearest, dist = np.empty(queries, np.int64), np.empty(queries)
    for t in prange(threads):
        nodes, bounds = np.empty(64, np.int32), np.empty(64)
        for i in range(t * queries // threads, (t + 1) * queries // threads):
            nodes[0], bounds[0], top, best, least = 0, 0.0, 1, -1, 1e300
            while top > 0:
                top -= 1
                n = nodes[top]
                if bounds[top] >= least:
                    continue
                while axis[n] >= 0:
                    gap = q[i, axis[n]] - split[n]
                    near, far = (left[n], right[n]) if gap < 0 else (right[n], left[n])
                    nodes[top] = far
                    bounds[top] = gap * gap
                    top += 1
                    n = near
                for p in range(left[n], right[n]):
                    d = (q[i, 0] - pts[p, 0]) ** 2 + (q[i, 1] - pts[p, 1]) ** 2 + (q[i, 2] - pts[p, 2]) ** 2
                    if d < least:
                        best, least = p, d
            nearest[i], dist[i] = best, np.sqrt(least)
    return nearest, dist


@serial
def _slot_of(key: int, bits: int) -> np.int64:
    return np.int64((np.uint64(key) * np.uint64(0x9E3779B97F4A7C15)) >> np.uint64(64 - bits))


@parallel
def hash_join(build: Array, probe: Array, bits: int) -> tuple[Array, Array]:
    slots = 1 << bits
    table = np.full(slots, -1, np.int32)
    for b in range(len(build)):
        h = _slot_of(build[b], bits)
        while table[h] != -1:
            h = (h + 1) & (slots - 1)
        table[h] = b
    match = np.empty(len(probe), np.int64)
    for p in prange(len(probe)):
        h = _slot_of(probe[p], bits)
        while table[h] != -1 and build[table[h]] != probe[p]:
            h = (h + 1) & (slots - 1)
        match[p] = table[h]
    left, right, k = np.empty(len(probe), np.int64), np.empty(len(probe), np.int64), 0
    for p in range(len(probe)):
        left[k], right[k] = p, match[p]
        k += match[p] >= 0
    return left[:k], right[:k]


@parallel_fastmath
def gene_stats(indptr: Array, genes: Array, counts: Array, cols: int, threads: int) -> tuple[Array, Array]:
    rows = len(indptr) - 1
    sums, squares = np.zeros((threads, cols)), np.zeros((threads, cols))
    for t in prange(threads):
        for r in range(t * rows // threads, (t + 1) * rows // threads):
            total = np.float32(0)
            for k in range(indptr[r], indptr[r + 1]):
                total += counts[k]
            scale = np.float32(10000) / total
            for k in range(indptr[r], indptr[r + 1]):
                v = np.float64(np.log1p(counts[k] * scale))
                sums[t, genes[k]] += v
                squares[t, genes[k]] += v * v
    mean = sums.sum(0) / rows
    return mean, (squares.sum(0) / rows - mean**2) * rows / (rows - 1)
