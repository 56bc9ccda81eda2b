"""Runs the CPU's vector code on machines that this one isn't: `scripts/emulate avx512 arm --fuzz 100 --ops science`.

Calls are made here and recorded. Their instances are then compiled for each machine, with a user's flags, and the calls
are repeated there, with each array next to a page that can't be touched. Results and errors must agree.
`CXX` picks the compiler for x86.
"""

import os
import re
import shutil
import sys
import tempfile
from pathlib import Path
from unittest import mock

import click

from kgen.runtime.cpu.op import native
from tests.emulation import guests, machines, workloads
from tests.emulation.recording import Recorder

_MACHINES = {
    "avx512": lambda: machines.Bochs(guests.linux()),
    "avx2": lambda: machines.Host(("AVX2", "FMA3", "F16C")),
    "baseline": lambda: machines.Host(()),
    "arm": lambda: machines.Arm(guests.arm_python()),
}
_QUICK = {"CXXFLAGS": "-O0 -Dalways_inline="} | ({"CXX": "clang++"} if shutil.which("clang++") else {})


@click.command(help=__doc__)
@click.argument("names", nargs=-1, required=True, type=click.Choice(list(_MACHINES)))
@click.option("--ops", multiple=True, help="An op or a group of the benchmark. May be repeated.")
@click.option("--fuzz", default=0, help="How many fuzzed specs that reach vector code.")
@click.option("--seed", default=0, help="Of the first fuzzed spec.")
@click.option("--tests", multiple=True, help="A file or folder of tests. May be repeated.")
def main(names, ops, fuzz, seed, tests):
    if not (ops or fuzz or tests):
        raise click.UsageError("choose at least one of --ops, --fuzz and --tests")
    chosen, recorder, passed = {name: _MACHINES[name]() for name in names}, Recorder(), True
    native()
    with mock.patch.dict(os.environ, _QUICK), recorder.listening():
        if ops:
            workloads.benchmarks(recorder, ops)
        if fuzz:
            passed &= workloads.fuzzed(recorder, seed, fuzz)
        if tests:
            passed &= workloads.tests(recorder, tests)
    recordings = list(recorder.recordings.values())
    calls = [call for recording in recordings for call in recording.calls.values()]
    raising = sum(bool(call.expected.error) for call in calls)
    print(f"{len(calls)} calls of {len(recordings)} ops, of which {raising} raise", flush=True)
    for name, machine in chosen.items():
        with tempfile.TemporaryDirectory() as folder:
            print(f"{name}:", output := machine.replay(recordings, Path(folder)).rstrip(), flush=True)
        passed &= bool(calls and re.search(rf"^{len(recordings)} of \d+ ops agree", output, re.MULTILINE))
    sys.exit(not passed)


if __name__ == "__main__":
    main()
