"""Breaks the long lines of generated C++ and Python, without changing what they mean.

A statement is broken only inside brackets, where both languages ignore line ends: at commas first, then at the loosest
operator. A long string becomes adjacent literals, and a long comment is cut short. Only a name is never broken.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

WIDTH = 160
_STEP = 4
_DEEPEST = 100
"""The column beyond which continuation lines are indented no further."""
_LEAST_ROOM = 30
"""For a piece of a string or a comment, however far right it starts."""

_SEPARATORS = [
    ("; ",),
    (", ",),
    (" ? ", " : ", " if ", " else "),
    (" || ", " or "),
    (" && ", " and "),
    (" == ", " != ", " < ", " <= ", " > ", " >= "),
    (" | ", " ^ ", " & ", " << ", " >> "),
    (" + ", " - "),
    (" * ", " / ", " % "),
]
"""From the loosest to the tightest. The printers put spaces around an operator, and none around a template's `<`."""
_LOOSENESS = {separator: level for level, separators in enumerate(_SEPARATORS) for separator in separators}
_ASSIGNMENT = r" [-+*/|&^]?= "
_STRING = r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'"""
_TOKEN = re.compile("|".join((_STRING, "  (?://|#) .*", _ASSIGNMENT, *map(re.escape, _LOOSENESS), r"\w+", ".")))
_CHARACTER = re.compile(r'"""|\\(?:x..|u.{4}|U.{8}|.)|.')
"""The parts of a string literal between which it may be cut."""
_DOCSTRING_OR_LINE = re.compile(r'(?P<docstring>^ *"""(?:\\.|[^\\])*?""")|^.+', re.MULTILINE)
_CLOSERS = {"(": ")", "[": "]", "{": "}", "<": ">"}


class _Brackets(NamedTuple):
    opener: str
    inside: Sequence[_Node]
    text: str


_Node = str | _Brackets


def wrapped(file_name: str, source: str) -> str:
    if not file_name.endswith(".py"):
        return _long_lines(_cxx_line, source)
    return _DOCSTRING_OR_LINE.sub(
        lambda match: _long_lines(_docstring_line if match["docstring"] else _statement, match[0]), source
    )


def _long_lines(wrap: Callable[[str], str], text: str) -> str:
    return "\n".join(line if len(line) <= WIDTH else wrap(line) for line in text.split("\n"))


def _cxx_line(line: str) -> str:
    if line.lstrip().startswith("//"):
        return _shortened(line, WIDTH)
    if line.lstrip().startswith("#"):
        return "\\\n".join(_filled(re.findall(r" *\S+ ?", line), WIDTH - 1))
    return _statement(line)


def _docstring_line(line: str) -> str:
    return "\\\n".join(_cut(line, WIDTH - 1))


def _statement(line: str) -> str:
    code = line.lstrip(" ")
    tokens = _TOKEN.findall(code)
    comment = tokens.pop() if tokens[-1].startswith("  ") else ""
    is_directive = comment.startswith(("  # type:", "  # noqa"))
    reserved = len(comment) if is_directive else min(len(comment), _LEAST_ROOM)
    at = 0 if is_directive else -1  # linters look for a directive on a statement's first line
    nodes, indent = _bracketed(_nested(tokens)), len(line) - len(code)
    lines = list(_opened(nodes, indent, WIDTH))
    if comment and len(lines[at]) + reserved > WIDTH:
        lines = list(_opened(nodes, indent, WIDTH - reserved))
    lines[at] += _shortened(comment, max(WIDTH - len(lines[at]), reserved))
    return "\n".join(lines)


def _shortened(comment: str, room: int) -> str:
    return comment if len(comment) <= room else comment[: room - 3] + "..."


def _text(nodes: Iterable[_Node]) -> str:
    return "".join(node if isinstance(node, str) else node.text for node in nodes)


def _enclosed(opener: str, inside: Sequence[_Node]) -> _Brackets:
    return _Brackets(opener, inside, opener + _text(inside) + _CLOSERS[opener])


def _nested(tokens: Iterable[str]) -> list[_Node]:
    """A bracket whose partner is on another line stays a plain token."""
    nodes: list[_Node] = []
    starts: list[int] = []
    for token in tokens:
        if starts and token == _CLOSERS[opener := str(nodes[starts[-1]])]:
            start = starts.pop()
            nodes[start:] = [_enclosed(opener, nodes[start + 1 :])]
            continue
        if token in _CLOSERS:
            starts.append(len(nodes))
        nodes.append(token)
    return nodes


def _is_long_string(node: _Node) -> bool:
    return isinstance(node, str) and node[0] in "\"'" and len(node) > _LEAST_ROOM


def _bracketed(statement: list[_Node]) -> list[_Node]:
    """Puts parentheses around an assigned value, a Python condition or an imported name, to break inside them."""
    is_header = statement[0] in ("if", "while") and statement[-1] == ":"
    if statement[0] == "from" and statement[-3] == "import":
        return [*statement[:-1], _enclosed("(", statement[-1:])]
    assignments = (at for at, node in enumerate(statement) if isinstance(node, str) and re.fullmatch(_ASSIGNMENT, node))
    start = 2 if is_header else next(assignments, len(statement)) + 1
    stop = len(statement) - (statement[-1] in (":", ";", ","))
    value = statement[start:stop]
    if any(isinstance(node, str) and (node in _LOOSENESS or _is_long_string(node)) for node in value):
        return [*statement[:start], _enclosed("(", value), *statement[stop:]]
    return statement


def _opened(nodes: Sequence[_Node], indent: int, width: int) -> Iterator[str]:
    """Gives what is inside the widest pair of brackets lines of its own, and so on until the rest fits."""
    pairs = [(len(node.text), at, node) for at, node in enumerate(nodes) if isinstance(node, _Brackets) and node.inside]
    text = _text(nodes)
    if indent + len(text) <= width or not pairs:
        yield " " * indent + text
        return
    _, at, widest = max(pairs)
    yield from _opened([*nodes[:at], widest.opener], indent, width)
    yield from _separated(widest.inside, indent + _STEP * (indent < _DEEPEST), width)
    yield from _opened([_CLOSERS[widest.opener], *nodes[at + 1 :]], indent, width)


def _separated(nodes: Sequence[_Node], indent: int, width: int) -> Iterator[str]:
    """Breaks an expression or a list at its loosest separators. Lines are filled with the items that fit whole."""
    room = max(width - indent, _LEAST_ROOM)
    items = _items(nodes) if len(_text(nodes).strip()) > room else [list(nodes)]
    short: list[str] = []
    for item in (*items, None):
        if item and len(text := _text(item)) <= room:
            short.append(text)
            continue
        yield from (" " * indent + line.strip() for line in _filled(short, room) if line.strip())
        short = []
        if item:
            yield from _separated(item, indent, width) if len(items) > 1 else _unbroken(item, indent, width)


def _items(nodes: Sequence[_Node]) -> list[list[_Node]]:
    """A comma ends its item, and an operator begins the next. Either is then split into characters, to count once."""
    loosest = min((_LOOSENESS[node] for node in nodes if isinstance(node, str) and node in _LOOSENESS), default=None)
    items: list[list[_Node]] = [[]]
    for node in nodes:
        if loosest is None or not isinstance(node, str) or node not in _SEPARATORS[loosest]:
            items[-1].append(node)
        elif node.startswith(" "):
            items.append([*node])
        else:
            items[-1].append(node[0])
            items.append([" "])
    return items


def _unbroken(nodes: Sequence[_Node], indent: int, width: int) -> Iterator[str]:
    """An operand that is too long for a line: a string is cut into adjacent literals, and brackets are opened."""
    nodes = nodes[next(at for at, node in enumerate(nodes) if node != " ") :]
    at = next((at for at, node in enumerate(nodes) if _is_long_string(node)), None)
    if at is None:
        yield from (line.rstrip() for line in _opened(nodes, indent, width))
        return
    before, string, after = _text(nodes[:at]), str(nodes[at]), _text(nodes[at + 1 :])
    room = max(width - indent - len(before + after) - 2, _LEAST_ROOM)
    pieces = f"{string[0]}\n{string[0]}".join(_cut(string[1:-1], room))
    yield from (" " * indent + line for line in f"{before}{string[0]}{pieces}{string[0]}{after}".split("\n"))


def _cut(literal: str, room: int) -> Iterator[str]:
    """Cuts after a space where it can, and never inside an escape."""
    words = re.findall(r"[^ ]+ ?| ", literal)
    return _filled((part for word in words for part in _filled(_CHARACTER.findall(word), room)), room)


def _filled(parts: Iterable[str], room: int) -> Iterator[str]:
    line = ""
    for part in parts:
        if line and len(line + part) > room:
            yield line
            line = ""
        line += part
    if line:
        yield line
