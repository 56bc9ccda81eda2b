"""Identifiers for generated code: the spec's own where they are harmless, and near them where they aren't."""

from __future__ import annotations

import keyword
import re
import unicodedata

from kgen.ir.op import Op
from kgen.ir.types import ELEMENTS

_CXX = """alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t char32_t
class compl concept const consteval constexpr constinit const_cast continue co_await co_return co_yield decltype
default delete do double dynamic_cast else enum explicit export extern false float for friend goto if inline
int long mutable namespace new noexcept not not_eq nullptr operator or or_eq private protected public register
reinterpret_cast requires restrict return short signed sizeof static static_assert static_cast struct switch template
this thread_local throw true try typedef typeid typename typeof union unsigned using virtual void volatile wchar_t
while xor xor_eq"""
_CUDA = """threadIdx blockIdx blockDim gridDim warpSize shared_bytes NULL EOF NAN INFINITY NOMINMAX STD THROWBADALLOC
alloca assert offsetof linux unix i386"""
_OURS = "kg kg_ simd call task team args launch host_program"
_RESERVED = frozenset((*f"{_CXX} {_CUDA} {_OURS}".split(), *keyword.kwlist, *ELEMENTS))
# Families of names that compilers, or our headers, define as macros.
_MACRO_LIKE = re.compile(r"KG_|cuda[A-Z]|CU_|CUDA|CUSPARSE|NV_|NVRTC|va_|isascii$|toascii$")


def ascii_identifier(name: str) -> str:
    letters = (c for c in unicodedata.normalize("NFKD", name) if not unicodedata.combining(c))
    spelled = "".join(c if c.isascii() else f"u{ord(c):04x}" for c in letters)
    word = re.sub(r"[\W_]+", "_", spelled).strip("_")
    return f"v_{word}".rstrip("_") if not word[:1].isalpha() or _MACRO_LIKE.match(word) else word


def kernel_name(op: Op, label: str) -> str:
    return ascii_identifier(f"{ascii_identifier(op.name)}_{label}")


class Names:
    """Gives each key its own identifier. `x#2` asks for `x`, and `x@layout` for `x_layout`."""

    def __init__(self, outer: Names | None = None) -> None:
        self._given: dict[str, str] = dict(outer._given) if outer else {}
        self._taken: set[str] = set(outer._taken if outer else _RESERVED)
        self._next_suffix: dict[str, int] = {}

    def __getitem__(self, key: str) -> str:
        if key not in self._given:
            self._given[key] = self.fresh(re.sub(r"#[^@]*", "", key))
        return self._given[key]

    def fresh(self, wish: str) -> str:
        name = stem = ascii_identifier(wish)
        # A kernel's struct is its name with this ending.
        while name in self._taken or name.endswith("_arguments"):
            self._next_suffix[stem] = self._next_suffix.get(stem, 1) + 1
            name = f"{stem}_{self._next_suffix[stem]}"
        self._taken.add(name)
        return name
