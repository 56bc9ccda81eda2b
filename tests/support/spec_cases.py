"""Files that hold many small specs, each under a line `#### title`."""

import re

from kgen.diagnostics import Source


def read_cases(path):
    """Each case's title, and its text as a source of its own."""
    _, *parts = re.split(r"^#### (.*)\n", path.read_text(encoding="utf-8"), flags=re.MULTILINE)
    return [(title, Source("case.kg", text)) for title, text in zip(parts[::2], parts[1::2], strict=True)]


def report(path, outcome):
    """The text of a golden file: `outcome(source)` under each title."""
    return "\n".join(f"#### {title}\n{outcome(source).rstrip()}\n" for title, source in read_cases(path))
