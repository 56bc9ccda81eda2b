"""The errors that a call can raise."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, TypeVar

from kgen.runtime.core.signature import Signature


class KernelError(Exception):
    """A call that was refused. An attribute is None where it has no meaning."""

    __module__ = "kgen"

    op: str | None = None
    array: str | None = None
    axis: int | None = None
    position: tuple[int, ...] | None = None
    value: Any = None
    bounds: tuple[int | None, int | None] | None = None
    file: str | None = None
    line: int | None = None
    argument_index: int | None = None
    status: str | None = None


class ArgumentError(KernelError, ValueError, TypeError):
    """An argument has the wrong rank, shape, dtype, device or value, or can't be updated in place."""

    __module__ = "kgen"


class BoundsError(KernelError, IndexError):
    """A value is outside its `in` range, or a subscript outside its axis."""

    __module__ = "kgen"


class InvariantError(KernelError, ValueError):
    """`sorted`, `unique`, `partitions` or a `require` doesn't hold."""

    __module__ = "kgen"


class NumericError(KernelError, ArithmeticError):
    """An overflow, a division by zero, or a cast that doesn't fit."""

    __module__ = "kgen"


class ToolchainError(RuntimeError):
    """A compiler, header or folder that kgen needs is missing or doesn't work."""

    __module__ = "kgen"


_E = TypeVar("_E", bound=KernelError)


def located(
    kind: type[_E], signature: Signature, line: int, problem: str, notes: Iterable[str] = (), **attributes: Any
) -> _E:
    file, number, text = signature.lines[line]
    error = kind("\n  ".join((f"{signature.name}: {problem}", f"{file}:{number} | {text}", *notes)))
    vars(error).update(attributes, op=signature.name, file=file, line=number)
    return error


def refusal(
    signature: Signature, index: int, status: str, problem: str, notes: Iterable[str] = (), **attributes: Any
) -> ArgumentError:
    """`problem` continues a sentence that begins with the argument's name."""
    argument = signature.arguments[index]
    attributes |= {"array": argument.name, "argument_index": index, "status": status}
    return located(ArgumentError, signature, argument.line, f"{argument.name} {problem}", notes, **attributes)
