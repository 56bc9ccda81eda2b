"""Follows docs/testing.md: writes its files, and runs its commands."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

from tests.support.errors import ROOT


def without_counts(text):
    """Which calls a seed gives depends on Hypothesis's version, and the last line on the machine."""
    return re.sub(r"\d+ (valid calls|refused)|-\d\.\d+|, on cpu.*", "", text).strip()


def test_the_examples(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("specs").mkdir()
    blocks = re.findall(r"^```\w*\n(.*?)^```$", (ROOT / "docs" / "testing.md").read_text("utf-8"), re.M | re.S)
    assert blocks
    for block in blocks:
        if block.startswith("# "):
            Path(block.split()[1]).write_text(block, encoding="utf-8")
            continue
        assert block.startswith("$ ")
        for command, shown in re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", block.replace("\n\n", "\n \n"), re.M):
            run = subprocess.run([sys.executable, "-m", *shlex.split(command)], capture_output=True, text=True)
            assert run.returncode == bool(re.search("failed|untested", shown)), run.stdout + run.stderr
            assert without_counts(shown.replace("\n \n", "\n\n")) in without_counts(run.stdout)
