"""The compiler is one way through: each stage imports only what comes before it, and knows no op by name."""

import ast
import graphlib
import re
import tomllib
from collections import defaultdict
from pathlib import Path

import pytest

from kgen import ops

ROOT = Path(__file__).parents[1]
MAY_IMPORT = {
    "diagnostics": set(),
    "folders": set(),
    "syntax": {"diagnostics"},
    "ir": {"diagnostics"},
    "check": {"diagnostics", "folders", "syntax", "ir", "analysis"},
    "interpret": {"diagnostics", "ir"},
    "prove": {"diagnostics", "ir", "interpret"},
    "analysis": {"diagnostics", "ir"},
    "verify": {"diagnostics", "ir", "analysis"},
    "passes": {"diagnostics", "ir", "analysis", "verify"},
    "lint": {"diagnostics", "ir", "analysis"},
    "lower": {"diagnostics", "ir", "analysis", "passes"},
    "emit": {"diagnostics", "folders", "ir", "lower", "runtime.core.signature", "runtime.INTERFACE"},
    "lexer": {"syntax", "check", "ir"},
    "runtime": {"folders"},
    "indexing": {"ops", "runtime"},
    "torch": {"ops", "runtime"},
}
FRONTS = {"__init__", "__main__", "cli", "driver", "explain", "testing"}
"""They may import any layer."""
LIBRARY_USERS = {"lark": "syntax", "z3": "prove", "jinja2": "emit", "click": "cli", "rich": "cli", "torch": "torch"}
LAYERS = sorted({path.relative_to(ROOT / "kgen").parts[0].removesuffix(".py") for path in ROOT.glob("kgen/**/*.py")})


def files_of(layer):
    return [*ROOT.glob(f"kgen/{layer}.py"), *ROOT.glob(f"kgen/{layer}/**/*.py")]


def imports_of(paths):
    """Dotted names, wherever in a file they are imported."""
    for path in paths:
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield from (f"{'.' * node.level}{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("layer", [layer for layer in LAYERS if layer not in FRONTS])
def test_a_layer_imports_only_those_below(layer):
    allowed = tuple(f"kgen.{name}." for name in {layer, *MAY_IMPORT[layer]})
    own = {name for name in imports_of(files_of(layer)) if name.partition(".")[0] in ("kgen", "")}
    assert {name for name in own if not f"{name}.".startswith(allowed)} == set()


@pytest.mark.parametrize("package", ["kgen/runtime", "kgen/testing", "benchmarks"])
@pytest.mark.parametrize("depth", [1, 2], ids=["subsystems", "modules"])
def test_no_import_cycle(package, depth):
    prefix = package.split("/")

    def part(names):
        inside = names[len(prefix) :][:depth] if names[: len(prefix)] == prefix else []
        while inside and not any(ROOT.joinpath(*prefix, *inside).with_suffix(end).exists() for end in ("", ".py")):
            inside.pop()
        return ".".join(inside)

    imported = defaultdict(set)
    for path in ROOT.glob(f"{package}/**/*.py"):
        importer = part([*path.relative_to(ROOT).with_suffix("").parts])
        imported[importer] |= {part(name.split(".")) for name in imports_of([path])} - {importer, ""}
    assert any(imported.values())
    graphlib.TopologicalSorter(imported).prepare()


def test_every_package_is_installed():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["tool"]["setuptools"]["packages"]
    assert {".".join(path.parent.relative_to(ROOT).parts) for path in ROOT.glob("kgen/**/*.py")} <= set(listed)


@pytest.mark.parametrize(("library", "layer"), LIBRARY_USERS.items())
def test_a_library_stays_in_its_layer(library, layer):
    users = [one for one in LAYERS if any(name.partition(".")[0] == library for name in imports_of(files_of(one)))]
    assert users == [layer]


def test_generated_code_imports_only_the_runtime():
    names = {name for name in imports_of(ROOT.glob("generated/*.py")) if not name.startswith(".")}
    assert names == {"kgen.runtime", "kgen.runtime.support"}


def test_no_library_op_is_named_in_the_compiler():
    paths = [path for layer in LAYERS if layer not in ("indexing", "torch") for path in files_of(layer)]
    paths += [path for path in ROOT.glob("templates/**/*.*") if path.suffix in (".h", ".cpp", ".j2")]
    # A method, such as NumPy's `searchsorted`, is not the op.
    pattern = re.compile(rf"(?<![\w.])({'|'.join(ops.__all__)})\b")
    assert [(path.name, name) for path in paths for name in pattern.findall(path.read_text(encoding="utf-8"))] == []
