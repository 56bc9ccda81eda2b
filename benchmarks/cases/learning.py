"""The inputs of benchmarks/specs/learning/: graph networks, language models, vision and recommenders."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import ml_dtypes
import numpy as np

from benchmarks.cases.draw import Draw
from benchmarks.cases.exchange import Array
from benchmarks.cases.model import Workload, kernel

_learning = partial(kernel, "learning", tolerance=1e-4)
_HEADS, _KV_HEADS, _HEAD_WIDTH, _PAGE = 32, 8, 128, 16


def _uniform(draw: Draw, *shape: int) -> Array:
    return draw.random.random(shape, np.float32)


def _graph(draw: Draw) -> tuple[int, Array]:
    """The count of nodes, and each edge's source and destination."""
    nodes = draw.sized(10_000, tiny=10)
    return nodes, draw.random.integers(0, nodes, (2, 10 * nodes))


@_learning()
def edge_softmax_grad(draw: Draw) -> Workload:
    nodes, (_, dst) = _graph(draw)
    return Workload(draw.normal(len(dst), 4), _uniform(draw, len(dst), 4), dst, nodes)


@_learning()
def u_mul_e_sum(draw: Draw) -> Workload:
    nodes, edges = _graph(draw)
    return Workload(draw.normal(nodes, 4, 16), draw.normal(edges.shape[1], 4), edges)


@_learning()
def scatter_max(draw: Draw) -> Workload:
    nodes, edges = _graph(draw)
    return Workload(draw.normal(nodes, 64), *edges)


@_learning()
def scatter_mean_grad(draw: Draw) -> Workload:
    nodes, (src, dst) = _graph(draw)
    return Workload(draw.normal(nodes, 64), np.bincount(dst, minlength=nodes), src, dst)


@_learning("f32", "bf16", updates=(0, 5, 6))
def rope_kv_write(draw: Draw) -> Workload:
    tokens, pages, positions = draw.sized(512, tiny=3), draw.sized(256, tiny=2), draw.sized(4096, tiny=8)
    q, k, v = (draw.normal(tokens, heads, _HEAD_WIDTH) for heads in (_HEADS, _KV_HEADS, _KV_HEADS))
    angles = draw.random.normal(size=(positions, _HEAD_WIDTH // 2))
    cos_sin = np.hstack([np.cos(angles), np.sin(angles)]).astype(draw.element)
    caches = np.zeros((2, pages, _PAGE, _KV_HEADS, _HEAD_WIDTH), draw.element)
    return Workload(q, k, v, draw.indices(tokens, positions), cos_sin, *caches, draw.distinct(tokens, pages * _PAGE))


@_learning("f32", "bf16")
def paged_decode(draw: Draw) -> Workload:
    """Each sequence fills over three quarters of its pages."""
    batch, pages = draw.sized(8, tiny=2), draw.sized(32, tiny=2)
    caches = draw.normal(2, batch * pages, _PAGE, _KV_HEADS, _HEAD_WIDTH)
    table = draw.random.permutation(batch * pages).reshape(batch, pages).astype(np.int32)
    lengths = pages * _PAGE - draw.random.integers(0, pages * _PAGE // 4, batch, np.int32)
    return Workload(draw.normal(batch, _HEADS, _HEAD_WIDTH), *caches, table, lengths, _HEAD_WIDTH**-0.5)


@_learning()
def moe_route(draw: Draw) -> Workload:
    return Workload(draw.normal(draw.sized(4096, tiny=5), 64), 8)


@_learning()
def moe_permute(draw: Draw) -> Workload:
    tokens = draw.sized(1024, tiny=5)
    return Workload(draw.normal(tokens, 512), draw.random.integers(0, 64, (tokens, 8), np.int32), 64)


@_learning()
def sample_topk_topp(draw: Draw) -> Workload:
    batch = draw.sized(32, tiny=3)
    logits = draw.normal(batch, draw.sized(49152, tiny=200)) * 3
    temperature, top_p = (np.full(batch, value, np.float32) for value in (0.8, 0.9))
    return Workload(logits, temperature, draw.random.integers(1, 51, batch), top_p, _uniform(draw, batch), 64)


def _lookups(draw: Draw) -> tuple[int, Array]:
    """The rows of a table, and those that are asked for."""
    rows = draw.sized(30_000, tiny=20)
    return rows, draw.indices(draw.sized(4096, tiny=5), rows)


@_learning()
def embed_int4(draw: Draw) -> Workload:
    rows, ids = _lookups(draw)
    return Workload(draw.random.integers(0, 256, (rows, 256), np.uint8), *_uniform(draw, 2, rows, 8), ids)


@_learning()
def embed_fp8(draw: Draw) -> Workload:
    rows, ids = _lookups(draw)
    table = draw.normal(rows, 512).astype(ml_dtypes.float8_e4m3fn)
    decode = np.arange(256, dtype=np.uint8).view(table.dtype).astype(np.float32)
    return Workload(table.view(np.uint8), decode, _uniform(draw, rows), ids)


@_learning("f32", "bf16", updates=(0, 1))
def fused_add_rmsnorm(draw: Draw) -> Workload:
    return Workload(*draw.normal(2, draw.sized(1024, tiny=3), 2048), np.ones(2048, draw.element), 1e-6)


@_learning()
def rmsnorm_grad(draw: Draw) -> Workload:
    return Workload(*draw.normal(2, draw.sized(1024, tiny=3), 2048), draw.normal(2048))


@_learning()
def cross_entropy_grad(draw: Draw) -> Workload:
    tokens, words = draw.sized(128, tiny=3), draw.sized(49152, tiny=200)
    logits, target = draw.normal(tokens, words), draw.indices(tokens, words)
    target[::16] = -100
    return Workload(1.0, logits, target, np.log(np.exp(logits).sum(1)), int(np.count_nonzero(target >= 0)))


def _boxes(draw: Draw, count: int) -> Array:
    """Within an image of 800 by 800."""
    corner = _uniform(draw, count, 2) * 480 + 16
    return np.hstack([corner, corner + 8 + _uniform(draw, count, 2) * 240])


@_learning()
def roi_align(draw: Draw) -> Workload:
    rois = np.pad(_boxes(draw, draw.sized(128, tiny=3)), ((0, 0), (1, 0)))
    return Workload(draw.normal(1, draw.sized(64, tiny=2), 50, 50), rois, 7, 7, 1 / 16, 2)


@_learning()
def nms(draw: Draw) -> Workload:
    count = draw.sized(2000, tiny=70)
    return Workload(_boxes(draw, count), draw.random.permutation(count).astype(np.float32), 0.5)


@_learning()
def nms_bits(draw: Draw) -> Workload:
    return nms.make(draw)


def _inserted_and_read_back(op: Callable[..., Array], empty: Array, keys: Array) -> Array:
    """Which slot a key gets is up to the op, so what is compared is the key in each key's slot."""
    table = empty.copy()
    return table.take(op(table, keys))


@_learning(around=_inserted_and_read_back)
def hash_insert(draw: Draw) -> Workload:
    count = draw.sized(100_000, tiny=50)
    keys = draw.random.choice(draw.random.integers(0, 1 << 40, count), 2 * count)
    return Workload(np.full(draw.sized(1 << 18, tiny=128), -1), keys)


@_learning(around=_inserted_and_read_back)
def hash_insert_serial(draw: Draw) -> Workload:
    return hash_insert.make(draw)


@_learning()
def jagged_to_padded(draw: Draw) -> Workload:
    longest = draw.sized(128, tiny=6)
    offsets = np.append(0, draw.random.integers(0, longest + 1, draw.sized(512, tiny=4)).cumsum())
    return Workload(draw.normal(offsets[-1], 64), offsets, longest)


def _adagrad(draw: Draw, rows: int, ids: Array) -> Workload:
    return Workload(
        np.zeros((rows, 64), draw.element), np.zeros(rows, np.float32), ids, draw.normal(len(ids), 64), 0.01
    )


@_learning("f32", "bf16-few", updates=(0, 1))
def adagrad_rows(draw: Draw) -> Workload:
    """With `few`, a step touches a thousandth of a large table."""
    rows, count = (1_000_000, 1024) if draw.has("few") else (100_000, 20_000)
    rows = draw.sized(rows, tiny=50)
    return _adagrad(draw, rows, draw.distinct(draw.sized(count, tiny=10), rows))


@_learning(updates=(0, 1))
def adagrad_exact(draw: Draw) -> Workload:
    """The first rows come up again and again."""
    rows = draw.sized(100_000, tiny=50)
    return _adagrad(draw, rows, (draw.random.random(rows // 5) ** 4 * rows).astype(np.int64))
