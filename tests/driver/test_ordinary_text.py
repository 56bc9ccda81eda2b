"""Specs as editors save them, and names and strings that mean something in a language that kgen prints."""

import inspect
import sys
from pathlib import Path

import numpy as np
import pytest

import kgen
from kgen.runtime.core.devices import Source
from kgen.runtime.op import op_of
from kgen.runtime.toolchain import nvrtc

ACCENTED = '''# Größen, doublées
op größe(données: f64[Länge]) -> (résultat: f64[Länge]):
    """Double les données.

    Vraiment.
    """
    parallel é in 0..Länge:  # à part
        résultat[é] = 2 * données[é]
'''
CXX_NAMES = "float int new template this auto namespace operator main std errno typeof asm _Pragma __restrict__ a__b"
CUDA_NAMES = (
    "threadIdx blockDim warpSize __global__ dim3 atomicAdd NULL STD NOMINMAX NV_IS_DEVICE CUDARTAPI cudaStreamLegacy"
)
PYTHON_NAMES = "self print range __file__ __name__ _ __ _op _bind Results kgen loop"
OUR_NAMES = "kg kg_ call task team args launch iteration count work split KG_TYPES x_layout f_loop_2 f_loop_2_arguments"
AWKWARD_TEXT = r"*/ /* // {{ 1 }} {% raw %} {# %s {0} ''' \" \"\"\" ??/ \n #error é 🙂 \\"
AS_READ = '*/ /* // {{ 1 }} {% raw %} {# %s {0} \'\'\' " """ ??/ \n #error é 🙂 \\'


def run_everywhere(op, *arguments, **named):
    """Returns the result, which the CPU and the simulator agree on. NVRTC must take the source too."""
    result = op(*arguments, **named)
    with kgen.simulate():
        np.testing.assert_equal(op(*arguments, **named), result)
    nvrtc.cached_cubin(Source("op", op_of(op).texts[".cu"], ()), "sm_90")
    return result


@pytest.mark.parametrize(
    "saved",
    [
        pytest.param(ACCENTED.replace("\n", "\r\n"), id="CRLF"),
        pytest.param("\ufeff" + ACCENTED, id="BOM"),
        pytest.param(ACCENTED.replace("    ", "\t"), id="tabs"),
        pytest.param(ACCENTED.rstrip(), id="no last newline"),
        pytest.param(ACCENTED.replace(":\n", ":  \n") + "\n  \n", id="trailing spaces"),
    ],
)
def test_a_spec_builds_the_same_however_it_is_saved(project, saved):
    project.write("spécs/größe.kg", ACCENTED)
    project.build("spécs", "-o", "généré")
    project.write("spécs/größe.kg", saved)
    project.build("spécs", "-o", "généré", "--check")
    assert kgen.compile(saved).größe.__doc__ == kgen.compile(ACCENTED).größe.__doc__


def test_accents_reach_the_caller(project):
    project.write("spécs/größe.kg", ACCENTED)
    project.build("spécs", "-o", "généré")
    op = project.load("généré").größe
    assert run_everywhere(op, données=[1.0]).tolist() == [2]
    with pytest.raises(kgen.ArgumentError, match="größe: données is None") as caught:
        op(None)
    assert caught.value.file == "spécs/größe.kg"


@pytest.mark.skipif(sys.platform != "linux", reason="file names are UTF-8 elsewhere")
def test_a_locale_without_accents_is_named(project):
    project.write("specs/a.kg", ACCENTED)
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    assert project.python("-m", "kgen", "build", "specs", status=1, **ascii_only).endswith(": set PYTHONUTF8=1\n")


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le", "utf-32"])
@pytest.mark.parametrize("given", ["specs/a.kg", "specs/importer.kg"])
def test_another_encoding_is_named(project, encoding, given):
    project.write("specs/a.kg", ACCENTED.encode(encoding))
    project.write("specs/importer.kg", "from a import größe\n")
    assert "specs/a.kg:1:1: error: this file isn't UTF-8" in project.build(given, fails=True)


@pytest.mark.parametrize(
    "names", [CXX_NAMES, CUDA_NAMES, PYTHON_NAMES, OUR_NAMES], ids=["C++", "CUDA", "Python", "kgen"]
)
def test_any_name_for_an_argument(names):
    weights = {name: 2.0**power for power, name in enumerate(names.split())}
    op = kgen.compile(f"""op f(x: f64[N], {", ".join(f"{name}: f64" for name in weights)}) -> (out: f64[N]):
        parallel i in 0..N:
            out[i] = x[i] + {" + ".join(weights)}
    """).f
    assert run_everywhere(op, [1.0], **weights).tolist() == [2 ** len(weights)]


def test_any_name_for_types_sizes_results_and_variables():
    op = kgen.compile("""
        op main[double: float, STD: index, NULL: static](
            int: double[NULL, *kg], blockIdx: STD[call] in 0..NULL, new: rank(kg) = 0,
        ) -> (index: double[call, *kg], count: i64, _count: i64, result_count: i64):
            long = zeros(double, call)
            parallel task in 0..call, char in 0..kg:
                goto = int[blockIdx[task], char]
                index[task, char] = goto + long[task]
            count = sum(1 for case in 0..call)
            _count = NULL
            result_count = kg
    """).main
    results = run_everywhere(op, [5.0, 6.0, 7.0], [2, 0])
    assert {name: value.tolist() for name, value in results._asdict().items()} == {
        "index": [7, 5],
        "count": 2,
        "result_count_": 3,
        "result_count": 1,
    }


def test_any_name_for_an_op(project):
    names = ["kg", "kgen", "_op", "_bind", "_run_on_cuda", "Results", "numpy", "int", "_", "NULL", "call"]
    for number, name in enumerate(names):
        body = f"op {name}(x: f64[N]) -> (a: i64, b: i64):\n    a = {number}\n    b = N\n"
        project.write(f"specs/{number}.kg", body)
    project.build()
    package = project.load()
    for number, name in enumerate(names):
        assert getattr(package, name)([1.0]) == (number, 1)
    for name in ("kg", "_", "NULL"):
        run_everywhere(getattr(package, name), [1.0])


@pytest.mark.parametrize("name", ["__init__", "__all__"])
def test_pythons_own_names_are_refused_for_ops(project, name):
    project.write_op("specs/a.kg", name)
    assert "specs/a.kg:1:4: error: an op's name" in project.build(fails=True)


def test_strings_and_comments_stay_text(project):
    project.write(
        "specs/a.kg",
        f'op f(x: f64[N], mode: "{AWKWARD_TEXT}" | "a b" | "a-b" | "" = "{AWKWARD_TEXT}") -> (out: f64[N]):  # """ \\\n'
        f'    """{AWKWARD_TEXT}"""\n'
        "    parallel i in 0..N:  # */ \u2028 \x0c ??/ \\\n"
        f'        require x[i] > 0, "{AWKWARD_TEXT}"  # \\\n'
        f'        out[i] = 1 if mode == "{AWKWARD_TEXT}" else 2 if mode == "a-b" else 3\n',
    )
    project.build()
    op = project.load().f
    assert run_everywhere(op, [1.0]).tolist() == op([1.0], AS_READ).tolist() == [1]
    assert op([1.0], "a-b").tolist() == [2]
    assert inspect.getdoc(op).splitlines()[0] == AWKWARD_TEXT
    with pytest.raises(kgen.InvariantError) as caught:
        op([0.0])
    assert str(caught.value).startswith(f"f: {AS_READ}, at i = 0")


@pytest.mark.parametrize("file", ["numpy.kg", "my-ops.kg", 'a*/{{ b }} """\\\n#error \\.kg', "latin-\udce9.kg"])
def test_any_name_for_a_file(project, file):
    try:
        project.write_op(Path("specs", file))
    except OSError:
        pytest.skip("the file system doesn't take this name")
    project.build()
    op = project.load().double
    assert run_everywhere(op, [1.0]).tolist() == [2]
    with pytest.raises(kgen.ArgumentError) as caught:
        op(None)
    assert caught.value.file == f"specs/{file}"
