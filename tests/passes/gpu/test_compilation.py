"""The library's kernels under NVRTC: the bytes that a GPU would load."""

import re

import numpy as np
import pytest

from kgen import ops
from kgen.runtime.binding.binder import CAREFUL, DETERMINISTIC, LARGE
from kgen.runtime.core.devices import Source
from kgen.runtime.gpu import _STATIC_SHARED_BYTES
from kgen.runtime.op import op_of
from tests.support.cubins import kernels_of, source_for
from tests.support.op_cases import CASES, Draw

ARCHITECTURES = ("sm_80", "sm_90", "sm_100")


def assert_fit_to_run(source, architecture, may_spill=False):
    kernels = kernels_of(source, architecture)
    assert set(kernels) == set(re.findall(r"KG_KERNEL\((\w+)\)", source.text))
    for name, kernel in kernels.items():
        where = f"{name} with {source.macros}"
        assert not kernel.can_trap, where
        assert may_spill or not kernel.spilled_bytes, where
        assert kernel.static_shared_bytes <= _STATIC_SHARED_BYTES, where


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_the_reader_sees_what_is_there(architecture):
    text = """
        struct Arguments { float* data; long long words[4]; };
        extern "C" __global__ void plain(Arguments a) {
            __shared__ float stage[10];
            stage[threadIdx.x] = a.data[0];
            __syncthreads();
            a.data[1] = stage[a.words[0]];
        }
        extern "C" __global__ void trapping(float* data) { if (*data > 0) __trap(); }
        extern "C" __global__ void __maxnreg__(24) spilling(volatile float* data) {
            float kept[40];
            _Pragma("unroll") for (int i = 0; i < 40; ++i) kept[i] = data[i];
            _Pragma("unroll") for (int i = 0; i < 40; ++i) data[39 - i] = kept[i];
        }
    """
    kernels = kernels_of(Source("control", text, ()), architecture)
    assert kernels["plain"] == (40, 40, 0, False)
    assert kernels["trapping"].can_trap
    assert kernels["spilling"].spilled_bytes
    asserting = 'extern "C" __global__ void asserting(float* data) { assert(*data > 0); }'
    assert kernels_of(Source("control", asserting, ()), architecture)["asserting"].can_trap


@pytest.mark.parametrize("architecture", ARCHITECTURES)
@pytest.mark.parametrize("name", ops.__all__)
def test_every_kernel_compiles(name, architecture, request):
    """Types and choices take turns among the ops and the architectures. `--every-type` tries each everywhere.

    `--every-type-once` tries each on one architecture. A large instance holds all that a small one does.
    """
    parameters = [parameter.choices for parameter in op_of(getattr(ops, name)).signature.types]
    arguments, variants = CASES[name].arguments(Draw(), 37), ({}, *CASES[name].variants)
    turns = [3 * ops.__all__.index(name) + ARCHITECTURES.index(architecture)]
    every_turn = range(max(map(len, (*parameters, variants))))
    if request.config.getoption("--every-type"):
        turns = every_turn
    elif request.config.getoption("--every-type-once"):
        # The architectures share the turns out. Each starts with its usual one, which the cache may hold.
        turns = range(turns[0], 3 * ops.__all__.index(name) + max(len(every_turn), 3), 3)
    for turn in turns:
        named, *types = (choices[turn % len(choices)] for choices in (variants, *parameters))
        assert_fit_to_run(source_for(name, arguments, LARGE, tuple(types), **named), architecture)


@pytest.mark.parametrize("name", ["scatter_add", "index_store", "index_spread", "embedding_bag_grad", "matmul"])
def test_the_rare_instances_compile(name):
    """Strided arguments, deterministic sums and the search for a first fault, all in one."""
    arguments = [
        np.repeat(value, 2, -1)[..., ::2] if isinstance(value, np.ndarray) else value
        for value in CASES[name].arguments(Draw(), 37)
    ]
    assert_fit_to_run(source_for(name, arguments, CAREFUL | DETERMINISTIC), "sm_90", may_spill=True)
