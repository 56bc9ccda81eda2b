"""The traces of one kind of call, joined where they agree and compiled to one Python function."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

from kgen.runtime.core.tracing import Line

_T = TypeVar("_T")
_Tree = dict[Line, "_Tree"]
"""Only guards have siblings."""
_NAME = re.compile(r"\bt\d+")
LEAVE = "return done"


class Script(Generic[_T]):
    """Where no guard holds, the function returns `done`: None, unless a line has set it."""

    def __init__(self, name: str, parameters: Sequence[str]) -> None:
        self.name, self.parameters = name, parameters
        self.constants: dict[int, Any] = {}
        self.tree: _Tree = {}
        self.play: Callable[..., _T | None] = lambda *arguments: None

    def add(self, lines: Sequence[Line]) -> None:
        tree = self.tree
        for line in lines:
            if line not in tree and not all(one.is_guard for one in (line, *tree)):
                tree.clear()
            tree = tree.setdefault(line, {})
        namespace = {f"c{key}": value for key, value in self.constants.items()}
        exec(compile(self.text(), f"<script of {self.name}>", "exec"), namespace)
        self.play = namespace["play"]

    def text(self) -> str:
        body = reversed(_backwards(self.tree, " ", set()))
        return "\n".join((f"def play({', '.join(self.parameters)}):", " done = None", *body))


def _backwards(tree: _Tree, indent: str, used: set[str]) -> list[str]:
    """Leaves out what defines no name that is used, and adds to those names."""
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
