"""Generated code keeps within its width, and means what it would on one line."""

import ast
import inspect
from pathlib import Path

import numpy as np
import pytest

import kgen
from kgen.emit.wrapping import WIDTH, wrapped
from tests.driver.test_ordinary_text import AS_READ, AWKWARD_TEXT, run_everywhere

GENERATED = Path(__file__).parents[2] / "generated"
A, B, C = (letter * 70 for letter in "abc")


def long_lines(folder):
    files = [path for path in folder.iterdir() if path.suffix in (".py", ".cu", ".cpp")]
    assert files
    lines = ((path.name, line) for path in files for line in path.read_text(encoding="utf-8").split("\n"))
    return [(name, line) for name, line in lines if len(line) > WIDTH]


def test_the_library_fits():
    assert WIDTH == 160
    assert long_lines(GENERATED) == []


@pytest.mark.parametrize(
    ("file", "lines"),
    [
        ("f.cpp", ["f(", f"    {A}, {B},", f"    {C}", ");"]),
        ("f.cpp", ["} else if (", f"    {A} < 1", f"    || ({B} && {C})", ") {  // why"]),
        ("f.cpp", ["g<x, y<z>>(", f"    {A}", f"    + h<x, y>({B}, {C})", ");"]),
        ("f.py", ["f(", f"    {A}, 'x, y + z', {B[20:]},", f"    {C}", ")"]),
    ],
)
def test_a_line_breaks_at_its_loosest_separators(file, lines):
    joined = lines[0] + " ".join(line.strip() for line in lines[1:-1]) + lines[-1]
    assert wrapped(file, joined).split("\n") == lines


@pytest.mark.parametrize(
    "source",
    [
        f"x = {A} + {B} * {C}",
        f"x += {A} if not {B} else {C}",
        f"if {A} and {B} or {C}:  # {A} {B} {C}\n    pass",
        f"while {A} < {B} - {C}:\n    pass",
        f"from .{A} import {A}  # noqa: E402",
        f"def f(\n    x: Literal['{A}', '{B}', '{C}'] = '{A}',\n): pass",
        "x = " + "f(a + " * 60 + "1" + ")" * 60,
        *(f"f(text={'x' * shift + (AS_READ + chr(0x2028) + '  # ') * 9!r})" for shift in range(0, 12, 3)),
        *(f'def f():\n    """{"x" * shift}{(chr(92) + "x00") * 80}"""\n    return 1' for shift in range(4)),
        *(f'"""{"x" * length}"""' for length in range(WIDTH - 6, WIDTH)),
    ],
    ids=lambda source: source[:12],
)
def test_python_keeps_its_meaning(source):
    text = wrapped("f.py", source)
    assert max(map(len, text.split("\n"))) <= WIDTH
    assert ast.dump(ast.parse(text)) == ast.dump(ast.parse(source))


def test_a_spec_of_long_lines_fits_and_runs(project):
    weights = {f"weight_number_{number}": float(number) for number in range(60)}
    prose = f"{AWKWARD_TEXT} " * 4
    project.write(
        "specs/a.kg",
        f"op f(x: f64[N], at: i64[N], {', '.join(f'{name}: f64' for name in weights)}) -> (out: f64[N]):\n"
        f'    """{prose}."""\n'
        f'    require {" and ".join(f"{name} < 100" for name in list(weights)[:12])}, "{prose}"\n'
        f"    parallel i in 0..N:  # {prose}\n"
        f"        out[i] = {' + '.join(f'{name} * x[at[i]]' for name in list(weights)[:12])}  # {prose}\n",
    )
    project.build()
    assert long_lines(project.root / "generated") == []
    op = project.load().f
    assert run_everywhere(op, np.array([1.0, 2.0]), np.array([1, 0]), **weights).tolist() == [132, 66]
    assert inspect.getdoc(op).splitlines()[0] == f"{prose}."
    with pytest.raises(kgen.KernelError) as caught:
        op([1.0], [0], **weights | {"weight_number_3": 100.0})
    assert f"{AS_READ} " * 4 in str(caught.value)
    assert f'"{prose}"' in str(caught.value)
