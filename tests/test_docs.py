"""Runs the Python of the README, of each page of docs/, and of examples/quickstart.py.

A page's blocks share their variables. A block with `>>>` is a doctest; any other only has to run. A block that imports
CuPy needs a GPU, and runs under `-m gpu`. A page is skipped from the block that imports an absent optional library.
"""

import doctest
import re
import runpy
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
PYTHON_BLOCK = re.compile(r"^```(?:python|pycon)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
IMPORT = re.compile(r"^(?:>>> )?(?:import|from) ([\w.]+)", re.MULTILINE)
OPTIONAL = {
    "dask.distributed": "dask.distributed",
    "jax": "jax",
    "torch": "torch",
    "cupyx.scipy.sparse": "cupyx.cusparse",
}
"""What a page may import, and the module that must then load."""


def runs_of(page):
    blocks = PYTHON_BLOCK.findall(page.read_text(encoding="utf-8"))
    if blocks:
        yield pytest.param(page, False, id=page.name)
    if any("cupy" in IMPORT.findall(block) for block in blocks):
        yield pytest.param(page, True, id=f"{page.name}-gpu", marks=pytest.mark.gpu)


@pytest.mark.parametrize(("page", "has_gpu"), [run for page in PAGES for run in runs_of(page)])
def test_a_pages_examples(page, has_gpu, tmp_path, monkeypatch, request):
    if has_gpu:
        request.getfixturevalue("cupy")
    shutil.copytree(ROOT / "specs", tmp_path / "specs")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    text, variables = page.read_text(encoding="utf-8"), {"__name__": "__main__"}
    runner = doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS)
    for block in PYTHON_BLOCK.finditer(text):
        imported = IMPORT.findall(block[1])
        if "cupy" in imported and not has_gpu:
            continue
        for name in OPTIONAL.keys() & imported:
            pytest.importorskip(OPTIONAL[name], exc_type=ImportError)
        line = text.count("\n", 0, block.start(1))
        test = doctest.DocTestParser().get_doctest(block[1], variables, page.name, str(page), line)
        if test.examples:
            report = []
            assert not runner.run(test, out=report.append, clear_globs=False).failed, "".join(report)
            variables = test.globs
        else:
            exec(compile("\n" * line + block[1], str(page), "exec"), variables)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_links(page):
    prose = re.sub(r"```.*?```|`.*?`", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text(encoding="utf-8")
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []


def test_the_quickstart(capsys):
    runpy.run_path(str(ROOT / "examples" / "quickstart.py"))
    output = capsys.readouterr().out
    assert "d_values = [5. 3.], d_default_value = 4.0" in output
    assert "reverse_index_map[0] = 20 is outside 0..3" in output
    assert output.count("[4. 4. 3.]") == 2
