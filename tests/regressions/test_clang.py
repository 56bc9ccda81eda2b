import shutil

import numpy as np
import pytest

import kgen


@pytest.mark.skipif(not shutil.which("clang++"), reason="needs clang++")
def test_vectorised_float_sum_compiles(monkeypatch):
    """Clang doesn't let an `omp simd` loop use structured bindings."""
    monkeypatch.setenv("CXX", "clang++")
    total = kgen.compile("op total(x: f32[N]) -> (out: f32):\n    out = sum(x[k] for k in 0..N)\n").total
    assert total(np.float32([1, 2, 4])) == 7
