"""NumPy references for attention.kg."""

import numpy as np


def paged_attention(q, k_cache, v_cache, pages, lengths, scale):
    out = np.zeros(q.shape)
    for b in np.flatnonzero(lengths) if q.size else ():
        page, row = np.divmod(np.arange(lengths[b]), k_cache.shape[1])
        keys, values = (
            cache[pages[b, page], row].astype(np.float64).repeat(q.shape[1] // cache.shape[2], axis=1)
            for cache in (k_cache, v_cache)
        )
        scores = np.float32(scale) * np.einsum("hd,thd->ht", q[b].astype(np.float64), keys)
        weights = np.exp(scores - scores.max(axis=1, keepdims=True))
        out[b] = np.einsum("ht,thd->hd", weights / weights.sum(axis=1, keepdims=True), values)
    return out.astype(q.dtype)


def _rotated(x, angles, pairs):
    half = angles.shape[1]
    a, b = (np.s_[..., :half], np.s_[..., half:]) if pairs == "halves" else (np.s_[..., ::2], np.s_[..., 1::2])
    out = x.astype(np.float64)
    cosine, sine = (function(angles[:, None].astype(np.float64)) for function in (np.cos, np.sin))
    out[a], out[b] = out[a] * cosine - out[b] * sine, out[b] * cosine + out[a] * sine
    return out.astype(x.dtype)


def rope_and_cache(q, k, k_cache, slot, positions, angles, pairs="halves"):
    q[...] = _rotated(q, angles[positions], pairs)
    k_cache[slot[slot != -1]] = _rotated(k, angles[positions], pairs)[slot != -1]
