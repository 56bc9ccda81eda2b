"""A generated package, as its user imports it."""

import inspect
import pickle
import shutil
import zipfile
from pathlib import Path

import pytest

import kgen
from kgen.runtime import INTERFACE

ROOT = Path(__file__).parents[2]
SPEC = '''
op scale[T: float](
    x: T[N, *D],
    factor: T = 2,
    bias: T[N] = none,
    mode: "plain" | "negated" = "plain",
) -> (out: T[N, *D], count: i64):
    """Scales the rows of `x`."""
    parallel i in 0..N, d in 0..D:
        out[i, d] = (factor if mode == "plain" else -factor) * x[i, d] + (0 if bias is none else bias[i])
    count = N
'''


@pytest.fixture
def built(project):
    project.write("specs/a.kg", SPEC)
    project.build()
    return project


def test_running_ops_loads_no_compiler(project):
    script = "import sys, kgen.ops; print(kgen.ops.bincount([1], 2), *sys.modules)"
    output = project.python("-c", script)
    assert output.startswith("[0 1] ")
    assert not {"lark", "z3", "jinja2", "cupy", "click", "kgen.ir", "kgen.build"} & set(output.split())


def test_a_function_shows_its_signature_and_its_spec(built):
    scale = built.load().scale
    defaults = {name: parameter.default for name, parameter in inspect.signature(scale).parameters.items()}
    assert defaults == {"x": inspect.Parameter.empty, "factor": 2, "bias": None, "mode": "plain"}
    assert inspect.getdoc(scale).startswith("Scales the rows of `x`.\n\nDeclared at specs/a.kg:2:")
    assert inspect.getdoc(scale).endswith("    ) -> (out: T[N, *D], count: i64):")
    assert inspect.getdoc(kgen.ops.kv_cache_write).endswith("\n    ):")
    with pytest.raises(TypeError, match=r"scale\(\) got an unexpected keyword argument 'y'"):
        scale(y=1)


def test_ops_and_results_pickle(built):
    scale = built.load().scale
    assert pickle.loads(pickle.dumps(scale)) is scale
    results = pickle.loads(pickle.dumps(scale([1.0, 2.0])))
    assert (results.out.tolist(), results.count) == ([2, 4], 2)


def test_a_package_works_renamed_nested_and_read_only(built):
    built.write("app/__init__.py", "")
    folder = Path(shutil.move("generated", "app/kernels"))
    shutil.rmtree("specs")
    before = built.files(folder)
    folder.chmod(0o555)
    output = built.python("-c", "from app.kernels import scale; print(scale([1.0, 2.0]).out)")
    folder.chmod(0o755)
    assert output == "[2. 4.]\n"
    assert built.files(folder) == before


def test_a_package_of_another_interface_says_to_rebuild(built):
    text = Path("generated/__init__.py").read_text()
    built.write("generated/__init__.py", text.replace(f"interface({INTERFACE},", f"interface({INTERFACE + 1},"))
    with pytest.raises(ImportError, match="another version of kgen: run `kgen build`"):
        built.load()
    assert "wrote 1 file" in built.build()


def test_an_op_never_runs_the_code_of_another_build(built):
    stale = built.load().scale
    built.write("specs/a.kg", SPEC.replace("count = N", "count = D"))
    built.build()
    with pytest.raises(kgen.ToolchainError, match=r"scale\.cpp is missing, or from another build"):
        stale([1.0])


def test_a_type_checker_follows_calls(built, monkeypatch):
    mypy = pytest.importorskip("mypy.api")
    shutil.copytree(ROOT / "generated", "library")
    built.write(
        "user.py",
        "from generated import scale\n"
        "from library import gather\n"
        "gather(scale([1.0], 0.5, mode='negated').out, [0], axis=0)\n"
        "scale([1.0], mode='negative')\n"
        "gather([1.0], [0], axis=0.5)\n"
        "scale([1.0]).total\n",
    )
    monkeypatch.setenv("MYPYPATH", str(ROOT))
    report, _, _ = mypy.run(
        ["--strict", "--follow-imports=silent", "--no-error-summary", "user.py", "generated", "library"]
    )
    errors = [line for line in report.splitlines() if ": error: " in line]
    assert [line.partition(": error")[0] for line in errors] == ["user.py:4", "user.py:5", "user.py:6"], report


def test_a_wheel_works_outside_the_checkout(project):
    pytest.importorskip("setuptools", minversion="70.1")
    folders = {"kgen": "kgen", "generated": "kgen/ops", "specs": "kgen/specs", "templates": "kgen/templates"}
    for folder in folders:
        shutil.copytree(ROOT / folder, Path("source", folder), ignore=shutil.ignore_patterns("__pycache__"))
    for file in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / file, "source")
    project.python("-c", "import os, setuptools.build_meta as backend; os.chdir('source'); backend.build_wheel('..')")
    with zipfile.ZipFile(next(Path().glob("*.whl"))) as wheel:
        wheel.extractall("site")
        for folder, packaged in folders.items():
            files = (path.relative_to(Path("source", folder)) for path in Path("source", folder).rglob("*.*"))
            assert {f"{packaged}/{file}" for file in files if file.suffix != ".pyc"} <= set(wheel.namelist())
    shutil.rmtree("source")
    spec = "from kgen.indexing import bincount\nop f(x: i64[N]) -> (c: i64[2]):\n    c = bincount(x, 2)"
    script = (
        "import kgen.folders, kgen.ops\n"
        "print(kgen.folders.TEMPLATES.parent.parent.name, kgen.ops.bincount([1], 2))\n"
        f"print(kgen.compile({spec!r}).f([0]))"
    )
    assert project.python("-c", script, PYTHONPATH="site") == "site [0 1]\n[1 0]\n"
