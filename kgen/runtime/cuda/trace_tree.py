"""A trace tree: the traces of one dispatch-cache entry, merged where they agree and compiled to one Python function."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

from kgen.runtime.core.tracing import Line

_T = TypeVar("_T")
_Tree = dict[Line, "_Tree"]
"""Maps a line to those that follow it. Traces part only at guards."""
_NAME = re.compile(r"\bt\d+")
LEAVE = "return done"


class TraceTree(Generic[_T]):
    """Where no guard holds, the function returns `done`: None, unless a line has set it."""

    def __init__(self, name: str, parameters: Sequence[str]) -> None:
        self.name, self.parameters = name, parameters
        self.constants: dict[int, Any] = {}
        self.tree: _Tree = {}
        self.run: Callable[..., _T | None] = lambda *arguments: None

    def add(self, lines: Sequence[Line]) -> None:
        tree = self.tree
        for line in lines:
            if line not in tree and not all(one.is_guard for one in (line, *tree)):
                tree.clear()
            tree = tree.setdefault(line, {})
        namespace = {f"c{key}": value for key, value in self.constants.items()}
        exec(compile(self.text(), f"<traces of {self.name}>", "exec"), namespace)
        self.run = namespace["run"]

    def text(self) -> str:
        body = reversed(_backwards(self.tree, " ", set()))
        return "\n".join((f"def run({', '.join(self.parameters)}):", " done = None", *body))


def _backwards(tree: _Tree, indent: str, used: set[str]) -> list[str]:
    """The tree's source, last line first, without dead assignments. Adds the names that it reads to `used`."""
    trunk: list[tuple[Line, list[tuple[Line, _Tree]]]] = []
    while tree:
        (line, tree), *branches = tree.items()
        trunk.append((line, branches))
    texts = []
    for line, branches in reversed(trunk):
        if line.defines and line.defines not in used:
            continue
        used.update(_NAME.findall(line.text))
        if not line.is_guard:
            texts.append(indent + line.text.replace("\n", "\n" + indent))
            continue
        texts.append(f"{indent} {LEAVE}")
        for guard, branch in reversed(branches):
            needed = set(_NAME.findall(guard.text))
            texts += (*_backwards(branch, indent + "  ", needed), f"{indent} if {guard.text}:")
            used |= needed
        texts.append(f"{indent}if not ({line.text}):")
    return texts
