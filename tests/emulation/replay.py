"""Runs on the other machine: repeats the calls that a folder holds, and prints each that ends differently."""

import os
import pickle
import signal
import sys
import termios
import traceback
from contextlib import nullcontext
from pathlib import Path

import ml_dtypes  # noqa: F401  # once, and not in each child
import numpy as np

import kgen
import kgen.runtime.support
from kgen.runtime.cpu import op as cpu
from kgen.runtime.portable import PortableOp
from kgen.runtime.toolchain import cxx
from tests.emulation.calls import Memory, Outcome


def replay(name, seconds, texts, libraries, calls):
    op = PortableOp(texts).kgen_op
    cxx.shared_library = lambda source, *_: libraries[source.macros]
    op.cpu.entry = lambda *_: op.slow_path
    for number, call in enumerate(calls):
        signal.alarm(seconds)
        # One thread leaves loops whole, and so long enough for vectors.
        kgen.set_num_threads(2 if number % 3 == 2 else 1)
        op.cpu.widths.choose = lambda *_, choice=call.choice: choice
        arguments = [one.laid_out(number % 4 == 3) if isinstance(one, Memory) else one for one in call.arguments]
        try:
            with kgen.deterministic() if call.is_deterministic else nullcontext():
                ending = op.slow_path(*arguments)
        except kgen.KernelError as error:
            ending = error
        if difference := call.difference(Outcome.of(op.signature, arguments, ending)):
            print(f"{name}, call {number}: {difference}", flush=True)
            return False
    return True


def agrees(path, seconds):
    """In a process of its own, so that a crash is put down to its op."""
    if child := os.fork():
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        if status < 0:
            print(f"{path.stem}: {signal.Signals(-status).name}", flush=True)
        return status == 0
    try:
        os._exit(not replay(path.stem, seconds, *pickle.loads(path.read_bytes())))
    except BaseException:
        print(f"{path.stem}: {traceback.format_exc()}", flush=True)
        os._exit(1)


def main(folder, seconds):
    np.seterr(all="ignore")
    cpu.python_headers = Path
    cxx.shared_library = lambda *_: folder / "runtime.so"
    cpu.native()
    verdicts = [agrees(path, seconds) for path in sorted(folder.glob("*.calls"))]
    print(f"{sum(verdicts)} of {len(verdicts)} ops agree", flush=True)
    if os.getpid() == 1:  # the machine stops when this does
        termios.tcdrain(sys.stdout)


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
