"""Runs instances on the CPU, through the extension module of templates/native/."""

from __future__ import annotations

import ctypes
import importlib.util
import operator
import struct
import sys
import threading
from collections.abc import Callable, Container, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from kgen.runtime.binding.binder import CAREFUL, CONTIGUOUS_ROWS, HUGE, Binding, Instance
from kgen.runtime.binding.conversion import SIZE_LIMIT
from kgen.runtime.binding.faults import Faulted, read_record
from kgen.runtime.binding.groups import Run
from kgen.runtime.binding.widths import LARGE_CALL, WIDEST, Choice, Widths
from kgen.runtime.core.devices import Source
from kgen.runtime.core.elements import dtype_of, integer_range, overflows_at
from kgen.runtime.core.errors import ToolchainError
from kgen.runtime.core.frozen import Frozen
from kgen.runtime.core.modes import MODE
from kgen.runtime.core.signature import ArrayArgument, ScalarArgument, Signature
from kgen.runtime.cpu.threads import thread_count as thread_count
from kgen.runtime.cpu.threads import usable_cores
from kgen.runtime.toolchain import cxx

_DONE, _DECLINED, _FAULTED, _OUT_OF_MEMORY, _INTERRUPTED = range(5)
_SAME_OBJECT, _ARRAY, _INTEGER, _REAL = range(4)
_MAX_AXES = 64
_MOST_THREADS = 256
_HUGE_CALL = 1 << 18
"""In elements of its largest argument. Smaller calls run faster without the code that prefetches."""
_PLAIN_AXIS = Run(-1, 0, 1)
_STARTING = threading.Lock()


def python_headers() -> Path:
    import sysconfig

    folder = Path(sysconfig.get_paths()["include"])
    if not (folder / "Python.h").exists():
        cure = "Install them (`apt install python3-dev` or `dnf install python3-devel`)"
        raise ToolchainError(
            f"kgen compiles ops at their first call, but Python's headers are not in {folder}. {cure}."
        )
    return folder


_loaded: list[Any] = []
_chosen_threads: int | None = None


def native() -> Any:
    """The extension module. There is one thread pool, so it must be started once."""
    if not _loaded:
        flags = ["-O2", f"-I{python_headers()}", f"-I{np.get_include()}"]
        library = cxx.shared_library(
            Source("kgen's runtime", '#include "native/module.cpp"\n', ()), flags, (sys.version, np.__version__)
        )
        with _STARTING:
            if not _loaded:
                spec = importlib.util.spec_from_file_location("kgen_native", library)
                assert spec
                module = importlib.util.module_from_spec(spec)
                module.learn_frozen((Frozen, "_array", "_packed"))
                _loaded.append(module)
    if not _loaded[0].threads():  # at first, and in a forked child
        _loaded[0].set_threads(get_num_threads(), usable_cores())
    return _loaded[0]


def get_num_threads() -> int:
    """How many threads a large CPU call uses, its caller's included."""
    return (_loaded and _loaded[0].threads()) or min(_chosen_threads or thread_count(), _MOST_THREADS)


def set_num_threads(count: int | None) -> None:
    """Sets that number, up to 256, for the whole process and its forks. `None` reads the default afresh."""
    global _chosen_threads
    if count is not None:
        if isinstance(count, bool) or not hasattr(count, "__index__"):
            raise TypeError(f"the number of threads must be an integer or None, not {count!r}")
        if (count := operator.index(count)) < 1:
            raise ValueError(f"the number of threads must be at least 1, not {count}")
    threads = min(count or thread_count(), _MOST_THREADS)
    _chosen_threads = count
    if _loaded:
        _loaded[0].set_threads(threads, usable_cores())


def native_if_loaded() -> Any:
    return _loaded[0] if _loaded else None


def empty_pool() -> int:
    """Gives the memory that is kept for large CPU results back to the system, and returns how many bytes that was."""
    return int(_loaded[0].empty_pool()) if _loaded else 0


class Exhausted(Exception):
    """A run had no memory, and has written to no argument. Like one that is `Faulted`, it may be repeated."""


def out_of_memory(signature: Signature) -> MemoryError:
    return MemoryError(f"{signature.name}: there isn't memory for its results and scratch arrays")


def say_partly_written(error: BaseException, signature: Signature, places: Container[int]) -> None:
    if names := [argument.name for index, argument in signature.arrays() if argument.mutable and index in places]:
        message = f"{signature.name} was stopped, and {' and '.join(names)} may be partly written"
        if isinstance(error, KeyboardInterrupt) and not error.args:
            error.args = (message,)
        else:
            error.add_note(message)


def _give_up(signature: Signature, copied: Container[int], status: int, written: int, raised: Any) -> NoReturn:
    """For a run that can't be repeated. The schedule puts all that can fail before the first write, but for Ctrl-C."""
    if status != _INTERRUPTED:
        is_memory = status == _OUT_OF_MEMORY
        raised = out_of_memory(signature) if is_memory else RuntimeError(f"{signature.name}: a check failed")
    places = [index for index, _ in signature.arrays() if written >> index % 64 & 1 and index not in copied]
    say_partly_written(raised, signature, places)
    raise raised


class _Word(int):
    """An integer that is already in its 64 bits. No caller's argument has this type."""


class CpuOp:
    """An op's instances, and the recipes by which the extension module calls them: see templates/native/recipe.h."""

    def __init__(self, source: Callable[[Instance], Source], result_class: type | None) -> None:
        self.source, self.result_class = source, result_class
        self.widths = Widths()
        self.addresses: dict[Instance, int] = {}
        self.recipes: dict[bytes, tuple[bytes, list[object]]] = {}
        """Each with the objects that it points to."""
        self.learned: list[bytes] = []

    def entry(
        self, signature: Signature, slow_path: Callable[..., Any], after_fault: Callable[..., Any]
    ) -> Callable[..., Any]:
        return native().make_entry(self.learned, MODE, slow_path, after_fault, partial(_give_up, signature, ()))  # type: ignore[no-any-return]

    def address(self, instance: Instance) -> int:
        if instance not in self.addresses:
            library = ctypes.CDLL(str(cxx.shared_library(self.source(instance), ["-O3"])))
            self.addresses[instance] = ctypes.cast(library.kg_instance, ctypes.c_void_p).value or 0
        return self.addresses[instance]

    def run(
        self, binding: Binding, arguments: Sequence[Any], careful: bool, thorough: bool, deterministic: bool
    ) -> Any:
        module = native()
        objects = tuple(_as_passed(binding, index, argument) for index, argument in enumerate(arguments))
        if careful or deterministic:  # a fixed width may regroup a sum, and depends on earlier calls
            choice = Choice(binding.instance(CAREFUL * careful))
        else:
            flags = HUGE * (binding.largest() >= _HUGE_CALL) | CONTIGUOUS_ROWS * _has_contiguous_rows(binding, objects)
            choice = self.widths.choose(binding, flags)
        # A recipe for the Python number that stands in for a typed scalar would give its type to every such number.
        is_faithful = all(objects[index] is arguments[index] for index in binding.typing_scalars)
        recipe = self.recipe(binding, objects, choice, is_ordinary=is_faithful and not (careful or deterministic))
        status, written, outcome = module.run(recipe, objects, thorough, deterministic)
        # A call that fails a host test works on copies, and has only this run.
        if status == _INTERRUPTED or (status != _DONE and written and binding.passes_tests):
            _give_up(binding.signature, binding.staged, status, written, outcome)
        if status == _FAULTED:
            raise Faulted(read_record(outcome))
        if status == _OUT_OF_MEMORY:
            raise Exhausted
        assert status == _DONE, "the extension module declined a call that Python had bound"
        return outcome

    def recipe(self, binding: Binding, objects: Sequence[Any], choice: Choice, is_ordinary: bool) -> bytes:
        signature, split = binding.signature, binding.split
        suited = (_HUGE_CALL, SIZE_LIMIT + 1) if choice.instance.settings[0] & HUGE else (0, _HUGE_CALL)
        runs = [run for pair in split.pairs for run in pair]
        words = [
            self.address(choice.instance),
            *suited,
            WIDEST,
            LARGE_CALL,
            bool(choice.instance.settings[0] & CONTIGUOUS_ROWS),
            id(self.result_class),
            len(objects),
            len(signature.results),
            len(split.pairs),
        ]
        alive: list[object] = []
        for index, value in enumerate(objects):
            kind, marker, low, high = _slot(binding, index, value)
            alive.append(marker)
            own = split.runs.get(index, ())
            layout = (
                (value.ndim, value.flags.c_contiguous, binding.array_argument(index).mutable)
                if kind == _ARRAY
                else (0, 0, 0)
            )
            words += [kind, id(marker), low, high, *layout, index in choice.watched, len(own), len(runs)]
            runs += own
        for result in signature.results:
            own = tuple(split.groups.get(axis, _PLAIN_AXIS) for axis in result.axes)
            if sum(run.length for run in own) > _MAX_AXES:
                raise MemoryError(f"{signature.name}: {result.name} would have more than NumPy's {_MAX_AXES} axes")
            words += [id(dtype_of(binding.element(result.element))), len(own), len(runs)]
            runs += own
        words += [word for run in runs for word in run]
        recipe = struct.pack(f"{len(words)}q", *words)
        recipe = self.recipes.setdefault(recipe, (recipe, alive))[0]
        if is_ordinary and recipe not in self.learned:
            # The last is tried first, and a general instance would take a fixed one's calls.
            self.learned.insert(0 if choice.is_general else len(self.learned), recipe)
        return recipe


def _has_contiguous_rows(binding: Binding, objects: Sequence[Any]) -> bool:
    """Whether some arguments of several axes are strided, and none along its last. `bind` of recipe.h agrees."""
    found = []
    for index, runs in binding.split.runs.items():
        if len(runs) > 1 and not (array := objects[index]).flags.c_contiguous:
            axes = zip(runs[-1].of(array.shape), runs[-1].of(array.strides), strict=True)
            steps = [stride for extent, stride in axes if extent > 1]
            found.append(not steps or steps[-1] == array.itemsize)
    return bool(found) and all(found)


def _as_passed(binding: Binding, index: int, argument: Any) -> Any:
    """The caller's own scalar if the extension module can read it, so that the recipe fits the next such call."""
    value = binding.values[index]
    if type(value) is int and value >= 1 << 63 and isinstance(binding.signature.arguments[index], ScalarArgument):
        return _Word(binding.word(index))
    is_integer = type(argument) is int or isinstance(argument, np.integer)
    if type(value) is float and (is_integer or isinstance(argument, float | np.float32 | np.float16)):
        return argument
    return argument if type(value) is int and is_integer else value


@cache
def _canonical(dtype: np.dtype[Any], type_number: int) -> np.dtype[Any]:
    """Equal dtypes may be different objects, each of which would make a recipe of its own."""
    return dtype


def _slot(binding: Binding, index: int, passed: Any) -> tuple[int, object, int, int]:
    argument, value = binding.signature.arguments[index], binding.values[index]
    if value is None or isinstance(value, str | bool):
        return _SAME_OBJECT, value, value is True, 0
    if isinstance(argument, ArrayArgument):
        return _ARRAY, _canonical(value.dtype, value.dtype.num), 0, 0
    if not isinstance(argument, ScalarArgument) or argument.role == "static":
        return _INTEGER, type(passed), value, value
    element = binding.element(argument.element)
    if isinstance(value, float):
        return _REAL, type(passed), 0, struct.unpack("q", struct.pack("d", overflows_at(element)))[0]
    allowed = (
        integer_range("i64" if type(passed) is _Word else element)
        if argument.role == "value"
        else range(SIZE_LIMIT + 1)
    )
    return _INTEGER, type(passed), allowed[0], min(allowed[-1], (1 << 63) - 1)
