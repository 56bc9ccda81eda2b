"""How many threads a call uses, and what it needs of the one that calls: neither a large stack nor a float mode."""

import ctypes
import os
import platform
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pytest

import kgen
from generated import gather
from kgen.runtime.cpu import threads
from tests.guarantees.failures.test_processes import output_of, start

CORES = 16


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """Lays out /proc/self and the cgroup mounts of a process that may run on many cores."""
    monkeypatch.setattr(threads, "_PROCESS", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(CORES)), raising=False)
    for name in ("KGEN_NUM_THREADS", "OMP_NUM_THREADS"):
        monkeypatch.delenv(name, raising=False)

    def lay_out(groups, root, system, files):
        mount = f"30 20 0:26 {root} {tmp_path}/control\\040groups rw shared:4 - {system}\n"
        (tmp_path / "mountinfo").write_text(f"20 1 8:1 / / rw - ext4 /dev/sda rw\n{mount}")
        (tmp_path / "cgroup").write_text(groups)
        for name, text in files.items():
            (path := tmp_path / "control groups" / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_text(f"{text}\n")

    return lay_out


V1, V2 = "cgroup cgroup rw,cpu,cpuacct", "cgroup2 cgroup2 rw"


@pytest.mark.parametrize(
    ("groups", "root", "system", "files", "expected"),
    [
        ("0::/\n", "/", V2, {"cpu.max": "max 100000"}, CORES),
        ("0::/\n", "/", V2, {"cpu.max": "250000 100000"}, 3),
        ("0::/\n", "/", V2, {"cpu.max": "1000 100000"}, 1),
        ("0::/\n", "/", V2, {"cpu.max": "9900000 100000"}, CORES),
        ("0::/\n", "/", V2, {"cpu.max": "nonsense"}, CORES),
        ("0::/pod/box\n", "/", V2, {"pod/cpu.max": "200000 100000", "pod/box/cpu.max": "500000 100000"}, 2),
        ("0::/../box\n", "/", V2, {"cpu.max": "400000 100000"}, 4),
        ("3:cpu,cpuacct:/box\n0::/\n", "/box", V1, {"cpu.cfs_quota_us": 100000, "cpu.cfs_period_us": 50000}, 2),
        ("3:cpu,cpuacct:/box\n", "/", V1, {"box/cpu.cfs_quota_us": 500000, "box/cpu.cfs_period_us": 100000}, 5),
        ("3:cpu,cpuacct:/\n", "/", V1, {"cpu.cfs_quota_us": -1, "cpu.cfs_period_us": 100000}, CORES),
    ],
)
def test_a_cpu_quota(machine, groups, root, system, files, expected):
    machine(groups, root, system, files)
    assert threads.thread_count() == expected


@pytest.mark.parametrize(("omp", "own", "expected"), [("3", "", 3), ("4,2", "", 4), ("3", "5", 5), ("many", "", CORES)])
def test_the_environment(machine, monkeypatch, omp, own, expected):
    monkeypatch.setenv("OMP_NUM_THREADS", omp)
    monkeypatch.setenv("KGEN_NUM_THREADS", own)
    assert threads.thread_count() == expected


@pytest.mark.parametrize(("count", "error"), [(0, ValueError), (-1, ValueError), (2.0, TypeError), (True, TypeError)])
def test_a_bad_number_of_threads(count, error):
    before = kgen.get_num_threads()
    with pytest.raises(error, match="the number of threads must be"):
        kgen.set_num_threads(count)
    assert kgen.get_num_threads() == before


def test_the_number_can_change_while_other_threads_call(three_threads):
    x = np.arange(300_000, dtype=np.float32)
    idx = np.arange(x.size)[::-1].copy()
    with ThreadPoolExecutor(2) as pool:
        for count in (5, 1, 2, np.int8(7), 2, 4) * 5:
            results = [pool.submit(gather, x, idx) for _ in range(3)]
            kgen.set_num_threads(count)
            assert kgen.get_num_threads() == count
            assert all(np.array_equal(result.result(), x[::-1]) for result in results)


COUNTING = """
def workers():
    before = len(os.listdir("/proc/self/task"))
    assert gathers("cpu", 300_000)
    return len(os.listdir("/proc/self/task")) - before

def in_child(change):
    if (child := os.fork()) == 0:
        change()
        os._exit(workers())
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])

def on_one_core():
    del os.environ["OMP_NUM_THREADS"]
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])

print(workers(), in_child(lambda: os.environ.update(OMP_NUM_THREADS="5")), in_child(on_one_core))
kgen.set_num_threads(4)
print(workers(), in_child(on_one_core))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="counts threads in /proc")
def test_a_forked_child_reads_its_limits_afresh():
    assert output_of(start(COUNTING, OMP_NUM_THREADS="3", KGEN_NUM_THREADS="")).split() == ["2", "4", "0", "1", "3"]


SMALL_STACK = '''
import threading
ops = kgen.compile("""
    op roomy(x: f32[N]) -> (total: f32, order: i64[N]):
        order = argsort(x[i] for i in 0..N)
        parallel i in 0..N:
            a = zeros(f32, 30000)
            b = zeros(f32, 30000)
            a[i % 30000] = x[i]
            b[order[i] % 30000] = 1
            total += a[i * 7 % 30000] + b[i % 30000]
""")

def calls():
    for target in ("cpu", "cpu", "simulator"):
        with on(target):
            print(ops.roomy(np.float32([3, 1, 2])).total, gathers(target, 100_000))
    try:
        generated.gather(np.ones(3), np.array([3]))
    except kgen.BoundsError as error:
        print(error.value)

threading.stack_size(32768)
(thread := threading.Thread(target=calls)).start()
thread.join()
'''


def test_calls_on_the_smallest_stack(compiler):
    assert output_of(start(SMALL_STACK)).split() == ["3.0", "True"] * 3 + ["3"]


def test_a_kernel_with_more_arrays_than_a_stack_holds(compiler):
    names = [f"a{number}" for number in range(36)]
    lines = [f"{name} = zeros(f64, 16000)" for name in names] + [f"{name}[at[i]] = 1" for name in names]
    lines.append(f"out[i] = {' + '.join(f'{name}[at[0]]' for name in names)}")
    header = "op many(at: i64[N] in 0..16000) -> (out: f64[N]):\n    parallel i in 0..N:"
    many = kgen.compile("\n        ".join([header, *lines])).many
    before = threading.stack_size(4352 << 10)  # just enough that the call stays on it
    try:
        with ThreadPoolExecutor(1) as pool:
            assert pool.submit(many, [5, 6, 5]).result().tolist() == [36, 0, 36]
    finally:
        threading.stack_size(before)


# Where glibc's fenv_t has the control register, and its bits for: flushing, and rounding up, down and to zero.
MODES = {"x86_64": (7, [0x8040, 0x4000, 0x2000, 0x6000]), "aarch64": (0, [1 << 24, 1 << 22, 2 << 22, 3 << 22])}


@contextmanager
def float_mode(which):
    if platform.machine() not in MODES or platform.libc_ver()[0] != "glibc":
        pytest.skip("the layout of fenv_t isn't known")
    place, modes = MODES[platform.machine()]
    library, before, wanted, after = ctypes.CDLL(None), *((ctypes.c_uint32 * 8)() for _ in range(3))
    library.fegetenv(before), library.fegetenv(wanted)
    wanted[place] |= modes[which]
    library.fesetenv(wanted)
    try:
        yield
        library.fegetenv(after)
    finally:
        library.fesetenv(before)
    assert after[place] >> 6 == wanted[place] >> 6, "the caller's mode is as it was"


@pytest.fixture(scope="module")
def scale(compiler):
    return kgen.compile("""
        op scale(x: f32[N], by: f32, listed: f32[2]) -> (out: f32[N]):
            parallel i in 0..N:
                out[i] = x[i] * by / listed[1] + listed[0]
    """).scale


@pytest.mark.parametrize("which", range(4))
def test_another_librarys_float_mode_changes_nothing(target, scale, three_threads, which):
    x = np.random.default_rng(0).uniform(-9, 9, 50_000).astype(np.float32)
    cases = [(by, listed) for by in (np.float32(1e-40), 0.1) for listed in ([1e-42, 0.7], np.float32([1e-42, 0.7]))]
    wanted = [x * np.float32(by) / np.float32(0.7) + np.float32(1e-42) for by, _ in cases]
    with float_mode(which):
        found = [target(scale, x, by, listed) for by, listed in cases * 2]
    assert [result.tobytes() for result in found] == [result.tobytes() for result in wanted * 2]


@pytest.mark.parametrize("which", range(4))
def test_nor_does_it_change_a_specs_constants(compiler, which):
    with float_mode(which):
        ops = kgen.compile("op constants(n: size) -> (tiny: f32, tenth: f32):\n    tiny = 1e-40\n    tenth = 0.1")
    assert np.array(ops.constants(0)).tobytes() == np.float32([1e-40, 0.1]).tobytes()
