"""What `kgen build` takes, prints and rebuilds."""

import os
import shutil
from pathlib import Path

import pytest

from kgen.driver import batch

ROOT = Path(__file__).parents[2]


@pytest.fixture
def compiled(monkeypatch):
    """The names of the specs that go through the compiler."""
    names, read = [], batch._read
    monkeypatch.setattr(batch, "_read", lambda spec: (names.append(spec.name), read(spec))[1])
    return names


def test_generated_is_what_specs_gives(project, monkeypatch, request):
    monkeypatch.chdir(ROOT)
    if request.config.getoption("--update-golden"):
        project.build("specs/")
    assert "up to date" in project.build("specs/", "--check")


def test_folders_and_files_make_one_package(project):
    project.write_op("specs/a.kg", "a")
    project.write_op("specs/deeper/B.KG", "b")
    project.write_op("specs/.backup/a.kg", "hidden")
    project.write_op("more/c.kg", "c")
    project.write_op("more/d.kg", "d")
    output = project.build("specs/", "more/c.kg", "specs/a.kg", "-o", "src/ops")
    assert output.endswith("src/ops: 3 ops, wrote 10 files, removed 0.\n")
    assert set(project.files("src/ops")) == {
        "__init__.py",
        *(op + end for op in "abc" for end in (".py", ".cu", ".cpp")),
    }
    assert project.load("src/ops").__all__ == ["a", "b", "c"]


def test_the_table_counts_verdicts(project):
    project.write(
        "specs/a.kg",
        "op mixed(x: f64[N], y: f64[M], idx: i64[N], n: i64) -> (out: f64[N]):\n"
        "    parallel i in 0..N:\n"
        "        out[i] = y[i] + x[idx[i]] + x[i] + idx[i] % n\n",
    )
    heading, columns, row, _ = (line.split() for line in project.build().splitlines())
    assert (heading, columns) == (["accesses", "arithmetic"], ["op", *["proved", "host", "guarded"] * 2])
    assert row == ["mixed", "4", "1", "1", "0", "1", "0"]


@pytest.mark.parametrize("has_pyproject", [False, True])
def test_the_bytes_depend_on_no_folder(project, monkeypatch, tmp_path, has_pyproject):
    project.write_op("specs/a.kg")
    if has_pyproject:
        project.write("pyproject.toml", "")
    project.build()
    expected = project.files()
    assert b"specs/a.kg:1" in expected["double.cu"]
    clone = shutil.copytree(project.root, tmp_path / "deeper" / "clone", ignore=shutil.ignore_patterns("generated"))
    for number, (current, given, output) in enumerate(
        [
            (clone, "specs/a.kg", clone),
            (clone, ".", clone / "src"),
            (clone / "specs", ".", clone),
            (tmp_path, clone / "specs", tmp_path),
        ]
    ):
        monkeypatch.chdir(current)
        project.build(given, "-o", output / f"ops{number}")
        assert project.files(output / f"ops{number}") == expected


def test_a_spec_is_named_from_the_projects_root(project):
    project.write("pyproject.toml", "")
    project.write_op("src/mine/specs/a.kg", value="y")
    assert project.build("src/mine/specs", "-o", "src/mine/ops", fails=True).startswith("src/mine/specs/a.kg:3:")


def test_the_bytes_depend_on_no_hash_seed(project):
    other_seed = "2" if os.environ.get("PYTHONHASHSEED") == "1" else "1"
    project.python("-m", "kgen", "build", ROOT / "specs", "-o", "theirs", PYTHONHASHSEED=other_seed, KGEN_CACHE_DIR="c")
    project.build(ROOT / "specs", "-o", "ours")
    assert project.files("ours") == project.files("theirs")


def test_only_what_changed_is_rebuilt(project, compiled):
    project.write_op("specs/a.kg", "a")
    project.write_op("specs/b.kg", "b")
    project.build()
    written = {path.name: path.stat().st_mtime_ns for path in Path("generated").iterdir()}
    compiled.clear()
    assert project.build().endswith("2 ops, up to date.\n")
    assert compiled == []

    project.write_op("specs/b.kg", "b", "3 * x[i]")
    assert project.build().endswith("wrote 3 files, removed 0.\n")
    assert compiled == ["specs/b.kg"]
    assert {path.stem for path in Path("generated").iterdir() if path.stat().st_mtime_ns != written[path.name]} == {"b"}


def test_a_change_reaches_through_imports(project, compiled):
    project.write_op("specs/a.kg", value="scaled(x[i])", header="from helpers import scaled\n")
    project.write_op("specs/other.kg", "other")
    project.write("specs/helpers.kg", "from factors import FACTOR\ndef scaled(v):\n    return FACTOR * v\n")
    for factor in (1234, 5678, 1234):
        project.write("specs/factors.kg", f"const FACTOR = {factor}\n")
        project.build()
        assert f"{factor}.0" in Path("generated/double.cpp").read_text()
    assert (compiled.count("specs/a.kg"), compiled.count("specs/other.kg")) == (2, 1)

    Path("specs/factors.kg").unlink()
    assert "there is no file specs/factors.kg" in project.build(fails=True)


def test_a_spec_saved_during_a_build_is_not_remembered_as_its_old_text(project, monkeypatch):
    project.write_op("specs/a.kg", value="1234 * x[i]")
    read = batch._read
    with monkeypatch.context() as patch:
        patch.setattr(batch, "_read", lambda spec: (read(spec), project.write_op("specs/a.kg", value="x[i]"))[0])
        project.build()
    assert "1234.0" not in Path("generated/double.cpp").read_text()
    project.write_op("specs/a.kg", value="1234 * x[i]")
    project.build()
    assert "1234.0" in Path("generated/double.cpp").read_text()


def test_a_build_with_nothing_to_do_loads_no_compiler(project):
    project.write_op("specs/a.kg")
    project.build()
    output = project.python("-X", "importtime", "-m", "kgen", "build", "specs")
    assert "up to date" in output
    imported = {line.split()[-1] for line in output.splitlines()}
    assert imported & {"kgen.cli", "lark", "z3", "cupy", "kgen.check", "kgen.lower"} == {"kgen.cli"}


def test_check_shows_a_diff_and_writes_nothing(project):
    project.write_op("specs/a.kg")
    assert "stale in 4 files" in project.build("specs", "--check", fails=True)
    assert not Path("generated").exists()
    project.build()
    before = project.files()
    assert "up to date" in project.build("specs", "--check")

    project.write_op("specs/a.kg", value="3 * x[i]")
    lines = project.build("specs", "--check", fails=True).splitlines()
    assert "--- generated/double.cu" in lines
    assert {line[0] for line in lines if "* 2.0" in line} == {"-"}
    assert {line[0] for line in lines if "* 3.0" in line} == {"+"}
    assert project.files() == before


def test_check_notices_an_edit_but_not_line_ends(project):
    project.write_op("specs/a.kg")
    project.build()
    text = Path("generated/double.cu").read_text()
    project.write("generated/double.cu", text.replace("\n", "\r\n"))
    project.build("specs", "--check")
    project.write("generated/double.cu", text + "// mine\n")
    assert "-// mine" in project.build("specs", "--check", fails=True)


def test_arch_compiles_with_no_gpu(project, monkeypatch):
    monkeypatch.setenv("KGEN_CACHE_DIR", "cache")
    project.write_op("specs/a.kg")
    assert "can't compile for sm_9; it knows" in project.build("specs", "--arch", "sm_9", fails=True)
    assert not Path("generated").exists()
    assert "Every kernel compiles for sm_80, sm_90." in project.build("specs", "--arch", "sm_80", "--arch", "sm_90")
    assert [path.read_bytes()[:4] for path in Path("cache").glob("*.cubin")] == [b"\x7fELF"] * 2


def test_all_errors_come_in_one_run(project):
    project.write_op("specs/name.kg", "a", "y[i]")
    project.write_op("specs/proof.kg", "b", "x[i + 1]")
    project.write("specs/syntax.kg", "op c(:\n")
    project.write_op("specs/twin1.kg", "twin")
    project.write_op("specs/twin2.kg", "twin")
    output = project.build(fails=True)
    places = [line.split(":")[0] for line in output.splitlines() if ": error: " in line]
    assert places == [f"specs/{name}.kg" for name in ("name", "proof", "syntax", "twin2")]
    assert output.count("hint: ") == 4
    assert output.endswith("4 errors\n")


@pytest.mark.parametrize(
    ("other", "message"), [("twin", "two ops are named `twin`"), ("Twin", "`Twin` and `twin` differ only in case")]
)
def test_two_ops_of_one_name(project, other, message):
    project.write_op("specs/a.kg", "twin")
    project.write_op("specs/b.kg", other, header="# a comment\n")
    output = project.build(fails=True)
    assert f"specs/b.kg:2:4: error: {message}" in output
    assert "the other is at specs/a.kg:1" in output


def test_an_import_cycle(project):
    project.write("specs/a.kg", "from b import B\nconst A = 1\n")
    project.write("specs/b.kg", "from a import A\nconst B = 1\n")
    assert "import each other: specs/a.kg -> specs/b.kg -> specs/a.kg" in project.build(fails=True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing"], "missing doesn't exist"),
        (["notes"], "notes holds no .kg files"),
        (["notes/a.py"], "notes/a.py is neither a folder nor a .kg file"),
        (["linked"], "a.kg is a broken link"),
        (["empty.kg"], "hold no op"),
        (["specs", "-o", "empty.kg"], "empty.kg is not a folder"),
        (["specs", "-o", "empty.kg/ops"], "Not a directory"),
    ],
)
def test_wrong_paths(project, arguments, message):
    project.write_op("specs/a.kg")
    project.write("notes/a.py", "")
    project.write("empty.kg", "")
    Path("linked").mkdir()
    Path("linked/a.kg").symlink_to("nowhere")
    assert message in project.build(*arguments, fails=True)


def test_a_cache_that_cant_be_written(project, monkeypatch):
    project.write_op("specs/a.kg")
    monkeypatch.setenv("KGEN_CACHE_DIR", "specs/a.kg/cache")
    assert "set KGEN_CACHE_DIR to another folder" in project.build(fails=True)
