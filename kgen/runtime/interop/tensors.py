"""PyTorch's tensors. An op sees NumPy or CuPy arrays over their memory, and its results are wrapped in turn.

PyTorch is never imported here: whoever has a tensor has done that.
"""

from __future__ import annotations

import ctypes
import sys
import weakref
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import numpy as np

from kgen.runtime.core import spans
from kgen.runtime.core.devices import require_cupy
from kgen.runtime.core.elements import dtype_of, element_named
from kgen.runtime.core.modes import deterministic

_WAY_OUT = "call the op through kgen.torch.custom_op, or pass a .detach()"
_NAMES = (
    *("_current_level", "requires_grad", "is_cpu", "is_neg", "is_inference", "dtype", "data_ptr", "storage_offset"),
    *("shape", "stride", "untyped_storage", "nbytes"),
)
_DTYPES: dict[Any, np.dtype[Any]] = {}
"""NumPy's dtype for each PyTorch dtype seen so far. The extension module reads it too."""


class Unusable(Exception):
    """An array that no op can take. `problem` continues a sentence that begins with its name."""

    def __init__(self, status: str, problem: str) -> None:
        self.status, self.problem = status, problem


def is_tensor(value: object) -> bool:
    return isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ()))


def is_tensors_memory(array: Any) -> bool:
    """Whether it is a CuPy array over a tensor."""
    return not isinstance(array, np.ndarray) and is_tensor(getattr(array.data.mem, "_owner", None))


class _Anywhere(ctypes.c_char * sys.maxsize):  # type: ignore[misc]
    """The memory from an address on. `Tensor.numpy` would forbid the tensor ever to be resized, and has no bf16."""

    owner: Any


def dtype_for(theirs: Any) -> np.dtype[Any]:
    if theirs not in _DTYPES:
        element = element_named(str(theirs).removeprefix("torch."))
        if element is None:
            raise Unusable("type_mismatch", f"has dtype {theirs}, which kgen has no type for")
        _DTYPES[theirs] = dtype_of(element)
    return _DTYPES[theirs]


def is_forward_mode() -> bool:
    return getattr(sys.modules.get("torch.autograd.forward_ad"), "_current_level", -1) >= 0


def needs_gradient(torch: Any, tensor: Any) -> bool:
    """Whether it has a tangent of forward mode, or autograd is recording it."""
    if is_forward_mode() and torch.autograd.forward_ad.unpack_dual(tensor).tangent is not None:
        return True
    return bool(tensor.requires_grad and torch.is_grad_enabled())


class Bridge:
    """Between tensors and arrays, for the length of one call."""

    def __init__(self) -> None:
        self.torch: Any = sys.modules["torch"]
        self._blocks: Mapping[int, Any] = {}
        """The tensors under the CuPy arrays that were allocated in this call, by address."""

    def array(self, tensor: Any, is_written: bool = False) -> Any:
        if needs_gradient(self.torch, tensor):
            raise Unusable("invalid_value", f"needs a gradient, which this call would drop: {_WAY_OUT}")
        dtype = dtype_for(tensor.dtype)
        if not (tensor.is_cpu or tensor.is_cuda):
            raise Unusable("invalid_value", f"is on {tensor.device}, where kgen can't run")
        if self._is_tracing():
            raise Unusable("invalid_value", "is being traced, which would miss this call: use kgen.torch.custom_op")
        address = self._address(tensor)
        if is_written and tensor.is_inference() and not self.torch.is_inference_mode_enabled():
            problem = "is updated in place, but it is an inference tensor, outside torch.inference_mode()"
            raise Unusable("invalid_value", f"{problem}: pass a .clone()")
        if tensor.is_neg():  # its memory holds the values with the other sign
            if is_written:
                raise Unusable("invalid_value", "is updated in place, but it is a negated view")
            return self.array(tensor.resolve_neg())
        strides = None
        if not tensor.is_contiguous():  # the stride of a single element can be anything
            axes = zip(tensor.shape, tensor.stride(), strict=True)
            strides = tuple(step * dtype.itemsize * (length > 1) for length, step in axes)
        if tensor.is_cuda:
            pointer = _pointer(tensor, _span(tensor) if address else 0)
            return require_cupy().ndarray(tuple(tensor.shape), dtype, pointer, strides)
        if not address:
            return np.empty(tensor.shape, dtype)
        memory = _Anywhere.from_address(address)
        memory.owner = tensor
        return np.ndarray(tensor.shape, dtype, memory, 0, strides)

    def _is_tracing(self) -> bool:
        make_fx = sys.modules.get("torch.fx.experimental.proxy_tensor")
        return bool(self.torch.jit.is_tracing() or (make_fx and make_fx.get_proxy_mode()))

    def _address(self, tensor: Any) -> int:
        torch = self.torch
        is_plain = type(tensor).__torch_dispatch__ is torch.Tensor.__torch_dispatch__
        try:
            if is_plain and tensor.layout is torch.strided and not tensor.is_nested:
                address: int = tensor.data_ptr()
                start, held = tensor.storage_offset() * tensor.element_size(), tensor.untyped_storage().nbytes()
                if not tensor.numel() or (address != start and start + _span(tensor) <= held):
                    return address
                if address != start:
                    raise Unusable("invalid_size", f"reaches beyond the {held} bytes of its storage")
                if address:
                    raise Unusable("invalid_value", "is a view of a storage that has been freed")
        except RuntimeError:  # inside torch.func's transforms
            pass
        raise Unusable("type_mismatch", "is sparse, nested, fake or transformed, but must be a plain strided tensor")

    def tensor(self, array: Any) -> Any:
        """Wraps a result, which is dense, as a tensor."""
        torch = self.torch
        if isinstance(array, np.ndarray):
            if array.dtype.kind == "V":
                return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
            return torch.from_numpy(array)
        dtype = getattr(torch, array.dtype.name)
        if not array.size:
            return torch.empty(array.shape, dtype=dtype, device=self._device)
        storage, start = self._blocks[array.data.mem.ptr].untyped_storage(), array.data.ptr - array.data.mem.ptr
        return torch.empty(0, dtype=dtype, device=self._device).set_(storage, start // array.itemsize, array.shape)

    def teach(self, native: Any) -> None:
        """Lets the extension module take plain CPU tensors itself. The order is that of templates/native/tensors.h."""
        torch, autograd = self.torch, self.torch.autograd
        watchers = torch._C._is_tracing, torch._C._is_torch_function_mode_enabled
        states = torch.is_grad_enabled, torch.is_inference_mode_enabled, torch._C._get_deterministic_algorithms
        functions = torch.from_numpy, self.tensor, self.has_written, *states, *watchers
        native.learn_tensors((torch.Tensor, torch.nn.Parameter, _DTYPES, *functions, autograd.forward_ad, *_NAMES))

    def has_written(self, tensor: Any) -> None:
        """Bumps the tensor's version, so that autograd notices if it had saved the old values."""
        self.torch.autograd.graph.increment_version(tensor)

    def modes(self) -> AbstractContextManager[None]:
        """Turns on `kgen.deterministic()` if PyTorch is set to be deterministic."""
        return deterministic() if self.torch.are_deterministic_algorithms_enabled() else nullcontext()

    def wait_for(self, tensor: Any) -> None:
        """Lets CuPy's current stream read a CUDA tensor, if it isn't PyTorch's."""
        cuda = require_cupy().cuda
        with cuda.Device(tensor.get_device()):
            stream = cuda.Stream.from_external(self.torch.cuda.current_stream(tensor.device))
            if stream.ptr != cuda.get_current_stream().ptr:
                stream.synchronize()

    @contextmanager
    def beside(self, tensor: Any) -> Iterator[None]:
        """For a CUDA tensor, CuPy meanwhile works on PyTorch's current stream, in memory from PyTorch's allocator."""
        if not tensor.is_cuda:
            yield
            return
        cupy, self._device = require_cupy(), tensor.device
        blocks = self._blocks = weakref.WeakValueDictionary[int, Any]()
        stream = cupy.cuda.Stream.from_external(self.torch.cuda.current_stream(tensor.device))

        def allocate(size: int) -> Any:
            try:
                block = tensor.new_empty(size, dtype=self.torch.uint8)
            except self.torch.OutOfMemoryError as error:
                raise MemoryError(str(error)) from None
            blocks[block.data_ptr()] = block
            return _pointer(block, size)

        with cupy.cuda.Device(tensor.get_device()):
            before = cupy.cuda.get_current_stream()
            try:
                with stream, cupy.cuda.using_allocator(allocate):
                    yield
            finally:
                if cupy.cuda.get_current_stream() is not before:  # CuPy 14.2 has forgotten the caller's `use()`
                    before.use()


def _span(tensor: Any) -> int:
    """The bytes from a tensor's first element to the end of its last."""
    return int((spans.reach(tensor.shape, tensor.stride()) + 1) * tensor.element_size())


def _pointer(tensor: Any, size: int) -> Any:
    cuda = require_cupy().cuda
    return cuda.MemoryPointer(cuda.UnownedMemory(tensor.data_ptr(), size, tensor, tensor.get_device()), 0)
