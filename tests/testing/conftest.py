import textwrap

import pytest

import kgen.testing


@pytest.fixture
def write_op(tmp_path, monkeypatch):
    """Writes specs/one.kg and its reference file in a new current folder, and gives the spec's last op."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "specs").mkdir()

    def write(spec, reference=None):
        (tmp_path / "specs" / "one.kg").write_text(textwrap.dedent(spec), encoding="utf-8")
        if reference is not None:
            text = "import numpy as np\n" + textwrap.dedent(reference)
            (tmp_path / "specs" / "one.py").write_text(text, encoding="utf-8")
        return [*kgen.testing.find_ops("specs").values()][-1]

    return write
