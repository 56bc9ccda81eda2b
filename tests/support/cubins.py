"""What NVRTC makes of a source, read without a GPU."""

import pickle
import re
import struct
import subprocess
import tempfile
from typing import NamedTuple

import numpy as np
import pytest

from kgen import ops
from kgen.runtime.binding.widths import Widths
from kgen.runtime.cuda.launch_shapes import with_size_flags
from kgen.runtime.op import in_order, op_of
from kgen.runtime.toolchain import nvrtc
from kgen.runtime.toolchain.cache import cached

# Instructions have 16 bytes, of which the lowest 12 bits are the opcode. A test shows that this one is `trap`.
TRAP = 0x95C
# A record of `.nv.info` has a format, an attribute and 16 bits: its value, or the length of what follows.
LONG_FORMAT, PARAMETER_BYTES = 4, 0x19


class Kernel(NamedTuple):
    parameter_bytes: int
    static_shared_bytes: int
    spilled_bytes: int
    can_trap: bool


def source_for(name, arguments, flags=0, types=None, **named):
    """The instance that the first such call of a library op gets, with these flags besides."""
    op = op_of(getattr(ops, name))
    binding = op.bind(in_order(getattr(ops, name), arguments, named))
    instance = Widths().choose(binding, with_size_flags(binding, flags)).instance
    return op.source(".cu", instance._replace(types=types or instance.types))


def _compiled(source, architecture):
    def make(path):
        path.write_bytes(pickle.dumps(tuple(nvrtc.compile_cubin(source, architecture))))

    inputs = (source, architecture, nvrtc._binding().getVersion(), nvrtc._OPTIONS)
    return pickle.loads(cached(inputs, ".pickle", make).read_bytes())


def instructions_of(source, architecture):
    """The names of each kernel's instructions, in order."""
    nvdisasm = pytest.importorskip("cuda.pathfinder").find_nvidia_binary_utility("nvdisasm")
    if not nvdisasm:
        pytest.skip("could not import nvidia-cuda-nvdisasm")
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        file.write(_compiled(source, architecture)[0])
        file.flush()
        listing = subprocess.run([nvdisasm, "-c", file.name], capture_output=True, text=True, check=True).stdout
    _, *parts = re.split(r"(?m)^\.text\.(\w+):", listing)
    names = (re.findall(r"/\*[0-9a-f]{4,}\*/ +(?:@\S+ )?([\w.]+)", text) for text in parts[1::2])
    return dict(zip(parts[::2], names, strict=True))


def kernels_of(source, architecture):
    cubin, log = _compiled(source, architecture)
    sections, kernels = _sections(cubin), {}
    for report in log.split("Compiling entry function '")[1:]:
        name = report.partition("'")[0]
        opcodes = np.frombuffer(sections[f".text.{name}"], "<u2")[::8] & 0xFFF
        spills = re.findall(r"(\d+) bytes spill", report)
        assert spills, "ptxas's log has changed"
        kernels[name] = Kernel(
            _attribute(sections[f".nv.info.{name}"], PARAMETER_BYTES),
            sum(map(int, re.findall(r"(\d+) bytes smem", report))),
            sum(map(int, spills)),
            TRAP in opcodes or b"__assertfail" in sections[".strtab"],
        )
    return kernels


def _sections(elf):
    start, size, count, names_at = struct.unpack_from("<40xQ10xHHH", elf)
    headers = [struct.unpack_from("<I20xQQ", elf, start + size * index) for index in range(count)]
    names = elf[headers[names_at][1] :]
    return {names[name : names.index(0, name)].decode(): elf[at : at + length] for name, at, length in headers}


def _attribute(records, wanted):
    at = 0
    while True:
        form, attribute, value = struct.unpack_from("<BBH", records, at)
        if attribute == wanted:
            return value
        at += 4 + value * (form == LONG_FORMAT)
