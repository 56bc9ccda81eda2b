"""Unchecked parallel Numba twins of benchmarks/specs/. Constants take the arrays' type, or f32 would compute in f64."""

from __future__ import annotations

import numpy as np
from numba import prange

from benchmarks.cases.exchange import Array
from benchmarks.runtimes.twins import add_up, parallel, serial, share


@serial
def _pixel(image: Array, i: int, j: int, c: int) -> Array:
    return image[i, j, c] if 0 <= i < image.shape[0] and 0 <= j < image.shape[1] else image.dtype.type(0)


@parallel
def bilinear_sample(image: Array, ys: Array, xs: Array) -> Array:
    out, one = np.empty((len(ys), image.shape[2]), image.dtype), image.dtype.type(1)
    for n in prange(len(ys)):
        top, left = int(np.floor(ys[n])), int(np.floor(xs[n]))
        down, across = ys[n] - np.floor(ys[n]), xs[n] - np.floor(xs[n])
        for c in range(image.shape[2]):
            upper = _pixel(image, top, left, c) * (one - across) + _pixel(image, top, left + 1, c) * across
            lower = _pixel(image, top + 1, left, c) * (one - across) + _pixel(image, top + 1, left + 1, c) * across
            out[n, c] = upper * (one - down) + lower * down
    return out


@parallel
def pagerank_step(source: Array, target: Array, degree: Array, score: Array, damping: float, threads: int) -> Array:
    copies = np.zeros((threads, len(score)), score.dtype)
    copies[0] = (1 - damping) / len(score)
    for part in prange(threads):
        own = copies[part]
        for e in share(len(source), part, threads):
            own[target[e]] += damping * score[source[e]] / degree[source[e]]
    return add_up(copies)


@parallel
def histogram_2d(x: Array, y: Array, start: float, stop: float, bins: int, threads: int) -> Array:
    low, high, scale = x.dtype.type(start), x.dtype.type(stop), x.dtype.type(bins / (stop - start))
    copies = np.zeros((threads, bins * bins), np.int64)
    for part in prange(threads):
        own = copies[part]
        for n in share(len(x), part, threads):
            if low <= x[n] < high and low <= y[n] < high:
                own[min(int((x[n] - low) * scale), bins - 1) * bins + min(int((y[n] - low) * scale), bins - 1)] += 1
    return add_up(copies).reshape(bins, bins)


@parallel
def ragged_softmax(scores: Array, indptr: Array) -> Array:
    out = np.empty_like(scores)
    for r in prange(len(indptr) - 1):
        row, result = scores[indptr[r] : indptr[r + 1]], out[indptr[r] : indptr[r + 1]]
        highest, total = scores.dtype.type(-np.inf), scores.dtype.type(0)
        for k in range(len(row)):
            highest = max(highest, row[k])
        for k in range(len(row)):
            result[k] = np.exp(row[k] - highest)
            total += result[k]
        for k in range(len(row)):
            result[k] /= total
    return out


@parallel
def heat_step(u: Array, given_rate: float) -> Array:
    out, rate, four = np.empty_like(u), u.dtype.type(given_rate), u.dtype.type(4)
    for row in prange(len(u)):
        i = np.int64(row)
        if 0 < i < len(u) - 1:
            out[i, 0], out[i, -1] = u[i, 0], u[i, -1]
            for j in range(1, u.shape[1] - 1):
                out[i, j] = u[i, j] + rate * (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1] - four * u[i, j])
        else:
            out[i] = u[i]
    return out


@parallel
def nearest_centre(points: Array, centres: Array) -> Array:
    labels = np.empty(len(points), np.int64)
    for n in prange(len(points)):
        nearest, least = -1, points.dtype.type(np.inf)
        for k in range(len(centres)):
            distance = points.dtype.type(0)
            for d in range(points.shape[1]):
                gap = points[n, d] - centres[k, d]
                distance += gap * gap
            if distance < least:
                nearest, least = k, distance
        labels[n] = nearest
    return labels
