"""Compiles recorded instances for a machine, here, and repeats their calls on it."""

import os
import pickle
import shutil
import subprocess
import sys
from pathlib import Path
from unittest import mock

import ml_dtypes
import numpy as np

import kgen
from kgen.runtime.binding.binder import CAREFUL
from kgen.runtime.core.devices import Source
from kgen.runtime.core.errors import ToolchainError
from kgen.runtime.cpu.op import python_headers
from kgen.runtime.toolchain import cxx, cxx_flags
from kgen.runtime.toolchain.cache import cache_folder
from tests.emulation import bochs

ROOT = Path(__file__).parents[2]
_REPLAY = ("-m", "tests.emulation.replay")
_SECONDS, _GUEST_SECONDS = "60", "1"
"""That a call may take. A second of Bochs's clock has 3.5 billion instructions."""
_FILES_IN_USE = """
import runpy, sys, tests.emulation.replay
for module in list(sys.modules.values()):
    print(getattr(module, "__file__", ""), getattr(module, "__cached__", ""), sep="\\n")
print(*(line.split()[-1] for line in open("/proc/self/maps")), sep="\\n")
"""


class Host:
    """This machine, with the instructions of a processor that has these features of NumPy's."""

    compiler = None

    def __init__(self, features):
        self.features = dict.fromkeys(features, True)

    def includes(self):
        return [python_headers()]

    def run(self, folder):
        return _output([sys.executable, *_REPLAY, folder, _SECONDS])

    def compile(self, source, flags):
        chosen = {"CXX": self.compiler} if self.compiler else {}
        with mock.patch.object(cxx_flags, "__cpu_features__", self.features), mock.patch.dict(os.environ, chosen):
            return cxx.shared_library(source, flags)

    def replay(self, recordings, folder):
        """What the machine printed."""
        flags = ["-O2", *(f"-I{path}" for path in (*self.includes(), np.get_include()))]
        runtime = self.compile(Source("kgen's runtime", '#include "native/module.cpp"\n', ()), flags)
        shutil.copy(runtime, folder / "runtime.so")
        for number, recording in enumerate(recordings):
            libraries = {}
            for instance in recording.instances:
                source = Source(recording.name, recording.texts.cxx, instance.macros + recording.macros)
                try:
                    # A careful instance has no vector code.
                    library = self.compile(source, ["-O0" if instance.settings[0] & CAREFUL else "-O3"])
                except ToolchainError as error:
                    print(error, flush=True)
                else:
                    libraries[instance.macros] = shutil.copy(library, folder)
            calls = recording.texts, libraries, list(recording.calls.values())
            (folder / f"{number:04}-{recording.name}.calls").write_bytes(pickle.dumps(calls))
        return self.run(folder)


class Bochs(Host):
    """Its files are those that the replay uses here."""

    def __init__(self, kernel):
        super().__init__(("AVX2", "AVX512_SKX"))
        self.kernel = kernel

    def run(self, folder):
        python = Path(sys.executable).resolve()
        variables = {
            "PYTHONPATH": ":".join(str(Path(package.__file__).parents[1]) for package in (kgen, ml_dtypes, np)),
            "PYTHONHOME": sys.base_prefix,
            "LD_BIND_NOW": "1",  # binding lazily restores registers from a compacted area, on which Bochs may fault
            "PYTHONPYCACHEPREFIX": str(cache_folder() / "bytecode"),  # the guest would take minutes to compile it
        }
        files = _output([python, "-S", "-c", _FILES_IN_USE], **variables, PYTHONDONTWRITEBYTECODE="").splitlines()
        libraries = {file for file in files if file.endswith(".so")}
        files += _output(["ldd", python, *libraries, *folder.glob("*.so")]).split()
        files = [*folder.iterdir(), *(file for file in files if os.path.isfile(file)), "/etc/ld.so.cache"]
        return bochs.run(
            self.kernel, folder / "bochs", files, [python, "-S", *_REPLAY, folder, _GUEST_SECONDS], variables
        )


class Arm(Host):
    """`root` holds Debian's Python for arm64, with NumPy and ml_dtypes."""

    compiler = "aarch64-linux-gnu-g++"

    def __init__(self, root):
        super().__init__(())
        self.root, self.python = root, next(root.glob("usr/include/python3.*")).name

    def includes(self):
        return [self.root / "usr/include" / self.python]

    def compile(self, source, flags):
        return super().compile(source, [*flags, f"-idirafter{self.root}/usr/include"])

    def run(self, folder):
        python = self.root / "usr/bin" / self.python, "-E"  # this machine's PYTHONPATH is for x86
        return _output(["qemu-aarch64", "-L", self.root, *python, *_REPLAY, folder, _SECONDS])


def _output(command, **variables):
    variables = os.environ | variables | {"OPENBLAS_NUM_THREADS": "1"}
    return subprocess.run(command, cwd=ROOT, env=variables, stdout=subprocess.PIPE, text=True).stdout
