"""Ops that have no package to be imported from, and so pickle as their generated text.

Loading one needs no prover, and what it then compiles is for the machine that it has reached.
"""

from __future__ import annotations

import functools
from collections import namedtuple
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from kgen.runtime import INTERFACE
from kgen.runtime.op import op_of

_MOST_KEPT = 256


class Texts(NamedTuple):
    name: str
    python: str
    cuda: str
    cxx: str


class PortableOp(staticmethod):  # type: ignore[type-arg]
    """A function can only pickle by name. Of its wrappers, this one costs least, and `help` takes it for a function."""

    def __init__(self, texts: Texts) -> None:
        module: dict[str, Any] = {"__name__": "kgen.compiled", "__file__": str(Path("<spec>", f"{texts.name}.py"))}
        exec(texts.python, module)
        function = module[texts.name]
        super().__init__(function)
        self.kgen_op, self._texts = op_of(function), texts
        self.kgen_op.texts |= {".cu": texts.cuda, ".cpp": texts.cxx}
        if self.kgen_op.result_class:
            _made_portable(self.kgen_op.result_class)

    def __reduce__(self) -> tuple[Callable[..., Any], tuple[Any, ...]]:
        return _restore_op, (INTERFACE, *self._texts)

    def __repr__(self) -> str:
        return f"<op {self._texts.name} from kgen.compile>"


@functools.lru_cache(_MOST_KEPT)
def _restore_op(interface: int, name: str, *texts: str) -> PortableOp:
    """A worker is sent the op with each task, and should load and warm it once."""
    if interface != INTERFACE:
        raise ImportError(f"the op {name} was pickled by another version of kgen: install the same one on both sides")
    return PortableOp(Texts(name, *texts))


def _reduce_results(results: Any) -> tuple[Callable[..., Any], tuple[Any, ...]]:
    return _restore_results, (type(results).__name__, results._fields, *results)


def _restore_results(name: str, fields: tuple[str, ...], *values: Any) -> Any:
    return _result_class(name, fields)(*values)


@functools.lru_cache(_MOST_KEPT)
def _result_class(name: str, fields: tuple[str, ...]) -> Any:
    return _made_portable(namedtuple(name, fields))


def _made_portable(result_class: Any) -> Any:
    result_class.__reduce__ = _reduce_results
    return result_class
