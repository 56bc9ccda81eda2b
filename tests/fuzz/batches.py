"""Compiles the instances of many ops as one unoptimised file, which is several times quicker than one by one.

A call that needs a new instance is put off. Once every op has asked, `compile_wanted` builds them all, and the calls
are tried again. The instances share the headers, so each gets its own `kg::type` and `kg::setting` from a namespace
`kg` inside its own, which hides those two and passes on the rest.
"""

import ctypes
import os
import re
import shutil
from collections import Counter, defaultdict
from contextlib import contextmanager
from unittest import mock

from kgen.runtime import cxx
from kgen.runtime.devices import Source
from kgen.runtime.errors import ToolchainError

_QUICK_FLAGS = ("-O0", "-Dalways_inline=", "-fno-openmp-simd")
_QUICK_COMPILER = shutil.which("clang++")
"""Without optimisation it takes half the time of g++."""
_INSTANCES_PER_FILE = 3
_NOTHING_FIXED = ",-1" * 128


class PutOff(Exception):
    """The call needs an instance that isn't compiled yet."""


class TooManyInstances(Exception):
    """The op has had its share of the compiler's time."""


class Batch:
    def __init__(self):
        self._compile, self._load = cxx.shared_library, ctypes.CDLL
        self._members = {}
        self._libraries = {}
        self._instances = Counter()

    @contextmanager
    def standing_in(self):
        with mock.patch.object(cxx, "shared_library", self._request), mock.patch.object(ctypes, "CDLL", self._open):
            yield

    def _request(self, source, _flags):
        if source not in self._members:
            if self._instances[source.text] == _INSTANCES_PER_FILE:
                raise TooManyInstances
            self._instances[source.text] += 1
            self._members[source] = f"member{len(self._members)}"
        return self._members[source]

    def _open(self, member):
        if member not in self._libraries:
            raise PutOff
        if isinstance(self._libraries[member], ToolchainError):
            raise self._libraries[member]
        return _Member(self._libraries[member], member)

    def compile_wanted(self):
        alike = defaultdict(dict)
        for source, member in self._members.items():
            if member not in self._libraries:
                headers = tuple(re.findall(r"^#include .*", source.text, re.MULTILINE))
                alike[headers, _macros(source)["KG_SETTINGS"].partition(",")[0]][member] = source
        for (headers, flags), sources in alike.items():
            self._build(headers, flags, list(sources.items()))

    def _build(self, headers, flags, members):
        """If the compiler refuses, it halves the file to find which members it refuses."""
        text = "\n".join([*headers, *(_member_text(source, member) for member, source in members)])
        source = Source("a batch", text, ("KG_TYPES=bool", f"KG_SETTINGS={flags}{_NOTHING_FIXED}"))
        try:
            with mock.patch.dict(os.environ, {"CXX": _QUICK_COMPILER} if _QUICK_COMPILER else {}):
                library = self._load(str(self._compile(source, _QUICK_FLAGS)))
        except ToolchainError as error:
            library = error
        if isinstance(library, ToolchainError) and (half := len(members) // 2):
            self._build(headers, flags, members[:half])
            self._build(headers, flags, members[half:])
        else:
            self._libraries |= {member: library for member, _ in members}


class _Member:
    """One instance's part of a library."""

    def __init__(self, library, name):
        self._library, self._name = library, name

    def __getattr__(self, symbol):
        return getattr(self._library, f"{symbol}_{self._name}")


def _macros(source):
    return dict(macro.split("=") for macro in source.macros)


def _member_text(source, member):
    macros, text = _macros(source), source.text[source.text.index("\nnamespace ") :]
    exported = ["kg_instance", *re.findall(r"^KG_KERNEL\((\w+)\)", text, re.MULTILINE)]
    text = re.sub(rf"\b({'|'.join(exported)})\b", rf"\1_{member}", text)
    # The header would compare a size with the whole file's setting.
    text = re.sub(r"(\w+) = call\.size\((\d+), .*;", r"\g<0> call.test(kg::fixed_or(kg::setting(\2), \1) == \1);", text)
    return f"""
namespace {member} {{
namespace kg {{
using namespace ::kg;
template <int Index> using type = typename Pick<Index, {macros["KG_TYPES"]}>::type;
constexpr i64 all_settings[] = {{{macros["KG_SETTINGS"]}}};
constexpr i64 setting(int index) {{ return all_settings[index]; }}
}}
{text}
}}"""
