"""Numba twins of the science kernels that work on dense arrays."""

from __future__ import annotations

import numpy as np
from numba import prange

from benchmarks.cases.exchange import Array
from benchmarks.runtimes.kernels.jit import parallel, parallel_fastmath, serial

f32, u64 = np.float32, np.uint64


@parallel_fastmath
def nbody(pos: Array, mass: Array, soft: float) -> Array:
    n = len(mass)
    acc = np.empty((n, 3))
    x, y, z = pos[:, 0].copy(), pos[:, 1].copy(), pos[:, 2].copy()
    for i in prange(n):
        ax = ay = az = 0.0
        for j in range(n):
            dx, dy, dz = x[j] - x[i], y[j] - y[i], z[j] - z[i]
            r2 = dx * dx + dy * dy + dz * dz + soft * soft
            w = mass[j] / (r2 * np.sqrt(r2))
            ax += w * dx
            ay += w * dy
            az += w * dz
        acc[i, 0], acc[i, 1], acc[i, 2] = ax, ay, az
    return acc


@parallel
def mandelbrot(xs: Array, ys: Array, maxiter: int) -> Array:
    count = np.empty((len(ys), len(xs)), np.int32)
    for i in prange(len(ys)):
        for j in range(len(xs)):
            c, z, n = complex(xs[j], ys[i]), 0j, 0
            while n < maxiter and z.real * z.real + z.imag * z.imag < 4:
                z = z * z + c
                n += 1
            count[i, j] = n
    return count


@serial
def _relax(row: Array, via: Array, distance: int) -> None:
    for j in range(len(row)):
        row[j] = min(row[j], np.int32(distance + via[j]))


@parallel
def floyd_warshall(path: Array) -> None:
    n = len(path)
    for k in range(n):
        for i in prange(n):
            if i != k:
                _relax(path[i], path[k], path[i, k])


@parallel_fastmath
def jacobi_2d(a: Array, b: Array, steps: int) -> None:
    n = len(a)
    for _ in range(steps):
        for i in prange(1, n - 1):
            for j in range(1, n - 1):
                b[i, j] = 0.2 * (a[i, j] + a[i, j - 1] + a[i, j + 1] + a[i + 1, j] + a[i - 1, j])
        for i in prange(1, n - 1):
            for j in range(1, n - 1):
                a[i, j] = 0.2 * (b[i, j] + b[i, j - 1] + b[i, j + 1] + b[i + 1, j] + b[i - 1, j])


@parallel_fastmath
def lu(a: Array) -> Array:
    n = len(a)
    pivots = np.empty(n, np.int64)
    for k in range(n):
        p = k
        for i in range(k, n):
            if abs(a[i, k]) > abs(a[p, k]):
                p = i
        pivots[k] = p
        for j in range(n):
            a[k, j], a[p, j] = a[p, j], a[k, j]
        for i in prange(k + 1, n):
            a[i, k] /= a[k, k]
            factor, row, top = a[i, k], a[i, k + 1 :], a[k, k + 1 :]
            for j in range(len(row)):
                row[j] -= factor * top[j]
    return pivots


@parallel_fastmath
def _complex_fft(x: Array, w: Array) -> Array:
    a, b = x.copy(), np.empty_like(x)
    n, s = len(x), 1
    while n > 1:
        m = n // 2
        for p in prange(m):
            for q in range(s):
                u, v = a[q + s * p], a[q + s * (p + m)]
                b[q + s * 2 * p] = u + v
                b[q + s * (2 * p + 1)] = (u - v) * w[p * s]
        a, b = b, a
        n, s = m, 2 * s
    return a


def stockham_fft(x: Array, w: Array) -> Array:
    return _complex_fft(x.view(np.complex128).ravel(), w.view(np.complex128).ravel()).view(np.float64).reshape(-1, 2)


@parallel_fastmath
def kmeans(x: Array, init: Array, iters: int, threads: int) -> tuple[Array, Array]:
    (n, width), clusters = x.shape, len(init)
    centres, label = init.copy(), np.zeros(n, np.int32)
    for _ in range(iters):
        sums, counts = np.zeros((threads, clusters, width)), np.zeros((threads, clusters), np.int64)
        for t in prange(threads):
            for i in range(t * n // threads, (t + 1) * n // threads):
                best, least = 0, f32(1e30)
                for k in range(clusters):
                    distance = f32(0)
                    for d in range(width):
                        distance += (x[i, d] - centres[k, d]) ** 2
                    if distance < least:
                        best, least = k, distance
                label[i] = best
                counts[t, best] += 1
                for d in range(width):
                    sums[t, best, d] += x[i, d]
        for k in range(clusters):
            count = 0
            for t in range(threads):
                count += counts[t, k]
            for d in range(width):
                total = 0.0
                for t in range(threads):
                    total += sums[t, k, d]
                if count:
                    centres[k, d] = total / count
    return centres, label


@parallel_fastmath
def mpm_p2g(
    x: Array, v: Array, c: Array, volume: Array, side: int, stiff: float, pmass: float, threads: int
) -> tuple[Array, Array]:
    n, g, stiff, pmass = len(x), f32(side), f32(stiff), f32(pmass)
    gv, gm = np.zeros((threads, side, side, side, 3), f32), np.zeros((threads, side, side, side), f32)
    for t in prange(threads):
        base, fx, w, affine = np.empty(3, np.int64), np.empty(3, f32), np.empty((3, 3), f32), np.empty((3, 3), f32)
        for p in range(t * n // threads, (t + 1) * n // threads):
            for a in range(3):
                base[a] = int(x[p, a] * g - f32(0.5))
                fx[a] = x[p, a] * g - f32(base[a])
                w[0, a] = f32(0.5) * (f32(1.5) - fx[a]) ** 2
                w[1, a] = f32(0.75) - (fx[a] - f32(1)) ** 2
                w[2, a] = f32(0.5) * (fx[a] - f32(0.5)) ** 2
                for b in range(3):
                    affine[a, b] = pmass * c[p, a, b]
                affine[a, a] += stiff * (volume[p] - f32(1))
            for i in range(3):
                for j in range(3):
                    for k in range(3):
                        weight = w[i, 0] * w[j, 1] * w[k, 2]
                        d0, d1, d2 = (f32(i) - fx[0]) / g, (f32(j) - fx[1]) / g, (f32(k) - fx[2]) / g
                        for a in range(3):
                            gv[t, base[0] + i, base[1] + j, base[2] + k, a] += weight * (
                                pmass * v[p, a] + affine[a, 0] * d0 + affine[a, 1] * d1 + affine[a, 2] * d2
                            )
                        gm[t, base[0] + i, base[1] + j, base[2] + k] += weight * pmass
    for t in range(1, threads):
        gv[0] += gv[t]
        gm[0] += gm[t]
    return gv[0], gm[0]


@serial
def _uniform(state: np.uint64) -> tuple[np.uint64, float]:
    state += u64(0x9E3779B97F4A7C15)
    z = (state ^ (state >> u64(30))) * u64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> u64(27))) * u64(0x94D049BB133111EB)
    z ^= z >> u64(31)
    return state, (np.float64(z >> u64(11)) + 1) * 2.0**-53


@parallel_fastmath
def monte_carlo(paths: int, steps: int, s0: float, strike: float, drift: float, vol: float, seed: int) -> float:
    price = 0.0
    for p in prange(paths):
        state = u64(seed) + u64(p) * u64(0xD1342543DE82EF95)
        s, total = s0, 0.0
        for _ in range(steps):
            state, u = _uniform(state)
            state, v = _uniform(state)
            s *= np.exp(drift + vol * np.sqrt(-2 * np.log(u)) * np.cos(2 * np.pi * v))
            total += s
        price += max(total / steps - strike, 0.0) / paths
    return price
