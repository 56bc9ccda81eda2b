"""The inputs of benchmarks/specs/science/: simulation, linear algebra, graphs and tables."""

from __future__ import annotations

import numpy as np

from benchmarks.cases.draw import Draw
from benchmarks.cases.exchange import Array
from benchmarks.cases.model import Workload, kernel, on_copies

_LEAF_POINTS = 16


def _csr(draw: Draw, row: Array, col: Array, rows: int) -> tuple[Array, Array, Array]:
    """`(indptr, indices, data)` with entries at these places, in order and none twice."""
    keys = np.unique(row << 32 | col)
    indptr = draw.pointers(keys >> 32, rows)
    return indptr.astype(np.int32), (keys & 0xFFFFFFFF).astype(np.int32), draw.random.random(len(keys)) + 0.1


def _random_csr(draw: Draw, rows: int, cols: int, per_row: int) -> tuple[Array, Array, Array]:
    return _csr(draw, np.repeat(np.arange(rows), per_row), draw.random.integers(0, cols, rows * per_row), rows)


@kernel("science")
def nbody(draw: Draw) -> Workload:
    bodies = draw.sized(2000, tiny=70)
    return Workload(draw.random.normal(size=(bodies, 3)), draw.random.random(bodies), 0.1)


@kernel("science")
def mandelbrot(draw: Draw) -> Workload:
    side = draw.sized(500, tiny=30)
    return Workload(np.linspace(-2, 0.5, side), np.linspace(-1.25, 1.25, side), 100)


@kernel("science", around=on_copies(1))
def floyd_warshall(draw: Draw) -> Workload:
    nodes = draw.sized(400, tiny=20)
    path = draw.random.integers(1, 1000, (nodes, nodes), np.int32)
    np.fill_diagonal(path, 0)
    return Workload(path)


@kernel("science", around=on_copies(2))
def jacobi_2d(draw: Draw) -> Workload:
    side = draw.sized(500, tiny=20)
    return Workload(*draw.random.random((2, side, side)), draw.sized(40, tiny=3))


@kernel("science", around=on_copies(1))
def lu(draw: Draw) -> Workload:
    side = draw.sized(500, tiny=20)
    return Workload(draw.random.normal(size=(side, side)))


@kernel("science")
def stockham_fft(draw: Draw) -> Workload:
    length = draw.sized(1 << 18, tiny=64)
    twiddles = np.exp(-2j * np.pi * np.arange(length // 2) / length)
    return Workload(draw.random.normal(size=(length, 2)), twiddles.view(np.float64).reshape(-1, 2))


@kernel("science")
def bfs(draw: Draw) -> Workload:
    """A square mesh, as in road networks and finite elements: many levels, each with a small frontier."""
    side = draw.sized(600, tiny=8)
    node = np.arange(side * side).reshape(side, side)
    near, far = np.append(node[:, :-1], node[:-1]), np.append(node[:, 1:], node[1:])
    indptr, adjacent, _ = _csr(draw, np.append(near, far), np.append(far, near), node.size)
    return Workload(indptr, adjacent, 0)


@kernel("science", tolerance=1e-5)
def kmeans(draw: Draw) -> Workload:
    count, centres = draw.sized(40_000, tiny=200), draw.normal(16, 34) * 3
    return Workload(centres[draw.random.integers(0, 16, count)] + draw.normal(count, 34), centres + 0.3, 4)


@kernel("science")
def spgemm(draw: Draw) -> Workload:
    side = draw.sized(20_000, tiny=60)
    return Workload(*_random_csr(draw, side, side, 8), *_random_csr(draw, side, side, 8), side)


@kernel("science")
def csr_transpose(draw: Draw) -> Workload:
    side = draw.sized(50_000, tiny=60)
    return Workload(*_random_csr(draw, side, side, 20), side)


@kernel("science", tolerance=1e-4)
def mpm_p2g(draw: Draw) -> Workload:
    count, side = draw.sized(100_000, tiny=100), draw.sized(64, tiny=16)
    position = draw.random.uniform(0.2, 0.8, (count, 3)).astype(np.float32)
    volume = draw.random.uniform(0.9, 1.1, count).astype(np.float32)
    return Workload(position, draw.normal(count, 3), draw.normal(count, 3, 3), volume, side, -3.0, 0.5)


@kernel("science")
def kdtree(draw: Draw) -> Workload:
    points = draw.random.random((draw.sized(50_000, tiny=200), 3))
    nodes: list[tuple[int, float, int, int]] = []

    def build(start: int, stop: int, depth: int) -> int:
        number = len(nodes)
        nodes.append((-1, 0.0, start, stop))
        if stop - start > _LEAF_POINTS:
            axis, middle = depth % 3, (start + stop) // 2
            points[start:stop] = points[start:stop][np.argsort(points[start:stop, axis])]
            nodes[number] = axis, points[middle, axis], build(start, middle, depth + 1), build(middle, stop, depth + 1)
        return number

    build(0, len(points), 0)
    columns = map(np.array, zip(*nodes, strict=True), (np.int32, np.float64, np.int32, np.int32))
    return Workload(points, *columns, draw.random.random((draw.sized(50_000, tiny=70), 3)))


@kernel("science")
def monte_carlo(draw: Draw) -> Workload:
    return Workload(draw.sized(15_000, tiny=70), 64, 100.0, 100.0, 0.0005, 0.025, 12345)


@kernel("science")
def hash_join(draw: Draw) -> Workload:
    """Half of the probes find a match."""
    count = draw.sized(200_000, tiny=50)
    keys = draw.random.permutation(np.unique(draw.random.integers(-(2**62), 2**62, 2 * count)))
    return Workload(keys[:count], draw.random.choice(keys, 5 * count), draw.sized(19, tiny=7))


@kernel("science", tolerance=1e-5)
def gene_stats(draw: Draw) -> Workload:
    cells, genes = draw.sized(3000, tiny=40), draw.sized(20_000, tiny=100)
    indptr, indices, data = _random_csr(draw, cells, genes, draw.sized(700, tiny=20))
    return Workload(indptr, indices, np.ceil(data * 9).astype(np.float32), genes)
