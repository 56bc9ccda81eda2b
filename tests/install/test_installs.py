"""kgen as users get it: a wheel, an sdist or a git URL, each in a new environment outside the checkout.

These fetch packages and take minutes, so pytest leaves them out unless it is given this folder.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.errors import ROOT

PACKAGED = {"kgen": "kgen", "generated": "kgen/ops", "specs": "kgen/specs", "templates": "kgen/templates"}
SPEC = """\
from kgen.shuffle import rotate

op turn(x: f64[G, B], ids: i64[G] in 0..G, by: i64 = 1) -> (out: f64[G, B]):
    blocks g in 0..G:
        stage = shared(f64, B)
        item = private(f64, 1)
        threads t in 0..B:
            item[0] = x[ids[g], t]
        rotate(item, stage, by)
        threads t in 0..B:
            out[g, t] = item[0]
"""
PROGRAM = """\
import kgen
from app.my_kernels import turn

x = [[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]]
print(turn(x, [1, 0]).tolist())
with kgen.simulate():
    print(turn(x, [1, 0]).tolist())
try:
    turn(x, [1, 2])
except kgen.BoundsError as error:
    print(str(error).splitlines()[0])
print(kgen.ops.gather(x[0], [2]).tolist())
"""
MISTAKES = """\
import kgen
from app.my_kernels import turn
from kgen.ops import gather

gather(turn([[1.0]], [0], by=2), [0], axis=0)
turn([[1.0]], [0], by=0.5)
gather([1.0], [0], axes=0)
kgen.ops.gather([1.0])
"""


def run(*command, folder, status=0, **variables):
    inherited = {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "MYPYPATH", "VENV")}
    environment = inherited | {"KGEN_CACHE_DIR": str(folder.parent / "cache")} | variables
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + done.stderr


@pytest.fixture
def source(tmp_path):
    """A clone of the working tree, with nothing that git would ignore."""
    origin = tmp_path / "origin"
    for folder in (*PACKAGED, "examples", "scripts"):
        shutil.copytree(ROOT / folder, origin / folder)
    for file in (".gitignore", "README.md", "pyproject.toml"):
        shutil.copy(ROOT / file, origin)
    git = ("git", "-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false")
    for command in (["init"], ["add", "."], ["commit", "-m", "Copy"], ["clone", ".", "../source"]):
        run(*git, *command, folder=origin)
    shutil.rmtree(origin)
    return tmp_path / "source"


def requirement(source, kind):
    if kind == "git":
        return f"git+{source.as_uri()}"
    log = run(sys.executable, "-m", "build", f"--{kind}", folder=source)
    assert "Warning" not in log, log
    (built,) = (source / "dist").iterdir()
    return built


def files_in(folder):
    return {path.relative_to(folder) for path in folder.rglob("*") if path.is_file() and path.suffix != ".pyc"}


@pytest.mark.parametrize("kind", ["wheel", "sdist", "git"])
def test_an_install_does_the_main_job(source, project, kind):
    def here(program, *arguments, **options):
        return run(tools / program, *arguments, folder=project.root, **options)

    tools = project.root.parent / "venv" / "bin"
    run(sys.executable, "-m", "venv", tools.parent, folder=project.root)
    here("pip", "install", requirement(source, kind))
    shutil.rmtree(source)
    site = Path(here("python", "-c", "import kgen; print(kgen.__file__)").strip()).parents[1]
    assert site.is_relative_to(tools.parent)
    for folder, packaged in PACKAGED.items():
        assert files_in(ROOT / folder) - files_in(site / packaged) == set()

    project.write("specs/turning.kg", SPEC)
    project.write("app/__init__.py", "")
    assert "1 op, wrote 4 files" in here("kgen", "build", "specs", "-o", "app/my_kernels")
    turned = "[[5.0, 6.0, 4.0], [2.0, 3.0, 1.0]]"
    assert here("python", "-c", PROGRAM).splitlines() == [turned, turned, "turn: ids[1] = 2 is outside 0..2", "[3.0]"]
    assert "1 passed" in here("kgen", "test", "specs", "--instances", "1", "--examples", "10")
    assert "kgen/specs/shuffle.kg" in here("kgen", "explain", "specs/turning.kg", "--html")
    assert "Ops can run on the CPU" in here("kgen", "doctor")
    assert '<span class="k">blocks</span>' in here("pygmentize", "-f", "html", "specs/turning.kg")

    pytest.importorskip("mypy")
    project.write("mistakes.py", MISTAKES)
    mypy = (sys.executable, "-m", "mypy", "--strict", "--python-executable", tools / "python", "mistakes.py")
    report = run(*mypy, folder=project.root, status=1)
    errors = [line.partition(": error")[0] for line in report.splitlines() if ": error" in line]
    assert errors == ["mistakes.py:6", "mistakes.py:7", "mistakes.py:8"], report


def test_the_demo_in_a_new_clone(source):
    output = run("scripts/demo", folder=source, PYTHON=sys.executable)
    assert "up to date" in output
    assert "reverse_index_map[0] = 20 is outside 0..3" in output
    assert run("git", "status", "--short", folder=source) == ""
