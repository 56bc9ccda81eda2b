"""Numba twins of benchmarks/specs/further/. Each returns what its spec returns."""

from __future__ import annotations

import math

import numpy as np
from numba import prange

from benchmarks.cases.exchange import Array
from benchmarks.runtimes.kernels.jit import parallel, parallel_fastmath, serial


@parallel_fastmath
def black_scholes(spot: Array, strike: Array, years: Array, rate: float, vol: float) -> tuple[Array, Array]:
    call, put = np.empty_like(spot), np.empty_like(spot)
    for i in prange(len(spot)):
        spread = vol * math.sqrt(years[i])
        d1 = (math.log(spot[i] / strike[i]) + (rate + vol * vol / 2) * years[i]) / spread
        discounted = strike[i] * math.exp(-rate * years[i])
        first, second = math.erf(d1 / math.sqrt(2.0)), math.erf((d1 - spread) / math.sqrt(2.0))
        call[i] = spot[i] * (0.5 + 0.5 * first) - discounted * (0.5 + 0.5 * second)
        put[i] = call[i] - spot[i] + discounted
    return call, put


@parallel
def edit_distance(a: Array, b: Array) -> Array:
    count, length = a.shape
    distance = np.empty(count, np.int32)
    for n in prange(count):
        row = np.empty(length + 1, np.int32)
        for j in range(length + 1):
            row[j] = j
        for i in range(length):
            diagonal, row[0] = row[0], i + 1
            for j in range(length):
                best = min(diagonal + (a[n, i] != b[n, j]), min(row[j], row[j + 1]) + 1)
                diagonal, row[j + 1] = row[j + 1], best
        distance[n] = row[length]
    return distance


@parallel
def game_of_life(start: Array, steps: int) -> Array:
    cells, after = start.copy(), np.empty_like(start)
    height, width = start.shape
    for _ in range(steps):
        for i in prange(height):
            above, row, below = cells[(i - 1 + height) % height], cells[i], cells[(i + 1) % height]
            for j in range(width):
                left, right = j - 1 if j else width - 1, j + 1 if j + 1 < width else 0
                around = above[left] + above[j] + above[right] + row[left] + row[right]
                around += below[left] + below[j] + below[right]
                after[i, j] = around == 3 or (around == 2 and row[j] == 1)
        cells, after = after, cells
    return cells


@parallel_fastmath
def lennard_jones(pos: Array, neighbours: Array, counts: Array, box: float, cutoff: float) -> Array:
    force = np.empty_like(pos)
    for i in prange(len(pos)):
        fx = fy = fz = 0.0
        for k in range(counts[i]):
            j = neighbours[i, k]
            dx, dy, dz = pos[i, 0] - pos[j, 0], pos[i, 1] - pos[j, 1], pos[i, 2] - pos[j, 2]
            dx, dy, dz = dx - box * np.rint(dx / box), dy - box * np.rint(dy / box), dz - box * np.rint(dz / box)
            r2 = dx * dx + dy * dy + dz * dz
            if r2 < cutoff * cutoff:
                inverse6 = 1 / r2**3
                f = 48 * inverse6 * (inverse6 - 0.5) / r2
                fx, fy, fz = fx + f * dx, fy + f * dy, fz + f * dz
        force[i, 0], force[i, 1], force[i, 2] = fx, fy, fz
    return force


@parallel
def ray_spheres(rays: Array, centres: Array, radii: Array) -> tuple[Array, Array]:
    hit, depth = np.empty(len(rays), np.int32), np.empty(len(rays), np.float32)
    for r in prange(len(rays)):
        nearest, which = np.float32(1000), -1
        for s in range(len(radii)):
            x, y, z = centres[s, 0], centres[s, 1], centres[s, 2]
            along = rays[r, 0] * x + rays[r, 1] * y + rays[r, 2] * z
            gap = along * along - (x * x + y * y + z * z) + radii[s] * radii[s]
            if gap >= 0:
                t = along - np.sqrt(gap)
                if 0 < t < nearest:
                    nearest, which = t, s
        hit[r], depth[r] = which, nearest
    return hit, depth


@serial
def _slope(x: float, y: float, z: float, rho: float) -> tuple[float, float, float]:
    return 10 * (y - x), x * (rho - z) - y, x * y - 8 / 3 * z


@parallel_fastmath
def lorenz_rk4(start: Array, rho: Array, dt: float, steps: int) -> Array:
    end = np.empty_like(start)
    for n in prange(len(rho)):
        x, y, z = start[n, 0], start[n, 1], start[n, 2]
        for _ in range(steps):
            ax, ay, az = _slope(x, y, z, rho[n])
            bx, by, bz = _slope(x + dt / 2 * ax, y + dt / 2 * ay, z + dt / 2 * az, rho[n])
            cx, cy, cz = _slope(x + dt / 2 * bx, y + dt / 2 * by, z + dt / 2 * bz, rho[n])
            dx, dy, dz = _slope(x + dt * cx, y + dt * cy, z + dt * cz, rho[n])
            x = x + dt / 6 * (ax + 2 * bx + 2 * cx + dx)
            y = y + dt / 6 * (ay + 2 * by + 2 * cy + dy)
            z = z + dt / 6 * (az + 2 * bz + 2 * cz + dz)
        end[n, 0], end[n, 1], end[n, 2] = x, y, z
    return end


@parallel_fastmath
def tridiagonal(lower: Array, diagonal: Array, upper: Array, rhs: Array) -> Array:
    x, factors = np.empty_like(rhs), np.empty_like(rhs)
    length = rhs.shape[1]
    for b in prange(len(rhs)):
        factors[b, 0], x[b, 0] = upper[b, 0] / diagonal[b, 0], rhs[b, 0] / diagonal[b, 0]
        for i in range(1, length):
            pivot = diagonal[b, i] - lower[b, i] * factors[b, i - 1]
            factors[b, i], x[b, i] = upper[b, i] / pivot, (rhs[b, i] - lower[b, i] * x[b, i - 1]) / pivot
        for i in range(length - 2, -1, -1):
            x[b, i] -= factors[b, i] * x[b, i + 1]
    return x


@parallel
def forest(x: Array, feature: Array, threshold: Array, left: Array, right: Array) -> Array:
    score = np.empty(len(x), np.float32)
    for n in prange(len(x)):
        total = np.float32(0)
        for t in range(len(feature)):
            node = 0
            while feature[t, node] >= 0:
                node = left[t, node] if x[n, feature[t, node]] < threshold[t, node] else right[t, node]
            total += threshold[t, node]
        score[n] = total / len(feature)
    return score


@parallel
def triangles(indptr: Array, adj: Array) -> Array:
    count = np.empty(len(indptr) - 1, np.int64)
    for u in prange(len(count)):
        found = 0
        for e in range(indptr[u], indptr[u + 1]):
            v = adj[e]
            i, j = indptr[u], indptr[v]
            while i < indptr[u + 1] and j < indptr[v + 1]:
                if adj[i] < adj[j]:
                    i += 1
                elif adj[i] > adj[j]:
                    j += 1
                else:
                    found, i, j = found + 1, i + 1, j + 1
        count[u] = found
    return count


@parallel_fastmath
def conv2d(image: Array, filters: Array) -> Array:
    count, channels, high, wide = filters.shape
    out = np.empty((count, image.shape[1] - high + 1, image.shape[2] - wide + 1), np.float32)
    for f in prange(count):
        for y in range(out.shape[1]):
            row = out[f, y]
            row[:] = 0
            for c in range(channels):
                for i in range(high):
                    for j in range(wide):
                        weight, source = filters[f, c, i, j], image[c, y + i, j:]
                        for x in range(len(row)):
                            row[x] += source[x] * weight
            for x in range(len(row)):
                row[x] = max(row[x], np.float32(0))
    return out
