"""`kgen cache clear`, in a folder that kgen shares with its user."""

import pytest

from kgen.runtime import cache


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
    project.write(f"shared/{cache.HYPOTHESIS_FOLDER}/constants/one", "")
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
