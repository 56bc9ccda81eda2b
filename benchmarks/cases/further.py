"""The inputs of benchmarks/specs/further/: kernels of ten more kinds."""

from __future__ import annotations

import numpy as np

from benchmarks.cases.draw import Draw
from benchmarks.cases.model import Workload, kernel


@kernel("further")
def black_scholes(draw: Draw) -> Workload:
    options = draw.sized(400_000, tiny=70)
    spot, strike, years = (draw.random.uniform(low, high, options) for low, high in ((5, 30), (1, 100), (0.25, 10)))
    return Workload(spot, strike, years, 0.02, 0.3)


@kernel("further")
def edit_distance(draw: Draw) -> Workload:
    shape = draw.sized(5000, tiny=40), 32
    return Workload(*(draw.random.integers(0, 4, shape, np.uint8) for _ in range(2)))


@kernel("further")
def game_of_life(draw: Draw) -> Workload:
    side = draw.sized(600, tiny=20)
    return Workload(draw.random.integers(0, 2, (side, side), np.uint8), 10)


@kernel("further")
def lennard_jones(draw: Draw) -> Workload:
    side = draw.sized(28, tiny=6)
    cells = np.indices((side,) * 3).reshape(3, -1).T
    steps = np.indices((5,) * 3).reshape(3, -1).T - 2
    steps = steps[np.isin((steps**2).sum(1), range(1, 7))]
    neighbours = ((cells[:, None] + steps) % side @ [side * side, side, 1]).astype(np.int32)
    counts = draw.random.integers(60, len(steps) + 1, len(cells), np.int32)
    return Workload(1.1 * (cells + draw.random.normal(0, 0.05, cells.shape)), neighbours, counts, 1.1 * side, 2.5)


@kernel("further", tolerance=1e-05)
def ray_spheres(draw: Draw) -> Workload:
    # In eighths and sixteenths, so that no rounding decides a hit.
    rays = draw.random.integers(-16, 17, (draw.sized(100_000, tiny=70), 3)) / 16
    centres, radii = draw.random.integers(-40, 41, (64, 3)) / 8, draw.random.integers(2, 9, 64) / 8
    return Workload(*(array.astype(np.float32) for array in (rays, centres, radii)))


@kernel("further", tolerance=1e-07)
def lorenz_rk4(draw: Draw) -> Workload:
    systems = draw.sized(4000, tiny=70)
    return Workload(draw.random.normal(size=(systems, 3)), draw.random.uniform(20, 30, systems), 0.005, 200)


@kernel("further")
def tridiagonal(draw: Draw) -> Workload:
    lower, diagonal, upper, rhs = draw.random.random((4, draw.sized(2000, tiny=20), 200))
    return Workload(lower.copy(), diagonal + 3, upper.copy(), rhs.copy())


@kernel("further", tolerance=1e-05)
def forest(draw: Draw) -> Workload:
    trees, nodes = 20, 511
    children = np.tile(2 * np.arange(nodes, dtype=np.int32), (trees, 1))
    is_leaf = (children + 2 >= nodes) | ((children > 30) & (draw.random.random((trees, nodes)) < 0.15))
    feature = np.where(is_leaf, -1, draw.random.integers(0, 24, (trees, nodes))).astype(np.int32)
    x, threshold = (
        draw.random.random(shape, np.float32) for shape in ((draw.sized(10_000, tiny=70), 24), feature.shape)
    )
    return Workload(x, feature, threshold, (children + 1) % nodes, (children + 2) % nodes)


@kernel("further")
def triangles(draw: Draw) -> Workload:
    vertices = draw.sized(5000, tiny=60)
    first = draw.random.integers(0, vertices, 8 * vertices)
    second = (first + draw.random.integers(1, 50, len(first))) % vertices
    keys = np.unique(np.r_[first << 32 | second, second << 32 | first])
    return Workload(draw.pointers(keys >> 32, vertices).astype(np.int32), (keys & 0xFFFFFFFF).astype(np.int32))


@kernel("further", tolerance=0.0001)
def conv2d(draw: Draw) -> Workload:
    side = draw.sized(128, tiny=12)
    return Workload(*(draw.random.standard_normal(shape, np.float32) for shape in ((8, side, side), (16, 8, 3, 3))))
