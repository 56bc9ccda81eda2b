"""The inputs of benchmarks/specs/unseen/: kernels of other kinds, on which no pass was tuned."""

from __future__ import annotations

import numpy as np

from benchmarks.cases.draw import Draw
from benchmarks.cases.model import Workload, kernel


@kernel("unseen")
def kernel_density(draw: Draw) -> Workload:
    return Workload(
        np.linspace(-4, 4, draw.sized(1000, tiny=30)), draw.random.normal(size=draw.sized(2000, tiny=50)), 0.3
    )


@kernel("unseen")
def sobel(draw: Draw) -> Workload:
    return Workload(draw.random.integers(0, 256, (draw.sized(1080, tiny=12), draw.sized(1920, tiny=40)), np.uint8))


@kernel("unseen")
def point_in_polygon(draw: Draw) -> Workload:
    angles, radii = np.linspace(0, 2 * np.pi, 100, endpoint=False), draw.random.uniform(0.5, 1, 100)
    points = draw.random.uniform(-1, 1, (draw.sized(50_000, tiny=70), 2))
    return Workload(points, np.c_[radii * np.cos(angles), radii * np.sin(angles)])


@kernel("unseen", tolerance=1e-05)
def viterbi(draw: Draw) -> Workload:
    start, moves, emits = (
        np.log(draw.random.uniform(0.01, 1, shape), dtype=np.float32) for shape in (24, (24, 24), (50, 24))
    )
    return Workload(start, moves, emits, draw.random.integers(0, 50, (draw.sized(200, tiny=9), 100), np.int32))


@kernel("unseen")
def kepler(draw: Draw) -> Workload:
    orbits = draw.sized(100_000, tiny=70)
    return Workload(draw.random.uniform(0.01, np.pi, orbits), draw.random.uniform(0, 0.9, orbits))


@kernel("unseen")
def pair_distances(draw: Draw) -> Workload:
    return Workload(draw.random.integers(0, 256, (draw.sized(3000, tiny=60), 3)).astype(np.float32), 128.0, 64)


@kernel("unseen")
def rolling_z_score(draw: Draw) -> Workload:
    return Workload(draw.random.normal(size=(draw.sized(100, tiny=3), draw.sized(2500, tiny=60))).cumsum(1), 20)


@kernel("unseen", tolerance=1e-05)
def bellman_ford(draw: Draw) -> Workload:
    vertices = draw.sized(30_000, tiny=40)
    indptr = np.append(0, draw.random.integers(4, 20, vertices).cumsum()).astype(np.int32)
    sources = draw.random.integers(0, vertices, indptr[-1], np.int32)
    return Workload(indptr, sources, draw.random.random(len(sources), np.float32) + np.float32(0.1), 0)


@kernel("unseen", tolerance=0.0001)
def biquad(draw: Draw) -> Workload:
    x = draw.random.standard_normal((draw.sized(20_000, tiny=30), 64), np.float32)
    return Workload(x, np.float32([0.2, 0.4, 0.2]), np.float32([-0.4, 0.2]))


@kernel("unseen", tolerance=0.0001)
def back_projection(draw: Draw) -> Workload:
    angles, side = np.linspace(0, np.pi, 90, endpoint=False, dtype=np.float32), draw.sized(256, tiny=12)
    # Zeros at the detector's ends, so that no rounding there shows.
    sinogram = np.pad(draw.random.random((len(angles), side), np.float32), ((0, 0), (2, 2)))
    return Workload(sinogram, np.cos(angles), np.sin(angles), side)
