"""One call on a GPU or in the simulator: the `call` that a generated host program drives."""

from __future__ import annotations

import math
import struct
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, NoReturn

from kgen.runtime.binding import CAREFUL, DETERMINISTIC, Binding, Instance
from kgen.runtime.conversion import SIZE_LIMIT
from kgen.runtime.devices import Device, Grid
from kgen.runtime.elements import dtype_of
from kgen.runtime.faults import RECORD_WORDS, Fault, Faulted, read_record
from kgen.runtime.groups import collapsed_strides
from kgen.runtime.host_math import BLOCK_LIMIT, GRID_LIMIT, WARP, cdiv


class Buffer(NamedTuple):
    """An array, and the words of its `kg::Buffer`: the address and the strides."""

    array: Any
    words: tuple[int, ...]


class CudaCall:
    def __init__(self, device: Device, module: Any, binding: Binding, instance: Instance, thorough: bool) -> None:
        self.device, self.module, self.binding, self.thorough = device, module, binding, thorough
        self.type, self.setting, self.word = instance.types.__getitem__, instance.settings.__getitem__, binding.word
        self.results: list[Any] = [None] * len(binding.signature.results)
        self.deterministic = bool(self.setting(0) & DETERMINISTIC)
        self.launches = 0
        self.record: Buffer | None = None
        """Made for the first launch that can fail."""
        self.may_have_failed = False

    def run(self, host_program: Callable[[CudaCall], None]) -> list[Any]:
        try:
            host_program(self)
        except MemoryError:
            self.wait_if_needed()  # a fault came first, and may be why so much was asked for
            raise
        self.wait_if_needed()
        return self.results

    def size(self, position: int) -> int:
        signature = self.binding.signature
        return self.binding.sizes[signature.sizes[position - 1 - len(signature.arguments)].name]

    def array(self, element: str, rank: int, index: int) -> Buffer:
        array = self.binding.values[index]
        if array is None:
            return Buffer(None, (0,) * (1 + rank))
        return Buffer(
            array,
            (self.device.address(array), *(collapsed_strides(array, self.binding.split.runs[index]) or (0,) * rank)),
        )

    def allocate(self, element: str, zeroed: bool, extents: Sequence[int], shape: Sequence[int]) -> Buffer:
        if max((math.prod(extents), *extents)) > SIZE_LIMIT or math.prod(filter(None, shape)) >> 60:
            raise MemoryError(f"{self.binding.signature.name}: can't allocate an array of shape {tuple(shape)}")
        array = self.device.allocate(shape, dtype_of(element), zeroed)
        return Buffer(
            array, (self.device.address(array), *(math.prod(extents[axis + 1 :]) for axis in range(len(extents))))
        )

    def scratch(self, element: str, zeroed: bool, *extents: int) -> Buffer:
        return self.allocate(element, zeroed, extents, extents)

    def result(self, element: str, index: int, zeroed: bool, *extents: int) -> Buffer:
        shape = self.binding.result_shape(self.binding.signature.results[index].axes, extents)
        buffer = self.allocate(element, zeroed, extents, shape)
        self.results[index] = buffer.array
        return buffer

    def hold(self, element: str, array: Buffer, *extents: int) -> Buffer:
        return self.scratch("f32", False, *extents) if element in ("f16", "bf16") else array

    def tally(self) -> Buffer:
        array, (address, _) = self.scratch("u64", True, 1 + 3 * GRID_LIMIT)
        return Buffer(array, (address,))

    def threads(self, count: int) -> Grid:
        return Grid(min(cdiv(count, BLOCK_LIMIT), self.device.most_blocks), BLOCK_LIMIT)

    def blocks(self, count: int, loop_lengths: Sequence[int], shared: Sequence[int]) -> Grid:
        """Shared arrays are laid out as `kg::SharedMemory` does it."""
        used = 0
        for size in shared:
            used = cdiv(used, 16) * 16 + size
        if count and used > self.device.most_shared_bytes:
            problem = f"a block needs {used} bytes of shared memory, but the device has {self.device.most_shared_bytes}"
            raise MemoryError(f"{self.binding.signature.name}: {problem}")
        threads = min(cdiv(max((1, *loop_lengths)), WARP) * WARP, BLOCK_LIMIT)
        return Grid(min(count, self.device.most_blocks), threads, used)

    def launch(self, kernel: str, grid: Grid, can_fail: bool, *arguments: Buffer | int) -> None:
        if not grid.blocks:
            return
        if can_fail or self.setting(0) & CAREFUL:
            self.may_have_failed = True
            self.record = self.record or self.scratch("i64", True, RECORD_WORDS)
        self.launches += 1
        words = [self.record.words[0] if self.record else 0, self.launches]
        for argument in arguments:
            words += argument.words if isinstance(argument, Buffer) else (argument,)
        self.device.launch(self.module, kernel, grid, struct.pack(f"{len(words)}q", *words))

    def argsort(self, keys: Buffer, order: Buffer) -> None:
        self.device.argsort(keys.array, order.array)

    def wait(self, *arrays: Any) -> list[Any]:
        if not (self.may_have_failed and self.record):
            return self.device.fetch(*arrays)
        record, *values = self.device.fetch(self.record.array, *arrays)
        if record[0]:
            raise Faulted(read_record(record.tobytes()))
        self.may_have_failed = False
        return values

    def wait_if_needed(self) -> None:
        if self.may_have_failed:
            self.wait()

    def read(self, cell: Buffer) -> Any:
        return self.wait(cell.array)[0].item()

    def fail(self, site: int, value: Any, low: int | None, high: int | None, *position: int) -> NoReturn:
        """A guard of the host's. A kernel that was launched before it may have failed first."""
        self.wait_if_needed()
        raise Faulted(Fault(site, value, low, high, position))
