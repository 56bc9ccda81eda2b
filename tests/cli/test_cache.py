"""The cache's limit and commands, in a folder that kgen shares with its user."""

import errno
import fcntl
import os
import time

import pytest

from kgen.runtime.toolchain import cache, cache_upkeep


@pytest.fixture
def folder(project, monkeypatch):
    monkeypatch.setenv("KGEN_CACHE_DIR", "shared")
    return project.root / "shared"


def test_only_kgens_files_go(project, folder):
    md5 = "0123456789abcdef" * 2
    theirs = [f"{md5}.json", f"{md5}.sha256", "kgen-notes.txt", "lib.so", "hypothesis/example", "tmp1234/draft"]
    for name in theirs:
        project.write(f"shared/{name}", "theirs")
    before = set(folder.rglob("*"))
    entry = cache.cached("key", ".txt", lambda path: path.write_bytes(bytes(200_000)))
    project.write(f"shared/{entry.stem}.of_a_killed_process/half.cpp", "")
    project.write(f"shared/{cache_upkeep.HYPOTHESIS_FOLDER}/constants/one", "")
    (folder / f"kgen-{md5}.link").symlink_to("tmp1234")

    assert project.kgen("cache", "clear") == f"Removed 6 files, 0.2 MB, from {folder}.\n"
    assert set(folder.rglob("*")) == before
    assert all((folder / name).read_text() == "theirs" for name in theirs)


def test_an_entry_that_is_being_made_stays(project, folder):
    def make(path):
        path.write_text("whole")
        assert project.kgen("cache", "clear").startswith("Removed 0 files")

    assert cache.cached("key", ".txt", make).read_text() == "whole"


def test_there_may_be_no_cache(project, folder):
    assert project.kgen("cache", "clear").startswith("Removed 0 files")
    assert not folder.exists()


def entry_of(key, size=1000, age=0):
    """Made, or used again, that many seconds ago."""
    entry = cache.cached(key, ".txt", lambda path: path.write_bytes(bytes(size)))
    make_older(entry, age)
    return entry


def make_older(entry, age):
    for path in entry.parent.glob(f"{entry.stem}.*"):
        os.utime(path, (then := time.time() - age, then))


@pytest.fixture(params=["flock", errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP])
def any_file_system(request, monkeypatch):
    def refuse(*_):
        raise OSError(request.param, os.strerror(request.param))

    if request.param != "flock":
        monkeypatch.setattr(fcntl, "flock", refuse)


def test_the_least_recently_used_are_evicted(project, folder, monkeypatch, any_file_system):
    monkeypatch.setenv("KGEN_CACHE_SIZE", "5kB")
    theirs = project.write("shared/kgen-notes.txt", bytes(100_000))
    entries = [entry_of(key, age=1000 - key) for key in range(4)]
    assert cache.cached(0, ".txt", pytest.fail) == entries[0]
    entries.append(entry_of("large", 2000))
    assert [entry.exists() for entry in entries] == [True, False, False, True, True]
    assert {path.stem for path in folder.iterdir()} == {theirs.stem, *(entries[n].stem for n in (0, 3, 4))}


def test_a_cache_of_many_files_keeps_its_limit(folder, monkeypatch):
    monkeypatch.setenv("KGEN_CACHE_SIZE", "50kB")
    monkeypatch.setattr(cache_upkeep, "_FEW_FILES", 0)
    for key in range(200):
        entry_of(key, 400, age=1000)
    assert 40_000 < cache_upkeep.usage(folder)[1] <= 50_000


def test_what_may_not_be_loaded_yet_is_not_evicted(folder, monkeypatch):
    monkeypatch.setenv("KGEN_CACHE_SIZE", "1")
    entries = [entry_of(key) for key in range(3)]
    assert all(entry.exists() for entry in entries)


def test_an_entry_that_is_used_during_the_scan_stays(folder, monkeypatch):
    old, scan = entry_of("old", age=1000), cache_upkeep._entries

    def scan_and_use(where):
        found = scan(where)
        cache.cached("old", ".txt", pytest.fail)
        return found

    monkeypatch.setenv("KGEN_CACHE_SIZE", "1")
    monkeypatch.setattr(cache_upkeep, "_entries", scan_and_use)
    entry_of("new")
    assert old.exists()


def test_an_entry_is_made_beside_eviction_and_clearing(project, folder, monkeypatch, any_file_system):
    def make(path):
        path.write_text("whole")
        make_older(folder / path.name, 600)
        entry_of("another")
        project.kgen("cache", "clear")

    monkeypatch.setenv("KGEN_CACHE_SIZE", "1")
    assert cache.cached("key", ".txt", make).read_text() == "whole"


def test_what_a_dead_process_left_goes(project, folder, any_file_system):
    kept, half = entry_of("kept", age=10**7), project.write(f"shared/kgen-{'0' * 32}.1_abc/half.cpp", "")
    for path in (half, half.parent):
        os.utime(path, (0, 0))
    entry_of("new")
    assert kept.exists() and not half.parent.exists()


def test_without_locks_the_first_to_finish_wins(folder, monkeypatch):
    def make(path):
        cache.cached("key", ".txt", lambda other: other.write_text("first"))
        path.write_text("second")

    monkeypatch.setattr(cache_upkeep, "has_locks", lambda _: False)
    assert cache.cached("key", ".txt", make).read_text() == "first"


@pytest.mark.parametrize(
    ("limit", "shown"), [("", "1,000.0"), ("2GiB", "2,147.5"), ("1.5 m", "1.5"), ("300000", "0.3")]
)
def test_info(project, folder, monkeypatch, limit, shown):
    monkeypatch.setenv("KGEN_CACHE_SIZE", limit)
    entry_of("key", 200_000)
    assert project.kgen("cache", "info") == f"{folder}: 3 files, 0.2 MB of {shown} MB\n"


@pytest.mark.parametrize("limit", ["0", "-1", "lots", "1 PB"])
def test_a_bad_limit(project, folder, monkeypatch, limit):
    monkeypatch.setenv("KGEN_CACHE_SIZE", limit)
    project.write_op("specs/a.kg")
    assert f"KGEN_CACHE_SIZE is '{limit}', but must be a positive size" in project.build(fails=True)
