"""The cache, and what a user is told when a tool is missing."""

import sys
import sysconfig

import pytest

import kgen
from kgen.runtime.core.devices import Source
from kgen.runtime.cpu import op as cpu
from kgen.runtime.toolchain import cache, nvrtc

SPEC = "op length(x: f64[N]) -> (n: i64):\n    n = N\n"


@pytest.fixture
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("KGEN_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.mark.parametrize(
    ("variable", "value", "message"),
    [
        ("PATH", "", r"no C\+\+ compiler is on the PATH\. Install one \(`apt install g\+\+`"),
        ("CXX", "no-such-compiler -O2", r"CXX is 'no-such-compiler -O2', which is not a program\. Install"),
        ("CXX", "false", r"the C\+\+ compiler failed on"),
        ("CXX", "true", r"the C\+\+ compiler failed on"),
    ],
)
def test_a_compiler_that_is_missing_or_broken(monkeypatch, variable, value, message):
    length = kgen.compile(SPEC).length
    with monkeypatch.context() as patch:
        patch.delenv("CXX", raising=False)
        patch.setenv(variable, value)
        with pytest.raises(kgen.ToolchainError, match=message):
            length([1.0])
    assert length([1.0]) == 1


def test_missing_python_headers(monkeypatch, tmp_path):
    monkeypatch.setattr(cpu, "_loaded", [])
    monkeypatch.setattr(sysconfig, "get_paths", lambda: {"include": str(tmp_path)})
    with pytest.raises(kgen.ToolchainError, match=r"Python's headers are not in .*apt install python3-dev"):
        kgen.compile(SPEC).length([1.0])


def test_missing_cupy(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy.cuda", None)
    with pytest.raises(kgen.ToolchainError, match="install kgen with the extra `cuda13` or `cuda12`"):
        nvrtc.cached_cubin(Source("op.cu", "", ()), "sm_90")


@pytest.mark.parametrize("value", ["0", "-1", "two", "1.5"])
def test_a_bad_thread_count(monkeypatch, value):
    monkeypatch.setenv("KGEN_NUM_THREADS", value)
    with pytest.raises(ValueError, match=f"KGEN_NUM_THREADS is '{value}', but must be a positive integer"):
        cpu.thread_count()


def test_an_entry_is_made_once_and_again_if_damaged(own_cache):
    made = []

    def entry(key):
        return cache.cached(key, ".txt", lambda path: (made.append(key), path.write_text(key)))

    assert entry("first") == entry("first") != entry("second")
    entry("first").write_text("fir")
    assert entry("first").read_text() == "first"
    assert made == ["first", "second", "first"]
    assert own_cache.stat().st_mode & 0o077 == 0


def test_an_interrupted_entry_leaves_no_part_of_itself(own_cache):
    def interrupted(path):
        path.write_text("half")
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        cache.cached("key", ".txt", interrupted)
    assert {path.suffix for path in own_cache.iterdir()} <= {".lock"}


def test_where_the_cache_is(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    monkeypatch.setenv("KGEN_CACHE_DIR", "~/mine")
    assert cache.cache_folder() == tmp_path / "mine"
    monkeypatch.delenv("KGEN_CACHE_DIR")
    assert cache.cache_folder().relative_to(tmp_path).name == "kgen"
