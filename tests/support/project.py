"""The `project` fixture: a user's folder, and the `kgen` command run in it."""

import importlib.util
import os
import subprocess
import sys
import uuid
from pathlib import Path

import pytest
from click.testing import CliRunner

from kgen.cli import main


class Project:
    """A user's folder, which is also the current one."""

    def __init__(self, root):
        self.root = root
        self.loaded = []

    def write(self, name, content):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def write_op(self, file, name="double", value="2 * x[i]", header=""):
        body = f"op {name}(x: f64[N]) -> (out: f64[N]):\n    parallel i in 0..N:\n        out[i] = {value}\n"
        return self.write(file, header + body)

    def kgen(self, *arguments, status=0):
        """Returns what the command printed. An exception that would have been a traceback gets through."""
        result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result.output

    def build(self, *arguments, fails=False):
        return self.kgen("build", *(arguments or ["specs"]), status=int(fails))

    def python(self, *arguments, status=0, **environment):
        """Returns what a new Python process printed."""
        run = subprocess.run([sys.executable, *arguments], env=os.environ | environment, capture_output=True, text=True)
        assert run.returncode == status, run.stdout + run.stderr
        return run.stdout + run.stderr

    def files(self, folder="generated"):
        entries = (path for path in Path(folder).iterdir() if path.name != "__pycache__")
        return {path.name: path.read_bytes() if path.is_file() else None for path in entries}

    def load(self, folder="generated"):
        """Imports a package under a name of its own."""
        spec = importlib.util.spec_from_file_location(f"built_{uuid.uuid4().hex}", self.root / folder / "__init__.py")
        self.loaded.append(spec.name)
        package = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(package)
        return package


@pytest.fixture
def project(tmp_path, monkeypatch):
    root = tmp_path / "project"
    root.mkdir()
    monkeypatch.chdir(root)
    project = Project(root)
    yield project
    for name in [name for name in sys.modules if name.partition(".")[0] in project.loaded]:
        del sys.modules[name]
