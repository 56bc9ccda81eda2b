"""Numba twins of benchmarks/specs/unseen/. Each returns what its spec returns."""

from __future__ import annotations

import math

import numpy as np
from numba import prange

from benchmarks.cases.exchange import Array
from benchmarks.runtimes.kernels.jit import parallel, parallel_fastmath


@parallel_fastmath
def kernel_density(points: Array, samples: Array, bandwidth: float) -> Array:
    density = np.empty_like(points)
    for i in prange(len(points)):
        total = 0.0
        for j in range(len(samples)):
            u = (points[i] - samples[j]) / bandwidth
            total += math.exp(-0.5 * u * u)
        density[i] = total / (len(samples) * bandwidth * 2.5066282746310002)
    return density


@parallel
def sobel(image: Array) -> Array:
    edges = np.zeros_like(image)
    for y in prange(1, len(image) - 1):
        above, row, below = image[y - 1], image[y], image[y + 1]
        for x in range(image.shape[1] - 2):
            gx = np.int32(above[x + 2]) - above[x] + 2 * (np.int32(row[x + 2]) - row[x]) + below[x + 2] - below[x]
            gy = np.int32(below[x]) - above[x] + 2 * (np.int32(below[x + 1]) - above[x + 1])
            edges[y, x + 1] = min(abs(gx) + abs(gy + below[x + 2] - above[x + 2]), 255)
    return edges


@parallel
def point_in_polygon(points: Array, corners: Array) -> Array:
    inside = np.empty(len(points), np.bool_)
    for i in prange(len(points)):
        px, py, odd = points[i, 0], points[i, 1], False
        for e in range(len(corners)):
            after = e + 1 if e + 1 < len(corners) else 0
            x1, y1, x2, y2 = corners[e, 0], corners[e, 1], corners[after, 0], corners[after, 1]
            if (y1 > py) != (y2 > py) and px < (x2 - x1) * (py - y1) / (y2 - y1) + x1:
                odd = not odd
        inside[i] = odd
    return inside


@parallel_fastmath
def viterbi(start: Array, moves: Array, emits: Array, seen: Array) -> Array:
    score = np.empty(len(seen), np.float32)
    for b in prange(len(seen)):
        best, after = start.copy(), np.empty_like(start)
        for t in range(seen.shape[1]):
            for s in range(len(start)):
                after[s] = best[0] + moves[0, s]
            for r in range(1, len(start)):
                for s in range(len(start)):
                    after[s] = max(after[s], best[r] + moves[r, s])
            for s in range(len(start)):
                best[s] = after[s] + emits[seen[b, t], s]
        score[b] = best.max()
    return score


@parallel_fastmath
def kepler(mean_anomaly: Array, eccentricity: Array) -> Array:
    anomaly = np.empty_like(mean_anomaly)
    for i in prange(len(anomaly)):
        e = eccentricity[i]
        guess = mean_anomaly[i] + 0.85 * e
        for _ in range(50):
            change = (guess - e * math.sin(guess) - mean_anomaly[i]) / (1 - e * math.cos(guess))
            guess -= change
            if abs(change) < 1e-12:
                break
        anomaly[i] = guess
    return anomaly


@parallel
def pair_distances(pos: Array, reach: float, bins: int, threads: int) -> Array:
    pairs, limit = np.zeros((threads, bins), np.int64), np.float32(reach)
    for t in prange(threads):
        for i in range(t, len(pos), threads):
            for j in range(i + 1, len(pos)):
                dx, dy, dz = pos[i, 0] - pos[j, 0], pos[i, 1] - pos[j, 1], pos[i, 2] - pos[j, 2]
                r = np.sqrt(dx * dx + dy * dy + dz * dz)
                if r < limit:
                    pairs[t, int(r / limit * np.float32(bins))] += 1
    return pairs.sum(0)


@parallel_fastmath
def rolling_z_score(x: Array, window: int) -> Array:
    z = np.zeros_like(x)
    for s in prange(len(x)):
        for t in range(window - 1, x.shape[1]):
            part, total, squares = x[s, t - window + 1 : t + 1], 0.0, 0.0
            for k in range(window):
                total += part[k]
            mean = total / window
            for k in range(window):
                squares += (part[k] - mean) ** 2
            z[s, t] = (x[s, t] - mean) / math.sqrt(squares / (window - 1))
    return z


@parallel_fastmath
def _relaxed(indptr: Array, sources: Array, weights: Array, distance: Array, after: Array) -> int:
    changes = 0
    for v in prange(len(distance)):
        best = distance[v]
        for e in range(indptr[v], indptr[v + 1]):
            best = min(best, distance[sources[e]] + weights[e])
        after[v] = best
        changes += best < distance[v]
    return changes


def bellman_ford(indptr: Array, sources: Array, weights: Array, start: int) -> Array:
    distance = np.full(len(indptr) - 1, 1e30, np.float32)
    distance[start] = 0
    after = np.empty_like(distance)
    # With the `prange` inside this loop, Numba's code never ends.
    while _relaxed(indptr, sources, weights, distance, after):
        distance, after = after, distance
    return distance


@parallel_fastmath
def biquad(x: Array, b: Array, a: Array, threads: int) -> Array:
    y, channels = np.empty_like(x), x.shape[1]
    b0, b1, b2, a0, a1 = b[0], b[1], b[2], a[0], a[1]
    for part in prange(threads):
        low, high = part * channels // threads, (part + 1) * channels // threads
        first, second = np.zeros(high - low, np.float32), np.zeros(high - low, np.float32)
        for t in range(len(x)):
            given, made = x[t, low:high], y[t, low:high]
            for c in range(high - low):
                out = b0 * given[c] + first[c]
                first[c], second[c] = b1 * given[c] - a0 * out + second[c], b2 * given[c] - a1 * out
                made[c] = out
    return y


@parallel_fastmath
def back_projection(sinogram: Array, cosines: Array, sines: Array, side: int) -> Array:
    image, width = np.zeros((side, side), np.float32), sinogram.shape[1]
    for y in prange(side):
        for x in range(side):
            total, across, down = np.float32(0), np.float32(x - side // 2), np.float32(y - side // 2)
            for a in range(len(sines)):
                t = across * cosines[a] + down * sines[a] + np.float32(width // 2)
                if 0 <= t < width - 1:
                    i = int(t)
                    total += sinogram[a, i] + (t - np.float32(i)) * (sinogram[a, i + 1] - sinogram[a, i])
            image[y, x] = total
    return image
