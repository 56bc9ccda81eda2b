"""Rewrites a spec's text at random, one line at a time, into another spelling of the same ops."""

import re

from kgen.diagnostics import Source
from kgen.syntax import parse, tree

_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "==": "==", "!=": "!=", "+": "+", "*": "*"}


def respelled(text, random, count, fixed=frozenset()):
    """After `count` edits. The loops of the ops named in `fixed` keep their order and their kind."""
    for number in range(count):
        sites = list(_sites(text, f"named_{number}", fixed))
        kind = random.choice(sorted({kind for kind, _ in sites}))
        lines = text.split("\n")
        for line, replacement in random.choice([edit for other, edit in sites if other == kind]).items():
            lines[line - 1] = replacement
        text = "\n".join(lines)
    return text


def _sites(text, name, fixed):
    """Each kind of edit that can be made, with the lines that it replaces."""
    lines = dict(enumerate(text.split("\n"), 1))
    for item in parse(Source("spec.kg", text)).items:
        statements = [node for node in tree.walk(*getattr(item, "body", ())) if isinstance(node, tree.Statement)]
        for statement in statements:
            edits = [_operands, _names, _jumps, _counts]
            if isinstance(item, tree.Op) and item.name.text not in fixed:
                edits += [_loops, _ranges]
            for edit in edits:
                yield from edit(statement, lines, name)


def _indent(line):
    return line[: len(line) - len(line.lstrip())]


def _is_whole(node):
    text = node.span.text
    depths = [text.count("(", 0, end) - text.count(")", 0, end) for end in range(len(text) + 1)]
    return min(depths) == depths[-1] == 0 and all(one.span.line == node.span.line for one in tree.walk(node))


def _replacing(node, text, lines):
    span, line = node.span, lines[node.span.line]
    return line[: span.column - 1] + text + line[span.end_column - 1 :]


def _own_expressions(statement):
    match statement:
        case tree.Assign() | tree.Update() | tree.Declare() | tree.Return() if statement.value:
            return [statement.value]
        case tree.If():
            return [branch.condition for branch in statement.branches]
        case tree.While():
            return [statement.condition]
        case tree.Loop(kind="for" | "parallel"):
            return [binding.stop for binding in statement.bindings]
    return []


def _lines_of(block):
    return range(block[0].span.line, max(node.span.line for node in tree.walk(*block)) + 1)


def _operands(statement, lines, _):
    for node in tree.walk(*_own_expressions(statement)):
        match node:
            case tree.Run(operands=(left, right), operators=(operator,)) if operator in _MIRRORED:
                if all(map(_is_whole, (node, left, right))):
                    swapped = f"(({right.span.text}) {_MIRRORED[operator]} ({left.span.text}))"
                    yield "operands", {node.span.line: _replacing(node, swapped, lines)}


def _names(statement, lines, name):
    """Of a condition, of a subscript in a stored load, or of a computed value that is stored."""
    match statement:
        case tree.If(branches=(tree.Branch(condition=tree.Run() | tree.Subscript() as part), *_)):
            pass
        case tree.Assign(
            targets=(tree.Subscript(),), value=tree.Subscript(indices=(tree.Run() | tree.Subscript() as part, *_))
        ):
            pass
        case tree.Assign(targets=(tree.Subscript(),), value=tree.Arithmetic() as part):
            pass
        case _:
            return
    line = part.span.line
    if _is_whole(part) and line == statement.span.line and " is " not in part.span.text:
        yield "names", {line: f"{_indent(lines[line])}{name} = {part.span.text}\n{_replacing(part, name, lines)}"}


def _jumps(statement, lines, _):
    match statement:
        case tree.While(condition=tree.Run() as condition) if _is_whole(condition):
            line, inside = statement.span.line, _indent(lines[statement.body[0].span.line])
            leave = f"{inside}if not ({condition.span.text}):\n{inside}    break"
            yield "while", {line: f"{_replacing(condition, 'true', lines)}\n{leave}"}
        case tree.Loop(body=(*_, tree.If(branches=(branch,), otherwise=()))) if _is_whole(branch.condition):
            line = branch.condition.span.line
            indent = _indent(lines[line])
            skip = f"{indent}if not ({branch.condition.span.text}):\n{indent}    continue"
            if not isinstance(branch.body[-1], tree.Jump) and branch.body[0].span.line > line:
                yield "continue", {line: skip} | {number: lines[number][4:] for number in _lines_of(branch.body)}


def _counts(statement, lines, _):
    line = statement.span.line
    counted = re.sub(r"offsets\(i64\((.*)\) (for \w+ in [\w.]+)\)", r"offsets(1 \2 if \1)", lines[line])
    if counted != lines[line]:
        yield "counts", {line: counted}


def _loops(statement, lines, name):
    if not isinstance(statement, tree.Loop) or statement.kind != "parallel" or len(statement.bindings) < 2:
        return
    *outer, first, second = statement.bindings
    bounds = [bound for binding in (first, second) for bound in (binding.start, binding.stop)]
    if not all(isinstance(bound, tree.Name) or bound.span.text == "0" for bound in bounds):
        return
    line, inside = statement.span.line, _indent(lines[statement.body[0].span.line])

    def header(*bindings):
        return f"{_indent(lines[line])}parallel {', '.join([*(one.span.text for one in outer), *bindings])}:"

    deeper = {number: f"    {lines[number]}" for number in _lines_of(statement.body)}
    yield "for", {line: f"{header(first.span.text)}\n{inside}for {second.span.text}:"} | deeper
    yield "order", {line: header(second.span.text, first.span.text)}


def _ranges(statement, lines, name):
    line = statement.span.line
    if found := re.search(r"sum\((.*) for (\w+) in (\w+\[\w+\])\.\.(\w+\[\w+ \+ 1\])\)", lines[line]):
        term, variable, start, stop = found.groups()
        term = re.sub(rf"\b{variable}\b", f"({start} + {variable})", term)
        yield "shift", {line: lines[line].replace(found[0], f"sum({term} for {variable} in 0..{stop} - {start})")}
