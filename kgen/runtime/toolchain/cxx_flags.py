"""The flags that kgen compiles C++ with. Those of `CXX` and `CXXFLAGS` are often meant for another build, and none
may change a result."""

from __future__ import annotations

import os
import re
import shlex
from pathlib import Path

from numpy._core._multiarray_umath import __cpu_features__  # type: ignore[import-not-found,unused-ignore]

from kgen.runtime.core.errors import ToolchainError

LIBRARY = ("-std=c++17", "-shared", "-fPIC", "-fvisibility=hidden", "-pthread", "-pipe", "-w")

ARITHMETIC = (
    # These undo what a wrapper script or the compiler's own default has set, and keep out crtfastmath.o, which makes
    # the thread that loads the library flush subnormals to zero. They reset the flags below, so they come first.
    "-fno-fast-math",
    "-fno-unsafe-math-optimizations",
    "-fno-math-errno",
    "-fno-trapping-math",
    "-ffp-contract=off",
    "-fsigned-char",
    "-fopenmp-simd",
    "-include",
    "kgen/cpu_ieee.h",
)
"""These go last, since the last flag wins."""

_CHANGES_RESULTS = re.compile(
    r"""(-f|--)(
        fast-math | unsafe-math-optimizations | finite-math-only | associative-math | reciprocal-math | no-signed-zeros
        | no-honor-(nans|infinities) | approx-func | single-precision-constant | allow-store-data-races
        | (fp-model|fp-contract|fp-eval-method|denormal-fp-math|(b?float16-)?excess-precision|veclib)=.*
        | unsigned-char | no-signed-char | unsigned-bitfields | short-enums | pack-struct(=.*)?
        | trapv | no-threadsafe-statics
    ) | -m(
        daz-ftz | pc(32|64|80) | no-ieee-fp | long-double-\d+ | (fpmath|veclibabi)=.* | recip(=.*)?
        | reassociate | enable-no-(nans|infs) | enable-unsafe-fp-math
    )""",
    re.VERBOSE,
)
_TUNING = ("-mtune=generic", "-falign-loops=32")
"""A short loop that happens to straddle two lines of the instruction cache can take twice as long."""
_FAST_LEVELS = ("-Ofast", "--optimize=fast")
_PASSES_THE_NEXT_ON = ("-Xclang", "-Xpreprocessor")


def instruction_set() -> list[str]:
    """Named outright, not as `native`, so that machines can share a cache."""
    if all(__cpu_features__.get(feature) for feature in ("AVX2", "AVX512_SKX")):
        return ["-march=skylake-avx512", *_TUNING, "-mprefer-vector-width=512"]
    if all(__cpu_features__.get(feature) for feature in ("AVX2", "FMA3", "F16C")):
        return ["-march=haswell", *_TUNING]
    return []


def from_environment(variable: str) -> list[str]:
    """The variable's words, without the flags that would change a result."""
    try:
        words = _words(os.environ.get(variable, ""))
    except (ValueError, OSError, RecursionError) as error:
        raise ToolchainError(f"can't read the flags in {variable}={os.environ[variable]!r}: {error}") from None
    kept: list[str] = []
    for word in words:
        if not _CHANGES_RESULTS.fullmatch(word):
            kept.append("-O3" if word in _FAST_LEVELS else word)
        elif kept and kept[-1] in _PASSES_THE_NEXT_ON:
            kept.pop()
    return kept


def _words(text: str) -> list[str]:
    """With each response file, `@path`, spelled out."""
    words: list[str] = []
    for word in shlex.split(text):
        words += _words(Path(word[1:]).read_text()) if word.startswith("@") and os.path.isfile(word[1:]) else [word]
    return words
