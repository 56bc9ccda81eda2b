"""The log of refused arguments. The checks run whether or not it is on."""

from __future__ import annotations

import os
from contextvars import ContextVar

from kgen.runtime.core.errors import KernelError

_enabled: ContextVar[bool | None] = ContextVar("kgen.debug_arguments", default=None)


class debug_arguments:
    """Turns the log on or off, over KGEN_DEBUG_ARGUMENTS: from now on, or for the length of a `with` block."""

    def __init__(self, enabled: bool = True) -> None:
        self._before = _enabled.get()
        _enabled.set(enabled)

    def __enter__(self) -> None:
        pass

    def __exit__(self, *exception: object) -> None:
        _enabled.set(self._before)


def log_refusal(error: KernelError) -> None:
    enabled = _enabled.get()
    if enabled is None:
        enabled = os.environ.get("KGEN_DEBUG_ARGUMENTS", "0") not in ("", "0")
    if enabled and error.argument_index is not None:
        import logging

        logging.getLogger("kgen").warning(
            "%s: argument %d (%s) refused with %s, at %s:%s: %s",
            *(error.op, error.argument_index, error.array, error.status, error.file, error.line),
            str(error).partition("\n")[0].removeprefix(f"{error.op}: "),
        )
