"""Compiles the instances of many ops as one file, which is several times quicker than one by one.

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
from pathlib import Path
from typing import NamedTuple
from unittest import mock

from kgen.runtime.core.devices import Source
from kgen.runtime.core.errors import ToolchainError
from kgen.runtime.toolchain import cxx
from tests.support.shortage import NEVER, Shortage

_QUICK_FLAGS = ("-O0", "-Dalways_inline=", "-fno-openmp-simd", "-fstack-protector-strong")
_LOWERED_THRESHOLDS = ("-DKG_TASK_WORK=2", "-DKG_ALWAYS_PREFETCH=1", "-DKG_ALWAYS_TILE=1")
_SHORTAGE_HEADER = f'#include "{Path(__file__).with_name("shortage.h")}"'
_QUICK_COMPILER = shutil.which("clang++")
"""Without optimisation it takes half the time of g++. The sanitizers are GCC's, though."""
_INSTANCES_PER_FILE = 4
_NOTHING_FIXED = ",-1" * 128


class PutOff(Exception):
    """The call needs an instance that isn't compiled yet."""


class TooManyInstances(Exception):
    """The op has had its share of the compiler's time."""


class _Unit(NamedTuple):
    """What the members of one file have in common."""

    headers: tuple[str, ...]
    instance_flags: str
    compiler_flags: tuple[str, ...]


class Batch:
    def __init__(self):
        self._compile, self._load = cxx.shared_library, ctypes.CDLL
        self._members = {}
        self._libraries = {}
        self._instances = Counter()
        self._wanted = defaultdict(list)
        self._shortage = Shortage(NEVER)

    @contextmanager
    def standing_in(self, optimised, lowered):
        """The simulator's code is never optimised: a GPU's compiler is another one anyway."""

        def request(source, flags):
            is_cpu = source.name.endswith(".cpp")
            is_metered = "-fsanitize=thread" in flags
            chosen = tuple(flags) if (optimised and is_cpu) or is_metered else _QUICK_FLAGS
            return self._request(source, chosen + _LOWERED_THRESHOLDS * (lowered and is_cpu), is_cpu)

        with mock.patch.object(cxx, "shared_library", request), mock.patch.object(ctypes, "CDLL", self._open):
            yield

    @contextmanager
    def short_of_memory(self, shortage):
        """Its CPU instances meet this shortage, if there is one."""
        shared, shortage = self._shortage, shortage or Shortage(NEVER)
        shared.__init__(shortage.first, shortage.lasting, 0, 0)
        try:
            yield
        finally:
            shortage.asked, shortage.refused, shared.first = shared.asked, shared.refused, NEVER

    def _request(self, source, flags, is_cpu):
        if source not in self._members:
            if self._instances[source.text] == _INSTANCES_PER_FILE:
                raise TooManyInstances
            self._instances[source.text] += 1
            member = self._members[source] = f"member{len(self._members)}"
            headers = *re.findall(r"^#include .*", source.text, re.MULTILINE), *[_SHORTAGE_HEADER] * is_cpu
            self._wanted[_Unit(headers, _macros(source)["KG_SETTINGS"].partition(",")[0], flags)].append(
                (member, source)
            )
        return self._members[source]

    def _open(self, member):
        if member not in self._libraries:
            raise PutOff
        if isinstance(self._libraries[member], ToolchainError):
            raise self._libraries[member]
        return _Member(self._libraries[member], member)

    def compile_wanted(self):
        while self._wanted:
            self._build(*self._wanted.popitem())

    def _build(self, unit, members):
        """If the compiler refuses, it halves the file to find which members it refuses."""
        text = "\n".join([*unit.headers, *(_member_text(source, member) for member, source in members)])
        source = Source("a batch", text, ("KG_TYPES=bool", f"KG_SETTINGS={unit.instance_flags}{_NOTHING_FIXED}"))
        is_quick = (
            _QUICK_COMPILER and "-O0" in unit.compiler_flags and "-fsanitize" not in os.environ.get("CXXFLAGS", "")
        )
        try:
            with mock.patch.dict(os.environ, {"CXX": _QUICK_COMPILER} if is_quick else {}):
                library = self._load(str(self._compile(source, unit.compiler_flags)))
            if _SHORTAGE_HEADER in unit.headers:
                library.watch_shortage(ctypes.byref(self._shortage))
        except ToolchainError as error:
            library = error
        if isinstance(library, ToolchainError) and (half := len(members) // 2):
            self._build(unit, members[:half])
            self._build(unit, members[half:])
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
    text = text.replace("kg::enter(frame,", "kg::enter(shortage::imposed_on(frame),")
    # The header would compare a size with the whole file's setting.
    text = re.sub(
        r"(\w+) = call\.size\(\s*(\d+),[^;]*;", r"\g<0> call.test(kg::fixed_or(kg::setting(\2), \1) == \1);", text
    )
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
