"""A generated package, as its user imports it."""

import inspect
import pickle
import pydoc
import re
import shutil
from pathlib import Path

import pytest

import kgen
from kgen.runtime import INTERFACE
from kgen.testing import find_ops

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
    assert not {"lark", "z3", "jinja2", "cupy", "click", "kgen.ir", "kgen.driver"} & set(output.split())


def test_a_function_shows_its_signature_and_its_spec(built):
    scale = built.load().scale
    defaults = {name: parameter.default for name, parameter in inspect.signature(scale).parameters.items()}
    assert defaults == {"x": inspect.Parameter.empty, "factor": 2, "bias": None, "mode": "plain"}
    assert inspect.getdoc(scale).startswith("Scales the rows of `x`.\n\nDeclared at specs/a.kg:2:")
    assert inspect.getdoc(scale).endswith("    ) -> (out: T[N, *D], count: i64):")
    assert inspect.getdoc(kgen.ops.kv_cache_write).endswith("\n    ):")
    with pytest.raises(TypeError, match=r"scale\(\) got an unexpected keyword argument 'y'"):
        scale(y=1)


def test_help_shows_a_users_op(built):
    for scale in (built.load().scale, kgen.compile(SPEC).scale):
        text = pydoc.plain(pydoc.render_doc(scale))
        assert re.search(r"scale\(\s*x: .*factor: .*2.0,\s+bias: .*None,\s+mode: .*'plain'", text, re.DOTALL)
        assert "Scales the rows of `x`." in text


def test_each_library_op_shows_the_parameters_of_its_spec():
    subjects = find_ops(ROOT / "specs")
    assert sorted(subjects) == kgen.ops.__all__
    for name, subject in subjects.items():
        function, declared = getattr(kgen.ops, name), [parameter.name for parameter in subject.checked.parameters]
        assert list(inspect.signature(function).parameters) == declared
        text = pydoc.plain(pydoc.render_doc(function))
        assert re.search(rf"{name}\(\s*{declared[0]}: .*Declared at specs/.*op {name}\b", text, re.DOTALL)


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
