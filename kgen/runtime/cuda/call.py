"""One call on a GPU or in the simulator: the `call` that a generated host program drives.

A call that runs out of memory must leave its `mut` arguments as they were. So from the first launch that writes to one,
launches are pending until the program ends, when it has all its memory. Where they can't wait that long, the
arguments are backed up first.
"""

from __future__ import annotations

import math
import struct
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np

from kgen.runtime.binding.binder import CAREFUL, DETERMINISTIC, FIRST_SETTLED, LARGE, SHORT_OFFSETS, Binding, Instance
from kgen.runtime.binding.conversion import SIZE_LIMIT
from kgen.runtime.binding.faults import Fault, Faulted
from kgen.runtime.binding.groups import collapsed_strides, dense_strides
from kgen.runtime.core.devices import Device, Grid, Source, Stream
from kgen.runtime.core.elements import dtype_of
from kgen.runtime.core.host_math import BLOCK_LIMIT, WARP, cdiv
from kgen.runtime.core.tracing import max, min
from kgen.runtime.cuda import launch_shapes, sorting
from kgen.runtime.cuda.deferral import MOST_LAUNCHES, Deferred
from kgen.runtime.cuda.records import Record, take_record
from kgen.runtime.interop.memory import memory_of
from kgen.runtime.interop.tensors import is_tensors_memory

Backups = tuple[tuple[Any, Any], ...]
"""Each `mut` argument, and a copy from before the call's first write."""
Progress = tuple[tuple[Any, ...], tuple[Any, ...], Backups]
"""How far a trace came: the arrays that it allocated, the values that it read, and what it backed up."""
_MOST_PENDING_LAUNCHES, _MOST_PENDING_ARRAYS = 4096, 64
"""Bounds the memory that pending launches keep alive. Only a loop on the host reaches these."""
_DEFAULT_STACK_BYTES = 1024
"""CUDA's default stack for a thread. A kernel that needs more allocates at its launch, which can fail."""


class Buffer(NamedTuple):
    """An array, with the address and strides that a kernel gets as a `kg::Buffer`."""

    array: Any
    address: int
    strides: tuple[int, ...]


class _PendingLaunch(NamedTuple):
    launch: tuple[Any, str, Grid, bytes]
    arguments: Sequence[Buffer | int]
    """Keeps the launch's scratch arrays alive until it is sent."""


def restore(device: Device, backups: Backups) -> None:
    for array, backup in backups:
        device.assign(array, backup)


def refuse_midway(name: str, error: MemoryError) -> NoReturn:
    problem = f"{name}: the GPU refused a launch, and earlier ones may have changed the `mut` arguments: {error}"
    raise RuntimeError(problem) from error


def _refuse_capture(name: str) -> NoReturn:
    raise RuntimeError(
        f"{name}: the stream is being captured into a graph, so the call can't wait for its errors. "
        "Make it inside `with kgen.deferred() as errors:`, and call `errors.check()` after each replay"
    )


class CudaCall:
    def __init__(
        self,
        device: Device,
        load: Callable[[Instance | Source], Any],
        binding: Binding,
        instance: Instance,
        is_replay: bool,
        deferred: Deferred | None = None,
    ) -> None:
        self.device, self.load, self.binding, self.instance = device, load, binding, instance
        self.is_replay, self.deferred = is_replay, deferred
        self.thorough = is_replay or deferred is not None
        self.type, self.setting, self.word = instance.types.__getitem__, instance.settings.__getitem__, binding.word
        self.results: list[Any] = [None] * len(binding.signature.results)
        self.deterministic = bool(self.setting(0) & DETERMINISTIC)
        self.is_large = bool(self.setting(0) & LARGE)
        self.launches = self.allocations = 0
        self.values_read: list[Any] = []
        self.record: Record | None = None
        """The fault record: taken at a launch that can fail, and given back at the next wait. Not if deferred."""
        self.record_address = self.number = 0
        self.captured: list[Any] | None = None
        """While a CUDA graph is being captured, the arrays that must live as long as it does."""
        self.traced_arrays: list[Any] = []
        self.traced_reads: list[Any] = []
        """What a trace read before it left. Until these are used up, launches are skipped: the trace made them."""
        self.pending: list[_PendingLaunch] = []
        self.pending_arrays = 0
        self.writes = False
        """Whether the launch that comes next writes to a `mut` argument."""
        self.backups: Backups = ()

    def run(self, host_program: Callable[[CudaCall], None], done: Progress | None = None) -> CudaCall:
        if done:
            self.traced_arrays, self.traced_reads, self.backups = list(done[0]), list(done[1]), done[2]
        stream = self.device.stream()
        if stream.is_capturing():
            self.captured = [*self.binding.values, *self.binding.staged.values()]
        if self.deferred:
            binding = self.binding.without_arrays()
            capture = None if self.captured is None else self.device.capture_number(stream)
            self.record_address, self.number = self.deferred.enrol(self.device, stream, lambda: binding, capture)
        try:
            host_program(self)
            self.send_pending()
        except BaseException as error:
            restore(self.device, self.backups)
            if isinstance(error, MemoryError):
                self.wait_if_needed()  # a fault came first, and may be why so much was asked for
            raise
        finally:
            if self.captured is not None:
                self.keep_captured(stream, self.captured)
        self.wait_if_needed()
        return self

    def keep_captured(self, stream: Stream, used: list[Any]) -> None:
        """PyTorch gives a graph a pool of its own, which reuses what is freed. A frozen array is not from there."""
        kept = [array for array in used if memory_of(array) and not is_tensors_memory(array)]
        kept += [self.binding.values[index] for index in self.binding.facts]
        if self.deferred:
            self.deferred.keep(kept)
        elif kept:
            self.device.keep_for_graph(stream, kept)

    def may_wait(self, reason: str) -> None:
        """Opens a host program that needs something from the device before it ends."""
        if self.deferred:
            raise RuntimeError(f"{self.binding.signature.name} can't run in kgen.deferred(): it waits for {reason}")
        if self.captured is not None:
            raise RuntimeError(f"{self.binding.signature.name} can't be captured into a graph: it waits for {reason}")

    def is_settled(self, claim: int) -> bool:
        return bool(self.setting(0) >> FIRST_SETTLED + claim & 1)

    def will_write(self, index: int) -> None:
        self.writes = True

    def size(self, position: int) -> int:
        signature = self.binding.signature
        return self.binding.sizes[signature.sizes[position - 1 - len(signature.arguments)].name]

    def array(self, element: str, rank: int, index: int) -> Buffer:
        array = self.binding.values[index]
        if array is None:
            return Buffer(None, 0, (0,) * rank)
        if array.flags.c_contiguous:
            strides = dense_strides(self.binding.shapes[index])
        else:
            strides = collapsed_strides(array, self.binding.split.runs[index]) or ()
        return Buffer(array, self.address(array), strides)

    def address(self, array: Any) -> int:
        return self.device.address(array)

    def allocate(self, element: str, zeroed: bool, extents: Sequence[int], shape: Sequence[int]) -> Buffer:
        size = math.prod(extents)
        if max((size, *extents)) > SIZE_LIMIT or (not size and math.prod(max(n, 1) for n in shape) >> 60):
            raise MemoryError(f"{self.binding.signature.name}: can't allocate an array of shape {tuple(shape)}")
        array, address = self.new_array(shape, dtype_of(element), zeroed)
        if size > launch_shapes.SHORT_SPAN:
            flags, *others = self.instance.settings
            self.instance = self.instance._replace(settings=(flags & ~SHORT_OFFSETS, *others))
        return Buffer(array, address, dense_strides(extents))

    def new_array(self, shape: Sequence[int], dtype: np.dtype[Any], zeroed: bool) -> tuple[Any, int]:
        array = self.kept(
            self.traced_arrays.pop(0) if self.traced_arrays else self.device.allocate(shape, dtype, zeroed)
        )
        self.allocations += 1
        self.pending_arrays += bool(self.pending)
        return array, self.device.address(array)

    def kept(self, array: Any) -> Any:
        if self.captured is not None:
            self.captured.append(array)
        return array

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
        return self.scratch("u64", True, 1 + 3 * self.device.most_blocks)._replace(strides=())

    def threads(self, count: int) -> Grid:
        return Grid(min(cdiv(count, BLOCK_LIMIT), self.device.most_blocks), BLOCK_LIMIT)

    def teams(self, count: int, lanes: int, fewest: int = 1, most: int = BLOCK_LIMIT) -> Grid:
        size = launch_shapes.block_size(count * lanes, lanes, fewest, most)
        return Grid(min(cdiv(count * lanes, size), self.device.most_blocks), size)

    def with_shared(self, grid: Grid, count: int, lanes: int, sizes: Sequence[int]) -> Grid:
        each = launch_shapes.shared_bytes((*sizes, 0))
        teams = launch_shapes.teams_sharing(grid.threads, lanes, each)
        return Grid(min(cdiv(count, teams), self.device.most_blocks), teams * lanes, teams * each)

    def blocks(
        self, count: int, loop_lengths: Sequence[int], shared: Sequence[int], fewest: int = 1, most: int = BLOCK_LIMIT
    ) -> Grid:
        used = launch_shapes.shared_bytes(shared)
        if count and used > self.device.most_shared_bytes:
            problem = f"a block needs {used} bytes of shared memory, but the device has {self.device.most_shared_bytes}"
            raise MemoryError(f"{self.binding.signature.name}: {problem}")
        threads = min(cdiv(max((fewest, *loop_lengths)), WARP) * WARP, most)
        return Grid(min(count, self.device.most_blocks), threads, used)

    def with_locals(self, grid: Grid, sizes: Sequence[int]) -> Grid:
        used, most = sum(sizes), launch_shapes.MOST_LOCAL_BYTES
        if used > most and grid.blocks:
            problem = f"a thread's own arrays need {used} bytes, but a GPU allows {most}"
            cure = "Make one array before the loop, with an axis for the loop's variable"
            raise MemoryError(f"{self.binding.signature.name}: {problem}. {cure}")
        if used > _DEFAULT_STACK_BYTES:
            self.back_up_and_send()
        return grid

    def fits_a_block(self, step: float, has_waits: bool) -> bool:
        """In a deterministic call, a team that makes float atomics is one thread."""
        return not self.deterministic and launch_shapes.fits_a_block(step, has_waits)

    def is_flat(self, row: int) -> bool:
        return self.is_large and self.setting(row) == 1

    def packs(self, count: int, row: int, is_allowed: bool, sizes: Sequence[int]) -> int:
        return cdiv(count, launch_shapes.pack_width(sizes, count, row)) if self.is_large and is_allowed else count

    def row_width(self, row: int, is_allowed: bool, sizes: Sequence[int]) -> int:
        return launch_shapes.pack_width(sizes, -1, row) if self.is_large and is_allowed else 1

    def in_batches(self, width: int) -> int:
        return width * launch_shapes.IN_FLIGHT if self.is_large else width

    def lanes(
        self,
        count: int,
        length: float,
        at_once: int,
        coalesced: float,
        longest_cut: float,
        fewest: int = 1,
        most: int = BLOCK_LIMIT,
    ) -> int:
        longest_cut = longest_cut / at_once if self.is_large else 0
        return launch_shapes.lanes(count, length / at_once, coalesced, longest_cut, fewest, most)

    def group_lanes(self, row: float, at_once: int) -> int:
        """The guards of a careful instance must fail in order, which a group doesn't keep."""
        return 1 if self.setting(0) & CAREFUL else launch_shapes.group_lanes(row, at_once)

    def copying(self, grid: Grid, updates: float, elements: Sequence[int], sizes: Sequence[int]) -> Grid:
        """A grid with shared memory for each block's private copies of contended arrays, if privatising pays."""
        used = launch_shapes.shared_bytes(sizes)
        blocks = self.is_large and launch_shapes.blocks_with_copies(*grid[:2], updates, sum(elements), used)
        return Grid(blocks, grid.threads, used) if blocks else grid

    def pieces(self, count: int, lanes: int, length: float, longest: float, coalesced: float) -> launch_shapes.Pieces:
        return (
            launch_shapes.pieces(count, lanes, length, longest, coalesced) if self.is_large else launch_shapes.Pieces()
        )

    def launch_in_pieces(
        self,
        kernel: str,
        grid: Grid,
        can_fail: bool,
        lanes: int,
        pieces: launch_shapes.Pieces,
        *arguments: Buffer | int,
    ) -> None:
        *limits, piece_lanes = pieces
        if not grid.blocks or not pieces.capacity:
            self.launch(kernel, grid, can_fail, lanes, 0, 0, *limits, False, *arguments)
            return
        slots = self.scratch("u64", False, pieces.capacity * launch_shapes.PIECE_WORDS)._replace(strides=())
        listed: list[Buffer | int] = [self.scratch("u64", True), slots, *limits]
        self.launch(kernel, grid, can_fail, lanes, *listed, False, *arguments)
        self.launches -= 1  # they share a number: a fault in the first mustn't halt the second, whose may be earlier
        teams = min(pieces.capacity, launch_shapes.RESIDENT_THREADS // piece_lanes)
        grid = self.teams(teams, piece_lanes, WARP, max(grid.threads, WARP))
        self.launch(kernel, grid, can_fail, piece_lanes, *listed, True, *arguments)

    def launch(self, kernel: str, grid: Grid, can_fail: bool, *arguments: Buffer | int) -> None:
        if not grid.blocks:
            self.writes = False
            return
        self.launches += 1
        if self.launches > MOST_LAUNCHES:
            self.may_wait(f"the errors of more than {MOST_LAUNCHES} launches")
        words = [self.launches]
        for argument in arguments:
            words += (argument.address, *argument.strides) if isinstance(argument, Buffer) else (argument,)
        can_fail = can_fail or bool(self.setting(0) & CAREFUL)
        self.send(self.load(self.instance), kernel, grid, can_fail, words, arguments)

    def send(
        self, module: Any, kernel: str, grid: Grid, can_fail: bool, words: list[int], arguments: Sequence[Buffer | int]
    ) -> None:
        writes, self.writes = self.writes, False
        if can_fail and not self.record_address:
            if self.captured is not None:
                _refuse_capture(self.binding.signature.name)
            self.record = take_record(self.device)
            self.record_address = self.record.address
        if self.traced_reads:
            return
        launch = module, kernel, grid, struct.pack(f"{2 + len(words)}q", self.record_address, self.number, *words)
        if self.backups or not (self.pending or writes):
            self.device.launch(*launch)
            return
        self.pending.append(_PendingLaunch(launch, arguments))
        if len(self.pending) == _MOST_PENDING_LAUNCHES or self.pending_arrays > _MOST_PENDING_ARRAYS:
            self.back_up_and_send()

    def mutable_arguments(self) -> list[Any]:
        binding = self.binding
        return [binding.values[index] for index in binding.shapes if binding.array_argument(index).mutable]

    def back_up_and_send(self) -> None:
        """Sends the pending launches early. The call may yet run out of memory, so `mut` arguments are copied first."""
        if not self.pending:
            return
        self.backups = tuple((array, self.kept(self.device.dense_copy(array))) for array in self.mutable_arguments())
        self.send_pending()

    def send_pending(self) -> None:
        pending, self.pending = self.pending, []
        for sent, (launch, _) in enumerate(pending):
            try:
                self.device.launch(*launch)
            except MemoryError as error:
                if sent and not self.backups:
                    refuse_midway(self.binding.signature.name, error)
                raise

    def argsort(self, keys: Buffer, order: Buffer) -> None:
        dtype, count = self.dtype_and_size(keys)
        if not count:
            return
        blocks, launches, zeroed_words = sorting.schedule(count, dtype.itemsize, self.device.most_blocks)
        spare_keys, spare_order = (
            self.scratch(f"u{8 * dtype.itemsize}", False, count),
            self.scratch("i64", False, count),
        )
        counts = self.scratch("u64", True, zeroed_words), self.scratch("u64", False, blocks * BLOCK_LIMIT)
        buffers = keys, spare_keys, order, spare_order, *counts
        words = [0, *(buffer.address for buffer in buffers), count, *sorting.sign_and_infinity(dtype)]
        module, grid = self.load(sorting.source(dtype.itemsize)), Grid(blocks, BLOCK_LIMIT, sorting.SHARED_BYTES)
        for kernel, digit in launches:
            self.send(module, kernel, grid, False, [*words, digit], buffers)

    def dtype_and_size(self, scratch: Buffer) -> tuple[np.dtype[Any], int]:
        return scratch.array.dtype, scratch.array.size

    def wait_if_needed(self) -> None:
        if self.record:
            self.end_wait(self.record, self.record.failed_launch(self.device.stream()))

    def read(self, scalar: Buffer) -> Any:
        self.back_up_and_send()
        record = self.record or take_record(self.device)
        if self.traced_reads:
            failed_launch, value = 0, self.traced_reads.pop(0)
        else:
            failed_launch, value = record.read_with(self.device.stream(), scalar.address, scalar.array.dtype)
        self.end_wait(record, failed_launch)
        self.values_read.append(value)
        return value

    def end_wait(self, record: Record, failed_launch: int) -> None:
        fault = record.take_fault() if failed_launch else None
        record.give_back()
        self.record, self.record_address = None, 0
        if fault:
            raise Faulted(fault)

    def fail(self, site: int, value: Any, low: int | None, high: int | None, *position: int) -> NoReturn:
        """Raises for a guard that failed on the host, unless a kernel that was launched before it failed first."""
        self.send_pending()
        self.wait_if_needed()
        raise Faulted(Fault(site, value, low, high, position))
