"""Each op of examples/ agrees with its reference on inputs like real ones, and refuses a spoiled one."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import kgen
from kgen.testing import find_ops

EXAMPLES = find_ops(Path(__file__).parents[2] / "examples")


def normal(random, *shape, dtype=np.float32):
    return random.standard_normal(shape).astype(dtype)


def graph(random):
    indptr = np.concatenate(([0], random.integers(0, 4, 90).cumsum()))
    return {"indptr": indptr, "targets": random.integers(0, 90, indptr[-1])}


def paged_attention(random):
    q, keys, values = (normal(random, *shape, 16, dtype=np.float16) for shape in ((3, 6), (12, 8, 2), (12, 8, 2)))
    pages = random.permutation(12).reshape(3, 4)
    return {"q": q, "k_cache": keys, "v_cache": values, "pages": pages, "lengths": np.array([19, 0, 32]), "scale": 0.25}


def rope_and_cache(random):
    q, k, cache = (normal(random, *shape, 10, dtype=np.float16) for shape in ((4, 6), (4, 2), (9, 2)))
    slot, positions = np.array([7, -1, 2, -1]), np.array([5, 0, 1, 5])
    return {"q": q, "k": k, "k_cache": cache, "slot": slot, "positions": positions, "angles": normal(random, 6, 5)}


# For each op: its arguments, and an element of one that must make it raise.
CASES = {
    "paged_attention": (paged_attention, ("lengths", 2, 33, kgen.BoundsError)),
    "rope_and_cache": (rope_and_cache, ("slot", 3, 7, kgen.InvariantError)),
    "route": (lambda r: {"logits": normal(r, 70, 8).round(), "k": 3}, ("logits", None, None, kgen.ArgumentError)),
    "dispatch": (
        lambda r: {"x": normal(r, 70, 5), "experts": r.integers(0, 8, (70, 2)), "E": 9},
        ("experts", 5, 9, kgen.BoundsError),
    ),
    "combine": (
        lambda r: {"rows": normal(r, 9, 5), "slot": r.integers(-1, 9, (70, 2)), "weights": normal(r, 70, 2)},
        ("slot", 5, -2, kgen.BoundsError),
    ),
    "bilinear_sample": (
        lambda r: {"image": normal(r, 3, 5, 7), "points": 3 + 3 * normal(r, 9, 11, 2)},
        ("points", 4, np.nan, kgen.NumericError),
    ),
    "bfs": (lambda r: graph(r) | {"source": 1}, ("targets", 3, 90, kgen.BoundsError)),
    "pagerank": (lambda r: graph(r) | {"tolerance": 1e-4}, ("indptr", 0, 1, kgen.InvariantError)),
    "neighbours": (
        lambda r: {"points": r.random((200, 2), np.float32), "radius": 0.12, "G": 8},
        ("points", 7, np.inf, kgen.NumericError),
    ),
    "row_cumsum": (lambda r: {"x": normal(r, 3, 77)}, ("x", None, None, kgen.ArgumentError)),
}


def arguments_of(name):
    return CASES[name][0](np.random.default_rng(0))


def outputs(returned, arguments):
    """The results, and the arrays that may have been updated in place."""
    results = returned if isinstance(returned, tuple) else () if returned is None else (returned,)
    return [*results, *(value for value in arguments.values() if isinstance(value, np.ndarray))]


@pytest.mark.parametrize("name", EXAMPLES)
def test_an_op_matches_its_reference(name, target):
    ours, theirs = arguments_of(name), arguments_of(name)
    actual = outputs(target(EXAMPLES[name].compiled, **ours), ours)
    for got, expected in zip(actual, outputs(EXAMPLES[name].reference(**theirs), theirs), strict=True):
        if expected.dtype.kind == "f":
            room = max(2 * np.finfo(expected.dtype).eps, 1e-5)
            assert_allclose(got, expected, rtol=room, atol=room, strict=True)
        else:
            assert_array_equal(got, expected, strict=True)


@pytest.mark.parametrize("name", EXAMPLES)
def test_a_spoiled_argument_raises_and_changes_nothing(name, target):
    spoiled, position, value, error = CASES[name][1]
    arguments = arguments_of(name)
    if position is None:
        arguments[spoiled] = arguments[spoiled].ravel()
    else:
        arguments[spoiled].flat[position] = value
    before = [array.copy() for array in outputs(None, arguments)]
    with pytest.raises(error):
        target(EXAMPLES[name].compiled, **arguments)
    for now, then in zip(outputs(None, arguments), before, strict=True):
        assert_array_equal(now, then)
