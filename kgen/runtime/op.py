"""The object behind a generated function, and the course of a call."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from kgen.runtime.binding.binder import Binding, Instance
from kgen.runtime.binding.faults import SOMEWHERE, Faulted, error_for
from kgen.runtime.core import float_mode
from kgen.runtime.core.debug import log_refusal
from kgen.runtime.core.devices import HOST, Source
from kgen.runtime.core.errors import ArgumentError, KernelError, ToolchainError, refusal
from kgen.runtime.core.modes import MODE, ORDINARY
from kgen.runtime.core.signature import Signature
from kgen.runtime.cpu.op import CpuOp, Exhausted, out_of_memory, say_partly_written
from kgen.runtime.cuda.call import CudaCall
from kgen.runtime.cuda.op import CudaOp
from kgen.runtime.interop.foreign import return_loan
from kgen.runtime.tensor_calls import call_on_tensors, tensors_among
from kgen.runtime.tensor_dispatch import TensorDispatch

_F = TypeVar("_F", bound=Callable[..., Any])


class Op:
    def __init__(
        self,
        signature: Signature,
        *,
        module_file: str,
        stamp: str,
        bind: Callable[[Binding], None],
        run_on_cuda: Callable[[CudaCall], None],
        result_class: type | None = None,
        fuses: bool,
        reorders: bool,
    ) -> None:
        self.signature, self.module_file, self.stamp = signature, Path(module_file), stamp
        self.bind_sizes, self.result_class, self.reorders = bind, result_class, reorders
        self.cpu = CpuOp(lambda instance: self.source(".cpp", instance), result_class)
        self.cuda = CudaOp(lambda instance: self.source(".cu", instance), run_on_cuda, fuses)
        self.tensors = TensorDispatch(self.cuda)
        self.texts: dict[str, str] = {}
        self.call: Callable[..., Any] = self.slow_path
        """After the first call on the CPU, the extension module's entry point, which falls back on `slow_path`."""

    def export(self, function: _F) -> _F:
        vars(function)["kgen_op"] = self
        return function

    def source(self, suffix: str, instance: Instance) -> Source:
        path = self.module_file.with_name(self.signature.name + suffix)
        if suffix not in self.texts:
            text = path.read_text(encoding="utf-8") if path.is_file() else ""
            if f"// Stamp: {self.stamp}\n" not in text:
                raise ToolchainError(
                    f"{path} is missing, or from another build than the imported op: rebuild it, and import it anew"
                )
            self.texts[suffix] = text
        return Source(path.name, self.texts[suffix], instance.macros)

    def bind(self, arguments: Sequence[Any]) -> Binding:
        return Binding(self.signature, self.bind_sizes, arguments)

    def slow_path(self, *arguments: Any, has_faulted: bool = False) -> Any:
        if not float_mode.is_default():
            with float_mode.default_float_mode():
                return self.slow_path(*arguments, has_faulted=has_faulted)
        try:
            done: Any = self.tensors.dispatch(arguments) if self.tensors.entries else None
            if done is None and self.cuda.dispatch_cache:
                done = self.cuda.dispatch(arguments)
        except KeyboardInterrupt as interrupt:
            self.doubt_mutable(interrupt, arguments)
            raise
        if isinstance(done, list):
            return self.packed(done)
        if tensors := tensors_among(self.signature, arguments):
            return call_on_tensors(self.call, arguments, tensors, partial(refusal, self.signature), self.tensors)
        try:
            binding = self.bind(arguments)
            if binding.memory is HOST:
                binding.memory = MODE.get(ORDINARY).simulator or HOST
            # A call that fails a host test is sure to raise, and the careful instance may write before it does.
            binding.stage(copies_mutable=not binding.passes_tests)
            try:
                if binding.memory is HOST:
                    results = self.on_cpu(binding, arguments, has_faulted)
                else:
                    results = self.packed(self.cuda.run(binding.memory, binding, arguments, done))  # type: ignore[arg-type]
            except Faulted as faulted:
                raise error_for(binding, faulted.fault) from None
            except Exhausted:
                raise out_of_memory(self.signature) from None
            except KeyboardInterrupt as interrupt:
                if binding.memory is not HOST:  # a run on the CPU knows what it has written
                    self.doubt_mutable(interrupt, arguments)
                raise
        except KernelError as error:
            log_refusal(error)
            raise error.with_traceback(None) from None
        try:
            binding.commit()
        except KeyboardInterrupt as interrupt:
            self.doubt_mutable(interrupt, arguments)
            raise
        if binding.is_lent and binding.memory is not HOST:
            return_loan(binding.memory)
        return results

    def doubt_mutable(self, interrupt: KeyboardInterrupt, arguments: Sequence[Any]) -> None:
        passed = [index for index, value in enumerate(arguments) if value is not None]
        say_partly_written(interrupt, self.signature, passed)

    def on_cpu(self, binding: Binding, arguments: Sequence[Any], has_faulted: bool) -> Any:
        """Runs fast, then thoroughly to find the first fault, then carefully if reordered loops may have hidden it."""
        if self.call == self.slow_path:
            self.call = self.cpu.entry(
                self.signature, self.slow_path, lambda *again: self.slow_path(*again, has_faulted=True)
            )
        deterministic = MODE.get(ORDINARY).deterministic
        if binding.passes_tests:
            if not has_faulted:
                try:
                    return self.cpu.run(binding, arguments, False, False, deterministic)
                except (Faulted, Exhausted):
                    pass
            try:
                return self.cpu.run(binding, arguments, False, True, deterministic)
            except Faulted as faulted:
                site = faulted.fault.site
                if site != SOMEWHERE and (not self.reorders or self.signature.sites[site].argument is not None):
                    raise
        return self.cpu.run(binding, arguments, True, True, deterministic)

    def packed(self, results: Sequence[Any]) -> Any:
        return self.result_class(*results) if self.result_class else results[0] if results else None


def op_of(function: Callable[..., Any]) -> Op:
    op = getattr(function, "kgen_op", None)
    if not isinstance(op, Op):
        raise TypeError(f"{function!r} is not an op that kgen generated")
    return op


def in_order(function: Callable[..., Any], arguments: Sequence[Any], keywords: dict[str, Any]) -> tuple[Any, ...]:
    """A call's arguments by position, with the defaults filled in."""
    bound = inspect.signature(function).bind(*arguments, **keywords)
    bound.apply_defaults()
    return bound.args


def supports(op: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> bool:
    """Whether these arguments pass every test of shapes, dtypes and scalars. Nothing is compiled or launched."""
    try:
        binding = op_of(op).bind(in_order(op, arguments, keywords))
    except ArgumentError:
        return False
    return binding.passes_tests and not binding.is_doomed
