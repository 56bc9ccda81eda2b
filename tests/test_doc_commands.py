"""Follows each page of docs/ that shows a terminal: writes its files, and runs its commands.

A block whose first line is a comment with a file's name is that file. In a command's output, `...` stands for anything.
"""

import doctest
import re
import shlex

import pytest

from tests.support.errors import ROOT

BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
FILE_NAME = re.compile(r"# ([\w/]+\.(?:kg|py))\n")
PAGES = {page.name: page.read_text(encoding="utf-8") for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))}


def without_counts(text):
    """Which calls a seed gives depends on Hypothesis's version, and the targets on the machine."""
    return re.sub(r"\d+ (valid calls|refused)|-\d\.\d+|, on cpu.*", "", text).strip()


@pytest.mark.parametrize("page", [page for page, text in PAGES.items() if "```console" in text])
def test_a_pages_commands(page, project):
    for language, block in BLOCK.findall(PAGES[page]):
        if named := FILE_NAME.match(block):
            project.write(named[1], block)
        elif language == "console":
            assert block.startswith("$ ")
            for command, shown in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", block, re.MULTILINE):
                output, shown = without_counts(run(project, command, shown)), without_counts(shown)
                assert doctest.OutputChecker().check_output(f"...{shown}...", output, doctest.ELLIPSIS), output


def run(project, command, shown):
    command, _, redirected = command.partition(" > ")
    program, *arguments = shlex.split(command)
    status = int(bool(re.search("failed|untested", shown)))
    if program != "kgen":
        return project.python(*(["-m", program] if program != "python" else []), *arguments, status=status)
    if "--arch" in arguments:
        pytest.importorskip("cupy")
    with pytest.MonkeyPatch.context() as patch:
        if arguments[0] == "cache":  # the other tests are using theirs
            patch.setenv("KGEN_CACHE_DIR", "cache")
        output = project.kgen(*arguments, status=status)
    if redirected:
        project.write(redirected, output)
    return "" if redirected else output


@pytest.mark.parametrize("page", [page for page in PAGES if page != "language.md"])
def test_a_pages_specs_are_files_that_its_commands_can_use(page):
    """The language reference's are checked in tests/check/."""
    specs = [block for language, block in BLOCK.findall(PAGES[page]) if language in ("kg", "") and "op " in block]
    assert [spec for spec in specs if not (FILE_NAME.match(spec) and "$ kgen " in PAGES[page])] == []
